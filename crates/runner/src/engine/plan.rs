use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_spec::{
    drift::{DriftPurpose, Remedy},
    job::PlanJobSpec,
};
use tokio::process::Command;

use super::{Ending, Engine, file_flags, stream::Transcript};
use crate::sandbox::process::OnStop;

const HINT: &str = "correct the configuration or its inputs, and start a new run";

impl Engine {
    /// Returns whether the plan has changes.
    pub async fn plan(&self, job_spec: &PlanJobSpec) -> Result<bool> {
        let command = self.plan_command(job_spec, &job_spec.inputs.targets);
        let transcript = Transcript::live(&self.log);
        self.plan_result(
            &self
                .run(command, OnStop::Interrupt, None, transcript)
                .await?,
        )
    }

    /// Its output is withheld, because the caller may try again with less.
    pub async fn try_plan(&self, job_spec: &PlanJobSpec, targets: &[String]) -> Result<Ending> {
        let command = self.plan_command(job_spec, targets);
        let transcript = Transcript::withheld(&self.log);
        self.run(command, OnStop::Interrupt, None, transcript).await
    }

    /// It takes no state lock: its credentials only read.
    fn plan_command(&self, job_spec: &PlanJobSpec, targets: &[String]) -> Command {
        let PlanJobSpec {
            inputs,
            destroy,
            drift_purpose,
            ..
        } = job_spec;
        let mut command = self.command(&[
            "plan",
            "-json",
            "-no-color",
            "-lock=false",
            "-detailed-exitcode",
        ]);
        command.arg(format!("-out={}", self.plan_file().display()));
        // Drift is what a refresh finds.
        let limits_refresh =
            |flag: &String| flag.starts_with("-refresh") || flag.starts_with("-minimal-refresh");
        let flags = self.flags.plan.iter();
        command.args(flags.filter(|flag| drift_purpose.is_none() || !limits_refresh(flag)));
        command
            .args(
                (*drift_purpose == Some(DriftPurpose::Remedy(Remedy::Accept)))
                    .then_some("-refresh-only"),
            )
            .args(file_flags("-var-file", &self.values.variables));
        command.args(targets.iter().map(|target| format!("-target={target}")));
        command.args(
            inputs
                .replace
                .iter()
                .map(|address| format!("-replace={address}")),
        );
        command.args(destroy.then_some("-destroy"));
        command
    }

    /// Whether the plan has changes, or else why there is none.
    pub fn plan_result(&self, ending: &Ending) -> Result<bool> {
        match ending.exit.code {
            Some(code @ (0 | 2)) if ending.exit.stopped.is_none() => Ok(code == 2),
            _ if ending
                .transcript
                .has_error("Saving a generated plan is currently not supported") =>
            {
                let cause = match self.release.saves_cloud_plans() {
                    true => "`backend \"remote\"`".to_owned(),
                    false => self.release.to_string(),
                };
                Err(unsupported(&cause).into())
            }
            _ => {
                let mut failure = ending.failure(Code::PlanFailed, HINT);
                if failure.message.contains("flag provided but not defined") {
                    failure.hint = format!(
                        "{} does not have that flag: take it out of `flags`, or choose another `engine`",
                        self.release
                    );
                }
                Err(failure.into())
            }
        }
    }

    /// The plan as JSON, with every sensitive value in the clear, or as text, with those that the engine knows of masked.
    /// `more` is added to the environment.
    pub async fn show(&self, json: bool, more: &[(&str, &str)]) -> Result<Vec<u8>> {
        let mut command = self.command_with_variables(&["show", "-no-color"]);
        command.envs(more.iter().copied());
        command.args(json.then_some("-json")).arg(self.plan_file());
        self.capture(command, OnStop::Interrupt, Code::PlanFailed, HINT)
            .await
    }
}

pub fn unsupported(cause: &str) -> Failure {
    Failure::new(
        Code::RemoteUnsupported,
        format!("remote execution with {cause} cannot save a plan, so there is nothing to approve"),
        "use a `cloud` block with Terraform 1.6 or later, or set the workspace's execution mode to local",
    )
}
