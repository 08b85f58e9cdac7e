//! Turns a `path` source into an archive: the folder, with the local modules and link targets that it needs.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_base::{Code, Failure, pattern::fits};
use plangate_runner::configuration::{Dialect, Module, normalize};
use plangate_seal::{
    archive::{self, Style},
    foreign::MOST_BYTES,
};
use walkdir::WalkDir;

fn is_left_out(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == ".git" || name == ".terraform")
}

fn write_archive(root: &Path, members: &[PathBuf], file: &Path) -> io::Result<()> {
    plangate_seal::compress(&mut BufWriter::new(File::create(file)?), &mut |out| {
        archive::pack(root, members, &is_left_out, Style::Reproducible, out)
    })
}

/// The files that `name` can mean in `root`, whatever its expressions turn out to be.
fn matching(root: &Path, name: &str) -> Vec<PathBuf> {
    let mut pieces = name.split("<+");
    let start = pieces.next().unwrap_or_default();
    let pattern = pieces.fold(start.to_owned(), |pattern, piece| {
        format!("{pattern}*{}", piece.rsplit('>').next().unwrap_or_default())
    });
    let (folder, rest) = pattern.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    let (folder, depth) = (normalize(&root.join(folder)), rest.split('/').count());
    let found = WalkDir::new(&folder)
        .min_depth(depth)
        .max_depth(depth)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    found
        .filter(|path| {
            path.is_file()
                && fits(
                    rest,
                    &path.strip_prefix(&folder).unwrap_or(path).to_string_lossy(),
                )
        })
        .collect()
}

/// Packs `path` into `file`, and returns where `path` lies in the archive. `folders` are the root modules in it,
/// if known, and `named` the var files that they may reach for.
pub fn source(
    path: &Path,
    folders: Option<Vec<&str>>,
    named: &[&str],
    file: &Path,
) -> Result<String> {
    let path = path.canonicalize()?;
    let roots: Vec<PathBuf> = match folders {
        Some(folders) => folders
            .into_iter()
            .map(|folder| path.join(folder.trim_start_matches('/')))
            .filter(|root| root.is_dir())
            .collect(),
        None => walk(&path)
            .flatten()
            .filter(|entry| entry.file_type().is_dir())
            .map(walkdir::DirEntry::into_path)
            .collect(),
    };
    let mut wanted = vec![path.clone()];
    for root in roots {
        for dialect in [Dialect::Tofu, Dialect::Terraform] {
            wanted.extend(
                Module::read_with_locals(&normalize(&root), dialect)?
                    .into_iter()
                    .map(|module| module.folder),
            );
        }
        wanted.extend(named.iter().flat_map(|name| matching(&root, name)));
    }
    let members = with_link_targets(wanted)?;
    let top = path
        .ancestors()
        .find(|top| members.iter().all(|member| member.starts_with(top)))
        .context("no common folder")?;
    let relative = |member: &PathBuf| member.strip_prefix(top).unwrap_or(member).to_owned();
    write_archive(top, &members.iter().map(relative).collect::<Vec<_>>(), file)?;
    Ok(relative(&path)
        .to_str()
        .context("the path is not UTF-8")?
        .to_owned())
}

fn walk(path: &Path) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> {
    WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .filter_entry(|entry| !is_left_out(entry.path()))
}

/// `wanted` with whatever its relative links point to, and nothing twice.
fn with_link_targets(mut wanted: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let (mut members, mut bytes) = (BTreeSet::<PathBuf>::new(), 0);
    wanted.reverse();
    while let Some(next) = wanted.pop() {
        if next.ancestors().any(|ancestor| members.contains(ancestor)) {
            continue;
        }
        for entry in walk(&next) {
            let entry = entry?;
            bytes += entry.metadata()?.len();
            if bytes > MOST_BYTES {
                let message = format!(
                    "the source is larger than 2 GiB, at {}",
                    entry.path().display()
                );
                return Err(Failure::new(
                    Code::InvalidPipeline,
                    message,
                    "point `path` at the Terraform folder alone",
                )
                .into());
            }
            if entry.path_is_symlink() && entry.path().exists() {
                let target = fs::read_link(entry.path())?;
                wanted.extend(
                    target
                        .is_relative()
                        .then(|| normalize(&entry.path().with_file_name(target)))
                        .filter(|target| target.exists()),
                );
            }
        }
        members.retain(|member| !member.starts_with(&next));
        members.insert(next);
    }
    Ok(members)
}
