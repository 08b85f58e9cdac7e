//! What follows when a run's status changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{ProvisionerId, RunId};
use plangate_expression::ALL_OUTPUTS;
use plangate_run::{
    intent::{Cause, Intent},
    notice::Notice,
    outbox::Work,
    provisioner::Registration,
    run::Run,
    status::Status,
};
use plangate_runner::now;
use plangate_spec::adjust::Options;
use plangate_store::schema::Collection;
use serde_json::json;

use crate::services::{caller::Caller, control::Control, errors::refusal, specs};

pub async fn announce(
    control: &'static Control,
    id: &RunId,
    status: Status,
    previous: Option<Status>,
    sequence: u32,
) -> Result<Vec<Work>> {
    let run = control.run(id).await?.into_inner();
    let mut next = Vec::from_iter(Notice::failure(&run, status).map(Work::Announce));
    match (&run.intent, run.intent.cause()) {
        (_, Some(Cause::PullRequest { pull_request, .. })) if status.has_ended() => {
            next.push(Work::Report(pull_request.clone()))
        }
        (Intent::RemedyDrift { provisioner, .. }, _) if status == Status::Succeeded => {
            next.push(Work::Check {
                provisioner: provisioner.clone(),
                generation: None,
                due: now(),
            });
        }
        _ => {}
    }
    if status.has_ended() && status != Status::RolledBack && !run.intent.only_looks() {
        next.extend(dependents(control, &run).await?);
    }
    let detail = json!({
        "run": id, "pipeline": run.pipeline, "team": run.team, "command": json!(run.intent)["command"], "starter": run.starter,
        "status": status, "previous": previous, "sequence": sequence, "error": run.error.as_ref().filter(|_| status.has_ended()),
    });
    next.extend(
        control
            .emit_or_owe(Some(id), "Run Status Changed", detail)
            .await,
    );
    if status == Status::RollbackFailed {
        control.measure("RollbacksFailed", 1, json!({"run": id}));
    }
    Ok(next)
}

/// The runs of the pipelines that read an output which `run` changed.
async fn dependents(control: &'static Control, run: &Run) -> Result<Vec<Work>> {
    let mut changed = BTreeMap::<ProvisionerId, BTreeSet<String>>::new();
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
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let mut chain = if let Some(Cause::Outputs { chain, .. }) = run.intent.cause() {
        chain.clone()
    } else {
        Vec::new()
    };
    chain.push(run.pipeline.clone());
    let (by, mut next) = ("plangate:outputs", Vec::new());
    let caller = Caller::automatic(control, by).await?;
    for entry in control
        .records
        .all::<Registration>(Collection::triggered())
        .await?
    {
        if entry.triggers.outputs.is_none() || chain.contains(&entry.name) {
            continue;
        }
        let Ok(spec) = refusal(specs::with_defaults(&caller, &entry).await)? else {
            continue;
        };
        let differs = |(id, read): &(ProvisionerId, BTreeSet<String>)| {
            changed
                .get(id)
                .is_some_and(|names| names.contains(ALL_OUTPUTS) || !names.is_disjoint(read))
        };
        next.extend(
            spec.foreign_outputs()
                .into_iter()
                .find(differs)
                .map(|(provisioner, _)| {
                    let cause = Some(Box::new(Cause::Outputs {
                        provisioner,
                        chain: chain.clone(),
                    }));
                    Work::Start {
                        intent: Intent::Run {
                            pipeline: entry.name,
                            options: Options::default(),
                            cause,
                            definition: None,
                        },
                        by: by.to_owned(),
                    }
                }),
        );
    }
    Ok(next)
}
