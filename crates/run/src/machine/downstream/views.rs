//! What a preview has found downstream so far.

use std::collections::BTreeSet;

use plangate_base::{ProvisionerId, StageId};
use plangate_spec::{Reader, RunSpec};

use crate::{
    machine::stage::Stage,
    steps::{Step, StepState},
};

/// Why a reader's plan is waived when there is nothing to tell of it.
pub const NOT_AFFECTED: &str = "no output that it reads changes";

/// One provisioner that the preview affects, or may.
pub struct Downstream<'a> {
    pub provisioner: &'a ProvisionerId,
    /// The one whose outputs lead to it.
    pub of: &'a ProvisionerId,
    /// `None` if the preview plans its own files, with the outputs of those before it.
    pub reader: Option<&'a Reader>,
    /// All that it depends on, by their names in the run.
    pub reads: BTreeSet<&'a ProvisionerId>,
    pub stage: &'a StageId,
    pub step: &'a Step,
    /// Why the effect cannot be told, if it has no plan.
    pub untold: Option<&'a str>,
}

/// Each after those that it reads. `stages` are in the spec's order.
pub fn all<'a>(spec: &'a RunSpec, stages: &'a [Stage]) -> Vec<Downstream<'a>> {
    let mut found = Vec::new();
    // Those whose outputs change, or may.
    let mut causes: BTreeSet<&ProvisionerId> = BTreeSet::new();
    let previews = spec.stages().zip(stages);
    for (written, stage) in previews.filter(|(written, _)| written.preview) {
        for (written, step) in written.steps.iter().zip(&stage.steps) {
            let Some(provisioner) = &step.provisioner else {
                continue;
            };
            let reader = written.reader();
            let untold = match &step.state {
                StepState::Waived(reason) if reason != NOT_AFFECTED => {
                    (reader.is_some() || step.is_put_off()).then_some(reason.as_str())
                }
                _ => None,
            };
            let reads: BTreeSet<&ProvisionerId> = match (reader, written.planned()) {
                (Some(reader), _) => reader.reads.iter().collect(),
                (None, Some((_, inputs))) => inputs.dependencies(),
                (None, None) => continue,
            };
            let cause = reads.iter().find(|id| causes.contains(*id));
            if (untold.is_some() || step.planned().is_some())
                && let Some(of) = cause.or(reads.first().filter(|_| reader.is_some()))
            {
                found.push(Downstream {
                    provisioner,
                    of,
                    reader,
                    reads,
                    stage: &stage.key.stage,
                    step,
                    untold,
                });
            }
            let changes_outputs =
                (step.planned()).is_some_and(|plan| plan.facts.output_changes > 0);
            if untold.is_some() || changes_outputs {
                causes.insert(provisioner);
            }
        }
    }
    found
}
