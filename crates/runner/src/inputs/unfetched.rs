//! Refuses a plan that may read what git has not fetched: a submodule, which looks empty, or a file in Git LFS, which
//! looks like its pointer.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use plangate_base::{Code, Failure};
use plangate_scan::configuration::{Module, mentions::Untold, reach::Reach};
use walkdir::{DirEntry, WalkDir};

pub const SUBMODULE_HINT: &str =
    "list a connector for its host under the provisioner's `connectors`";
const INSTALLED: &str = ".terraform";
const TERRAGRUNTS: &str = ".terragrunt-cache";
/// By its specification, a pointer is shorter than this.
const POINTER_BYTES: u64 = 1024;

/// `folder` is the provisioner's own, which Terragrunt runs elsewhere. `missing` are submodules, each with its error.
pub fn check(
    reach: &Reach,
    source: &Path,
    folder: &Path,
    missing: &[(PathBuf, String)],
) -> Result<(), Failure> {
    // Any provider can read what lies in a module's folder.
    let folders = reach.modules.iter().map(|module| module.folder.clone());
    let mut pending: Vec<PathBuf> = folders
        .chain(reach.paths())
        .chain([folder.to_owned()])
        .collect();
    pending.extend((reach.untold >= Untold::WholePath).then(|| source.to_owned()));
    // The outermost comes first, and spares a walk through each inner one.
    pending.sort_by(|one, other| other.cmp(one));
    let mut walked = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let is_downloaded = path.iter().any(|name| name == TERRAGRUNTS);
        let is_walked = !is_downloaded && path.ancestors().any(|outer| walked.contains(outer));
        if !path.starts_with(source) || is_walked || walked.contains(&path) {
            continue;
        }
        let overlaps = |(submodule, _): &&(PathBuf, String)| {
            path.starts_with(submodule) || submodule.starts_with(&path)
        };
        if let Some((_, reason)) = missing.iter().find(overlaps) {
            return Err(Failure::new(Code::SourceFailed, reason, SUBMODULE_HINT));
        }
        for entry in entries(&path) {
            if entry.path_is_symlink() {
                pending.extend(entry.path().canonicalize());
            } else if is_lfs_pointer(&entry) {
                return Err(in_lfs(&entry, source));
            }
        }
        walked.insert(path);
    }
    Ok(())
}

/// After `init`: the engine has no Git LFS here, so a module that it has cloned may hold pointers too.
pub fn check_installed(modules: &[(String, Module)], source: &Path) -> Result<(), Failure> {
    let folders = modules.iter().map(|(_, module)| &module.folder);
    let cloned = folders.filter(|folder| folder.iter().any(|name| name == INSTALLED));
    match cloned
        .flat_map(|folder| entries(folder))
        .find(is_lfs_pointer)
    {
        Some(entry) => Err(in_lfs(&entry, source)),
        None => Ok(()),
    }
}

/// Leaves out what the engine and Terragrunt have downloaded beneath `path`, which are whole repositories.
fn entries(path: &Path) -> impl Iterator<Item = DirEntry> {
    let is_download = |entry: &DirEntry| {
        [INSTALLED, TERRAGRUNTS]
            .iter()
            .any(|name| entry.file_name() == *name)
    };
    let walk = WalkDir::new(path).follow_root_links(false).into_iter();
    walk.filter_entry(move |entry| !is_download(entry))
        .flatten()
}

fn is_lfs_pointer(entry: &DirEntry) -> bool {
    let is_small = entry.file_type().is_file()
        && entry
            .metadata()
            .is_ok_and(|file| file.len() < POINTER_BYTES);
    is_small
        && fs::read(entry.path())
            .is_ok_and(|bytes| bytes.starts_with(b"version https://git-lfs.github.com/spec/"))
}

fn in_lfs(entry: &DirEntry, source: &Path) -> Failure {
    let file = entry.path().strip_prefix(source).unwrap_or(entry.path());
    Failure::new(
        Code::SourceFailed,
        format!(
            "the configuration may use `{}`, which is in Git LFS and is not fetched",
            file.display()
        ),
        "commit the file itself, or have a hook fetch it, or remove it if nothing uses it",
    )
}
