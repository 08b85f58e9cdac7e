//! The order that provisioners' outputs put them in, and its reverse.

use std::collections::BTreeSet;

use super::{
    commands::{self, Gated},
    inputs::Declared,
    scope::Scope,
};
use crate::{
    Code, Failure, ProvisionerId,
    expression::Producer,
    spec::{RunSpec, StageSpec},
};

/// For each declared provisioner, the others whose outputs it reads.
pub fn dependencies(declared: &Declared<'_>, scope: &Scope<'_>) -> Vec<Vec<ProvisionerId>> {
    let of = |id: &ProvisionerId| {
        let inputs = declared.inputs(id, scope);
        let outputs =
            inputs.iter().flat_map(|inputs| inputs.expressions()).flat_map(|expression| expression.outputs());
        let producers: BTreeSet<&Producer> = outputs.map(|output| &output.producer).collect();
        let others = declared.entries().map(|(other, _)| other).filter(|other| *other != id);
        others.filter(|other| producers.contains(&Producer::Provisioner((*other).clone()))).cloned().collect()
    };
    declared.entries().map(|(id, _)| of(id)).collect()
}

/// Destroys what the pipeline applies, last first, each past its own gate. Those that hold nothing are passed over.
pub fn teardown(spec: RunSpec, provisioners: &[Gated]) -> Result<RunSpec, Failure> {
    let mut seen = BTreeSet::new();
    let mut waves: Vec<Vec<StageSpec>> = Vec::new();
    for wave in &spec.waves {
        let first = waves.len();
        for stage in wave.iter().filter(|stage| stage.skipped.is_none()) {
            let applied =
                stage.steps.iter().filter(|step| !step.on_failure).filter_map(|step| step.action.applies());
            let fresh = applied.filter(|(id, _)| seen.insert((*id).clone()));
            let records = fresh.filter_map(|(id, _)| {
                provisioners
                    .iter()
                    .find(|record| record.provisioner.id == *id && record.provisioner.latest.is_some())
            });
            for (index, record) in records.enumerate() {
                waves.resize(waves.len().max(first + index + 1), Vec::new());
                waves[first + index].extend(commands::destroy(record)?.waves.into_iter().flatten());
            }
        }
    }
    if waves.is_empty() {
        return Err(Failure::new(
            Code::NoRevision,
            "the pipeline has applied nothing",
            "there is nothing to destroy",
        ));
    }
    waves.reverse();
    Ok(RunSpec { waves, ..spec })
}
