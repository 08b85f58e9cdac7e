//! What a run's changed outputs mean for the provisioners that read them.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, Time, text::shorten};
use plangate_expression::ALL_OUTPUTS;
use plangate_run::{
    machine::stage::Stage,
    records::{
        intent::{Cause, Intent},
        run::Run,
        status::Status,
    },
};
use plangate_spec::{RunSpec, Shape, StageSpec};

use super::wanted::{Change, Consent, LONGEST_CHAIN, Wanted, waits_for_a_run};
use crate::registry::registration::Registration;

/// By provisioner, their names and when the last of them changed.
pub struct ChangedOutputs(pub BTreeMap<ProvisionerId, (BTreeSet<String>, Time)>);

impl ChangedOutputs {
    /// Of a run that has been rolled back, only what it has left in place counts.
    pub fn of(run: &Run, stages: &[Stage]) -> Self {
        let mut changed = BTreeMap::new();
        for step in stages.iter().flat_map(|stage| &stage.steps) {
            if let (Some(id), Some(applied), Some(at)) =
                (&step.provisioner, step.applied(), step.ended_at())
                && !applied.changed_outputs.is_empty()
            {
                let (names, last) = changed.entry(id.clone()).or_insert((BTreeSet::new(), at));
                names.extend(applied.changed_outputs.iter().cloned());
                *last = at.max(*last);
            }
        }
        let undoing = stages
            .iter()
            .flat_map(|stage| &stage.steps)
            .filter(|step| step.undoes && step.applied().is_some());
        if run.status() == Status::RolledBack {
            undoing
                .flat_map(|step| &step.provisioner)
                .for_each(|id| _ = changed.remove(id));
        }
        Self(changed)
    }
}

/// What a pipeline comes to want because of changed outputs.
#[derive(Default)]
pub struct Readers {
    pub provisioners: BTreeMap<ProvisionerId, Wanted>,
    /// For a pipeline with no provisioner. Nothing can hold its run back, so that is simply started.
    pub start: Option<Cause>,
}

/// Enough of the `changed` outputs that the stage reads to say why it runs.
fn first_read(stage: &StageSpec, of: &ProvisionerId, changed: &BTreeSet<String>) -> Vec<String> {
    let is_read = |name: &&String| stage.reads(of, &BTreeSet::from([(*name).clone()]));
    let named = changed.iter().filter(|name| *name != ALL_OUTPUTS);
    named
        .filter(is_read)
        .take(3)
        .map(|name| shorten(name, 60))
        .collect()
}

pub fn readers_in(
    entry: &Registration,
    spec: &RunSpec,
    run: &Run,
    changed: &ChangedOutputs,
) -> Readers {
    let mut chain = match run.intent.cause() {
        Some(Cause::Outputs { chain, .. }) => chain.clone(),
        _ => Vec::new(),
    };
    chain.retain(|name| *name != run.pipeline);
    chain.push(run.pipeline.clone());
    // A trigger's run has only the stages that it was called for, and leaves their readers to the next.
    let done = match &run.intent {
        Intent::Run {
            only: Some(only), ..
        } if entry.name == run.pipeline => Some(only),
        _ => None,
    };
    let follows =
        entry.triggers.outputs.is_some() || entry.origin.is_some() && entry.triggers.push.is_some();
    let may_follow = follows && !chain.contains(&entry.name) && chain.len() < LONGEST_CHAIN;

    let mut all = Readers::default();
    for stage in spec.stages().filter(|stage| stage.skipped.is_none()) {
        let is_asked = |id: &ProvisionerId| match done {
            Some(done) => spec.shape == Shape::ByDependency && !done.contains(&stage.id),
            None => may_follow && !spec.provisioners.contains_key(id),
        };
        let read = changed
            .0
            .iter()
            .filter(|(id, (names, _))| stage.reads(id, names));
        let Some((provisioner, (names, at))) = read.max_by_key(|(id, (_, at))| (is_asked(id), *at))
        else {
            continue;
        };
        let names = first_read(stage, provisioner, names);
        let change = Change::Outputs {
            provisioner: provisioner.clone(),
            names: names.clone(),
            chain: chain.clone(),
        };
        let mut wanted = Wanted::new(&entry.name, change, Consent::Given, *at);
        if !is_asked(provisioner) {
            wanted.consent = Consent::ByHand;
            wanted.reason = Some(waits_for_a_run(&entry.name));
        }
        // A stage may read an output only in a script, after the plans that it has.
        let reads_it = |id: &&ProvisionerId| {
            let mut plans = stage.steps.iter().filter_map(|step| step.planned());
            wanted.is_due()
                || plans
                    .any(|(planned, inputs)| planned == *id && inputs.reads().contains(provisioner))
        };
        let readers = stage
            .provisioners()
            .filter(|id| *id != provisioner)
            .filter(reads_it);
        let mut readers: Vec<&ProvisionerId> = readers.collect();
        // A stage with no provisioner is in every run of its pipeline.
        if readers.is_empty() && wanted.is_due() {
            readers.extend(
                spec.stages()
                    .filter(|stage| stage.skipped.is_none())
                    .flat_map(StageSpec::provisioners)
                    .next(),
            );
            if readers.is_empty() {
                all.start = Some(Cause::Outputs {
                    provisioner: provisioner.clone(),
                    names,
                    chain: chain.clone(),
                });
            }
        }
        for id in readers {
            if wanted.is_due() || !all.provisioners.contains_key(id) {
                all.provisioners.insert(id.clone(), wanted.clone());
            }
        }
    }
    all
}
