//! A change that a rollout has applied is untested until it has passed the steps of its phase. The mark outlasts the run,
//! so that no later one takes the change further untested.

use plangate_base::{Code, Failure, RunId};
use plangate_run::records::run::Run;

use super::{Provisioner, revision::Finished};

impl Provisioner {
    /// A run that finds an earlier one's change untested takes that over.
    pub(super) fn note_if_untested(&mut self, apply: &Finished<'_>) {
        if apply.is_tested_afterwards && (apply.facts.has_changes || self.untested_by.is_some()) {
            self.untested_by = Some(apply.step.run.clone());
        } else if apply.undoes || apply.facts.destroy || apply.reads.is_some() {
            self.untested_by = None;
        }
    }

    pub fn pass_tests_of(&mut self, run: &RunId) {
        self.untested_by.take_if(|own| own == run);
    }

    /// Once another run has applied it or rolled it back, its alarms say nothing of the change that `run` watches.
    pub fn reason_to_end_watch(&self, run: &Run) -> Option<Failure> {
        let baseline = self.baseline.as_ref()?;
        let is_own = baseline.run.as_ref() == Some(&run.id) && !baseline.is_undone();
        let other = &self.recorded.as_ref()?.run;
        let is_overtaken = !is_own && *other != run.id && baseline.since > Some(run.created_at);
        is_overtaken.then(|| {
            Failure::new(
                Code::Cancelled,
                format!(
                    "superseded by run {other}, which has changed `{}` while it was watched",
                    self.id
                ),
                "`plangate status` shows what is still to be applied",
            )
        })
    }
}
