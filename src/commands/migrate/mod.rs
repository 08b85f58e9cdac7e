//! `migrate hcp`.

mod api;
mod organization;
mod report;
mod transfer;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use plangate_base::{Code, Failure, pattern::fits, visible::visible};
use plangate_pipeline::import::hcp::{self, Additions};

use self::{
    api::Api,
    organization::{Listed, Organization},
    report::{Line, MigrationReport},
    transfer::{Outcome, Transfer},
};
use crate::{
    arguments::Hcp,
    client::Client,
    terminal::{Exit, Terminal, as_failure, progress},
};

/// What goes wrong with one workspace keeps no other from moving.
pub async fn run(stack: Option<&str>, terminal: Terminal, options: &Hcp) -> Result<Exit> {
    let client = match options.files_only {
        true => None,
        false => Some(Client::discover(stack).await?),
    };
    let mut organization =
        Organization::open(Api::new(&options.hostname)?, &options.organization).await?;
    let workspaces = chosen(organization.workspaces().await?, options)?;
    fs::create_dir_all(&options.output)
        .with_context(|| format!("making {}", options.output.display()))?;

    let mut report = MigrationReport::default();
    for (index, workspace) in workspaces.iter().enumerate() {
        let name = &workspace.attributes.name;
        progress(visible(&format!(
            "Workspace {} of {}: {name}",
            index + 1,
            workspaces.len()
        )));
        let id = hcp::identifier(name);
        let mut line = Line {
            workspace: name.clone(),
            file: options.output.join(format!("{id}.yaml")),
            provisioner: id,
            file_differs: false,
            notes: Vec::new(),
            outcome: Outcome::Written,
        };
        let work = async {
            let additions = Additions {
                connector: options.connector.as_deref(),
                team: options.team.as_deref(),
            };
            let written = hcp::write(&organization.read(workspace).await?, additions);
            report.secrets.extend(written.secrets);
            line.notes = written.notes;
            line.file_differs = !save(&line.file, &written.text, options.overwrite)?;
            if workspace.attributes.vcs_repo.is_none() && !line.file_differs {
                fetch_configuration(&organization, workspace, &line.file.with_extension(""))
                    .await?;
            }
            let Some(client) = &client else {
                return Ok(Outcome::Written);
            };
            let transfer = Transfer {
                client,
                organization: &organization,
                workspace,
                id: &line.provisioner,
                file: &line.file,
                options,
            };
            transfer.run().await
        };
        let outcome = work.await;
        line.outcome = outcome.unwrap_or_else(|error| Outcome::Failed {
            error: as_failure(error),
        });
        report.workspaces.push(line);
    }
    terminal.print(&report, MigrationReport::text)?;
    Ok(report.exit())
}

fn chosen(mut all: Vec<Listed>, options: &Hcp) -> Result<Vec<Listed>, Failure> {
    let patterns = &options.workspaces;
    let is_matched = |pattern: &&String| all.iter().any(|one| fits(pattern, &one.attributes.name));
    if let Some(pattern) = patterns.iter().find(|pattern| !is_matched(pattern)) {
        let message = format!(
            "no workspace of `{}` matches `{pattern}`",
            options.organization
        );
        return Err(Failure::new(Code::NotFound, message, "correct --workspace"));
    }
    all.retain(|one| {
        patterns.is_empty()
            || patterns
                .iter()
                .any(|pattern| fits(pattern, &one.attributes.name))
    });
    Ok(all)
}

/// Returns whether the file now has `text`. One that is there may have been edited.
fn save(file: &Path, text: &str, overwrite: bool) -> Result<bool> {
    if file.exists() && !overwrite {
        return Ok(fs::read(file)? == text.as_bytes());
    }
    fs::write(file, text).with_context(|| format!("writing {}", file.display()))?;
    Ok(true)
}

/// A folder that is there is left as it is.
async fn fetch_configuration(
    organization: &Organization,
    workspace: &Listed,
    folder: &Path,
) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let Some(archive) = organization.configuration(workspace).await? else {
        return Ok(());
    };
    let scratch = tempfile::tempdir_in(folder.with_file_name(""))?;
    let (file, unpacked) = (
        scratch.path().join("archive"),
        scratch.path().join("unpacked"),
    );
    fs::write(&file, archive)?;
    ensure!(
        plangate_seal::foreign::unpack(&file, &unpacked)?,
        "the workspace's configuration is not an archive"
    );
    Ok(fs::rename(unpacked, folder)?)
}
