//! What every kind of job has to work with.

use std::collections::BTreeMap;

use anyhow::Result;
use aws_config::{SdkConfig, identity::IdentityCache};
use aws_credential_types::provider::SharedCredentialsProvider;
use plangate_base::{Code, Digest, Failure, StepKey, visible::without_colours};
use plangate_expression::Expression;
use plangate_plan::redact::Sensitive;
use plangate_spec::{
    job::{PlanJobSpec, Purpose},
    layout,
    protocol::Assignment,
    report::{Artefact, JobReport},
};
use plangate_store::Objects;
use tokio::{process::Command, task::JoinSet};

use super::{
    lease::{Lease, Renewed},
    log::Log,
    stopwatch::Stopwatch,
    vault,
};
use crate::sandbox::{
    Environment, Folders, Sandbox,
    files::replace,
    process::{Exit, OnStop, Supervisor},
};

/// Linux refuses to start a process with a longer entry in its environment.
const LONGEST_VARIABLE: usize = (128 << 10) - 2;

pub struct Job {
    pub assignment: Assignment,
    /// With the job's credentials.
    pub config: SdkConfig,
    pub runner_config: SdkConfig,
    pub objects: Objects,
    pub log: Log,
    pub supervisor: Supervisor,
    pub credentials: Renewed,
    pub report: JobReport,
    pub stopwatch: Stopwatch,
    pub sandbox: Option<Sandbox>,
    pub vault: Option<vault::Session>,
    /// Work that goes on beside the job, and ends with it.
    pub background: JoinSet<()>,
    /// The artefacts that are on their way to the bucket.
    pub uploads: JoinSet<Result<(Artefact, Digest)>>,
}

/// The start of the names of a job's part of its step's log. They sort as the rounds do: 1 to 8, 91 to 98, 991 and so on.
fn log_part(round: u32) -> String {
    format!("{}{}", "9".repeat(round as usize / 8), round % 8 + 1)
}

impl Job {
    pub fn new(
        runner_config: &SdkConfig,
        assignment: Assignment,
        lease: &Lease,
        stopwatch: Stopwatch,
    ) -> Self {
        let credentials = SharedCredentialsProvider::new(lease.credentials.clone());
        let config = runner_config
            .to_builder()
            .credentials_provider(credentials)
            .identity_cache(IdentityCache::no_cache())
            .build();
        let objects = Objects::in_s3(&config, assignment.bucket.clone());
        // A job adds to the log of those that it follows.
        let part = log_part(match assignment.purpose {
            Purpose::Recover => 1,
            _ => assignment.round,
        });
        let log = Log::open(
            objects.clone(),
            format!("{}{part}-", layout::log(&assignment.key.scope.step)),
        );
        let mut sensitive = Sensitive::default();
        assignment
            .secrets
            .values()
            .chain(assignment.network.secrets())
            .for_each(|secret| sensitive.declare_secret(secret));
        log.hide_sessions(&assignment.sessions);
        log.hide(sensitive);
        Self {
            assignment,
            config,
            runner_config: runner_config.clone(),
            objects,
            log,
            supervisor: lease.supervisor.clone(),
            credentials: lease.credentials.clone(),
            report: JobReport::default(),
            stopwatch,
            sandbox: None,
            vault: None,
            background: JoinSet::new(),
            uploads: JoinSet::new(),
        }
    }

    pub fn step(&self) -> &StepKey {
        &self.assignment.key.scope.step
    }

    pub async fn enter(&mut self) -> Result<Folders> {
        let name = self.assignment.key.scope.folder();
        let sandbox = Sandbox::enter(&name, self.assignment.purpose == Purpose::Preview).await?;
        Ok(self.sandbox.insert(sandbox).folders.clone())
    }

    /// Hides the values that came from sensitive outputs.
    pub fn hide<'a>(&self, expressions: impl Iterator<Item = &'a Expression>) {
        let mut sensitive = Sensitive::default();
        sensitive.take_from(expressions);
        self.log.hide(sensitive);
    }

    /// Logs all that the command prints, and returns the last line too.
    pub async fn run_logged(&self, command: Command, on_stop: OnStop) -> Result<(Exit, String)> {
        let mut last = String::new();
        let mut read = |line: &str| {
            self.log.line(line);
            last = without_colours(line);
        };
        let exit = self
            .supervisor
            .run(command, on_stop, None, &mut read)
            .await?;
        Ok((exit, last))
    }

    /// Hides the sensitive values that the job is told.
    pub fn hide_inputs(&self, job_spec: &PlanJobSpec) {
        self.log.hide(self.passed_secrets(job_spec));
        self.log.hide(job_spec.earlier_secrets.clone());
    }

    /// The secrets and the sensitive outputs that the pipeline passes to the configuration.
    pub fn passed_secrets(&self, job_spec: &PlanJobSpec) -> Sensitive {
        let mut sensitive = Sensitive::default();
        (job_spec.expressions().flat_map(Expression::secrets))
            .filter_map(|name| self.assignment.secrets.get(name))
            .for_each(|secret| sensitive.declare_secret(secret));
        sensitive.take_from(job_spec.expressions());
        let planned = job_spec.planned_states.iter().map(|state| &state.changed);
        let served =
            (job_spec.upstream.values().chain(planned)).flat_map(|outputs| outputs.values());
        served
            .filter(|output| output.sensitive)
            .for_each(|output| sensitive.output(&output.value));
        sensitive
    }

    /// Adds the pipeline's `env` to `environment`.
    pub fn export(
        &self,
        env: &BTreeMap<String, Expression>,
        folders: &Folders,
        environment: &mut Environment,
    ) -> Result<()> {
        for (name, expression) in env {
            let value = match expression {
                Expression::SecretFile(secret) => {
                    let file =
                        folders.private(&format!("secret-{}", &Digest::of(secret).hex()[..16]));
                    replace(
                        &file,
                        &Expression::Secret(secret.clone()).text(&self.assignment.secrets)?,
                    )?;
                    file.display().to_string()
                }
                other => other.text(&self.assignment.secrets)?,
            };
            if value.contains('\0') || name.len() + value.len() > LONGEST_VARIABLE {
                let message = format!(
                    "the value of `{name}` has a NUL byte or is over 128 KiB, so no environment can hold it"
                );
                return Err(Failure::new(
                    Code::InvalidValue,
                    message,
                    "pass a smaller part of it, or a reference to it",
                )
                .into());
            }
            environment.set(name, value);
        }
        Ok(())
    }
}
