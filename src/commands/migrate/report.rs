//! What `migrate` says at its end.

use std::{collections::BTreeSet, path::PathBuf};

use plangate_base::{ProvisionerId, visible::visible};
use plangate_pipeline::import::hcp::UnreadSecret;
use serde::Serialize;

use super::transfer::Outcome;
use crate::{render::table, terminal::Exit};

#[derive(Default, Serialize)]
pub struct MigrationReport {
    pub workspaces: Vec<Line>,
    pub secrets: BTreeSet<UnreadSecret>,
}

#[derive(Serialize)]
pub struct Line {
    pub workspace: String,
    /// The name of its pipeline too.
    pub provisioner: ProvisionerId,
    pub file: PathBuf,
    /// The file was there, and is not what would be written now.
    pub file_differs: bool,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Line {
    fn result(&self) -> String {
        match &self.outcome {
            Outcome::Written => "written".to_owned(),
            Outcome::NoState => "has no state to copy".to_owned(),
            Outcome::Checked { .. } => "copied, and a plan has no changes".to_owned(),
            Outcome::HandedOver => "handed over: locked there, and registered here".to_owned(),
            Outcome::InUse => "copied before, and applied here since".to_owned(),
            Outcome::AwaitingApproval { run } => {
                format!("waits for `plangate approve {}`", run.short())
            }
            Outcome::Differs { run } => format!(
                "copied, but a plan has changes: `plangate show {}`",
                run.short()
            ),
            Outcome::Failed { error } => format!("failed: {}", error.code),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let name = &self.workspace;
        let mut remarks = Vec::from_iter(
            self.notes
                .iter()
                .map(|note| format!("note: {name}: {note}")),
        );
        if self.file_differs {
            remarks.push(format!("note: {name}: {} is kept, though it is not what would be written now; --overwrite replaces it", self.file.display()));
        }
        if let Outcome::Failed { error } = &self.outcome {
            remarks.push(format!(
                "error: {name}: {}\nhint: {}",
                error.message, error.hint
            ));
        }
        remarks
    }
}

impl MigrationReport {
    pub fn text(&self) -> String {
        let row = |line: &Line| {
            [
                line.workspace.clone(),
                line.file.display().to_string(),
                line.result(),
            ]
        };
        let mut parts =
            vec![Vec::from_iter(self.workspaces.iter().flat_map(Line::remarks)).join("\n")];
        if !self.secrets.is_empty() {
            let row = |one: &UnreadSecret| {
                let form = if one.hcl { ", as JSON" } else { "" };
                [
                    one.secret.clone(),
                    format!("{}{form}", one.variable),
                    one.held_by.clone(),
                ]
            };
            let listed = table(["SECRET", "VARIABLE", "FROM"], self.secrets.iter().map(row));
            parts.push(format!("These values cannot be read. Give each once with `plangate secret set SECRET`:\n{}", listed.trim_end()));
        }
        parts.push(table(
            ["WORKSPACE", "FILE", "RESULT"],
            self.workspaces.iter().map(row),
        ));
        parts.retain(|part| !part.is_empty());
        visible(&parts.join("\n\n"))
    }

    pub fn exit(&self) -> Exit {
        let any = |is: fn(&Outcome) -> bool| self.workspaces.iter().any(|line| is(&line.outcome));
        if any(|outcome| matches!(outcome, Outcome::Failed { .. } | Outcome::Differs { .. })) {
            Exit::Failed
        } else if any(|outcome| matches!(outcome, Outcome::AwaitingApproval { .. })) {
            Exit::AwaitingApproval
        } else {
            Exit::Succeeded
        }
    }
}
