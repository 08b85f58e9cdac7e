//! Takes a run's changed outputs to those that read them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{PipelineName, ProvisionerId, StageId};
use plangate_fleet::{
    provisioner::{Provisioner, baseline::Baseline},
    registry::registration::Registration,
};
use plangate_run::records::{
    intent::{Cause, Intent},
    outbox::Work,
    run::Run,
};
use plangate_spec::{RunSpec, Shape, StageSpec, adjust::Options};
use plangate_store::schema::Collection;

use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal, transaction::Transaction},
    registry::{pipelines::with_defaults, register},
};

const BY: &str = "plangate:outputs";

/// By provisioner, the names of the outputs.
type Changed = BTreeMap<ProvisionerId, BTreeSet<String>>;

async fn changed_by(control: &Control, run: &Run) -> Result<Changed> {
    let mut changed = Changed::new();
    for step in control
        .stages
        .all(&run.id, &*control.spec(&run.id).await?)
        .await?
        .into_iter()
        .flat_map(|stage| stage.steps)
    {
        let applied = step
            .applied()
            .filter(|applied| !applied.changed_outputs.is_empty());
        if let Some((id, applied)) = step.provisioner.clone().zip(applied) {
            changed
                .entry(id)
                .or_default()
                .extend(applied.changed_outputs.clone());
        }
    }
    Ok(changed)
}

/// The runs of the pipelines that read an output which `run` changed. A trigger's run has its own pipeline among them.
pub async fn of(control: &'static Control, run: &Run) -> Result<Vec<Work>> {
    let changed = changed_by(control, run).await?;
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let (mut chain, later): (Vec<PipelineName>, _) = match run.intent.cause() {
        Some(Cause::Outputs { chain, .. }) => (chain.clone(), BTreeSet::new()),
        Some(Cause::Push { later, .. }) => (Vec::new(), later.clone()),
        _ => Default::default(),
    };
    chain.retain(|name| *name != run.pipeline);
    chain.push(run.pipeline.clone());
    let caller = Caller::automatic(control, BY).await?;
    let mut next = Vec::new();
    for entry in control
        .records
        .all::<Registration>(Collection::triggered())
        .await?
    {
        let done = match &run.intent {
            Intent::Run {
                only: Some(only), ..
            } if entry.name == run.pipeline => Some(only),
            _ => None,
        };
        let follows = entry.triggers.outputs.is_some()
            || entry.origin.is_some() && entry.triggers.push.is_some();
        if done.is_none() && (!follows || chain.contains(&entry.name)) {
            continue;
        }
        let Ok(spec) = refusal(with_defaults(
            &caller,
            register::definition(control, &entry).await?,
        ))?
        else {
            continue;
        };
        let is_news = |id: &ProvisionerId| {
            if done.is_some() {
                spec.shape == Shape::ByDependency
            } else {
                !spec.provisioners.contains_key(id)
            }
        };
        let cause_of = |stage: &StageSpec| {
            changed
                .iter()
                .find(|(id, names)| is_news(id) && stage.reads(id, names))
                .map(|(id, _)| id)
        };
        // The push that is still under way will plan those itself.
        let open = spec.stages().filter(|stage| {
            stage.skipped.is_none() && !stage.provisioners().any(|id| later.contains(id))
        });
        let readers: Vec<&StageSpec> = open
            .filter(|stage| {
                done.is_none_or(|done| !done.contains(&stage.id)) && cause_of(stage).is_some()
            })
            .collect();
        let Some(provisioner) = readers.first().and_then(|stage| cause_of(stage)).cloned() else {
            continue;
        };
        let only = stages_to_run(&caller, &spec, &readers).await?;
        if only.as_ref().is_none_or(|stages| !stages.is_empty()) {
            let cause = Cause::Outputs {
                provisioner,
                chain: chain.clone(),
            };
            next.push(Work::Start {
                intent: Intent::run(entry.name, Options::default(), Some(cause), only),
                by: BY.to_owned(),
            });
        }
    }
    Ok(next)
}

/// `None` is all. The readers are marked, so that the next push plans them if this run does not get there.
async fn stages_to_run(
    caller: &Caller,
    spec: &RunSpec,
    readers: &[&StageSpec],
) -> Result<Option<BTreeSet<StageId>>> {
    let control = caller.control;
    let affected: BTreeSet<ProvisionerId> = readers
        .iter()
        .flat_map(|stage| stage.provisioners())
        .cloned()
        .collect();
    let mut stopped = BTreeSet::new();
    for id in &affected {
        let owe = |record: &mut Provisioner, _: &mut Transaction<'_>| {
            record.owe_a_plan();
            Ok(())
        };
        let (record, ()) = control.change(Provisioner::new(id.clone()), owe).await?;
        if record
            .check_open(caller.project(), spec, control.now())
            .is_err()
            || record.baseline.as_ref().is_some_and(Baseline::is_undone)
        {
            stopped.insert(id.clone());
        }
    }
    let is_whole = spec.shape != Shape::ByDependency && stopped.is_empty();
    Ok((!is_whole).then(|| spec.stages_for(&affected, &stopped)))
}
