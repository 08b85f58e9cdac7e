//! What a preview has found downstream so far.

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
    pub reader: &'a Reader,
    pub stage: &'a StageId,
    pub step: &'a Step,
    /// Why the effect cannot be told, if it has no plan.
    pub untold: Option<&'a str>,
}

/// Each after those that it reads. `stages` are in the spec's order.
pub fn all<'a>(spec: &'a RunSpec, stages: &'a [Stage]) -> Vec<Downstream<'a>> {
    let mut found = Vec::new();
    // Those whose outputs change, or may.
    let mut causes: Vec<&ProvisionerId> = Vec::new();
    for (written, stage) in spec.stages().zip(stages) {
        for (written, step) in written.steps.iter().zip(&stage.steps) {
            let Some(provisioner) = &step.provisioner else {
                continue;
            };
            let untold = match &step.state {
                StepState::Waived(reason)
                    if written.reader().is_some() && reason != NOT_AFFECTED =>
                {
                    Some(reason.as_str())
                }
                _ => None,
            };
            if let Some(reader) = written.reader()
                && (untold.is_some() || step.planned().is_some())
                && let Some(of) = reader
                    .reads
                    .iter()
                    .find(|id| causes.contains(id))
                    .or(reader.reads.first())
            {
                let stage = &stage.key.stage;
                found.push(Downstream {
                    provisioner,
                    of,
                    reader,
                    stage,
                    step,
                    untold,
                });
            }
            if untold.is_some()
                || step
                    .planned()
                    .is_some_and(|plan| plan.facts.output_changes > 0)
            {
                causes.push(provisioner);
            }
        }
    }
    found
}
