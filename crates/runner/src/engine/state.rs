use anyhow::Result;
use plangate_model::Code;

use super::Engine;
use crate::process::OnStop;

impl Engine {
    pub async fn pull_state(&self) -> Result<Vec<u8>> {
        let hint = "check the backend's settings, and the credentials that reach it";
        self.capture(self.command(&["state", "pull", "-no-color"]), OnStop::Finish, Code::InitFailed, hint)
            .await
    }
}
