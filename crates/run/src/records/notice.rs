//! What people are told of: approvals that wait, failures, changes in drift, and problems with pipelines.

use plangate_base::{PipelineName, RunId, text::shorten, visible::visible};
use plangate_pipeline::project::Topic;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub topic: Topic,
    pub pipeline: Option<PipelineName>,
    pub team: Option<String>,
    pub run: Option<RunId>,
    /// One line.
    pub title: String,
    pub text: String,
    /// What only its topic has.
    pub more: Value,
}

impl Notice {
    /// The event's `detail`. `url` is the run's review page.
    pub fn detail(&self, url: Option<&str>) -> Value {
        let Self {
            pipeline,
            team,
            run,
            title,
            text,
            ..
        } = self;
        let mut detail = json!({"pipeline": pipeline, "team": team, "run": run, "title": visible(title), "text": visible(text), "url": url});
        self.more
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| detail[key] = value.clone());
        detail
    }

    /// The body for an incoming webhook. Others' words are in `plain_text`, where nothing is markup or a mention.
    pub fn slack(&self, url: Option<&str>) -> Value {
        let escaped = |text: &str| {
            visible(text)
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        };
        let plain = |text: &str| json!({"type": "plain_text", "text": shorten(&escaped(text), 2900), "emoji": false});
        let mut blocks = vec![json!({"type": "header", "text": plain(&self.title)})];
        blocks.extend(
            (!self.text.is_empty()).then(|| json!({"type": "section", "text": plain(&self.text)})),
        );
        blocks.extend(url.map(|url| json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("<{url}|Review it>")}})));
        json!({"text": escaped(&self.title), "blocks": blocks})
    }
}
