//! Gets a source's files ready for Terragrunt.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use plangate_base::{Code, Failure};
use plangate_scan::configuration::read_text;
use plangate_spec::terragrunt::CACHE;
use sha1::{Digest as _, Sha1};
use walkdir::WalkDir;

use super::rewrite::Rewrite;

fn walk(source: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    let is_closed = |path: &Path| {
        [".git", ".terraform", CACHE]
            .iter()
            .any(|name| path.ends_with(name))
    };
    WalkDir::new(source)
        .into_iter()
        .filter_entry(move |entry| !entry.path().parent().is_some_and(is_closed))
        .flatten()
}

/// All of Terragrunt's files in the source, each with its text.
pub fn read_all(source: &Path) -> Result<Vec<(PathBuf, String)>> {
    let is_hcl = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.file_type().is_file() && name.trim_end_matches(".json").ends_with(".hcl")
    };
    let read = |entry: walkdir::DirEntry| Ok((entry.path().to_owned(), read_text(entry.path())?));
    walk(source).filter(is_hcl).map(read).collect()
}

/// Puts the files back as they were when it is dropped.
pub struct Rewritten(Vec<(PathBuf, String)>);

impl Rewritten {
    pub fn all(source: &Path, rewrite: Rewrite<'_>) -> Result<Self> {
        let mut originals = Self(Vec::new());
        for (path, text) in read_all(source)? {
            if !rewrite.may_change(&text) {
                continue;
            }
            match rewrite.apply(&text) {
                Some(changed) if changed != text => {
                    fs::write(&path, changed)?;
                    originals.0.push((path, text));
                }
                None if Rewrite::is_needed(&text) => {
                    let name = path.strip_prefix(source).unwrap_or(&path).display();
                    return Err(Failure::new(
                        Code::SourceFailed,
                        format!("{name} does not parse as HCL, so its mock outputs cannot be kept out of the plan"),
                        "`terragrunt hcl validate` says why",
                    )
                    .into());
                }
                _ => {}
            }
        }
        Ok(originals)
    }
}

impl Drop for Rewritten {
    fn drop(&mut self) {
        for (path, text) in &self.0 {
            _ = fs::write(path, text);
        }
    }
}

/// Terragrunt names a unit's downloads after the unit's absolute path, and a revision may be planned at another.
/// Under that name, a module is the revision's own, whatever its branch holds by now.
pub fn adopt_downloads(source: &Path) -> Result<()> {
    let caches: Vec<PathBuf> = walk(source)
        .filter(|entry| entry.file_name() == CACHE)
        .map(walkdir::DirEntry::into_path)
        .collect();
    for cache in caches {
        let unit = cache
            .parent()
            .unwrap_or(source)
            .to_string_lossy()
            .into_owned();
        let name = BASE64_URL_SAFE_NO_PAD.encode(Sha1::digest(unit));
        let mut entries = fs::read_dir(&cache)?.flatten();
        if let Some(earlier) = entries.find(|entry| entry.file_name().len() == name.len()) {
            fs::rename(earlier.path(), cache.join(name))?;
        }
    }
    Ok(())
}
