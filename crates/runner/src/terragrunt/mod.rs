//! A Terragrunt unit, with the real program preparing it and running its hooks.

mod arguments;
mod files;
mod session;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_scan::configuration::{Module, normalize};
use plangate_spec::{
    job::{PlanJobSpec, Purpose},
    terragrunt::{CACHE, UNIT_FILE},
};
use serde_json::Value;

use self::session::{Call, Next, Session, ShimReply};
use crate::{
    engine::Engine,
    inputs::remote_state,
    session::job::Job,
    sources::Git,
    tools::toolchain::{self, Installed},
};

const HINT: &str = "correct the unit, or apply first the dependencies that have no outputs: only a preview may use mock outputs";

pub struct Terragrunt {
    session: Session,
    unit: PathBuf,
    /// The first word of the command that it was started with.
    command: String,
    /// By the dependency's folder.
    outputs: BTreeMap<PathBuf, Value>,
    /// The call that it waits on.
    waiting: Option<Call>,
    /// Where the unit wants a copy of the plan.
    plan_copy: Option<PathBuf>,
    pub uses_mocks: bool,
}

pub fn is_unit(job_spec: &PlanJobSpec, folder: &Path) -> bool {
    job_spec.inputs.uses_terragrunt() && folder.join(UNIT_FILE).is_file()
}

/// The unit that a folder of Terragrunt's is for.
fn unit_of(folder: &Path) -> &Path {
    folder
        .ancestors()
        .filter(|above| above.ends_with(CACHE))
        .last()
        .and_then(Path::parent)
        .unwrap_or(folder)
}

impl Terragrunt {
    /// For a source that has just been fetched or restored. It returns at the unit's first call, which is mostly `init`.
    pub async fn prepare(
        job: &Job,
        engine: &mut Engine,
        installed: &Installed,
        job_spec: &PlanJobSpec,
    ) -> Result<Self> {
        let source = engine.folders.source();
        // `get_repo_root()` asks git.
        let git = Git {
            program: &installed.git,
            environment: &installed.environment,
            supervisor: &job.supervisor,
            folder: &source,
            url: "",
        };
        git.run(&["init", "--quiet"]).await?;
        files::adopt_downloads(&source)?;
        let originals = files::remove_mocks(&source)?;
        let command = match &job_spec.surgery {
            Some(surgery) if surgery.edits_the_file() => "state pull",
            _ if job_spec.destroy => "plan -destroy",
            _ => "plan",
        };
        let plain = Self::start(job, engine, job_spec, command).await;
        if plain.is_ok() || job.assignment.purpose != Purpose::Preview || originals.is_empty() {
            return plain;
        }
        job.supervisor.check()?;
        job.log.line("Trying again, with the mock outputs");
        originals
            .iter()
            .try_for_each(|(path, text)| fs::write(path, text))?;
        Ok(Self {
            uses_mocks: true,
            ..Self::start(job, engine, job_spec, command).await?
        })
    }

    /// It returns at the unit's first call.
    pub async fn start(
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
        command: &str,
    ) -> Result<Self> {
        let unit = engine
            .folders
            .source()
            .join(&job_spec.inputs.folder)
            .canonicalize()?;
        let served = job_spec.inputs.links.units.iter().filter_map(|(way, id)| {
            Some((
                normalize(&unit.join(way)),
                remote_state::as_the_engine_has(job_spec.upstream.get(id)?),
            ))
        });
        let calls = engine.folders.private("terragrunt");
        let mut terragrunt = Self {
            outputs: served.collect(),
            session: Session::start(
                job,
                engine.environment.clone(),
                engine.program(),
                &unit,
                command,
                calls,
            )?,
            command: command.split(' ').next().unwrap_or_default().to_owned(),
            unit,
            waiting: None,
            plan_copy: None,
            uses_mocks: false,
        };
        terragrunt.follow_next(job, engine, job_spec).await?;
        Ok(terragrunt)
    }

    /// Takes `init` as done, and lets Terragrunt go on through its hooks to the command itself.
    pub async fn reach_command(
        &mut self,
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
    ) -> Result<()> {
        while let Some(init) = self.waiting.take_if(|call| call.command() != self.command) {
            self.session.answer(&init, ShimReply::Exit(0))?;
            self.follow_next(job, engine, job_spec).await?;
        }
        Ok(())
    }

    /// Says how the command went, and waits for the hooks that follow it. Their failure counts only if it went well.
    pub async fn finish(
        mut self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        succeeded: bool,
    ) -> Result<()> {
        if let Some(copy) = self.plan_copy.as_ref().filter(|_| succeeded) {
            fs::copy(engine.plan_file(), copy)?;
        }
        let mut status = u8::from(!succeeded);
        while let Some(call) = self.waiting.take() {
            // The command is not done twice.
            let own = if call.command() == self.command {
                std::mem::replace(&mut status, 1)
            } else {
                0
            };
            self.session.answer(&call, ShimReply::Exit(own))?;
            self.waiting = match self
                .next_of_unit(job, engine, job_spec, Code::HookFailed)
                .await
            {
                Err(_) if !succeeded => None,
                other => other?,
            };
        }
        Ok(())
    }

    async fn follow_next(
        &mut self,
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
    ) -> Result<()> {
        let ended = || {
            Failure::new(
                Code::InitFailed,
                "Terragrunt ended without calling the engine",
                "see whether an `exclude` block holds for the unit",
            )
        };
        let call = self
            .next_of_unit(job, engine, job_spec, Code::InitFailed)
            .await?
            .ok_or_else(ended)?;
        if !call
            .folder
            .starts_with(engine.folders.source().canonicalize()?)
        {
            return Err(Failure::new(
                Code::InitFailed,
                "Terragrunt runs the module outside the source",
                "remove TG_DOWNLOAD_DIR",
            )
            .into());
        }
        self.plan_copy = arguments::follow(job, engine, &call)?;
        self.waiting = Some(call);
        Ok(())
    }

    /// Answers for its dependencies and hooks until the unit calls `init` or the command. `None` if it ends well first.
    async fn next_of_unit(
        &mut self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        code: Code,
    ) -> Result<Option<Call>> {
        loop {
            let call = match self.session.next().await? {
                Next::Call(call) => call,
                Next::Ended(exit, _) if exit.succeeded() => return Ok(None),
                Next::Ended(exit, said) => {
                    let hint = if code == Code::HookFailed {
                        "correct the unit's hook"
                    } else {
                        HINT
                    };
                    let failure = Failure::new(
                        code,
                        format!("Terragrunt {}\n{said}", exit.in_words()),
                        hint,
                    );
                    return Err(exit.stopped.unwrap_or(failure).into());
                }
            };
            let answer = match (unit_of(&call.folder) == self.unit, call.command()) {
                (true, command) if command == "init" || command == self.command => {
                    return Ok(Some(call));
                }
                (false, "init" | "output") => {
                    self.for_dependency(job, engine, job_spec, &call).await?
                }
                // Only the sealed plan is applied.
                (_, "apply" | "destroy") => ShimReply::Exit(1),
                _ => ShimReply::Engine,
            };
            self.session.answer(&call, answer)?;
        }
    }

    /// A dependency that plangate has not applied is read from its own backend, if it has one.
    async fn for_dependency(
        &self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        call: &Call,
    ) -> Result<ShimReply> {
        let served = self.outputs.get(unit_of(&call.folder));
        let module = Module::read(&call.folder, engine.dialect())?;
        if served.is_none() && module.backend().is_some_and(|backend| backend != "local") {
            let wanted = |path: &str| {
                module
                    .provider_types()
                    .any(|name| name == toolchain::provider_type(path))
            };
            toolchain::link_providers(
                &job.objects,
                &engine.folders,
                &job_spec.tools,
                &engine.folders.mirror(),
                wanted,
            )
            .await?;
            return Ok(ShimReply::Engine);
        }
        Ok(match call.command() {
            "init" => ShimReply::Exit(0),
            _ => ShimReply::Print(served.map_or("{}".to_owned(), Value::to_string)),
        })
    }
}
