use std::fs;

use anyhow::Result;
use plangate_base::{Code, text::list};
use plangate_spec::toolchain::Tools;
use plangate_store::Objects;
use serde_json::Value;
use tokio::process::Command;

use super::{
    Ending, Engine, file_flags,
    settings::{Choice, address_of, is_named},
    stream::Transcript,
};
use crate::{sandbox::process::OnStop, tools::toolchain::link_providers};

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

    /// Its output is withheld, for the caller to release.
    pub async fn init(&self, objects: &Objects, tools: &Tools) -> Result<Ending> {
        loop {
            let ending = self.run_init(|| self.init_command()).await?;
            if ending.exit.succeeded() {
                return Ok(ending);
            }
            // A remote module, or the state, may need a provider that the local files do not name.
            let errors = ending.transcript.errors();
            let is_asked_for =
                |path: &str| address_of(path).is_some_and(|address| is_named(&address, &errors));
            let (folders, mirror) = (&self.folders, &self.settings.mirror);
            let added = link_providers(objects, folders, tools, mirror, is_asked_for).await?;
            if added == 0 {
                return Ok(ending);
            }
        }
    }

    /// Installs exactly the providers of the lock file, and leaves modules and backend as they are.
    pub async fn install_providers(&self) -> Result<Ending> {
        let arguments = ["-backend=false", "-get=false", "-lockfile=readonly"];
        self.run_init(|| self.any_init(&arguments)).await
    }

    /// A provider that was pushed needs no registry. Only if its version or its checksum does not suit is it downloaded.
    pub(super) async fn run_init(&self, command: impl Fn() -> Command) -> Result<Ending> {
        let file = self.folders.private("tofurc-init");
        let mut choice = Choice {
            only_pushed: self.pushed.clone(),
            ..Choice::default()
        };
        let mut earlier = Vec::new();
        loop {
            fs::write(&file, self.settings.file(&choice))?;
            let mut command = command();
            command.env("TF_CLI_CONFIG_FILE", &file);
            let transcript = Transcript::withheld(&self.log);
            let mut ending = self
                .run(command, OnStop::Interrupt, None, transcript)
                .await?;
            if ending.exit.succeeded() {
                return Ok(ending);
            }
            let errors = ending.transcript.errors();
            let was_tried = |address: &String| self.settings.mirror.join(address).exists();
            let may_be_downloaded = |address: &String| {
                is_named(address, &errors)
                    && was_tried(address)
                    && self.settings.can_download(address)
            };
            let unsuited: Vec<String> = choice
                .only_pushed
                .extract_if(.., may_be_downloaded)
                .collect();
            if unsuited.is_empty() {
                ending.transcript.add_errors(earlier);
                return Ok(ending);
            }
            self.log.line(&format!(
                "What the toolchain has of {} does not suit the configuration or its lock file, so it is downloaded",
                list(&unsuited)
            ));
            choice.only_downloaded.extend(unsuited);
            earlier.push(format!("With the toolchain's own: {errors}"));
        }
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
