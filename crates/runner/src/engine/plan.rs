use anyhow::Result;
use plangate_model::{Code, expression::Secrets, job::PlanOrder};

use super::{Engine, Transcript};
use crate::process::OnStop;

const HINT: &str = "correct the configuration or its inputs, and start a new run";

impl Engine {
    /// Returns whether the plan has changes. It takes no state lock: its credentials only read.
    pub async fn plan(
        &self,
        PlanOrder { inputs, destroy, .. }: &PlanOrder,
        secrets: &Secrets,
    ) -> Result<bool> {
        let mut command = self.command(&["plan", "-json", "-lock=false", "-detailed-exitcode"]);
        command.arg(format!("-out={}", self.plan_file().display()));
        command.arg(format!(
            "-var-file={}",
            self.values_file("pipeline.tfvars.json", &inputs.vars, secrets)?.display()
        ));
        command.args(inputs.targets.iter().map(|target| format!("-target={target}")));
        command.args(inputs.replace.iter().map(|address| format!("-replace={address}")));
        command.args(destroy.then_some("-destroy"));
        let ending = self.run(command, OnStop::Interrupt, None, Transcript::live(&self.log)).await?;
        match ending.exit.code {
            Some(code @ (0 | 2)) if ending.exit.stopped.is_none() => Ok(code == 2),
            _ => Err(ending.failure(Code::PlanFailed, HINT).into()),
        }
    }

    /// The plan as JSON, with every sensitive value in the clear.
    pub async fn show(&self) -> Result<Vec<u8>> {
        let mut command = self.command(&["show", "-json", "-no-color"]);
        command.arg(self.plan_file());
        self.capture(command, OnStop::Interrupt, Code::PlanFailed, HINT).await
    }
}
