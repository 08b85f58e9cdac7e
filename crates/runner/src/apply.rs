//! An apply job: unseal the plan where it was made, check that it is not stale, apply.

use std::fs;

use anyhow::{Context, Result};
use plangate_model::{
    Code,
    job::{Artefact, PlanOrder},
    layout,
    state::StateFile,
};

use crate::{
    bundle::{self, Manifest},
    configuration::Module,
    engine::{ERRORED_STATE, Ending, Engine, stale_plan},
    job::Job,
    prepare::read_state,
    providers::Downloads,
    recover::{self, Start},
    remote::RemoteRun,
    toolchain, values,
};

const HINT: &str = "a failed apply is never repeated: mend the cause, and `plangate retry` makes a new plan";

pub struct Unsealed {
    pub order: PlanOrder,
    pub engine: Engine,
    pub manifest: Manifest,
}

impl Unsealed {
    /// A backend of the user's own keeps no versions for us, so its state is copied as it is at this `moment`.
    pub async fn read_state(&self, job: &Job, moment: &str) -> Result<StateFile> {
        let bytes = read_state(job, &self.engine, &self.order, self.manifest.managed_state).await?;
        let state = StateFile::parse(&bytes)?;
        job.log.hide(state.sensitive());
        if !self.manifest.managed_state && state.serial > 0 {
            job.objects.put(&layout::snapshot(&self.order.provisioner, job.step(), moment), bytes).await?;
        }
        Ok(state)
    }
}

pub async fn run(job: &mut Job) -> Result<()> {
    let unsealed = unseal(job).await?;
    let Unsealed { order, engine, manifest } = &unsealed;
    if unsealed.read_state(job, "before").await?.fingerprint() != manifest.state {
        return Err(stale_plan().into());
    }
    // One that came with the source is not this apply's.
    _ = fs::remove_file(engine.module.join(ERRORED_STATE));
    let (start, remote) = (Start::now(), RemoteRun::of(job, engine)?);
    job.save(Artefact::Start, &start).await?;
    job.supervisor.check()?;

    (job.report.applied, job.report.unsettled) = (true, true);
    let mut ending = engine.apply(order.inputs.lock_timeout, manifest.makes_secrets).await?;
    if let Some(refusal) = ending.refusal() {
        (job.report.applied, job.report.unsettled) = (false, false);
        ending.transcript.release();
        return Err(refusal.into());
    }
    // An engine that is interrupted leaves a remote run going, and may say that all went well.
    if let Some(remote) = remote.filter(|_| !ending.exit.succeeded() || ending.exit.stopped.is_some()) {
        ending.exit.code = Some(if remote.stop(job).await? { 0 } else { 1 });
    }
    let after = tidy(job, &unsealed, &start, &mut ending).await;
    if ending.exit.succeeded() {
        job.save(Artefact::Outputs, &manifest.outputs(after?, &job.log.sensitive())).await?;
        job.report.unsettled = false;
        return Ok(());
    }
    // An engine that was killed may have made more than it saved.
    job.report.unsettled = after.is_err() || ending.exit.code.is_none();
    match after {
        Ok(state) => job.save(Artefact::Inventory, &state.inventory()).await?,
        Err(error) => job.log.line(&format!("{error:#}")),
    }
    Err(ending.failure(Code::ApplyFailed, HINT).into())
}

/// Returns the state that the apply left. What the log withheld is let out only once that state's secrets are known.
async fn tidy(job: &Job, unsealed: &Unsealed, start: &Start, ending: &mut Ending) -> Result<StateFile> {
    if !ending.exit.succeeded() {
        recover::release_lock(job, unsealed, start).await?;
        recover::save_errored_state(job, unsealed).await?;
    }
    let state = unsealed.read_state(job, "after").await?;
    ending.transcript.release();
    Ok(state)
}

/// Restores the plan's working directory and the providers that it was made with.
pub async fn unseal(job: &mut Job) -> Result<Unsealed> {
    let order: PlanOrder = job.objects.get_sealed(&job.assignment.order).await?;
    crate::probe::run(job, order.probe.as_ref()).await?;
    let folders = job.enter(false).await?;
    let (plan, work) = (job.assignment.input.as_ref().context("the job names no plan")?, folders.work());
    let (installed, ()) = tokio::try_join!(
        toolchain::install(job, &folders, &order.tools),
        job.restore_folder(&folders, plan, &work)
    )?;
    let manifest = Manifest::read(&folders)?;
    job.log.hide(manifest.sensitive.clone());
    let mut engine = Engine::new(job, &folders, &installed, &order)?;
    engine.values = values::write(job, &folders, &Module::read(&engine.module, engine.dialect())?, &order)?;
    if manifest.managed_state {
        engine.use_managed_state()?;
    }

    let (providers, cache) = (&manifest.providers, engine.module.join(bundle::PROVIDERS));
    let linked = toolchain::link_providers(&job.objects, &folders, &order.tools, &cache, |path| {
        providers.iter().any(|used| used == path)
    })
    .await?;
    let downloaded =
        Downloads { job, folders: &folders, order: &order, module: &engine.module }.link().await?;
    if linked + downloaded < providers.len() {
        // The others came from a zip or a registry. The lock file holds them to the same bytes.
        let used = |path: &str| {
            providers.iter().any(|used| toolchain::provider_type(used) == toolchain::provider_type(path))
        };
        toolchain::link_providers(&job.objects, &folders, &order.tools, &folders.mirror(), used).await?;
        let ending = engine.install_providers().await?;
        if !ending.exit.succeeded() {
            return Err(ending.failure(Code::InitFailed, "nothing was applied; start a new run").into());
        }
    }
    Ok(Unsealed { order, engine, manifest })
}
