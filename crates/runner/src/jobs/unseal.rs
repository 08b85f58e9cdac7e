//! Restores a sealed plan where it was made.

use std::fs;

use anyhow::{Context, Result};
use plangate_base::{Code, Failure};
use plangate_plan::state::StateFile;
use plangate_scan::configuration::Module;
use plangate_spec::{
    hooks::Moment,
    job::{PlanJobSpec, Purpose},
    layout,
    phases::JobPhase,
    surgery::Surgery,
};

use super::{hooks, state};
use crate::{
    engine::{Engine, providers::Downloads},
    inputs::replan::LOCK_FILE,
    sandbox::bundle::{self, Manifest},
    session::job::Job,
    terragrunt::Terragrunt,
    tools::{needs, toolchain},
};

pub struct Unsealed {
    pub job_spec: PlanJobSpec,
    pub engine: Engine,
    pub manifest: Manifest,
    /// It waits for the apply.
    pub terragrunt: Option<Terragrunt>,
}

impl Unsealed {
    /// Whether the plan is a new state file.
    pub fn is_surgery(&self) -> bool {
        self.job_spec
            .surgery
            .as_ref()
            .is_some_and(Surgery::edits_the_file)
    }

    /// Terragrunt is started for any job, since the backend may need its environment.
    async fn run_hooks_before_apply(&mut self, job: &Job) -> Result<()> {
        let applies = job.assignment.purpose == Purpose::Apply && !self.is_surgery();
        let Self {
            job_spec,
            engine,
            manifest,
            ..
        } = self;
        job.hide_inputs(job_spec);
        let sealed = plangate_seal::digest_file(&engine.plan_file())?;
        let lock_file = fs::read(engine.module.join(LOCK_FILE));
        if manifest.module.is_some() {
            let command = match (applies, job_spec.destroy) {
                (false, _) => "state pull",
                (true, false) => "apply",
                (true, true) => "destroy",
            };
            let mut terragrunt = Terragrunt::start(job, engine, job_spec, command).await?;
            terragrunt.reach_command(job, engine, job_spec).await?;
            self.terragrunt = Some(terragrunt);
            engine.configure(
                job,
                &Module::read(&engine.module, engine.dialect())?,
                job_spec,
            )?;
            if manifest.managed_state {
                engine.use_managed_state()?;
            }
            // It may have copied the source's own over the one that the plan was made with.
            if let Ok(bytes) = lock_file {
                fs::write(engine.module.join(LOCK_FILE), bytes)?;
            }
        }
        if applies {
            hooks::run(job, engine, job_spec, Moment::BeforeApply).await?;
        }
        if plangate_seal::digest_file(&engine.plan_file()).ok() != Some(sealed) {
            return Err(Failure::new(
                Code::PlanRefused,
                "nothing was applied: a hook changed the plan's file",
                "correct the hook, and start a new run",
            )
            .into());
        }
        Ok(())
    }
    /// A backend of the user's own keeps no versions for us, so its state is copied as it is at this `moment`.
    pub async fn read_state(&self, job: &Job, moment: &str) -> Result<StateFile> {
        let bytes = state::read(
            job,
            &self.engine,
            &self.job_spec,
            self.manifest.managed_state,
        )
        .await?;
        let state = StateFile::parse(&bytes)?;
        job.log.hide(state.sensitive());
        // The engine has decrypted it, and a snapshot is not sealed.
        if !self.manifest.managed_state && state.serial > 0 && !self.engine.encrypts_state {
            job.objects
                .put(
                    &layout::snapshot(&self.job_spec.provisioner, job.step(), moment),
                    bytes,
                )
                .await?;
        }
        Ok(state)
    }
}

/// Restores the plan's working directory and the providers that it was made with. For an apply, it runs the hooks before it.
pub async fn unseal(job: &mut Job) -> Result<Unsealed> {
    let job_spec: PlanJobSpec = job.objects.get_sealed(&job.assignment.job_spec).await?;
    crate::identity::probe::run(job, job_spec.probe.as_ref()).await?;
    let folders = job.enter().await?;
    let (plan, work) = (
        job.assignment
            .input
            .as_ref()
            .context("the job names no plan")?,
        folders.work(),
    );
    job.restore_folder(&folders, plan, &work).await?;
    let manifest = Manifest::read(&folders)?;
    job.log.hide(manifest.sensitive.clone());
    let module = match &manifest.module {
        Some(module) => folders.source().join(module),
        None => folders.source().join(&job_spec.inputs.folder),
    };
    let (providers, cache) = (&manifest.providers, module.join(bundle::PROVIDERS));
    let is_pushed = |path: &str| {
        let path = path.to_owned();
        providers.contains(&path) && !manifest.unpacked_providers.contains(&path)
    };
    let with_git =
        !manifest.needs_no_git || needs::git_for_job(&job_spec.inputs, &job.assignment.network);
    let (linked, ()) = tokio::try_join!(
        toolchain::link_providers(&job.objects, &folders, &job_spec.tools, &cache, is_pushed),
        toolchain::fetch_programs(job, &folders, &job_spec.tools, with_git)
    )?;
    let installed = toolchain::locate(job, &folders, &job_spec.tools)?;
    let mut engine = Engine::new(job, &folders, &installed, &job_spec).await?;
    engine.module = module;
    engine.configure(
        job,
        &Module::read(&engine.module, engine.dialect())?,
        &job_spec,
    )?;
    if manifest.managed_state {
        engine.use_managed_state()?;
    }

    let downloaded = Downloads {
        job,
        folders: &folders,
        job_spec: &job_spec,
        module: &engine.module,
    }
    .link()
    .await?;
    if linked + downloaded < providers.len() {
        // The others came from a zip or a registry. The lock file holds them to the same bytes.
        let used = |path: &str| {
            providers
                .iter()
                .any(|used| toolchain::provider_type(used) == toolchain::provider_type(path))
        };
        toolchain::link_providers(
            &job.objects,
            &folders,
            &job_spec.tools,
            &folders.mirror(),
            used,
        )
        .await?;
        let ending = engine.install_providers().await?;
        if !ending.exit.succeeded() {
            return Err(ending
                .failure(Code::InitFailed, "nothing was applied; start a new run")
                .into());
        }
    }
    let mut unsealed = Unsealed {
        job_spec,
        engine,
        manifest,
        terragrunt: None,
    };
    if unsealed.manifest.module.is_some() || unsealed.job_spec.inputs.has_hook(Moment::BeforeApply)
    {
        job.stopwatch.enter(JobPhase::Init);
        unsealed.run_hooks_before_apply(job).await?;
    }
    Ok(unsealed)
}
