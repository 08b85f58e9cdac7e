//! Drives OpenTofu or Terraform. It starts from an empty environment, and reads the `-json` streams.

mod apply;
mod backend;
mod diagnostic;
pub mod differences;
pub mod empty_state;
mod fmt;
mod init;
pub mod inspect;
mod location;
mod plan;
pub mod providers;
pub mod remote;
pub mod schemas;
mod settings;
pub mod show;
mod state;
mod stream;
mod workspace;

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_scan::configuration::{Dialect, Module};
use plangate_spec::{engine::Release, flags::Flags, job::PlanJobSpec};
use tokio::process::Command;

use self::{
    settings::{Addresses, Choice, Settings},
    stream::Transcript,
};
use crate::{
    identity::{
        credentials::{offer_cloud_credentials, offer_state_credentials, suit_older_engines},
        federation,
    },
    inputs::values::{self, Values},
    sandbox::{
        Environment, Folders,
        process::{Exit, OnStop, Supervisor},
    },
    session::{job::Job, log::LogWriter},
    tools::toolchain::Installed,
};

pub use self::{
    apply::stale_plan,
    backend::{OVERRIDE_FILE, managed_backend},
    diagnostic::Diagnostic,
    init::BACKEND_RECORD,
    plan::unsupported,
    state::{ERRORED_STATE, StateLock},
};
pub struct Engine {
    binary: PathBuf,
    /// The root module.
    pub module: PathBuf,
    pub release: Release,
    pub values: Values,
    /// Whether OpenTofu is set to encrypt the state.
    pub encrypts_state: bool,
    pub flags: Flags,
    /// What Terragrunt adds: var files by name and text, and `-backend-config` flags.
    pub more_variables: Vec<(String, String)>,
    pub more_backend: Vec<String>,
    pub folders: Folders,
    pub environment: Environment,
    settings: Settings,
    /// The toolchain's providers.
    pushed: Addresses,
    supervisor: Supervisor,
    log: LogWriter,
}

/// How a command ended, and what it said was wrong.
pub struct Ending {
    pub exit: Exit,
    pub transcript: Transcript,
}

impl Ending {
    pub fn failure(&self, code: Code, hint: &str) -> Failure {
        let said = self.transcript.errors();
        self.exit
            .stopped
            .clone()
            .unwrap_or_else(|| match self.exit.code {
                None => Failure::new(
                    code,
                    format!("the engine was killed by a signal\n{said}"),
                    hint,
                ),
                Some(status) if said.is_empty() => Failure::new(
                    code,
                    format!("the engine exited with status {status}, and said nothing"),
                    hint,
                ),
                Some(_) => Failure::new(code, said, hint),
            })
    }
}

fn file_flags(flag: &str, files: &[PathBuf]) -> Vec<String> {
    files
        .iter()
        .map(|file| format!("{flag}={}", file.display()))
        .collect()
}

impl Engine {
    pub async fn new(
        job: &mut Job,
        folders: &Folders,
        installed: &Installed,
        job_spec: &PlanJobSpec,
    ) -> Result<Self> {
        let mut environment = installed.environment.clone();
        // Making a key pair for each start of a provider takes most of a small plan's time. Its socket is in the job's
        // own folder, and whoever can open that can read the provider's credentials anyway.
        environment.set("TF_DISABLE_PLUGIN_TLS", "1");
        offer_cloud_credentials(job, folders, &mut environment)?;
        federation::offer(job, folders, &job_spec.inputs, &mut environment).await?;
        job.export(&job_spec.inputs.env, folders, &mut environment)?;
        let access = if job.assignment.purpose.writes() {
            &job_spec.inputs.apply
        } else {
            &job_spec.inputs.plan
        };
        job.export(&access.env, folders, &mut environment)?;
        environment.set("TF_IN_AUTOMATION", "1");
        environment.set("TF_INPUT", "0");
        environment.set("TF_CLI_CONFIG_FILE", folders.private("tofurc").display());
        if !job_spec.inputs.workspace.is_default() {
            environment.set("TF_WORKSPACE", &job_spec.inputs.workspace);
        }

        let settings = Settings {
            network: job.assignment.network.clone(),
            mirror: folders.mirror(),
            public_downloads: job.assignment.provider_downloads,
        };
        // For an `init` that a hook or Terragrunt runs, which would not be tried again with another choice.
        fs::write(folders.private("tofurc"), settings.file(&Choice::default()))?;
        let pushed = job_spec.tools.providers.keys();
        offer_state_credentials(job, folders)?;
        Ok(Self {
            binary: installed.engine.clone(),
            module: folders.source().join(&job_spec.inputs.folder),
            release: job_spec.tools.release(),
            values: Values::default(),
            encrypts_state: false,
            flags: job_spec.inputs.flags.clone(),
            more_variables: Vec::new(),
            more_backend: Vec::new(),
            folders: folders.clone(),
            environment,
            settings,
            pushed: pushed
                .filter_map(|path| settings::address_of(path))
                .collect(),
            supervisor: job.supervisor.clone(),
            log: job.log.clone(),
        })
    }

    /// Writes the files of variables and settings for the `root` module.
    pub fn configure(&mut self, job: &Job, root: &Module, job_spec: &PlanJobSpec) -> Result<()> {
        let by_environment = self
            .environment
            .entries()
            .any(|(name, _)| name == "TF_ENCRYPTION");
        self.encrypts_state = by_environment || root.encrypts_state();
        self.values = values::write(job, &self.folders, root, job_spec, &self.more_variables)?;
        Ok(())
    }

    pub fn program(&self) -> &std::path::Path {
        &self.binary
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.environment.command(&self.binary, &self.module);
        command.args(arguments);
        command
    }

    pub fn dialect(&self) -> Dialect {
        self.release.clone().into()
    }

    pub fn use_managed_state(&mut self) -> Result<()> {
        suit_older_engines(&self.release, &self.folders, &mut self.environment)
    }

    /// For a command that has no use for variables, but that OpenTofu lets reach them through the backend or the state's encryption.
    fn command_with_variables(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        if self.release.has_tofu_dialect() {
            command.args(file_flags("-var-file", &self.values.variables));
        }
        command
    }

    pub fn plan_file(&self) -> PathBuf {
        self.folders.work().join("tfplan")
    }

    async fn run(
        &self,
        command: Command,
        on_stop: OnStop,
        stdout: Option<File>,
        mut transcript: Transcript,
    ) -> Result<Ending> {
        let exit = self
            .supervisor
            .run(command, on_stop, stdout, &mut |line| transcript.read(line))
            .await?;
        Ok(Ending { exit, transcript })
    }

    /// What a command prints on standard output. It may hold secrets, so it goes to a file and never to the log.
    async fn capture(
        &self,
        command: Command,
        on_stop: OnStop,
        code: Code,
        hint: &str,
    ) -> Result<Vec<u8>> {
        let file = tempfile::NamedTempFile::new_in(self.folders.private(""))?;
        let ending = self
            .run(
                command,
                on_stop,
                Some(file.reopen()?),
                Transcript::withheld(&self.log),
            )
            .await?;
        if !ending.exit.succeeded() {
            return Err(ending.failure(code, hint).into());
        }
        Ok(fs::read(file)?)
    }
}
