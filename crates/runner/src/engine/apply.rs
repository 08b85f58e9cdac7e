use anyhow::Result;

use super::{Ending, Engine, Transcript};
use crate::process::OnStop;

impl Engine {
    pub async fn apply(&self, makes_secrets: bool) -> Result<Ending> {
        let mut command = self.command(&["apply", "-json"]);
        command.arg(self.plan_file());
        let transcript =
            if makes_secrets { Transcript::guarded(&self.log) } else { Transcript::live(&self.log) };
        self.run(command, OnStop::Interrupt, None, transcript).await
    }
}
