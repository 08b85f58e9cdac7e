//! What held and what did not.

use std::cell::RefCell;

use anyhow::Result;
use plangate_api::Diagnosis;
use plangate_base::{Failure, visible::visible};
use serde::Serialize;

use crate::terminal::{Exit, Terminal, progress};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Held,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    check: String,
    status: Status,
    found: String,
    /// How to mend it, if it failed.
    hint: Option<String>,
}

#[derive(Serialize)]
struct Printed {
    passed: bool,
    checks: Vec<Check>,
}

#[derive(Default)]
pub struct SelftestReport(RefCell<Vec<Check>>);

impl Check {
    fn word(&self) -> &'static str {
        match self.status {
            Status::Held => "ok",
            Status::Failed => "FAULT",
            Status::Skipped => "skip",
        }
    }

    fn lines(&self) -> String {
        let hint = self
            .hint
            .as_ref()
            .map(|hint| format!("       hint: {hint}\n"))
            .unwrap_or_default();
        format!("{:<6} {}: {}\n{hint}", self.word(), self.check, self.found)
    }
}

impl SelftestReport {
    fn add(&self, check: &str, status: Status, found: String, hint: Option<String>) {
        let check = Check {
            check: check.to_owned(),
            status,
            found,
            hint,
        };
        progress(format!("{}: {}", check.check, check.word()));
        self.0.borrow_mut().push(check);
    }

    pub fn diagnosed(&self, diagnosis: Diagnosis) {
        let Diagnosis {
            check, found, hint, ..
        } = diagnosis;
        self.add(
            &check,
            if hint.is_none() {
                Status::Held
            } else {
                Status::Failed
            },
            found,
            hint,
        );
    }

    /// `outcome` says what was seen. Returns whether the check held.
    pub fn note(&self, check: &str, outcome: Result<String>) -> bool {
        let held = outcome.is_ok();
        match outcome.map_err(|error| error.downcast().unwrap_or_else(Failure::internal)) {
            Ok(found) => self.add(check, Status::Held, found, None),
            Err(Failure { message, hint, .. }) => {
                self.add(check, Status::Failed, message, Some(hint))
            }
        }
        held
    }

    pub fn skip(&self, checks: &[&str], why: &str) {
        checks
            .iter()
            .for_each(|check| self.add(check, Status::Skipped, why.to_owned(), None));
    }

    pub fn print(self, terminal: Terminal) -> Result<Exit> {
        let checks = self.0.into_inner();
        let passed = checks.iter().all(|check| check.status != Status::Failed);
        terminal.print(&Printed { passed, checks }, |verdict| {
            let ending = if passed {
                "The self-test passed"
            } else {
                "The self-test failed"
            };
            visible(&format!(
                "{}{ending}",
                verdict.checks.iter().map(Check::lines).collect::<String>()
            ))
        })?;
        Ok(if passed {
            Exit::Succeeded
        } else {
            Exit::Failed
        })
    }
}
