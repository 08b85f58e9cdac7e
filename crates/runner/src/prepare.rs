//! Gets a source ready to plan: fetched, read, and initialised against its state.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, Workspace};
use plangate_plan::state::{Envelope, StateFile};
use plangate_spec::{drift::DriftPurpose, job::PlanJobSpec, layout};

use crate::{
    configuration::Module,
    engine::{Engine, write_override},
    job::Job,
    providers::Downloads,
    replan,
    sandbox::Folders,
    sources::{Fetched, Fetcher, GitKeys, Part},
    toolchain, values,
};

const INIT_HINT: &str =
    "correct the configuration, or add what it needs to the toolchain, and start a new run";

pub struct Prepared {
    pub job_spec: PlanJobSpec,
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
    let job_spec: PlanJobSpec = job.objects.get_sealed(&job.assignment.job_spec).await?;
    job.hide(job_spec.expressions());
    crate::probe::run(job, job_spec.probe.as_ref()).await?;
    let folders = job
        .enter(job_spec.drift_purpose == Some(DriftPurpose::Check))
        .await?;
    let installed = toolchain::install(job, &folders, &job_spec.tools).await?;
    let keys = GitKeys::offer(&job.assignment.network, &folders, &installed)?;
    let mut engine = Engine::new(job, &folders, &installed, &job_spec)?;

    let fetcher = Fetcher {
        job,
        folders: &folders,
        installed: &installed,
    };
    let fetched = match (&job.assignment.input, &job_spec.since) {
        (Some(revision), Some(since)) => {
            job.restore_folder(&folders, revision, &folders.source())
                .await?;
            replan::adapt(&engine.module, engine.dialect(), since)?;
            Fetched {
                commit: job_spec.commit.clone(),
                ..Fetched::default()
            }
        }
        _ => {
            fetcher
                .fetch(
                    &job_spec.inputs.source,
                    Part::Whole(job_spec.inputs.reference.as_deref()),
                    &folders.source(),
                )
                .await?
        }
    };
    let modules = read_modules(job, &folders, &engine, &job_spec, &fetched)?;
    let commits = match job_spec.since {
        Some(_) => BTreeMap::new(),
        None => values::fetch(&fetcher, &job_spec.inputs, &engine.module).await?,
    };
    engine.configure(job, &modules[0], &job_spec)?;
    Ok((
        Prepared {
            job_spec,
            folders,
            engine,
            modules,
            commit: fetched.commit,
            commits,
        },
        keys,
    ))
}

/// An empty configuration, or an empty module, would plan to destroy all that it held.
fn read_modules(
    job: &Job,
    folders: &Folders,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    fetched: &Fetched,
) -> Result<Vec<Module>> {
    let source = folders.source().canonicalize()?;
    let inside = engine
        .module
        .canonicalize()
        .is_ok_and(|module| module.starts_with(source) && module.is_dir());
    let modules = if inside {
        Module::read_with_locals(&engine.module, engine.dialect())?
    } else {
        Vec::new()
    };
    let called = modules
        .iter()
        .flat_map(|module| module.local_sources().map(|path| module.folder.join(path)));
    let used: Vec<_> = called
        .chain([engine.module.clone()])
        .map(|path| crate::configuration::normalize(&path))
        .collect();
    for (folder, reason) in &fetched.missing {
        if used.iter().any(|path| path.starts_with(folder)) {
            let hint = "list a connector for its host under the provisioner's `connectors`";
            return Err(Failure::new(Code::SourceFailed, reason, hint).into());
        }
        job.log.line(&format!("Warning: {reason}"));
    }
    if modules.first().is_none_or(|root| root.files.is_empty()) {
        let folder = Some(job_spec.inputs.folder.as_str())
            .filter(|folder| !folder.is_empty())
            .unwrap_or(".");
        let message = format!("the source has no configuration files in `{folder}`");
        return Err(Failure::new(
            Code::SourceFailed,
            message,
            "set `folder` to where the .tf files are",
        )
        .into());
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
            self.engine.initialised_backend()["type"]
                .as_str()
                .map(str::to_owned)
        };
        let managed = backend.is_none_or(|backend| backend == "local");
        if managed {
            if self.job_spec.inputs.configures_backend() {
                let message =
                    "`backend_config` is given, but the configuration has no backend of its own";
                let hint = "add the `backend` block, or remove `backend_config` and `backend_config_files`";
                return Err(Failure::new(Code::InitFailed, message, hint).into());
            }
            set_local_state_aside(job, &self.engine, &self.job_spec).await?;
            write_override(
                &self.engine,
                &self.folders,
                job.objects.bucket(),
                &self.job_spec.provisioner,
            )?;
            self.engine.use_managed_state()?;
        }
        let downloads = Downloads {
            job,
            folders: &self.folders,
            job_spec: &self.job_spec,
            module: &self.engine.module,
        };
        downloads.link().await?;
        self.init(job, managed).await?;
        if let Err(error) = downloads.keep().await {
            job.log.line(&format!(
                "Warning: the providers could not be kept for later jobs: {error:#}"
            ));
        }
        Ok(managed)
    }

    async fn link_providers(&self, job: &Job) -> Result<()> {
        let types: BTreeSet<String> = self
            .modules
            .iter()
            .flat_map(Module::provider_types)
            .map(str::to_lowercase)
            .collect();
        let wanted = |path: &str| types.contains(toolchain::provider_type(path));
        toolchain::link_providers(
            &job.objects,
            &self.folders,
            &self.job_spec.tools,
            &self.folders.mirror(),
            wanted,
        )
        .await
        .map(drop)
    }

    async fn init(&self, job: &Job, managed: bool) -> Result<()> {
        let Self {
            job_spec,
            folders,
            engine,
            ..
        } = self;
        let mut ending = engine.init().await?;
        // A remote module, or the state, may need a provider that the local files do not name.
        if !ending.exit.succeeded()
            && toolchain::link_providers(
                &job.objects,
                folders,
                &job_spec.tools,
                &folders.mirror(),
                |_| true,
            )
            .await?
                > 0
        {
            ending = engine.init().await?;
        }
        if !ending.exit.succeeded() && !managed {
            require_workspace(engine, &job_spec.inputs.workspace).await?;
        }

        ending.transcript.release();
        if ending.exit.succeeded() {
            Ok(())
        } else {
            Err(ending.failure(Code::InitFailed, INIT_HINT).into())
        }
    }
}

/// A state file among the sources describes real resources, which an empty managed state would create again.
async fn set_local_state_aside(job: &Job, engine: &Engine, job_spec: &PlanJobSpec) -> Result<()> {
    let workspace = &job_spec.inputs.workspace;
    let name = if workspace.is_default() {
        "terraform.tfstate".to_owned()
    } else {
        format!("terraform.tfstate.d/{workspace}/terraform.tfstate")
    };
    let has_resources = fs::read(engine.module.join(&name))
        .is_ok_and(|bytes| StateFile::parse(&bytes).is_ok_and(|state| !state.is_empty()));
    let is_unwritten =
        |bytes: Vec<u8>| StateFile::parse(&bytes).is_ok_and(|state| state.is_unwritten());
    if has_resources
        && is_unwritten(
            job.objects
                .get(&layout::state(&job_spec.provisioner, workspace))
                .await?,
        )
    {
        let message =
            format!("the source holds {name}, with resources that the managed state does not have");
        let hint = format!(
            "move them in with `plangate state push {} {name}`, or delete the file",
            job_spec.provisioner
        );
        return Err(Failure::new(Code::InitFailed, message, hint).into());
    }
    _ = fs::remove_file(engine.module.join("terraform.tfstate"));
    _ = fs::remove_dir_all(engine.module.join("terraform.tfstate.d"));
    Ok(())
}

/// The state in the clear. Only the engine can decrypt one.
pub async fn read_state(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    managed: bool,
) -> Result<Vec<u8>> {
    if managed {
        let bytes = job
            .objects
            .get(&layout::state(
                &job_spec.provisioner,
                &job_spec.inputs.workspace,
            ))
            .await?;
        if !Envelope::of(&bytes).is_encrypted() {
            return Ok(bytes);
        }
    }
    engine.pull_state().await
}

/// A plan against a state that lacks the last apply would make its resources a second time.
pub async fn require_pushed(
    job: &Job,
    job_spec: &PlanJobSpec,
    state: &StateFile,
    managed: bool,
) -> Result<()> {
    let Some(version) = &job_spec.unsaved_state else {
        return Ok(());
    };
    let id = &job_spec.provisioner;
    let unsaved = job
        .objects
        .get(&format!("{}{version}", layout::snapshots(id)))
        .await?;
    if state.serial >= Envelope::of(&unsaved).serial.max(1) {
        return Ok(());
    }
    let message = format!(
        "the state that the last apply of `{id}` left was refused by its backend, and has not been pushed"
    );
    Err(Failure::new(Code::InvalidState, message, push_hint(id, version, managed)).into())
}

pub fn push_hint(id: &ProvisionerId, version: &str, managed: bool) -> String {
    let how = if managed {
        format!("`plangate state restore {id} --version {version}` puts it in place")
    } else {
        format!(
            "get it with `plangate state pull {id} --version {version}`, and push it with the engine"
        )
    };
    format!("when the backend works, {how}; `plangate state dismiss {id}` goes on without it")
}

/// After an `init` that failed: says so if this was why.
async fn require_workspace(engine: &Engine, workspace: &Workspace) -> Result<()> {
    if workspace.is_default()
        || engine
            .workspaces()
            .await?
            .is_none_or(|names| names.contains(workspace.as_str()))
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::WorkspaceMissing,
        format!("the configuration's backend has no workspace `{workspace}`"),
        "a run that is not a preview creates it",
    )
    .into())
}
