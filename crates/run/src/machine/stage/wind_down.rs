//! Ends a stage that a person has cancelled, if the machine does not. Then no broken function can keep its locks.

use plangate_base::Span;

use super::{Situation, Stage, StageStatus};
use crate::records::{directive::MachineState, job::Job};

/// No task that records a step lasts this long, so one that was under way at the start of it can no longer write.
const LONGEST_TASK: Span = Span::minutes(6);

impl Stage {
    /// Does the work of the machine's `Next step` and `Unlock`. It waits for a runner as they would.
    pub(crate) fn wind_down(&mut self, situation: Situation<'_>) {
        let now = situation.now;
        if !self.stopped && self.steps.iter().any(|step| !step.status().has_ended())
            || matches!(self.status, StageStatus::Ended(_))
        {
            return;
        }
        match self.next_move(situation).state {
            MachineState::Unlock => self.end(),
            MachineState::AwaitTurn | MachineState::Settle => {}
            _ if self.job().is_some_and(Job::is_live) => {}
            state => {
                let Some(step) = self.current_mut() else {
                    return;
                };
                let Some(active) = step.active_mut() else {
                    return;
                };
                if now >= *active.attempt.gives_up_at.get_or_insert(now + LONGEST_TASK) {
                    let cause = format!("the {state:?} task did not finish after the cancel");
                    step.end_unrecorded(&cause, now);
                    self.wind_down(situation);
                }
            }
        }
    }
}
