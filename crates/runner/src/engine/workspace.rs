use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, Workspace, utf8};
use tokio::process::Command;

use super::Engine;
use crate::sandbox::process::OnStop;

const HINT: &str =
    "check that the apply's credentials can write to the backend, or create the workspace by hand";

fn unselected(mut command: Command) -> Command {
    command.env_remove("TF_WORKSPACE");
    command
}

impl Engine {
    /// The backend's workspaces, or `None` if it cannot list them. This sets the backend up anew, with none selected.
    pub async fn workspaces(&self) -> Result<Option<BTreeSet<String>>> {
        // With a prefix and no workspace yet, it fails, but has set the backend up.
        self.run_init(|| unselected(self.init_command())).await?;
        let command = unselected(self.command_with_variables(&["workspace", "list", "-no-color"]));
        let listed = self
            .capture(command, OnStop::Interrupt, Code::InitFailed, HINT)
            .await;
        self.supervisor.check()?;
        let Ok(listed) = listed else {
            return Ok(None);
        };
        let lines = utf8::decode("the list of workspaces", &listed)?.lines();
        Ok(Some(
            lines
                .map(|line| line.trim_start_matches('*').trim().to_owned())
                .collect(),
        ))
    }

    pub async fn new_workspace(&self, workspace: &Workspace) -> Result<()> {
        let mut command =
            unselected(self.command_with_variables(&["workspace", "new", "-no-color"]));
        command.arg(workspace.as_str());
        self.capture(command, OnStop::Finish, Code::InitFailed, HINT)
            .await
            .map(drop)
    }
}
