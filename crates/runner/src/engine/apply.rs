use anyhow::Result;
use plangate_base::{Code, Failure, Span};

use super::{Ending, Engine, file_flags, state::LOCK_ERROR, stream::Transcript};
use crate::sandbox::process::OnStop;

pub fn stale_plan() -> Failure {
    Failure::new(
        Code::StalePlan,
        "the state has changed since the plan was made, so nothing was applied",
        "`plangate retry` makes a new plan",
    )
}

impl Engine {
    pub async fn apply(&self, lock_timeout: Span, makes_secrets: bool) -> Result<Ending> {
        let mut command = self.command(&[
            "apply",
            "-json",
            "-no-color",
            &format!("-lock-timeout={}s", lock_timeout.duration().as_secs()),
        ]);
        command
            .args(&self.flags.apply)
            .args(file_flags("-var-file", &self.values.again))
            .arg(self.plan_file());
        let transcript = if makes_secrets {
            Transcript::guarded(&self.log)
        } else {
            Transcript::live(&self.log)
        };
        self.run(command, OnStop::Interrupt, None, transcript).await
    }
}

impl Ending {
    /// Why the engine would not begin the apply, if it would not.
    pub fn refusal(&self) -> Option<Failure> {
        if self.transcript.has_error(LOCK_ERROR) {
            Some(self.failure(
                Code::StateLocked,
                "nothing was applied; when the lock's holder is done, `plangate retry` makes a new plan",
            ))
        } else {
            ["Saved plan is stale", "Saved plan is discarded"]
                .iter()
                .any(|summary| self.transcript.has_error(summary))
                .then(stale_plan)
        }
    }
}
