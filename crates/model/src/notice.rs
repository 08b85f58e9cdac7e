//! What people are told of: approvals that wait, failures, and changes in drift.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    PipelineName, RunId,
    drift::{Check, DriftStatus},
    provisioner::Provisioner,
    review,
    run::{Run, Status},
    spec::StageSpec,
    stage::Stage,
    text::{list, shorten},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Approval,
    Failure,
    Drift,
}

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

impl Topic {
    /// The event's `detail-type`.
    pub fn event(self) -> &'static str {
        match self {
            Self::Approval => "Approval Requested",
            Self::Failure => "Run Failed",
            Self::Drift => "Drift Changed",
        }
    }
}

impl Notice {
    fn of_run(topic: Topic, run: &Run, title: String, text: &str, more: Value) -> Self {
        let (pipeline, team) = (Some(run.pipeline.clone()), run.team.clone());
        Self { topic, pipeline, team, run: Some(run.id.clone()), title, text: shorten(text, 2500), more }
    }

    /// For the approval that `stage` has come to wait at since `before`, unless a ticket decides it.
    pub fn approval(run: &Run, spec: &StageSpec, stage: &Stage, before: &Stage) -> Option<Self> {
        let (id, asked) = stage.awaited(spec).filter(|(_, asked)| asked.ticket.is_none())?;
        let approval = stage
            .step(id)?
            .approval
            .as_ref()
            .filter(|_| before.step(id).is_some_and(|step| step.approval.is_none()))?;
        let plans = approval.plans.keys().filter_map(|plan| {
            let step = stage.step(plan)?;
            let facts = &step.planned.as_ref()?.facts;
            Some(format!("{}: {}", step.provisioner.as_ref()?, review::counts(facts)))
        });
        let which = approval
            .digest()
            .map_or(format!("--step {}/{id}", spec.id), |digest| format!("--digest {digest}"));
        let lines: Vec<String> = [shorten(approval.message.as_ref().unwrap_or(&asked.message), 800)]
            .into_iter()
            .chain(plans)
            .collect();
        let text = format!("{}\nplangate approve {} {which}", shorten(&lines.join("\n"), 2000), run.id);
        let more =
            json!({"stage": spec.id, "step": id, "digest": approval.digest(), "gates": approval.gates});
        Some(Self::of_run(Topic::Approval, run, format!("{} awaits approval", run.pipeline), &text, more))
    }

    /// A preview's failure is its pull request's business, and a check's is a drift result.
    pub fn failure(run: &Run, status: Status) -> Option<Self> {
        let failed =
            matches!(status, Status::Failed | Status::RolledBack | Status::RollbackFailed | Status::Expired);
        let error = run.error.as_ref().filter(|_| failed && !run.intent.only_looks())?;
        let title = format!("{} ended as {status}", run.pipeline);
        Some(Self::of_run(
            Topic::Failure,
            run,
            title,
            &error.message,
            json!({"status": status, "error": error}),
        ))
    }

    pub fn drift(provisioner: &Provisioner, check: &Check) -> Self {
        let id = &provisioner.id;
        let (title, text) = match (&check.drifted, &check.error) {
            (Some(drifted), _) => (
                format!("{id} has drifted"),
                format!(
                    "Changed outside, {} in all: {}\nplangate drift revert {id}, or plangate drift accept {id}",
                    drifted.count,
                    list(&drifted.addresses)
                ),
            ),
            _ if check.status == DriftStatus::Clean => {
                (format!("{id} is clean again"), "It matches its state.".to_owned())
            }
            (_, error) => (
                format!("{id} cannot be checked for drift"),
                error.as_ref().map(ToString::to_string).unwrap_or_default(),
            ),
        };
        Self {
            topic: Topic::Drift,
            pipeline: provisioner.owner.as_ref().map(|owner| owner.pipeline.clone()),
            team: provisioner.team().map(str::to_owned),
            run: check.run.clone(),
            title,
            text: shorten(&text, 2500),
            more: json!({"provisioner": id, "status": check.status, "drifted": check.drifted, "changes": check.changes, "error": check.error}),
        }
    }

    /// The event's `detail`. `url` is the run's review page.
    pub fn detail(&self, url: Option<&str>) -> Value {
        let Self { pipeline, team, run, title, text, .. } = self;
        let mut detail =
            json!({"pipeline": pipeline, "team": team, "run": run, "title": title, "text": text, "url": url});
        self.more.as_object().into_iter().flatten().for_each(|(key, value)| detail[key] = value.clone());
        detail
    }

    /// The body for an incoming webhook. Others' words are in `plain_text`, where nothing is markup or a mention.
    pub fn slack(&self, url: Option<&str>) -> Value {
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let plain =
            |text: &str| json!({"type": "plain_text", "text": shorten(&escaped(text), 2900), "emoji": false});
        let mut blocks = vec![json!({"type": "header", "text": plain(&self.title)})];
        blocks.extend((!self.text.is_empty()).then(|| json!({"type": "section", "text": plain(&self.text)})));
        blocks.extend(url.map(|url| json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("<{url}|Review it>")}})));
        json!({"text": escaped(&self.title), "blocks": blocks})
    }
}
