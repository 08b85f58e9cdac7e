//! A step that runs the project's policy sets on a document, or its policies on a plan with what is downstream of it.

use plangate_base::{Failure, Time, text::shorten};
use plangate_expression::{Output, Outputs};
use plangate_plan::checks::{self, Finding, Level};
use serde::{Deserialize, Serialize};

use super::{Attempt, Context, Ending, Next, Progress, Rules, Step};
use crate::records::{directive::MachineState, status::StepStatus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyStep {}

impl Rules for PolicyStep {
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        match &attempt.stop {
            Some(stop) => Next::End(Some(stop.clone()).into()),
            None if attempt.is_overdue(context.now) => {
                Next::End(Some(attempt.never_started(&context.spec.id)).into())
            }
            None => Next::Run(MachineState::CheckPolicy),
        }
    }
}

impl Step {
    /// Ends a policy step with what the policies found.
    pub(crate) fn judge_input(&mut self, verdict: &Result<Vec<Finding>, Failure>, now: Time) {
        if !matches!(self.progress(), Some(Progress::Policy(_))) {
            return;
        }
        let outcome = match verdict {
            Ok(findings) => {
                let warnings = findings
                    .iter()
                    .filter(|finding| finding.level != Level::Deny);
                let lines: Vec<String> = warnings
                    .map(|finding| format!("{}: {}", finding.source, finding.message))
                    .collect();
                let note = (!lines.is_empty()).then(|| shorten(&lines.join("; "), 1000));
                Ending {
                    note,
                    ..checks::denial(findings, "policy step's input").into()
                }
            }
            Err(failure) => Some(failure.clone()).into(),
        };
        self.end(outcome, now);
    }

    /// What a policy step gives later steps.
    pub fn verdict(&self) -> Outputs {
        let status = match self.status() {
            StepStatus::Succeeded if self.note().is_some() => "warning",
            StepStatus::Succeeded => "pass",
            StepStatus::Failed => "error",
            _ => "skipped",
        };
        [("status".to_owned(), Output::new(status.into(), false))].into()
    }
}
