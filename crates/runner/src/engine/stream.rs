//! The engine's `-json` stream, turned into log lines and errors.

use std::collections::{HashSet, VecDeque};

use plangate_plan::{
    changes::Progress,
    resource_outcomes::{Operation, OperationStage},
};
use serde::Deserialize;

use super::diagnostic::{Diagnostic, without_colour};
use crate::session::log::LogWriter;

/// How many lines are kept to explain a command that fails without a diagnostic.
const TAIL: usize = 30;
const MOST_WITHHELD: usize = 64 << 20;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "@message")]
    message: String,
    #[serde(rename = "@level", default)]
    level: String,
    #[serde(default)]
    r#type: String,
    diagnostic: Option<Diagnostic>,
    #[serde(default)]
    hook: Hook,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    resource: Resource,
    action: String,
    id_value: Option<String>,
}

#[derive(Default, Deserialize)]
struct Resource {
    addr: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Live,
    /// Only the engine's own progress lines go out at once.
    Guarded,
    Withheld,
}

pub struct Transcript {
    log: LogWriter,
    delivery: Delivery,
    withheld: Vec<String>,
    withheld_bytes: usize,
    diagnosed: HashSet<String>,
    errors: Vec<String>,
    diagnostics: Vec<Diagnostic>,
    tail: VecDeque<String>,
}

impl Transcript {
    pub fn live(log: &LogWriter) -> Self {
        Self {
            log: log.clone(),
            delivery: Delivery::Live,
            withheld: Vec::new(),
            withheld_bytes: 0,
            diagnosed: HashSet::new(),
            errors: Vec::new(),
            diagnostics: Vec::new(),
            tail: VecDeque::new(),
        }
    }

    /// For an apply that makes secrets: what could quote them waits until they are known and can be redacted.
    pub fn guarded(log: &LogWriter) -> Self {
        Self {
            delivery: Delivery::Guarded,
            ..Self::live(log)
        }
    }

    pub fn withheld(log: &LogWriter) -> Self {
        Self {
            delivery: Delivery::Withheld,
            ..Self::live(log)
        }
    }

    pub fn read(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            return self.say(&without_colour(line));
        };
        let message = without_colour(&event.message);
        let stage = match event.r#type.as_str() {
            "apply_start" => Some(OperationStage::Started),
            "apply_complete" => Some(OperationStage::Done),
            "apply_errored" => Some(OperationStage::Failed),
            _ => None,
        };
        if let Some(stage) = stage.filter(|_| event.hook.action != "read") {
            self.log.operation(Operation {
                address: event.hook.resource.addr.clone(),
                action: event.hook.action.clone(),
                stage,
            });
        }
        if event.hook.action == "create"
            && ["apply_start", "apply_complete"].contains(&event.r#type.as_str())
        {
            self.log.progress(Progress {
                address: event.hook.resource.addr,
                finished: event.r#type == "apply_complete",
                id: event.hook.id_value,
            });
        }
        match (event.r#type.as_str(), event.diagnostic) {
            // It asks for a lock file that suits other platforms, and this one never leaves Linux.
            (_, Some(diagnostic))
                if diagnostic
                    .summary
                    .starts_with("Incomplete lock file information") => {}
            (_, Some(diagnostic)) => {
                if let Some(warning) = diagnostic.deprecation() {
                    self.log.note_deprecation(warning);
                }
                self.diagnose(diagnostic.text(), diagnostic.is_error());
                self.diagnostics
                    .extend(diagnostic.is_error().then_some(diagnostic));
            }
            // `init` gives some errors as plain messages.
            _ if event.level == "error"
                && event.hook.action.is_empty()
                && !message.trim().is_empty() =>
            {
                self.diagnose(message.trim().to_owned(), true)
            }
            // The summary says what is planned, and the outputs are published.
            ("version" | "planned_change" | "outputs", _) => {}
            (
                "apply_start" | "apply_progress" | "apply_complete" | "apply_errored"
                | "provision_start" | "change_summary",
                _,
            ) if self.delivery == Delivery::Guarded => {
                self.log
                    .line(message.split(" [id=").next().unwrap_or_default());
            }
            _ if message.trim().is_empty() => {}
            _ => self.say(message.trim_matches('\n')),
        }
    }

    /// The engine can come upon the same thing in more than one of its passes.
    fn diagnose(&mut self, text: String, is_error: bool) {
        if self.diagnosed.insert(text.clone()) {
            self.write(&text);
            self.errors.extend(is_error.then_some(text));
        }
    }

    fn say(&mut self, text: &str) {
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.tail.push_back(text.to_owned());
        self.write(text);
    }

    fn write(&mut self, text: &str) {
        if self.delivery == Delivery::Live {
            return self.log.line(text);
        }
        if self.delivery == Delivery::Guarded && self.withheld.is_empty() {
            self.log.line(
                "This apply makes a secret, which cannot be hidden before it is known. \
                 So commands' output and the engine's messages are held back until it ends.",
            );
            self.withheld.push("What was held back:".to_owned());
        }
        if self.withheld_bytes < MOST_WITHHELD {
            self.withheld_bytes += text.len();
            self.withheld.push(text.to_owned());
        }
    }

    /// Logs what was withheld.
    pub fn release(&mut self) {
        self.withheld
            .drain(..)
            .for_each(|text| self.log.line(&text));
    }

    pub fn add_errors(&mut self, more: Vec<String>) {
        self.errors.extend(more);
    }

    /// Those that are errors.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub fn has_error(&self, summary: &str) -> bool {
        self.errors.iter().any(|error| {
            error
                .strip_prefix("Error: ")
                .is_some_and(|rest| rest.starts_with(summary))
        })
    }

    pub fn errors(&self) -> String {
        if self.errors.is_empty() {
            Vec::from(self.tail.clone()).join("\n").trim().to_owned()
        } else {
            self.errors.join("\n\n")
        }
    }
}
