//! The engine's `-json` stream, turned into log lines and errors.

use std::collections::VecDeque;

use plangate_model::rollback::Progress;
use serde::Deserialize;

use crate::log::Pen;

/// How many plain lines are kept to explain a command that fails without a diagnostic.
const TAIL: usize = 30;
const MOST_WITHHELD: usize = 64 << 20;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "@message")]
    message: String,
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

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    address: Option<String>,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: u32,
}

#[derive(Deserialize)]
struct Snippet {
    code: String,
}

impl Diagnostic {
    fn text(&self) -> String {
        let mut lines =
            vec![format!("{}: {}", if self.severity == "error" { "Error" } else { "Warning" }, self.summary)];
        lines.extend(self.address.iter().map(|address| format!("  with {address}")));
        if let Some(Range { filename, start }) = &self.range {
            lines.push(format!("  on {filename} line {}", start.line));
            // A line of a var file is a value, and may be a secret.
            let is_code = filename.ends_with(".tf") || filename.ends_with(".tofu");
            lines.extend(
                self.snippet.iter().filter(|_| is_code).map(|snippet| format!("    {}", snippet.code.trim())),
            );
        }
        lines.push(self.detail.clone());
        lines.join("\n").trim_end().to_owned()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Live,
    /// Only the engine's own progress lines go out at once.
    Guarded,
    Withheld,
}

pub struct Transcript {
    log: Pen,
    delivery: Delivery,
    withheld: Vec<String>,
    withheld_bytes: usize,
    errors: Vec<String>,
    tail: VecDeque<String>,
}

impl Transcript {
    pub fn live(log: &Pen) -> Self {
        Self {
            log: log.clone(),
            delivery: Delivery::Live,
            withheld: Vec::new(),
            withheld_bytes: 0,
            errors: Vec::new(),
            tail: VecDeque::new(),
        }
    }

    /// For an apply that makes secrets: what could quote them waits until they are known and can be redacted.
    pub fn guarded(log: &Pen) -> Self {
        Self { delivery: Delivery::Guarded, ..Self::live(log) }
    }

    pub fn withheld(log: &Pen) -> Self {
        Self { delivery: Delivery::Withheld, ..Self::live(log) }
    }

    pub fn read(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            self.tail.drain(..self.tail.len().saturating_sub(TAIL));
            self.tail.push_back(line.to_owned());
            return self.write(line);
        };
        if event.hook.action == "create" && ["apply_start", "apply_complete"].contains(&event.r#type.as_str())
        {
            self.log.progress(Progress {
                address: event.hook.resource.addr,
                finished: event.r#type == "apply_complete",
                id: event.hook.id_value,
            });
        }
        match (event.r#type.as_str(), event.diagnostic) {
            // It asks for a lock file that suits other platforms, and this one never leaves Linux.
            (_, Some(diagnostic)) if diagnostic.summary.starts_with("Incomplete lock file information") => {}
            (_, Some(diagnostic)) => {
                self.write(&diagnostic.text());
                self.errors.extend((diagnostic.severity == "error").then(|| diagnostic.text()));
            }
            // The summary says what is planned, and the outputs are published.
            ("version" | "planned_change" | "outputs", _) => {}
            ("apply_start" | "apply_progress" | "apply_complete" | "apply_errored" | "change_summary", _)
                if self.delivery == Delivery::Guarded =>
            {
                self.log.line(event.message.split(" [id=").next().unwrap_or_default());
            }
            _ if event.message.trim().is_empty() => {}
            _ => self.write(event.message.trim_matches('\n')),
        }
    }

    fn write(&mut self, text: &str) {
        if self.delivery == Delivery::Live {
            self.log.line(text);
        } else if self.withheld_bytes < MOST_WITHHELD {
            self.withheld_bytes += text.len();
            self.withheld.push(text.to_owned());
        }
    }

    /// Logs what was withheld.
    pub fn release(&mut self) {
        self.withheld.drain(..).for_each(|text| self.log.line(&text));
    }

    pub fn has_error(&self, summary: &str) -> bool {
        self.errors
            .iter()
            .any(|error| error.strip_prefix("Error: ").is_some_and(|rest| rest.starts_with(summary)))
    }

    pub fn errors(&self) -> String {
        if self.errors.is_empty() {
            Vec::from(self.tail.clone()).join("\n").trim().to_owned()
        } else {
            self.errors.join("\n\n")
        }
    }
}
