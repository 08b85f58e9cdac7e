//! An apply job: unseal the plan where it was made, check that it is not stale, apply.

use anyhow::{Context, Result};
use plangate_model::{
    Code, Failure,
    job::{Artefact, PlanOrder},
    state::StateFile,
};

use crate::{
    bundle::{self, Manifest},
    engine::Engine,
    job::Job,
    plan::read_state,
    toolchain,
};

pub async fn run(job: &mut Job) -> Result<()> {
    let (order, engine, manifest) = unseal(job).await?;
    let before = read_state(job, &engine, &order, manifest.managed_state).await?;
    if StateFile::parse(&before)?.fingerprint() != manifest.state {
        let message = "the state has changed since the plan was made, so nothing was applied";
        return Err(Failure::new(Code::StalePlan, message, "start a new run, for a new plan").into());
    }

    job.report.applied = true;
    let mut ending = engine.apply(manifest.makes_secrets).await?;
    let after = StateFile::parse(&read_state(job, &engine, &order, manifest.managed_state).await?)?;
    job.log.hide(after.sensitive());
    ending.transcript.release();
    if !ending.exit.succeeded() {
        return Err(ending.failure(Code::ApplyFailed, "mend the cause and start a new run").into());
    }
    job.save(Artefact::Outputs, &manifest.outputs(after, &job.log.sensitive())).await
}

/// Restores the plan's working directory and the providers that it was made with.
async fn unseal(job: &mut Job) -> Result<(PlanOrder, Engine, Manifest)> {
    let order: PlanOrder = job.objects.get_sealed(&job.assignment.order).await?;
    let folders = job.enter().await?;
    let (plan, work) = (job.assignment.input.as_ref().context("the job names no plan")?, folders.work());
    let (installed, ()) = tokio::try_join!(
        toolchain::install(&job.objects, &folders, &order.tools),
        job.restore_folder(&folders, plan, &work)
    )?;
    let manifest = Manifest::read(&folders)?;
    job.log.hide(manifest.sensitive.clone());
    let engine = Engine::new(job, &folders, &installed, &order)?;

    let (providers, cache) = (&manifest.providers, engine.module.join(bundle::PROVIDERS));
    let linked = toolchain::link_providers(&job.objects, &folders, &order.tools, &cache, |path| {
        providers.iter().any(|used| used == path)
    })
    .await?;
    if linked < providers.len() {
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
    Ok((order, engine, manifest))
}
