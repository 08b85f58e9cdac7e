//! Takes one look for a `watch` step. It has the broker's role, which is the one that plan roles trust.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_aws::cause;
use plangate_base::{Code, Failure, ProvisionerId, RunId, pattern::fits};
use plangate_run::{
    machine::event::TaskResult,
    records::directive::{MachineState, Task},
    steps::{
        Step,
        watch::{Alarm, Look, Readings},
    },
};
use plangate_spec::{
    Action, RunSpec,
    watch::{AlarmQuery, WatchSpec},
};

use crate::{
    control::{Control, errors::refusal},
    provisioners::outputs::AT_ONCE,
    runs::stages::Loaded,
};

/// CloudWatch's names for a caller that may not ask, and for a region that its account has not enabled.
const REFUSALS: [&str; 4] = [
    "AccessDenied",
    "AccessDeniedException",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
];

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some(step) = loaded.step_for(&task, &[MachineState::Watch]) else {
        return Ok(());
    };
    let look = look(control, &loaded, step).await?;
    control.conclude(&task, TaskResult::Looked(look)).await
}

async fn look(
    control: &Control,
    Loaded { run, stage, spec }: &Loaded,
    step: &Step,
) -> Result<Look> {
    let Some((_, Action::Watch(watch))) = stage.action(spec) else {
        anyhow::bail!("no watch is in progress");
    };
    let (at, run_spec) = (control.now(), control.spec(&run.id).await?);
    let mut ids = watch.provisioners.clone();
    ids.extend(run.tested_by(&run_spec, spec).into_iter().cloned());
    let records = control.provisioners(ids.clone()).await?;
    if let Some(failure) = records
        .iter()
        .find_map(|record| record.reason_to_end_watch(run))
    {
        return Ok(Look::Failed(failure));
    }
    let queries = match queries(watch, &run_spec, &ids) {
        Ok(queries) => queries,
        Err(cause) => {
            return Ok(Look::Failed(Failure::new(
                Code::WatchFailed,
                cause,
                "correct the pipeline",
            )));
        }
    };
    let reads: Vec<_> = queries
        .into_iter()
        .map(|query| read(control, &run.id, query))
        .collect();
    // One that has been destroyed has nothing to check.
    let checked = records
        .iter()
        .filter(|record| watch.checks && record.live.is_some());
    let readings = Readings {
        at,
        alarms: stream::iter(reads).buffered(AT_ONCE).try_collect().await?,
        checks: checked
            .clone()
            .map(|record| (&record.id, record.drift.as_ref()))
            .collect(),
    };
    let look = step
        .judge_look(watch, &readings)
        .context("no watch is in progress")?;
    if let Look::GoesOn {
        new_round: Some(due),
        ..
    } = look
    {
        control
            .send(&Vec::from_iter(checked.map(|record| record.check_at(due))))
            .await?;
    }
    Ok(look)
}

fn queries(
    watch: &WatchSpec,
    spec: &RunSpec,
    ids: &[ProvisionerId],
) -> Result<BTreeSet<AlarmQuery>, String> {
    let inputs: BTreeMap<_, _> = spec.plans().collect();
    let mut all = BTreeSet::new();
    for id in ids.iter().filter(|_| !watch.alarms.is_empty()) {
        let inputs = inputs
            .get(id)
            .ok_or_else(|| format!("this run has no plan role for `{id}`"))?;
        all.extend(watch.queries(spec, id, inputs)?);
    }
    Ok(all)
}

/// A refusal is the watch's failure. Any other error is plangate's own trouble, and the look is taken again.
async fn read(
    control: &Control,
    run: &RunId,
    query: AlarmQuery,
) -> Result<(AlarmQuery, Result<Vec<Alarm>, String>)> {
    let credentials = match refusal(control.assume_to_read_alarms(&query.role, run).await)? {
        Ok(credentials) => credentials,
        Err(failure) => return Ok((query, Err(failure.message))),
    };
    let found =
        (control.ports.alarms).starting_with(query.prefix(), query.region.as_deref(), &credentials);
    let alarms = match found.await {
        Ok(mut alarms) => {
            alarms.retain(|alarm| fits(&query.pattern, &alarm.alarm_name));
            Ok(alarms)
        }
        Err(error) => match cause(&error).filter(|cause| REFUSALS.contains(cause)) {
            Some(cause) => Err(format!("CloudWatch answers {cause}")),
            None => return Err(error.context("reading alarms")),
        },
    };
    Ok((query, alarms))
}
