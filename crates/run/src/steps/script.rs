//! A script, and the outputs that it leaves.

use plangate_base::{Time, sealed::Sealed};
use plangate_spec::report::Artefact;
use serde::{Deserialize, Serialize};

use super::{Active, Attempt, Context, Next, Progress, Rules, Step, jobs};
use crate::records::{directive::MachineState, job::Job};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScriptStep {
    pub job: Option<Job>,
    pub outputs: Option<Sealed>,
}

impl Rules for ScriptStep {
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        if let Some(next) = jobs::follow(self.job.as_mut(), MachineState::Script, attempt, context)
        {
            return next;
        }
        if let Some(next) = jobs::retry(&mut self.job, MachineState::Script, attempt, context) {
            return next;
        }
        match self.job().and_then(|job| job.artefact(Artefact::Outputs)) {
            Some(_) => Next::Run(MachineState::Publish),
            None => Next::End(jobs::failure(self.job(), attempt, &context.spec.id).into()),
        }
    }

    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        self.job.as_ref().is_none_or(Job::is_unclaimed)
    }

    fn waits(&self, state: MachineState, attempt: &Attempt, lock_broken: bool, now: Time) -> bool {
        jobs::waits(self.job(), state, attempt, lock_broken, now)
    }

    fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    fn job_slot(&mut self) -> Option<&mut Option<Job>> {
        Some(&mut self.job)
    }
}

impl Step {
    /// Ends a script whose outputs are now sealed for later steps.
    pub(crate) fn record_script(&mut self, outputs: &Sealed, now: Time) {
        let id = self.id.clone();
        let Some(Active {
            attempt,
            progress: Progress::Script(step),
        }) = self.active_mut()
        else {
            return;
        };
        step.outputs = Some(outputs.clone());
        let failure = jobs::failure(step.job(), attempt, &id);
        self.end(failure.into(), now);
    }
}
