//! `toolchain push` and `toolchain pack`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_api::UploadKind;
use plangate_base::{Code, Failure, text::list};
use plangate_spec::toolchain::Toolchain;
use reqwest::Method;

use super::Session;
use crate::{
    arguments::Push,
    client::Client,
    local::{Home, Launcher},
    terminal::{Exit, Terminal},
    toolchain::{Packed, archive_in, mirror},
};

fn describe(toolchain: &Toolchain) -> String {
    format!(
        "The toolchain has git, OPA, OpenTofu {} and {} provider packages",
        list(toolchain.opentofu.keys()),
        toolchain.providers.len()
    )
}

pub async fn push(session: &Session, options: &Push) -> Result<Exit> {
    let mut packed = match &options.from {
        Some(folder) => Packed::open(folder)?,
        None => Packed::find()?,
    };
    if !options.demo_providers {
        packed.contents.providers.clear();
    }
    let toolchain = send(&session.client, packed, &options.mirror).await?;
    session.terminal.print(&toolchain, describe)
}

pub fn pack(terminal: Terminal, folder: &Path) -> Result<Exit> {
    fs::create_dir(folder).map_err(|error| {
        let message = format!("{} cannot be made: {error}", folder.display());
        Failure::new(Code::InvalidRequest, message, "name a new folder")
    })?;
    let write = || Packed::write(&Launcher::install(Home::open()?)?, folder);
    let toolchain = write().inspect_err(|_| _ = fs::remove_dir_all(folder))?;
    terminal.print(&toolchain, describe)
}

/// Adds all that is `packed` to the deployment's toolchain, and the providers of `mirrors`.
pub async fn send(client: &Client, mut packed: Packed, mirrors: &[PathBuf]) -> Result<Toolchain> {
    upload(client, &packed.folder, &packed.contents).await?;
    for folder in mirrors {
        let archives = tempfile::tempdir()?;
        let mirrored = Toolchain {
            providers: mirror::pack(folder, archives.path())?,
            ..Toolchain::default()
        };
        upload(client, archives.path(), &mirrored).await?;
        packed.contents.merge(mirrored);
    }
    client
        .send(Method::POST, "/toolchain", &packed.contents)
        .await
}

/// Adds OPA alone.
pub async fn send_opa(client: &Client) -> Result<Toolchain> {
    let mut packed = Packed::find()?;
    packed.contents = Toolchain {
        opa: packed.contents.opa,
        ..Toolchain::default()
    };
    send(client, packed, &[]).await
}

async fn upload(client: &Client, folder: &Path, contents: &Toolchain) -> Result<()> {
    for digest in BTreeSet::from_iter(contents.digests()) {
        let archive = archive_in(folder, digest);
        if !archive.exists() || client.upload(UploadKind::Tool, &archive).await? != *digest {
            return Err(Failure::new(
                Code::InvalidRequest,
                format!(
                    "{} is missing or damaged, so the toolchain stays as it was",
                    archive.display()
                ),
                "unpack the release package again",
            )
            .into());
        }
    }
    Ok(())
}
