//! Fetches pinned archives from the bucket, and keeps them while the runner is warm.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_model::{Digest, layout, toolchain::Tools};
use plangate_store::Objects;

use crate::sandbox::{self, Environment, Folders};

/// Checks the archive at `key` against its digest, then unpacks it.
pub async fn unpack(
    objects: &Objects,
    key: &str,
    digest: &Digest,
    scratch: &Path,
    into: &Path,
) -> Result<()> {
    objects.download(key, digest, scratch).await?;
    plangate_seal::archive::unpack(&mut plangate_seal::decompress(Box::new(File::open(scratch)?))?, into)?;
    Ok(fs::remove_file(scratch)?)
}

/// The folder of an archive. It appears by a rename, so it is whole or absent, and never open for writing when run.
pub async fn fetch(objects: &Objects, folders: &Folders, digest: &Digest) -> Result<PathBuf> {
    let folder = sandbox::base().join("tools").join(digest.hex());
    if !folder.exists() {
        let staging = folders.private(&digest.hex());
        unpack(objects, &layout::tool(digest), digest, &staging.with_extension("zst"), &staging).await?;
        fs::create_dir_all(sandbox::base().join("tools"))?;
        if let Err(error) = fs::rename(&staging, &folder)
            && !folder.exists()
        {
            return Err(error.into());
        }
    }
    Ok(folder)
}

pub struct Installed {
    pub engine: PathBuf,
    pub git: PathBuf,
    /// Finds both, and lets git find its own parts.
    pub environment: Environment,
}

pub async fn install(objects: &Objects, folders: &Folders, tools: &Tools) -> Result<Installed> {
    let (engine, git) =
        tokio::try_join!(fetch(objects, folders, &tools.engine), fetch(objects, folders, &tools.git))?;
    let mut environment = folders.environment(&[engine.join("bin"), git.join("bin")]);
    environment.set("GIT_EXEC_PATH", git.join("libexec/git-core").display());
    environment.set("GIT_TEMPLATE_DIR", git.join("share/git-core/templates").display());
    environment.set("GIT_SSL_CAINFO", git.join("ssl/cacert.pem").display());
    environment.set("GIT_CONFIG_NOSYSTEM", "1");
    environment.set("GIT_TERMINAL_PROMPT", "0");
    Ok(Installed { engine: engine.join("bin/tofu"), git: git.join("bin/git"), environment })
}

/// Links into `mirror` each provider of the toolchain whose path there is `wanted`. Returns how many were new.
pub async fn link_providers(
    objects: &Objects,
    folders: &Folders,
    tools: &Tools,
    mirror: &Path,
    wanted: impl Fn(&str) -> bool,
) -> Result<usize> {
    let mut linked = 0;
    for (path, digest) in tools.providers.iter().filter(|(path, _)| wanted(path)) {
        let link = mirror.join(path);
        if !link.exists() {
            let name = link.file_name().context("a provider's path is empty")?;
            let provider = fetch(objects, folders, digest).await?.join(name);
            fs::create_dir_all(link.parent().unwrap_or(mirror))?;
            // The engine follows a link to a folder in a mirror, but passes over a link to a zip.
            if provider.is_dir() {
                symlink(provider, link)?
            } else {
                fs::hard_link(provider, link)?
            }
            linked += 1;
        }
    }
    Ok(linked)
}

/// The provider's type in a mirror path, which is `HOST/NAMESPACE/TYPE/...`.
pub fn provider_type(path: &str) -> &str {
    path.split('/').nth(2).unwrap_or_default()
}
