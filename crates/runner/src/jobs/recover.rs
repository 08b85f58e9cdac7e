//! After an apply that failed: free its lock in the user's backend, save the state that it could
//! not, and say what the state holds. The apply's runner does this itself if it lives, and a
//! recovery job does it otherwise.

use std::fs;

use anyhow::{Context, Result, ensure};
use backon::{ExponentialBuilder, Retryable};
use plangate_base::{Code, Failure, Span, Time};
use plangate_plan::state::StateFile;
use plangate_spec::{
    job::PlanJobSpec,
    layout,
    report::StateAfter,
    report::{Artefact, JobReport},
};
use serde::{Deserialize, Serialize};

use super::{
    state::push_hint,
    unseal::{Unsealed, unseal},
};
use crate::{
    engine::{ERRORED_STATE, StateLock, remote::RemoteRun},
    now,
    session::{job::Job, retry::persist},
};

/// What tells the lock of this apply's engine from anyone else's.
#[derive(Serialize, Deserialize)]
pub struct Start {
    host: String,
    at: Time,
}

impl Start {
    pub fn now() -> Self {
        Self {
            host: rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
            at: now(),
        }
    }

    /// The engine takes its lock as it starts, or while it waits for one.
    fn took(&self, lock: &StateLock, job_spec: &PlanJobSpec) -> bool {
        let window = self.at..=self.at + job_spec.inputs.lock_timeout + Span::minutes(1);
        lock.who.rsplit('@').next() == Some(&self.host)
            && lock.operation == "OperationTypeApply"
            && window.contains(&lock.created)
    }
}

pub async fn run(job: &mut Job) -> Result<()> {
    let report = layout::artefact(job.step(), Artefact::Report);
    if persist(|| job.objects.exists(&report)).await? {
        let own: JobReport = job
            .objects
            .get_unlisted(&report, &job.assignment.key)
            .await?;
        let is_whole = !own.state_incomplete;
        job.report.undelivered = Some(Box::new(own));
        if is_whole {
            job.log
                .line("The apply had ended, and only its report was lost.");
            return Ok(());
        }
    }
    let start = layout::artefact(job.step(), Artefact::Start);
    if !job.objects.exists(&start).await? {
        job.log
            .line("The engine was never started, so nothing was applied.");
        return Ok(());
    }
    job.report.applied = true;
    let start: Start = job
        .objects
        .get_unlisted(&start, &job.assignment.key)
        .await?;
    let unsealed = unseal(job).await?;
    job.log.line("Recovering after the apply");
    if let Some(remote) = RemoteRun::of(job, &unsealed.engine)? {
        remote.stop(job).await?;
    }
    let errored = layout::snapshot(&unsealed.job_spec.provisioner, job.step(), "errored");
    if job.objects.exists(&errored).await? {
        fs::write(
            unsealed.engine.module.join(ERRORED_STATE),
            job.objects.get(&errored).await?,
        )?;
    }
    let saved = save_errored_state(job, &unsealed, &start).await;
    let state = unsealed.read_state(job, "after").await?;
    save_what_stands(job, &state).await?;
    saved
}

/// After an apply that has failed.
pub async fn save_what_stands(job: &mut Job, state: &StateFile) -> Result<()> {
    job.save(Artefact::Inventory, &state.inventory()).await?;
    let after = StateAfter::of(state, &job.log.sensitive());
    job.save(Artefact::StateAfter, &after).await
}

async fn release_lock(
    job: &Job,
    Unsealed {
        engine,
        job_spec,
        manifest,
        ..
    }: &Unsealed,
    start: &Start,
) -> Result<()> {
    // A remote run holds and frees the lock itself.
    if manifest.managed_state || RemoteRun::of(job, engine)?.is_some() {
        return Ok(());
    }
    match engine.state_lock().await? {
        Some(lock) if start.took(&lock, job_spec) => {
            engine.force_unlock(&lock).await?;
            job.log.line(&format!(
                "Released the state lock {} that the apply left",
                lock.id
            ));
        }
        Some(lock) => job.log.line(&format!(
            "The state lock {} belongs to {}, and is left alone",
            lock.id, lock.who
        )),
        None => {}
    }
    Ok(())
}

/// Frees the apply's lock, and pushes the file in which the engine leaves the whole state when the backend refuses it.
/// The file's bytes are kept before anything else is tried.
pub async fn save_errored_state(job: &Job, unsealed: &Unsealed, start: &Start) -> Result<()> {
    let Unsealed {
        engine,
        job_spec,
        manifest,
        ..
    } = unsealed;
    let Ok(bytes) = fs::read(engine.module.join(ERRORED_STATE)) else {
        return release_lock(job, unsealed, start).await;
    };
    let snapshot = layout::snapshot(&job_spec.provisioner, job.step(), "errored");
    let keep = || job.objects.put(&snapshot, bytes.clone());
    let kept = keep().await;
    if let Ok(state) = StateFile::parse(&bytes) {
        job.log.hide(state.sensitive());
    }
    let push = || async {
        release_lock(job, unsealed, start).await?;
        ensure!(
            engine.push_errored_state().await?.exit.succeeded(),
            "the backend did not take the state"
        );
        Ok(())
    };
    let Err(error) = push
        .retry(ExponentialBuilder::new().with_factor(4.0).with_max_times(2))
        .await
    else {
        job.log
            .line("The state that the engine could not save is now saved");
        return Ok(());
    };
    job.log.line(&format!("{error:#}"));
    if kept.is_err() {
        persist(keep)
            .await
            .context("the state could be neither saved nor kept")?;
    }
    let hint = push_hint(
        &job_spec.provisioner,
        &layout::snapshot_name(job.step(), "errored"),
        manifest.managed_state,
    );
    Err(Failure::new(
        Code::InvalidState,
        "the backend refuses the state that the apply left, which is kept as a snapshot",
        hint,
    )
    .into())
}
