use std::fs;

use anyhow::Result;
use plangate_base::Code;
use serde_json::Value;
use tokio::process::Command;

use super::{Ending, Engine, file_flags, stream::Transcript};
use crate::sandbox::process::OnStop;

/// Where `init` records the backend, under the root module.
pub const BACKEND_RECORD: &str = ".terraform/terraform.tfstate";

impl Engine {
    fn any_init(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&["init", "-no-color"]);
        command.args(self.release.has_json_init().then_some("-json"));
        command
            .args(arguments)
            .args(file_flags("-var-file", &self.values.variables));
        command
    }

    /// It starts with no backend on record, so that nothing is ever migrated. `cloud` refuses `-reconfigure`.
    pub(super) fn init_command(&self) -> Command {
        _ = fs::remove_file(self.module.join(BACKEND_RECORD));
        let mut command = self.any_init(&["-lock=false"]);
        command
            .args(&self.flags.init)
            .args(&self.more_backend)
            .args(file_flags("-backend-config", &self.values.backend));
        command
    }

    /// Its output is withheld, because the caller may try again with more providers.
    pub async fn init(&self) -> Result<Ending> {
        self.run(
            self.init_command(),
            OnStop::Interrupt,
            None,
            Transcript::withheld(&self.log),
        )
        .await
    }

    /// Installs exactly the providers of the lock file, and leaves modules and backend as they are.
    pub async fn install_providers(&self) -> Result<Ending> {
        let command = self.any_init(&["-backend=false", "-get=false", "-lockfile=readonly"]);
        self.run(
            command,
            OnStop::Interrupt,
            None,
            Transcript::withheld(&self.log),
        )
        .await
    }

    /// Installs a local module that has been added since `init`.
    pub async fn get_modules(&self) -> Result<()> {
        let command = self.command_with_variables(&["get", "-no-color"]);
        let hint = "correct the configuration";
        self.capture(command, OnStop::Interrupt, Code::InitFailed, hint)
            .await
            .map(drop)
    }

    /// The `type` and `config` of the backend that `init` set up.
    pub fn initialised_backend(&self) -> Value {
        let record = fs::read(self.module.join(BACKEND_RECORD)).unwrap_or_default();
        serde_json::from_slice::<Value>(&record).unwrap_or_default()["backend"].clone()
    }
}
