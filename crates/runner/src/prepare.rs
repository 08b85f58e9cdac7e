//! Gets a source ready to plan: fetched, read, and initialised against its state.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::Result;
use plangate_model::{Code, Failure, drift::Errand, job::PlanOrder, layout, state::StateFile};

use crate::{
    backend,
    configuration::Module,
    engine::Engine,
    job::Job,
    providers::Downloads,
    replan,
    sandbox::Folders,
    sources::{Fetched, Fetcher, GitKeys, Part},
    toolchain, values, workspace,
};

const INIT_HINT: &str =
    "correct the configuration, or add what it needs to the toolchain, and start a new run";

pub struct Prepared {
    pub order: PlanOrder,
    pub folders: Folders,
    pub engine: Engine,
    /// The root module, then the local modules that it reaches.
    pub modules: Vec<Module>,
    pub commit: Option<String>,
    /// Of its var files' sources.
    pub commits: BTreeMap<String, String>,
}

/// Private modules can be fetched until the keys are dropped.
pub async fn fetch(job: &mut Job) -> Result<(Prepared, GitKeys)> {
    let order: PlanOrder = job.objects.get_sealed(&job.assignment.order).await?;
    job.hide(order.expressions());
    crate::probe::run(job, order.probe.as_ref()).await?;
    let folders = job.enter(order.errand == Some(Errand::Check)).await?;
    let installed = toolchain::install(job, &folders, &order.tools).await?;
    let keys = GitKeys::offer(&job.assignment.network, &folders, &installed)?;
    let mut engine = Engine::new(job, &folders, &installed, &order)?;

    let fetcher = Fetcher { job, folders: &folders, installed: &installed };
    let fetched = match (&job.assignment.input, &order.since) {
        (Some(revision), Some(since)) => {
            job.restore_folder(&folders, revision, &folders.source()).await?;
            replan::adapt(&engine.module, engine.dialect(), since)?;
            Fetched { commit: order.commit.clone(), ..Fetched::default() }
        }
        _ => {
            fetcher
                .fetch(
                    &order.inputs.source,
                    Part::Whole(order.inputs.reference.as_deref()),
                    &folders.source(),
                )
                .await?
        }
    };
    let modules = read_modules(job, &folders, &engine, &order, &fetched)?;
    let commits = match order.since {
        Some(_) => BTreeMap::new(),
        None => values::fetch(&fetcher, &order.inputs, &engine.module).await?,
    };
    engine.values = values::write(job, &folders, &modules[0], &order)?;
    Ok((Prepared { order, folders, engine, modules, commit: fetched.commit, commits }, keys))
}

/// An empty configuration, or an empty module, would plan to destroy all that it held.
fn read_modules(
    job: &Job,
    folders: &Folders,
    engine: &Engine,
    order: &PlanOrder,
    fetched: &Fetched,
) -> Result<Vec<Module>> {
    let source = folders.source().canonicalize()?;
    let inside =
        engine.module.canonicalize().is_ok_and(|module| module.starts_with(source) && module.is_dir());
    let modules =
        if inside { Module::read_with_locals(&engine.module, engine.dialect())? } else { Vec::new() };
    let called =
        modules.iter().flat_map(|module| module.local_sources().map(|path| module.folder.join(path)));
    let used: Vec<_> =
        called.chain([engine.module.clone()]).map(|path| crate::configuration::normalize(&path)).collect();
    for (folder, reason) in &fetched.missing {
        if used.iter().any(|path| path.starts_with(folder)) {
            let hint = "list a connector for its host under the provisioner's `connectors`";
            return Err(Failure::new(Code::SourceFailed, reason, hint).into());
        }
        job.log.line(&format!("Warning: {reason}"));
    }
    if modules.first().is_none_or(|root| root.files.is_empty()) {
        let folder = Some(order.inputs.folder.as_str()).filter(|folder| !folder.is_empty()).unwrap_or(".");
        let message = format!("the source has no configuration files in `{folder}`");
        return Err(
            Failure::new(Code::SourceFailed, message, "set `folder` to where the .tf files are").into()
        );
    }
    Ok(modules)
}

impl Prepared {
    /// Returns whether the state is managed. A local backend counts as none, since its file would go with the runner.
    pub async fn initialise(&mut self, job: &Job) -> Result<bool> {
        self.link_providers(job).await?;
        let backend = if self.modules[0].is_readable() {
            self.modules[0].backend().map(str::to_owned)
        } else {
            // Whether a file is really broken, and where the state is if not, is for the engine to say.
            self.init(job, false).await?;
            self.engine.initialised_backend()["type"].as_str().map(str::to_owned)
        };
        let managed = backend.is_none_or(|backend| backend == "local");
        if managed {
            if self.order.inputs.configures_backend() {
                let message = "`backend_config` is given, but the configuration has no backend of its own";
                let hint = "add the `backend` block, or remove `backend_config` and `backend_config_files`";
                return Err(Failure::new(Code::InitFailed, message, hint).into());
            }
            set_local_state_aside(job, &self.engine, &self.order).await?;
            backend::write_override(
                &self.engine,
                &self.folders,
                job.objects.bucket(),
                &self.order.provisioner,
            )?;
            self.engine.use_managed_state()?;
        }
        let downloads =
            Downloads { job, folders: &self.folders, order: &self.order, module: &self.engine.module };
        downloads.link().await?;
        self.init(job, managed).await?;
        if let Err(error) = downloads.keep().await {
            job.log.line(&format!("Warning: the providers could not be kept for later jobs: {error:#}"));
        }
        Ok(managed)
    }

    async fn link_providers(&self, job: &Job) -> Result<()> {
        let types: BTreeSet<String> =
            self.modules.iter().flat_map(Module::provider_types).map(str::to_lowercase).collect();
        let wanted = |path: &str| types.contains(toolchain::provider_type(path));
        toolchain::link_providers(
            &job.objects,
            &self.folders,
            &self.order.tools,
            &self.folders.mirror(),
            wanted,
        )
        .await
        .map(drop)
    }

    async fn init(&self, job: &Job, managed: bool) -> Result<()> {
        let Self { order, folders, engine, .. } = self;
        let mut ending = engine.init().await?;
        // A remote module, or the state, may need a provider that the local files do not name.
        if !ending.exit.succeeded()
            && toolchain::link_providers(&job.objects, folders, &order.tools, &folders.mirror(), |_| true)
                .await?
                > 0
        {
            ending = engine.init().await?;
        }
        if !ending.exit.succeeded() && !managed {
            workspace::require(engine, &order.inputs.workspace).await?;
        }

        ending.transcript.release();
        if ending.exit.succeeded() { Ok(()) } else { Err(ending.failure(Code::InitFailed, INIT_HINT).into()) }
    }
}

/// A state file among the sources describes real resources, which an empty managed state would create again.
async fn set_local_state_aside(job: &Job, engine: &Engine, order: &PlanOrder) -> Result<()> {
    let workspace = &order.inputs.workspace;
    let name = if workspace.is_default() {
        "terraform.tfstate".to_owned()
    } else {
        format!("terraform.tfstate.d/{workspace}/terraform.tfstate")
    };
    let has_resources = fs::read(engine.module.join(&name))
        .is_ok_and(|bytes| StateFile::parse(&bytes).is_ok_and(|state| !state.is_empty()));
    if has_resources && StateFile::parse(&read_state(job, engine, order, true).await?)?.is_unwritten() {
        let message = format!("the source holds {name}, with resources that the managed state does not have");
        let hint = format!(
            "move them in with `plangate state push {} {name}`, or delete the file",
            order.provisioner
        );
        return Err(Failure::new(Code::InitFailed, message, hint).into());
    }
    _ = fs::remove_file(engine.module.join("terraform.tfstate"));
    _ = fs::remove_dir_all(engine.module.join("terraform.tfstate.d"));
    Ok(())
}

pub async fn read_state(job: &Job, engine: &Engine, order: &PlanOrder, managed: bool) -> Result<Vec<u8>> {
    if managed {
        job.objects.get(&layout::state(&order.provisioner, &order.inputs.workspace)).await
    } else {
        engine.pull_state().await
    }
}
