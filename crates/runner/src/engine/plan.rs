use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_spec::{
    drift::{DriftPurpose, Remedy},
    job::PlanJobSpec,
};

use super::{Engine, file_flags, stream::Transcript};
use crate::sandbox::process::OnStop;

const HINT: &str = "correct the configuration or its inputs, and start a new run";

impl Engine {
    /// Returns whether the plan has changes. It takes no state lock: its credentials only read.
    pub async fn plan(
        &self,
        PlanJobSpec {
            inputs,
            destroy,
            drift_purpose,
            ..
        }: &PlanJobSpec,
    ) -> Result<bool> {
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
        command.args(
            inputs
                .targets
                .iter()
                .map(|target| format!("-target={target}")),
        );
        command.args(
            inputs
                .replace
                .iter()
                .map(|address| format!("-replace={address}")),
        );
        command.args(destroy.then_some("-destroy"));
        let ending = self
            .run(
                command,
                OnStop::Interrupt,
                None,
                Transcript::live(&self.log),
            )
            .await?;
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
