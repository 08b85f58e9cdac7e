//! `toolchain push`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_api::UploadKind;
use plangate_base::{Code, Digest, Failure, text::list};
use plangate_seal::archive::{self, Style};
use plangate_spec::{platform::LinuxOnly, toolchain::Toolchain};
use reqwest::Method;
use walkdir::WalkDir;

use super::Session;
use crate::{
    arguments::Push,
    client::Client,
    local::{Home, Launcher},
    terminal::Exit,
};

const PLATFORM: &str = "linux_amd64";
const TERRAFORM_REGISTRY: &str = "registry.terraform.io/";
const OPENTOFU_REGISTRY: &str = "registry.opentofu.org/";

pub async fn push(session: &Session, options: &Push) -> Result<Exit> {
    let toolchain = send(&session.client, &Launcher::install(Home::open()?)?, options).await?;
    session.terminal.print(&toolchain, |toolchain| {
        format!(
            "The toolchain has git, OPA, OpenTofu {} and {} provider packages",
            list(toolchain.opentofu.keys()),
            toolchain.providers.len()
        )
    })
}

pub async fn send(client: &Client, launcher: &Launcher, options: &Push) -> Result<Toolchain> {
    let built = launcher.toolchain()?;
    let pinned = Uploader {
        client,
        keep_in: Some(&built.folder),
    };
    let mut toolchain = Toolchain {
        opentofu: [(
            built.opentofu.clone(),
            pinned
                .send(&built.folder.join("opentofu"), "", Style::Reproducible)
                .await?,
        )]
        .into(),
        default_opentofu: Some(built.opentofu),
        git: Some(
            pinned
                .send(&built.folder.join("git"), "", Style::Reproducible)
                .await?,
        ),
        opa: Some(upload_opa(client, launcher).await?),
        providers: BTreeMap::new(),
    };
    if options.demo_providers {
        toolchain
            .providers
            .extend(pinned.send_mirror(&built.folder.join("providers")).await?);
    }
    for mirror in &options.mirror {
        toolchain.providers.extend(
            Uploader {
                client,
                keep_in: None,
            }
            .send_mirror(mirror)
            .await?,
        );
    }
    client.send(Method::POST, "/toolchain", &toolchain).await
}

/// Adds OPA alone.
pub async fn send_opa(client: &Client) -> Result<Toolchain> {
    LinuxOnly::Toolchain.require()?;
    let opa = Some(upload_opa(client, &Launcher::install(Home::open()?)?).await?);
    client
        .send(
            Method::POST,
            "/toolchain",
            &Toolchain {
                opa,
                ..Toolchain::default()
            },
        )
        .await
}

async fn upload_opa(client: &Client, launcher: &Launcher) -> Result<Digest> {
    let folder = launcher.opa()?;
    Uploader {
        client,
        keep_in: Some(&folder),
    }
    .send(&folder, "bin", Style::Reproducible)
    .await
}

struct Uploader<'a> {
    client: &'a Client,
    /// Where to keep the archives of folders that never change.
    keep_in: Option<&'a Path>,
}

impl Uploader<'_> {
    async fn send(&self, root: &Path, member: &str, style: Style) -> Result<Digest> {
        let kept = self.keep_in.map(|folder| {
            folder.join(format!(
                "{}.tar.zst",
                Digest::of(root.join(member).as_os_str().as_encoded_bytes()).hex()
            ))
        });
        if let Some(kept) = kept.as_ref().filter(|kept| kept.exists()) {
            return self.client.upload(UploadKind::Tool, kept).await;
        }
        let mut file = tempfile::NamedTempFile::new_in(
            self.keep_in.map_or_else(std::env::temp_dir, Path::to_owned),
        )?;
        plangate_seal::compress(&mut file, &mut |out| {
            archive::pack(root, &[PathBuf::from(member)], &|_| false, style, out)
        })?;
        let digest = self.client.upload(UploadKind::Tool, file.path()).await?;
        kept.map_or(Ok(()), |kept| fs::rename(file.path(), kept))?;
        Ok(digest)
    }

    /// A provider that the mirror has only under Terraform's registry also serves under OpenTofu's.
    async fn send_mirror(&self, mirror: &Path) -> Result<BTreeMap<String, Digest>> {
        let mut providers = BTreeMap::new();
        for entry in WalkDir::new(mirror)
            .follow_links(true)
            .min_depth(4)
            .max_depth(5)
        {
            let entry =
                entry.with_context(|| format!("reading the mirror {}", mirror.display()))?;
            let name = entry.file_name().to_string_lossy();
            if (entry.depth() == 5 && name == PLATFORM)
                || (entry.depth() == 4 && name.ends_with(&format!("_{PLATFORM}.zip")))
            {
                let digest = self
                    .send(&entry.path().with_file_name(""), &name, Style::Resolved)
                    .await?;
                providers.insert(
                    entry
                        .path()
                        .strip_prefix(mirror)?
                        .to_string_lossy()
                        .into_owned(),
                    digest,
                );
            }
        }
        if providers.is_empty() {
            let hint = format!(
                "expected HOST/NAMESPACE/TYPE/VERSION/{PLATFORM}/, or what `tofu providers mirror` writes"
            );
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("{} holds no provider for {PLATFORM}", mirror.display()),
                hint,
            )
            .into());
        }
        for (path, digest) in providers.clone() {
            if let Some(rest) = path.strip_prefix(TERRAFORM_REGISTRY) {
                providers
                    .entry(format!("{OPENTOFU_REGISTRY}{rest}"))
                    .or_insert(digest);
            }
        }
        Ok(providers)
    }
}
