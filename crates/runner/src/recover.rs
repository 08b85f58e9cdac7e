//! After an apply that failed: free its lock in the user's backend, save the state that it could
//! not, and say what the state holds. The apply's runner does this itself if it lives, and a
//! recovery job does it otherwise.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use plangate_base::{Code, Failure, Span, Time};
use plangate_plan::state::StateFile;
use plangate_spec::{job::PlanJobSpec, layout, report::Artefact};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{ERRORED_STATE, StateLock},
    job::Job,
    now,
    remote::RemoteRun,
    unseal::{Unsealed, unseal},
};

/// What tells the lock of this apply's engine from anyone else's.
#[derive(Serialize, Deserialize)]
pub struct Start {
    host: String,
    at: Time,
}

impl Start {
    pub fn now() -> Self {
        Self { host: rustix::system::uname().nodename().to_string_lossy().into_owned(), at: now() }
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
    let start = layout::artefact(job.step(), Artefact::Start);
    if !job.objects.exists(&start).await? {
        job.log.line("The engine was never started, so nothing was applied.");
        return Ok(());
    }
    job.report.applied = true;
    let start: Start = job.objects.get_unlisted(&start, &job.assignment.key).await?;
    let unsealed = unseal(job).await?;
    job.log.line("Recovering after the apply");
    if let Some(remote) = RemoteRun::of(job, &unsealed.engine)? {
        remote.stop(job).await?;
    }
    let errored = layout::snapshot(&unsealed.job_spec.provisioner, job.step(), "errored");
    if job.objects.exists(&errored).await? {
        fs::write(unsealed.engine.module.join(ERRORED_STATE), job.objects.get(&errored).await?)?;
    }
    release_lock(job, &unsealed, &start).await?;
    let saved = save_errored_state(job, &unsealed).await;
    let state = unsealed.read_state(job, "after").await?;
    job.save(Artefact::Inventory, &state.inventory()).await?;
    saved
}

pub async fn release_lock(
    job: &Job,
    Unsealed { engine, job_spec, manifest }: &Unsealed,
    start: &Start,
) -> Result<()> {
    // A remote run holds and frees the lock itself.
    if manifest.managed_state || RemoteRun::of(job, engine)?.is_some() {
        return Ok(());
    }
    match engine.state_lock().await? {
        Some(lock) if start.took(&lock, job_spec) => {
            engine.force_unlock(&lock).await?;
            job.log.line(&format!("Released the state lock {} that the apply left", lock.id));
        }
        Some(lock) => {
            job.log.line(&format!("The state lock {} belongs to {}, and is left alone", lock.id, lock.who))
        }
        None => {}
    }
    Ok(())
}

/// The engine leaves the whole state in a file when the backend refuses it.
pub async fn save_errored_state(job: &Job, Unsealed { engine, job_spec, .. }: &Unsealed) -> Result<()> {
    let Ok(bytes) = fs::read(engine.module.join(ERRORED_STATE)) else { return Ok(()) };
    job.log.hide(StateFile::parse(&bytes)?.sensitive());
    let snapshot = layout::snapshot(&job_spec.provisioner, job.step(), "errored");
    let kept = job.objects.put(&snapshot, bytes).await;
    for pause in [0, 1, 4] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        if engine.push_errored_state().await?.exit.succeeded() {
            job.log.line("The state that the engine could not save is now saved");
            return Ok(());
        }
    }
    kept.context("the state could be neither saved nor kept")?;
    let (id, version) = (&job_spec.provisioner, snapshot.rsplit('/').next().unwrap_or_default());
    let hint = format!(
        "when the backend works again, get it with `plangate state pull {id} --version {version}` and push it, before any new run"
    );
    Err(Failure::new(
        Code::InvalidState,
        "the backend refuses the state that the apply left, which is kept as a snapshot",
        hint,
    )
    .into())
}
