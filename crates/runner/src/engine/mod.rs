//! Drives OpenTofu. It starts from an empty environment, and reads the `-json` streams.

mod apply;
mod fmt;
mod init;
mod plan;
mod state;
mod stream;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::PathBuf,
};

use anyhow::Result;
use plangate_model::{
    Code, Failure,
    expression::{Expression, Secrets},
    job::PlanOrder,
};
use serde_json::json;
use tokio::process::Command;

use self::stream::Transcript;
pub use self::{
    apply::stale_plan,
    state::{ERRORED_STATE, StateLock},
};
use crate::{
    backend,
    job::Job,
    log::Pen,
    process::{Exit, OnStop, Supervisor},
    sandbox::{Environment, Folders},
    toolchain::Installed,
};

pub struct Engine {
    binary: PathBuf,
    /// The root module.
    pub module: PathBuf,
    folders: Folders,
    environment: Environment,
    supervisor: Supervisor,
    log: Pen,
}

/// How a command ended, and what it said was wrong.
pub struct Ending {
    pub exit: Exit,
    pub transcript: Transcript,
}

impl Ending {
    pub fn failure(&self, code: Code, hint: &str) -> Failure {
        let said = self.transcript.errors();
        self.exit.stopped.clone().unwrap_or_else(|| match self.exit.code {
            None => Failure::new(
                code,
                format!("the engine was killed by a signal\n{said}"),
                "it may need more memory: raise RunnerMemory",
            ),
            Some(_) => Failure::new(code, said, hint),
        })
    }
}

impl Engine {
    pub fn new(job: &mut Job, folders: &Folders, installed: &Installed, order: &PlanOrder) -> Result<Self> {
        let mut environment = installed.environment.clone();
        backend::offer_cloud_credentials(job, folders, &mut environment)?;
        job.export(&order.inputs.env, &mut environment)?;
        let access = if job.assignment.purpose.writes() { &order.inputs.apply } else { &order.inputs.plan };
        job.export(&access.env, &mut environment)?;
        environment.set("TF_IN_AUTOMATION", "1");
        environment.set("TF_INPUT", "0");
        environment.set("TF_CLI_CONFIG_FILE", folders.private("tofurc").display());
        if !order.inputs.workspace.is_default() {
            environment.set("TF_WORKSPACE", &order.inputs.workspace);
        }
        let direct = if std::env::var("PLANGATE_PROVIDER_DOWNLOADS").is_ok_and(|value| value == "true") {
            "direct {}"
        } else {
            ""
        };
        let mirror = json!(folders.mirror());
        fs::write(
            folders.private("tofurc"),
            format!("provider_installation {{\nfilesystem_mirror {{ path = {mirror} }}\n{direct}\n}}\n"),
        )?;
        backend::offer_state_credentials(job, folders)?;
        Ok(Self {
            binary: installed.engine.clone(),
            module: folders.source().join(&order.inputs.folder),
            folders: folders.clone(),
            environment,
            supervisor: job.supervisor.clone(),
            log: job.log.clone(),
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.environment.command(&self.binary, &self.module);
        command.args(arguments);
        command
    }

    fn plan_file(&self) -> PathBuf {
        self.folders.work().join("tfplan")
    }

    /// Writes values for the engine to read. In JSON it takes every string as it is, never as a template.
    fn values_file(
        &self,
        name: &str,
        values: &BTreeMap<String, Expression>,
        secrets: &Secrets,
    ) -> Result<PathBuf> {
        let path = self.folders.private(name);
        fs::write(&path, Expression::Map(values.clone()).value(secrets)?.to_string())?;
        Ok(path)
    }

    async fn run(
        &self,
        command: Command,
        on_stop: OnStop,
        stdout: Option<File>,
        mut transcript: Transcript,
    ) -> Result<Ending> {
        let exit = self.supervisor.run(command, on_stop, stdout, &mut |line| transcript.read(line)).await?;
        Ok(Ending { exit, transcript })
    }

    /// What a command prints on standard output. It may hold secrets, so it goes to a file and never to the log.
    async fn capture(&self, command: Command, on_stop: OnStop, code: Code, hint: &str) -> Result<Vec<u8>> {
        let path = self.folders.private("stdout");
        let ending =
            self.run(command, on_stop, Some(File::create(&path)?), Transcript::withheld(&self.log)).await?;
        if !ending.exit.succeeded() {
            return Err(ending.failure(code, hint).into());
        }
        Ok(fs::read(path)?)
    }
}
