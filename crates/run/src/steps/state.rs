//! The two steps that replace a managed state: one compares a file with it, and one puts the file in its place.

use plangate_base::{Failure, Time, sealed::Sealed};
use serde::{Deserialize, Serialize};

use super::{Active, Attempt, Context, Ending, Next, Planned, Progress, Rules, Step};
use crate::records::directive::MachineState;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateStep {
    /// Of the comparison.
    pub planned: Option<Planned>,
    /// Of the state that was written.
    pub outputs: Option<Sealed>,
}

/// What came of either step.
#[derive(Clone, Debug, Default)]
pub struct StateResult {
    pub step: StateStep,
    pub failure: Option<Failure>,
    pub note: Option<String>,
}

impl Rules for StateStep {
    fn reason_to_skip(&self, context: &Context<'_>) -> Result<Option<&'static str>, Failure> {
        Ok(context.reason_to_skip_apply())
    }

    /// A write is seen through, so that what it did is on record.
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        match &attempt.stop {
            Some(stop) if self.can_be_given_up(context) => Next::End(Some(stop.clone()).into()),
            _ => Next::Run(MachineState::ReplaceState),
        }
    }

    fn can_be_given_up(&self, context: &Context<'_>) -> bool {
        context.spec.action.applies().is_none()
    }
}

impl Step {
    pub(crate) fn record_state(&mut self, result: &StateResult, now: Time) {
        let Some(Active {
            progress: Progress::State(step),
            ..
        }) = self.active_mut()
        else {
            return;
        };
        **step = result.step.clone();
        self.end(
            Ending {
                note: result.note.clone(),
                ..result.failure.clone().into()
            },
            now,
        );
    }
}
