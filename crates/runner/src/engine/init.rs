use std::fs;

use anyhow::Result;
use plangate_model::{expression::Secrets, spec::Inputs};
use serde_json::Value;

use super::{Ending, Engine, Transcript};
use crate::process::OnStop;

impl Engine {
    /// Its output is withheld, because the caller may try again with more providers.
    pub async fn init(&self, inputs: &Inputs, secrets: &Secrets) -> Result<Ending> {
        let mut command = self.command(&["init", "-json", "-reconfigure", "-lock=false"]);
        if !inputs.backend_config.is_empty() {
            command.arg(format!(
                "-backend-config={}",
                self.values_file("backend.json", &inputs.backend_config, secrets)?.display()
            ));
        }
        self.run(command, OnStop::Interrupt, None, Transcript::withheld(&self.log)).await
    }

    /// Installs exactly the providers of the lock file, and leaves modules and backend as they are.
    pub async fn install_providers(&self) -> Result<Ending> {
        let command = self.command(&["init", "-json", "-backend=false", "-get=false", "-lockfile=readonly"]);
        self.run(command, OnStop::Interrupt, None, Transcript::withheld(&self.log)).await
    }

    /// The type of the backend that `init` set up.
    pub fn initialised_backend(&self) -> Option<String> {
        let settings: Value =
            serde_json::from_slice(&fs::read(self.module.join(".terraform/terraform.tfstate")).ok()?).ok()?;
        settings["backend"]["type"].as_str().map(str::to_owned)
    }
}
