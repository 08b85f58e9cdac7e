//! An apply job: unseal the plan where it was made, check that it is not stale, apply.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use plangate_base::{Code, Digest};
use plangate_plan::{classify::Evidence, state::StateFile};
use plangate_spec::{
    drift::{DriftPurpose, Remedy},
    hooks::Moment,
    phases::JobPhase,
    report::{Artefact, StateAfter},
};

use super::{
    hooks,
    recover::{self, Start},
    unseal::{Unsealed, unseal},
};
use crate::{
    engine::{ERRORED_STATE, Ending, remote::RemoteRun, stale_plan},
    session::{job::Job, retry::persist},
};

const HINT: &str =
    "a failed apply is never repeated: mend the cause, and `plangate retry` makes a new plan";

pub async fn run(job: &mut Job) -> Result<()> {
    let mut unsealed = unseal(job).await?;
    job.stopwatch.enter(JobPhase::Apply);
    let terragrunt = unsealed.terragrunt.take();
    let Unsealed {
        job_spec,
        engine,
        manifest,
        ..
    } = &unsealed;
    if unsealed.read_state(job, "before").await?.fingerprint() != manifest.state {
        return Err(stale_plan().into());
    }
    // One that came with the source is not this apply's.
    _ = fs::remove_file(engine.module.join(ERRORED_STATE));
    let (start, remote) = (Start::now(), RemoteRun::of(job, engine)?);
    let is_remote = remote.is_some();
    job.save(Artefact::Start, &start).await?;
    job.supervisor.check()?;

    (job.report.applied, job.report.state_incomplete) = (true, true);
    let mut ending = match unsealed.is_surgery() {
        true => {
            engine
                .push_planned_state(job_spec.inputs.lock_timeout)
                .await?
        }
        false => {
            engine
                .apply(job_spec.inputs.lock_timeout, manifest.makes_secrets)
                .await?
        }
    };
    if let Some(refusal) = ending.refusal() {
        (job.report.applied, job.report.state_incomplete) = (false, false);
        ending.transcript.release();
        return Err(refusal.into());
    }
    // An engine that is interrupted leaves a remote run going, and may say that all went well.
    if let Some(remote) =
        remote.filter(|_| !ending.exit.succeeded() || ending.exit.stopped.is_some())
    {
        ending.exit.code = Some(if remote.stop(job).await? { 0 } else { 1 });
    }
    job.stopwatch.enter(JobPhase::Save);
    // The managed state is in plangate's own bucket.
    job.report.own_trouble = manifest.managed_state && engine.module.join(ERRORED_STATE).exists();
    let after = tidy(job, &unsealed, &start, &mut ending).await;
    let mut hooked = Ok(());
    // Until the state's secrets are known, a hook could print one.
    if let Some(terragrunt) = terragrunt.filter(|_| after.is_ok()) {
        hooked = terragrunt
            .finish(job, engine, job_spec, ending.exit.succeeded())
            .await;
    }
    if ending.exit.succeeded() {
        let state = after?;
        if hooked.is_ok() && !unsealed.is_surgery() {
            hooked = hooks::run(job, engine, job_spec, Moment::AfterApply)
                .await
                .map(drop);
        }
        let mut state_after = StateAfter::of(&state, &job.log.sensitive());
        match hooked {
            Ok(()) => {
                let outputs = manifest.outputs(state, &job.log.sensitive());
                job.save(Artefact::Outputs, &outputs).await?;
                if job_spec.drift_purpose == Some(DriftPurpose::Remedy(Remedy::Revert))
                    && !is_remote
                {
                    state_after.came_back = what_comes_back(job, &unsealed).await;
                }
            }
            Err(_) => job.save(Artefact::Inventory, &state.inventory()).await?,
        }
        job.save(Artefact::StateAfter, &state_after).await?;
        job.report.state_incomplete = false;
        return hooked;
    }
    // An engine that was killed may have made more than it saved.
    job.report.state_incomplete = after.is_err() || ending.exit.code.is_none();
    match after {
        Ok(state) => recover::save_what_stands(job, &state).await?,
        Err(error) => job.log.line(&format!("{error:#}")),
    }
    Err(ending.failure(Code::ApplyFailed, HINT).into())
}

/// What a plan finds again straight after a revert. Whatever becomes of that plan, the apply has succeeded.
async fn what_comes_back(
    job: &Job,
    Unsealed {
        engine, job_spec, ..
    }: &Unsealed,
) -> BTreeSet<Digest> {
    job.log
        .line("Planning once more, to see whether anything comes straight back");
    let found = async {
        let ending = engine.try_plan(job_spec, &job_spec.inputs.targets).await?;
        if !engine.plan_result(&ending)? {
            return Ok(BTreeSet::new());
        }
        let plan = serde_json::from_slice(&engine.show(true, &[]).await?)?;
        anyhow::Ok(Evidence::differences_of(&plan))
    };
    found.await.unwrap_or_else(|_| {
        job.log
            .line("That plan has failed, so the next drift check will tell");
        BTreeSet::new()
    })
}

/// Returns the state that the apply left. What the log withheld is let out only once that state's secrets are known.
async fn tidy(
    job: &Job,
    unsealed: &Unsealed,
    start: &Start,
    ending: &mut Ending,
) -> Result<StateFile> {
    if !ending.exit.succeeded() {
        recover::save_errored_state(job, unsealed, start).await?;
    }
    let state = persist(|| unsealed.read_state(job, "after")).await?;
    ending.transcript.release();
    Ok(state)
}
