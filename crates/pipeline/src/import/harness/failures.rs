//! `failureStrategies`.

use plangate_base::text::list;
use plangate_spec::failure_policy::MOST_RETRIES;

use super::{converter::Converter, node::Node, tree::Tree};

/// What a strategy comes to, with its retries first and then whatever follows the last.
#[derive(Clone, Default)]
pub struct Strategy {
    retry_after: Option<Tree>,
    /// `continue` or `ask`.
    on_error: Option<&'static str>,
    ask_timeout: Option<Tree>,
    /// `None` if it never comes to a failure.
    pub rolls_back: Option<bool>,
}

impl Strategy {
    /// Where there is none.
    pub fn plain_failure() -> Self {
        Self {
            rolls_back: Some(false),
            ..Self::default()
        }
    }

    pub fn passes_over_failures(&self) -> bool {
        self.on_error.is_some()
    }

    /// Gives a converted step the keys that its kind takes. A gate takes none.
    pub fn apply_to(&self, step: Tree) -> Tree {
        let has = |key: &str| step.entry(key).is_some();
        let on_error = match has("plan") {
            true => self.on_error.filter(|what| *what != "ask"),
            false if has("script") || has("apply") || has("destroy") => self.on_error,
            false => return step,
        };
        step.with("retry_after", self.retry_after.clone())
            .with("on_error", on_error.map(Tree::leaf))
            .with(
                "ask_timeout",
                self.ask_timeout.clone().filter(|_| on_error.is_some()),
            )
    }
}

impl<'a> Converter<'a> {
    /// As in Harness, the first that fits an error counts.
    pub fn failure_strategy(&mut self, holder: &Node<'a>) -> Option<Strategy> {
        let mut first = None;
        for entry in self.list(&holder.get("failureStrategies")) {
            let errors = entry.get("onFailure").get("errors");
            let names: Vec<String> = errors.items().iter().map(Node::raw).collect();
            if !names.iter().any(|name| name == "AllErrors") {
                self.refuse(
                    &errors,
                    format!(
                        "a failure strategy for only {} is not supported",
                        list(names)
                    ),
                    "use AllErrors",
                );
            }
            let strategy = self.action(
                &entry.get("onFailure").get("action"),
                &["Retry", "ManualIntervention", "Ignore", "MarkAsSuccess"],
            );
            first = first.or(Some(strategy));
        }
        first
    }

    /// `more` are the actions that it may be, besides those that end in a failure.
    fn action(&mut self, action: &Node<'a>, more: &[&'static str]) -> Strategy {
        let mut known = vec!["StageRollback", "Abort", "MarkAsFailure"];
        known.extend((self.stages.len() == 1).then_some("PipelineRollback"));
        known.extend(more);
        let spec = action.get("spec");
        match self.choice(&action.get("type"), &known) {
            None => Strategy::default(),
            Some("Ignore" | "MarkAsSuccess") => Strategy {
                on_error: Some("continue"),
                ..Strategy::default()
            },
            Some("Retry") => {
                self.only(&spec, "retryCount retryIntervals onRetryFailure");
                Strategy {
                    retry_after: self.pauses(&spec),
                    ..self.action(&spec.get("onRetryFailure").get("action"), &more[1..])
                }
            }
            Some("ManualIntervention") => {
                self.only(&spec, "timeout onTimeout availableActions");
                self.note(action, "whoever intervenes can approve, to go on, or reject, which does what `onTimeout` says");
                let timeout = spec.get("timeout").given();
                Strategy {
                    on_error: Some("ask"),
                    ask_timeout: timeout.map(|node| Tree::leaf(node.raw()).from(&node.place)),
                    ..self.action(&spec.get("onTimeout").get("action"), &[])
                }
            }
            Some(last) => Strategy {
                rolls_back: Some(last.ends_with("Rollback")),
                ..Strategy::default()
            },
        }
    }

    /// The last interval stands for all that follow.
    fn pauses(&mut self, spec: &Node<'a>) -> Option<Tree> {
        let (count, intervals) = (
            spec.get("retryCount"),
            self.required(spec.get("retryIntervals")),
        );
        let Some(times) = count
            .raw()
            .parse()
            .ok()
            .filter(|times| *times <= MOST_RETRIES)
        else {
            self.refuse(
                &count,
                format!("`retryCount` must be written as a number up to {MOST_RETRIES}"),
                "make the intervals longer",
            );
            return None;
        };
        let intervals = self.list(&intervals);
        let pause = |index: usize| {
            let interval = intervals.get(index).or(intervals.last())?;
            let text = Some(interval.raw()).filter(|text| text != "0s");
            Some(Tree::leaf(text.unwrap_or("1s".to_owned())).from(&interval.place))
        };
        Tree::list((0..times).filter_map(pause))
            .from(&spec.place)
            .filled()
    }
}
