//! A Terragrunt unit, with the real program preparing it and running its hooks.

mod arguments;
mod dependencies;
mod files;
mod queries;
mod rewrite;
mod session;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure, text::list};
use plangate_expression::stand_in;
use plangate_scan::stacks;
use plangate_spec::{
    job::{PlanJobSpec, Purpose},
    terragrunt::UNIT_FILE,
};

use self::{
    dependencies::Dependencies,
    files::Rewritten,
    rewrite::{Exclusions, Pretence, Rewrite},
    session::{Call, Next, Session, ShimReply},
};
use crate::{
    engine::Engine, session::job::Job, sources::Git, tools::toolchain::Installed,
    unknown::put_off_whole,
};

pub struct Terragrunt {
    session: Session,
    unit: PathBuf,
    /// The first word of the command that it was started with.
    command: String,
    dependencies: Dependencies,
    /// The call that it waits on.
    waiting: Option<Call>,
    /// Where the unit wants a copy of the plan.
    plan_copy: Option<PathBuf>,
    /// Where a preview differs from what a run would do.
    pub warnings: Vec<String>,
}

pub fn is_unit(job_spec: &PlanJobSpec, folder: &Path) -> bool {
    job_spec.inputs.uses_terragrunt() && folder.join(UNIT_FILE).is_file()
}

/// The folder of the stack that the provisioner's unit is generated from, if it is.
pub fn stack_of(job_spec: &PlanJobSpec, engine: &Engine) -> Option<PathBuf> {
    if !job_spec.inputs.uses_terragrunt() {
        return None;
    }
    let source = engine.folders.source();
    stacks::generating(&engine.module, &source).filter(|stack| stack.starts_with(source))
}

/// For a source that has just been fetched.
pub async fn generate(
    job: &Job,
    engine: &Engine,
    installed: &Installed,
    stack: &Path,
) -> Result<()> {
    make_repository(job, engine, installed).await?;
    queries::generate_stacks(job, engine, stack).await
}

/// `get_repo_root()` asks git.
async fn make_repository(job: &Job, engine: &Engine, installed: &Installed) -> Result<()> {
    let git = Git {
        program: &installed.git,
        environment: &installed.environment,
        supervisor: &job.supervisor,
        folder: &engine.folders.source(),
        url: "",
    };
    git.run(&["init", "--quiet"]).await.map(drop)
}

fn folder_of_unit(engine: &Engine, job_spec: &PlanJobSpec) -> Result<PathBuf> {
    Ok(engine
        .folders
        .source()
        .join(&job_spec.inputs.folder)
        .canonicalize()?)
}

/// What the plan is for.
fn action_of(job_spec: &PlanJobSpec) -> &'static str {
    if job_spec.destroy { "destroy" } else { "apply" }
}

/// A revision was good enough to apply, so a rollback or a drift check heeds no `exclude`. Nor does surgery,
/// or the apply of a plan that has heeded it.
fn heeds_exclude(job: &Job, job_spec: &PlanJobSpec) -> bool {
    let is_new = job_spec.since.is_none() || job_spec.destroy;
    is_new && job_spec.surgery.is_none() && !job.assignment.purpose.writes()
}

/// Fails if `run --all` would leave the unit out. A preview that it would only leave out of the apply gets a warning.
async fn check_exclusion(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
) -> Result<Option<String>> {
    let unit = folder_of_unit(engine, job_spec)?;
    let actions = ["plan", action_of(job_spec)];
    match (
        job.assignment.purpose,
        queries::exclusions(job, engine, &unit, actions).await?,
    ) {
        (Purpose::Preview, [None, of_apply]) => {
            Ok(of_apply.map(|reason| format!("no run will apply this, since {reason}")))
        }
        (Purpose::Preview, [Some(reason), _]) | (_, [_, Some(reason)]) => {
            Err(queries::excluded(reason).into())
        }
        _ => Ok(None),
    }
}

/// Whether Terragrunt has failed only because it was given a stand-in in the place of a list, a map or a number.
fn is_about_a_stand_in(message: &str) -> bool {
    let signs = ["cannot unmarshal string", stand_in::PATTERN];
    let has_sign =
        signs.iter().any(|sign| message.contains(sign)) || !stand_in::origins(message).is_empty();
    has_sign && !message.contains("does not have an attribute")
}

impl Terragrunt {
    /// For a source that has just been fetched or restored. It returns at the unit's first call, which is mostly `init`.
    pub async fn prepare(
        job: &Job,
        engine: &mut Engine,
        installed: &Installed,
        job_spec: &PlanJobSpec,
    ) -> Result<Self> {
        make_repository(job, engine, installed).await?;
        files::adopt_downloads(&engine.folders.source())?;
        if job_spec
            .surgery
            .as_ref()
            .is_some_and(|surgery| surgery.edits_the_file())
        {
            return Self::start(job, engine, job_spec, "state pull").await;
        }
        let unapplied = match heeds_exclude(job, job_spec) {
            true => check_exclusion(job, engine, job_spec).await?,
            false => None,
        };
        let command = if job_spec.destroy {
            "plan -destroy"
        } else {
            "plan"
        };
        let mut terragrunt = match job.assignment.purpose {
            Purpose::Preview => Self::start_preview(job, engine, job_spec, command).await?,
            _ => Self::start_without_mocks(job, engine, job_spec, command).await?,
        };
        terragrunt.warnings.extend(unapplied);
        Ok(terragrunt)
    }

    /// Mocks that are meant to be applied are kept. Those that stand in for the outputs of a dependency with none are not.
    async fn start_without_mocks(
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
        command: &str,
    ) -> Result<Self> {
        let mut terragrunt = Self::start(job, engine, job_spec, command).await?;
        let mocked = terragrunt
            .dependencies
            .mocked(job, engine, job_spec)
            .await?;
        if mocked.is_empty() {
            return Ok(terragrunt);
        }
        Err(Failure::new(
            Code::InitFailed,
            format!("there are no outputs of {}, and only a preview may use mock outputs in their place", list(mocked)),
            "apply that first; if the mocks are meant to be applied, give the dependency `skip_outputs = true`",
        )
        .into())
    }

    /// As a run would, or else with the mocks that Terragrunt allows a plan.
    async fn start_preview(
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
        command: &str,
    ) -> Result<Self> {
        let (mut terragrunt, uses_mocks) = match Self::start(job, engine, job_spec, command).await {
            Ok(mut terragrunt) => {
                let mocked = terragrunt
                    .dependencies
                    .mocked(job, engine, job_spec)
                    .await?;
                (terragrunt, !mocked.is_empty())
            }
            Err(error) => {
                let code = error.downcast_ref::<Failure>().map(|failure| failure.code);
                let all = files::read_all(&engine.folders.source())?;
                if code != Some(Code::InitFailed)
                    || !all.iter().any(|(_, text)| Rewrite::limits_mocks(text))
                {
                    return Err(error);
                }
                job.log
                    .line("Trying again, with the mock outputs that are only for a plan");
                (
                    Self::launch(job, engine, job_spec, command, false).await?,
                    true,
                )
            }
        };
        terragrunt.warnings.extend(uses_mocks.then(|| {
            "this preview uses MOCK OUTPUTS for a dependency, so the real plan will differ"
                .to_owned()
        }));
        Ok(terragrunt)
    }

    /// It returns at the unit's first call.
    pub async fn start(
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
        command: &str,
    ) -> Result<Self> {
        Self::launch(job, engine, job_spec, command, true).await
    }

    async fn launch(
        job: &Job,
        engine: &mut Engine,
        job_spec: &PlanJobSpec,
        command: &str,
        has_mocks_of_apply: bool,
    ) -> Result<Self> {
        let unit = folder_of_unit(engine, job_spec)?;
        let dependencies = Dependencies::of(&unit, job_spec);
        let arguments = Vec::from_iter(["run", "--"].into_iter().chain(command.split(' ')));
        let pretence = Pretence {
            told: arguments[2],
            meant: action_of(job_spec),
        };
        let rewrite = Rewrite {
            mocks: has_mocks_of_apply.then_some(pretence),
            exclusions: match job.assignment.purpose {
                _ if !heeds_exclude(job, job_spec) => Exclusions::Removed,
                Purpose::Preview => Exclusions::AsWritten,
                _ => Exclusions::Pretend(pretence),
            },
            has_unknowns: !dependencies.unknown().is_empty(),
        };
        // Terragrunt has read them all by the unit's first call.
        let _rewritten = Rewritten::all(&engine.folders.source(), rewrite)?;
        let calls = engine.folders.private("terragrunt");
        let mut terragrunt = Self {
            session: Session::start(
                job,
                engine.environment.clone(),
                engine.program(),
                &unit,
                &arguments,
                calls,
            )?,
            command: pretence.told.to_owned(),
            unit,
            dependencies,
            waiting: None,
            plan_copy: None,
            warnings: Vec::new(),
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
        let ended = || match heeds_exclude(job, job_spec) {
            true => queries::excluded("its `exclude` block holds".to_owned()),
            false => Failure::new(
                Code::InitFailed,
                "Terragrunt ended without calling the engine",
                "see whether an `exclude` block holds for the unit",
            ),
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
                    let failure =
                        self.failure(code, format!("Terragrunt {}\n{said}", exit.in_words()));
                    return Err(exit.stopped.unwrap_or(failure).into());
                }
            };
            let answer = match (call.unit() == self.unit, call.command()) {
                (true, command) if command == "init" || command == self.command => {
                    return Ok(Some(call));
                }
                (false, "init" | "output") => {
                    self.dependencies
                        .answer(job, engine, job_spec, &call)
                        .await?
                }
                // Only the sealed plan is applied.
                (_, "apply" | "destroy") => ShimReply::Exit(1),
                _ => ShimReply::Engine,
            };
            self.session.answer(&call, answer)?;
        }
    }

    fn failure(&self, code: Code, message: String) -> Failure {
        let (unknown, empty) = (
            self.dependencies.unknown(),
            self.dependencies.without_outputs(),
        );
        let hint = match code {
            Code::HookFailed => "correct the unit's hook".to_owned(),
            _ if !unknown.is_empty() && is_about_a_stand_in(&message) => {
                return put_off_whole(format!(
                    "Terragrunt cannot work out the unit without {}, known only after apply",
                    list(unknown)
                ));
            }
            _ if empty.is_empty() => "correct the unit".to_owned(),
            _ => format!(
                "correct the unit, or apply first what has no outputs: {}",
                list(empty)
            ),
        };
        Failure::new(code, message, hint)
    }
}
