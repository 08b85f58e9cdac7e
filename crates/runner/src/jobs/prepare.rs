//! Gets a source ready to plan: fetched, read, and initialised against its state.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, Workspace};
use plangate_plan::checks::Finding;
use plangate_scan::configuration::{Module, reach::Reach};
use plangate_spec::{
    Source,
    drift::DriftPurpose,
    hooks::Moment,
    job::{PlanJobSpec, Purpose},
    phases::JobPhase,
    surgery::Surgery,
    terragrunt::UNIT_FILE,
};

use super::hooks;
use crate::{
    engine::{
        Engine, OVERRIDE_FILE, differences, empty_state, managed_backend, providers::Downloads,
        schemas::AskedAhead,
    },
    inputs::{
        opened::OpenedFiles,
        remote_state, replan,
        unfetched::{self, SUBMODULE_HINT},
        values,
    },
    sandbox::{Folders, bundle::installed_providers, files::replace},
    session::job::Job,
    sources::{Fetched, Fetcher, GitKeys, Part},
    terragrunt::{self, Terragrunt},
    tools::{
        needs,
        toolchain::{self, Installed},
    },
    unknown,
};

const INIT_HINT: &str =
    "correct the configuration, or add what it needs to the toolchain, and start a new run";

pub struct Prepared {
    pub job_spec: PlanJobSpec,
    pub folders: Folders,
    pub engine: Engine,
    pub reach: Reach,
    pub terragrunt: Option<Terragrunt>,
    /// Where the plan may differ from the bare engine's.
    pub warnings: Vec<Finding>,
    pub commit: Option<String>,
    /// Of its var files' sources.
    pub commits: BTreeMap<String, String>,
    pub asked_ahead: AskedAhead,
    pub opened: OpenedFiles,
}

/// Private modules can be fetched until the keys are dropped.
pub async fn fetch(job: &mut Job) -> Result<(Prepared, GitKeys)> {
    let job_spec: PlanJobSpec = job.objects.get_sealed(&job.assignment.job_spec).await?;
    job.hide_inputs(&job_spec);
    crate::identity::probe::run(job, job_spec.probe.as_ref()).await?;
    let folders = job.enter().await?;
    // Otherwise nothing is started before `init`, and the engine can arrive beside its providers.
    if needs::git_for_job(&job_spec.inputs, &job.assignment.network)
        || needs::git_for_sources(&job_spec.inputs)
    {
        toolchain::fetch_programs(job, &folders, &job_spec.tools, true).await?;
    }
    let installed = toolchain::locate(job, &folders, &job_spec.tools)?;
    let mut keys = GitKeys::offer(
        job.assignment.network.connections.values(),
        &folders,
        &installed.git,
    )?;
    let mut engine = Engine::new(job, &folders, &installed, &job_spec).await?;

    job.stopwatch.enter(JobPhase::Source);
    let fetcher = Fetcher {
        job,
        folders: &folders,
        installed: &installed,
    };
    // That of a revision, or of the plan that is to be checked again. It holds all that the sources gave.
    let sealed = job.assignment.input.as_ref();
    let fetched = match sealed {
        Some(sealed) => {
            job.restore_folder(&folders, sealed, &folders.source())
                .await?;

            Fetched {
                commit: job_spec.commit.clone(),
                ..Fetched::default()
            }
        }
        None => {
            fetcher
                .fetch(
                    &job_spec.inputs.source,
                    Part::Whole(job_spec.inputs.reference.as_deref()),
                    &folders.source(),
                )
                .await?
        }
    };
    if sealed.is_none()
        && let Some(stack) = terragrunt::stack_of(&job_spec, &engine)
    {
        drop(keys);
        keys = keys_for_modules(job, &job_spec, &folders, &installed, true)?;
        terragrunt::generate(job, &engine, &installed, &stack).await?;
    }
    require_folder(&folders, &engine, &job_spec, &fetched)?;
    if sealed.is_none() {
        differences::require_right_engine(&engine, &job_spec)?;
    }
    let commits = match (sealed, &job_spec.recheck) {
        (_, Some(recheck)) => recheck.commits.clone(),
        (Some(_), None) => BTreeMap::new(),
        (None, None) => values::fetch(&fetcher, &job_spec.inputs, &engine.module).await?,
    };
    drop(keys);
    job.stopwatch.enter(JobPhase::Init);
    unknown::require_known_settings(job, &engine, &job_spec)?;
    // Only a push is compared with what a plan reads, and Terragrunt opens all that it copies.
    let is_watched = job.assignment.purpose == Purpose::Plan
        && job_spec.drift_purpose != Some(DriftPurpose::Check)
        && matches!(job_spec.inputs.source, Source::Git { .. })
        && !job_spec.inputs.uses_terragrunt();
    let mut opened = OpenedFiles::new(is_watched.then_some(&folders));
    let has_hook = job_spec.inputs.has_hook(Moment::BeforeInit);
    if has_hook {
        opened.watch();
        hooks::run(job, &engine, &job_spec, Moment::BeforeInit).await?;
        opened.collect();
    }

    let is_unit = terragrunt::is_unit(&job_spec, &engine.module);
    let keys = keys_for_modules(job, &job_spec, &folders, &installed, is_unit || has_hook)?;
    let terragrunt = match is_unit {
        true => Some(Terragrunt::prepare(job, &mut engine, &installed, &job_spec).await?),
        false => None,
    };
    if let Some(since) = &job_spec.since {
        replan::adapt(&engine.module, engine.dialect(), since)?;
    }
    let reach = read_modules(&engine, &job_spec)?;
    // A revision was good enough to apply, and nothing may stand in the way of a rollback.
    if job_spec.since.is_none() {
        differences::require_inside(&reach, &folders.source(), &engine.module)?;
        let folder = folders.source().join(&job_spec.inputs.folder);
        unfetched::check(&reach, &folders.source(), &folder, &fetched.missing)?;
    }
    for (_, reason) in &fetched.missing {
        job.log
            .line(&format!("Nothing here reads it, but {reason}"));
    }
    let of_unit = terragrunt.iter().flat_map(|unit| unit.warnings.clone());
    let warnings = of_unit.filter_map(differences::warning).collect();
    engine.configure(job, &reach.modules[0], &job_spec)?;
    unknown::require_known_settings(job, &engine, &job_spec)?;
    Ok((
        Prepared {
            job_spec,
            folders,
            engine,
            reach,
            terragrunt,
            warnings,
            commit: fetched.commit,
            commits,
            asked_ahead: AskedAhead::default(),
            opened,
        },
        keys,
    ))
}

/// A preview's code may be anyone's. If some `runs_code` before `init` is over, it is kept from the source's own connector.
fn keys_for_modules(
    job: &Job,
    job_spec: &PlanJobSpec,
    folders: &Folders,
    installed: &Installed,
    runs_code: bool,
) -> Result<GitKeys> {
    let is_exposed = job.assignment.purpose == Purpose::Preview && runs_code;
    let connections = job.assignment.network.connections.iter();
    let offered =
        connections.filter(|(name, _)| !is_exposed || job_spec.inputs.connectors.contains(name));
    GitKeys::offer(
        offered.map(|(_, connection)| connection),
        folders,
        &installed.git,
    )
}

fn no_configuration(job_spec: &PlanJobSpec) -> Failure {
    let folder = Some(job_spec.inputs.folder.as_str())
        .filter(|folder| !folder.is_empty())
        .unwrap_or(".");
    Failure::new(
        Code::SourceFailed,
        format!("the source has no configuration files in `{folder}`"),
        "set `folder` to where the .tf files are",
    )
}

fn require_folder(
    folders: &Folders,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    fetched: &Fetched,
) -> Result<()> {
    if let Some((_, reason)) = fetched
        .missing
        .iter()
        .find(|(folder, _)| engine.module.starts_with(folder))
    {
        return Err(Failure::new(Code::SourceFailed, reason, SUBMODULE_HINT).into());
    }
    let source = folders.source().canonicalize()?;
    match engine.module.canonicalize() {
        Ok(module) if module.starts_with(source) && module.is_dir() => Ok(()),
        _ => Err(no_configuration(job_spec).into()),
    }
}

/// An empty configuration would plan to destroy all that it held, and a unit without Terragrunt has neither its inputs nor its backend.
fn read_modules(engine: &Engine, job_spec: &PlanJobSpec) -> Result<Reach> {
    let reach = Reach::of(&engine.module, engine.dialect())?;
    let is_bare_unit =
        !job_spec.inputs.uses_terragrunt() && engine.module.join(UNIT_FILE).is_file();
    if is_bare_unit && job_spec.since.is_none() {
        return Err(Failure::new(
            Code::SourceFailed,
            "the folder has a terragrunt.hcl, and would be planned without Terragrunt",
            "add `tools: [terragrunt]`; if the file is not meant to count, have a `before_init` hook remove it",
        )
        .into());
    }
    if reach.modules[0].files.is_empty() {
        return Err(no_configuration(job_spec).into());
    }
    Ok(reach)
}

impl Prepared {
    /// The surgery that changes only the state's file, if the plan is of one.
    pub fn edit(&self) -> Option<&Surgery> {
        self.job_spec
            .surgery
            .as_ref()
            .filter(|surgery| surgery.edits_the_file())
    }

    /// Whether the engine may start git, or one of the utilities.
    pub fn needs_git(&self) -> bool {
        needs::git_for_modules(&self.reach.modules)
            || needs::git_for_providers(&installed_providers(&self.engine.module))
    }

    /// The engine cannot be started before this.
    pub async fn fetch_programs(&self, job: &Job) -> Result<()> {
        toolchain::fetch_programs(job, &self.folders, &self.job_spec.tools, self.needs_git()).await
    }

    /// The root module's folder, from the top of the source.
    pub fn module_in_source(&self) -> Result<PathBuf> {
        Ok(self
            .engine
            .module
            .strip_prefix(self.folders.source())?
            .to_owned())
    }

    /// Lets a unit's hooks run that follow the command.
    pub async fn finish_terragrunt(&mut self, job: &Job, succeeded: bool) -> Result<()> {
        match self.terragrunt.take() {
            Some(terragrunt) => {
                terragrunt
                    .finish(job, &self.engine, &self.job_spec, succeeded)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Returns whether the state is managed. A local backend counts as none, since its file would go with the runner.
    pub async fn initialise(&mut self, job: &Job) -> Result<bool> {
        job.stopwatch.enter(JobPhase::Tools);
        tokio::try_join!(self.link_providers(job), self.fetch_programs(job))?;
        let root = &self.reach.modules[0];
        let backend = if self.job_spec.inputs.managed_state {
            if let Some(own) = root.backend().filter(|_| self.job_spec.surgery.is_none()) {
                empty_state::check_passed_over(job, &self.engine, &self.job_spec, own).await?;
            }
            None
        } else if root.is_readable() {
            root.backend().map(str::to_owned)
        } else {
            // Whether a file is really broken, and where the state is if not, is for the engine to say.
            self.init(job, false).await?;
            self.engine.initialised_backend()["type"]
                .as_str()
                .map(str::to_owned)
        };
        let managed = backend.as_ref().is_none_or(|backend| backend == "local");
        let is_planned = self.edit().is_none();
        let mut overrides = if is_planned {
            remote_state::serve(root, &self.job_spec)?
        } else {
            String::new()
        };
        if managed {
            if backend.is_none() && self.job_spec.inputs.configures_backend() {
                let message =
                    "`backend_config` is given, but the configuration has no backend of its own";
                let hint = "add the `backend` block, or remove `backend_config` and `backend_config_files`";
                return Err(Failure::new(Code::InitFailed, message, hint).into());
            }
            differences::require_no_local_state(job, &self.engine, root, &self.job_spec).await?;
            overrides += &managed_backend(
                &self.engine,
                job.objects.bucket(),
                &self.job_spec.provisioner,
            )?;
            // These were for the local backend.
            self.engine.values.backend.clear();
            self.engine.more_backend.clear();
            self.engine.use_managed_state()?;
        }
        if !overrides.is_empty() {
            replace(&self.engine.module.join(OVERRIDE_FILE), &overrides)?;
        }
        let downloads = Downloads {
            job,
            folders: &self.folders,
            job_spec: &self.job_spec,
            module: &self.engine.module,
        };
        downloads.link().await?;
        if !job.assignment.purpose.writes() && is_planned {
            let paths = self.evident_providers().into_values().collect();
            self.asked_ahead = AskedAhead::start(&self.engine, &self.job_spec.provisioner, paths);
        }
        self.init(job, managed).await?;
        // Only now are all its providers known.
        self.fetch_programs(job).await?;
        if let Err(error) = downloads.keep().await {
            job.log.line(&format!(
                "Warning: the providers could not be kept for later jobs: {error:#}"
            ));
        }
        Ok(managed)
    }

    /// After `init`: runs all that comes before the plan, and takes in what that has made.
    pub async fn run_hooks_before_plan(&mut self, job: &Job) -> Result<()> {
        let is_planned = self.edit().is_none();
        let Self {
            job_spec,
            engine,
            terragrunt,
            opened,
            ..
        } = self;
        if let Some(terragrunt) = terragrunt {
            terragrunt.reach_command(job, engine, job_spec).await?;
        }

        let has_run = is_planned && job_spec.inputs.has_hook(Moment::BeforePlan);
        if has_run {
            opened.watch();
            hooks::run(job, engine, job_spec, Moment::BeforePlan).await?;
            opened.collect();
        }
        if has_run || terragrunt.is_some() {
            engine.configure(
                job,
                &Module::read(&engine.module, engine.dialect())?,
                job_spec,
            )?;
        }
        Ok(())
    }

    /// Of those that its own files name or imply.
    fn provider_types(&self) -> BTreeSet<String> {
        let types = self.reach.modules.iter().flat_map(Module::provider_types);
        types.map(str::to_lowercase).collect()
    }

    /// The toolchain's providers that `init` will take, each with a path of it. Empty if it has a choice of any.
    fn evident_providers(&self) -> BTreeMap<Digest, String> {
        let types = self.provider_types();
        let providers = self.job_spec.tools.providers.iter();
        let named = providers.filter(|(path, _)| types.contains(toolchain::provider_type(path)));
        let found: BTreeMap<Digest, String> = named
            .map(|(path, digest)| (*digest, path.clone()))
            .collect();
        let distinct: BTreeSet<&str> = found
            .values()
            .map(|path| toolchain::provider_type(path))
            .collect();
        if distinct.len() == found.len() {
            found
        } else {
            BTreeMap::new()
        }
    }

    async fn link_providers(&self, job: &Job) -> Result<()> {
        let types = self.provider_types();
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
            job_spec, engine, ..
        } = self;
        job.stopwatch.enter(JobPhase::Init);
        let mut ending = engine.init(&job.objects, &job_spec.tools).await?;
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
