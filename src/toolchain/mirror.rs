//! The providers of a filesystem mirror.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use plangate_base::{Code, Digest, Failure};
use plangate_seal::archive::Style;
use walkdir::WalkDir;

use super::add_archive;

const PLATFORM: &str = "linux_amd64";
const TERRAFORM_REGISTRY: &str = "registry.terraform.io/";
const OPENTOFU_REGISTRY: &str = "registry.opentofu.org/";

/// Adds an archive of each to the folder `into`, and returns their digests by their paths in the mirror.
/// A provider that the mirror has only under Terraform's registry also serves under OpenTofu's.
pub fn pack(mirror: &Path, into: &Path) -> Result<BTreeMap<String, Digest>> {
    let mut providers = BTreeMap::new();
    for entry in WalkDir::new(mirror)
        .follow_links(true)
        .min_depth(4)
        .max_depth(5)
    {
        let entry = entry.with_context(|| format!("reading the mirror {}", mirror.display()))?;
        let name = entry.file_name().to_string_lossy();
        if (entry.depth() == 5 && name == PLATFORM)
            || (entry.depth() == 4 && name.ends_with(&format!("_{PLATFORM}.zip")))
        {
            let digest = add_archive(
                &entry.path().with_file_name(""),
                &name,
                Style::Resolved,
                into,
            )?;
            let path = entry.path().strip_prefix(mirror)?;
            providers.insert(path.to_string_lossy().into_owned(), digest);
        }
    }
    if providers.is_empty() {
        let message = format!("{} holds no provider for {PLATFORM}", mirror.display());
        let hint = format!(
            "expected HOST/NAMESPACE/TYPE/VERSION/{PLATFORM}/, or what `tofu providers mirror -platform={PLATFORM}` writes"
        );
        return Err(Failure::new(Code::InvalidRequest, message, hint).into());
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
