//! Spares the engine from downloading a provider twice, and from checksumming it on every command.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hcl_edit::structure::Body;
use plangate_base::Digest;
use plangate_scan::configuration::{literal, read_text};
use plangate_seal::archive::{self, Style};
use plangate_spec::{
    job::{PlanJobSpec, Purpose},
    layout,
};

use crate::{
    inputs::replan::LOCK_FILE,
    sandbox::{
        Folders,
        bundle::{PROVIDERS, installed_providers},
        files::replace,
    },
    session::job::Job,
    tools::{ranges::Origin, toolchain::cached},
};

fn lock_file(module: &Path) -> Body {
    read_text(&module.join(LOCK_FILE))
        .unwrap_or_default()
        .parse()
        .unwrap_or_default()
}

/// By the path where `init` puts it, the digest of the lock file's entry for each provider that the toolchain lacks.
fn downloaded(module: &Path, job_spec: &PlanJobSpec) -> BTreeMap<String, Digest> {
    let entries = lock_file(module).into_blocks().filter_map(|block| {
        let value = |name: &str| {
            block
                .body
                .get_attribute(name)
                .map(|attribute| literal(&attribute.value))
        };
        let path = format!(
            "{}/{}/linux_amd64",
            block.labels.first()?.as_str(),
            value("version")?.as_str()?
        );
        // Only this kind of checksum can vouch for unpacked files.
        let hashes =
            Some(value("hashes")?.to_string()).filter(|hashes| hashes.contains("\"h1:"))?;
        let name = Digest::of(format!("{} {path} {hashes}", job_spec.provisioner));
        Some((path, name))
    });
    let plain = |path: &str| path.split('/').all(|part| !["", ".", ".."].contains(&part));
    entries
        .filter(|(path, _)| plain(path) && !job_spec.tools.providers.contains_key(path))
        .collect()
}

/// The providers that one provisioner has downloaded. The engine holds each to the lock file, wherever it is from.
pub struct Downloads<'a> {
    pub job: &'a Job,
    pub folders: &'a Folders,
    pub job_spec: &'a PlanJobSpec,
    pub module: &'a Path,
}

impl Downloads<'_> {
    /// Links those that the disk or the bucket has to where `init` would put them, and returns how many.
    pub async fn link(&self) -> Result<usize> {
        let mut linked = 0;
        for (path, entry) in downloaded(self.module, self.job_spec) {
            let origin = Origin::Key(
                self.job.objects.clone(),
                layout::provider(&self.job_spec.provisioner, &entry),
            );
            let fill = async |_: &Path, into: &Path| origin.unpack(None, into).await;
            let link = self.module.join(PROVIDERS).join(path);
            let name = format!("provider-{}", entry.hex());
            if !link.exists()
                && let Ok(folder) = cached(self.folders, &name, fill).await
            {
                fs::create_dir_all(link.with_file_name(""))?;
                symlink(folder, link)?;
                linked += 1;
            }
        }
        Ok(linked)
    }

    /// After `init`, and before any provider has run: keeps those that it downloaded.
    pub async fn keep(&self) -> Result<()> {
        for (path, entry) in downloaded(self.module, self.job_spec)
            .into_iter()
            .filter(|_| self.job.assignment.purpose == Purpose::Plan)
        {
            let (folder, object) = (
                self.module.join(PROVIDERS).join(path),
                layout::provider(&self.job_spec.provisioner, &entry),
            );
            if folder.is_dir()
                && !folder.is_symlink()
                && self.job.objects.size(&object).await.is_none()
            {
                let file = self.folders.private("outgoing");
                plangate_seal::compress(&mut File::create(&file)?, &mut |out| {
                    archive::pack(
                        &folder,
                        &[PathBuf::new()],
                        &|_| false,
                        Style::Reproducible,
                        out,
                    )
                })?;
                self.job.objects.upload(&object, &file).await?;
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }
}

/// Takes the checksums out of the lock file, if `init` has just held every provider to them and each is the
/// toolchain's. The order names those by their digests, so the apply gets the same bytes without them.
pub fn trust_verified(module: &Path, job_spec: &PlanJobSpec) -> Result<()> {
    let (installed, mut lock) = (installed_providers(module), lock_file(module));
    let pinned = |path: &String| {
        job_spec.tools.providers.contains_key(path)
            && module.join(PROVIDERS).join(path).is_symlink()
    };
    if installed.is_empty() || !installed.iter().all(pinned) {
        return Ok(());
    }
    lock.blocks_mut()
        .for_each(|provider| _ = provider.body.remove_attribute("hashes"));
    replace(&module.join(LOCK_FILE), &lock.to_string())
}
