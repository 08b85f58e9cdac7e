//! Lists what goes into an archive.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_pipeline::definition::way;
use plangate_scan::configuration::normalize;
use plangate_seal::{archive::Member, foreign::MOST_BYTES};
use plangate_spec::terragrunt::{CACHE, GENERATED};

use super::ignored::{GitStatus, Ignored};

#[derive(Default)]
pub struct Members {
    /// By their places on the disk.
    pub all: BTreeMap<PathBuf, Member>,
    pub ignored: Ignored,
    /// What the configuration uses. An absolute link is followed only for these.
    pub used: BTreeSet<PathBuf>,
    bytes: u64,
}

impl Members {
    /// Adds `path`, ignored or not, with all beneath it that is not ignored and with what its links lead to.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let mut waiting = vec![(path.to_owned(), GitStatus::Kept)];
        while let Some((path, verdict)) = waiting.pop() {
            let Ok(file) = path.symlink_metadata() else {
                continue;
            };
            // Sockets and pipes hold no content.
            if self.all.contains_key(&path)
                || !(file.is_file() || file.is_dir() || file.is_symlink())
            {
                continue;
            }
            self.bytes += file.len();
            if self.bytes > MOST_BYTES {
                let message = format!("the source is larger than 2 GiB, at {}", path.display());
                return Err(Failure::new(
                    Code::InvalidPipeline,
                    message,
                    "point `path` at the Terraform folder alone, or write a .terraformignore",
                )
                .into());
            }
            let mut member = Member::Disk(path.clone());
            if file.is_dir() {
                for entry in fs::read_dir(&path)? {
                    let inner = entry?.path();
                    let is_closed = [".git", ".terraform", CACHE, GENERATED]
                        .iter()
                        .any(|name| inner.ends_with(name));
                    let verdict = if is_closed {
                        GitStatus::Ignored
                    } else {
                        self.ignored.verdict(&inner, verdict)
                    };
                    waiting.extend((verdict != GitStatus::Ignored).then_some((inner, verdict)));
                }
            } else if file.is_symlink() && path.exists() {
                let written = fs::read_link(&path)?;
                let target = normalize(&path.with_file_name(&written));
                if written.is_absolute() && self.is_used(&path) {
                    member = Member::Link(
                        way(
                            &path.with_file_name("").to_string_lossy(),
                            &target.to_string_lossy(),
                        )
                        .into(),
                    );
                }
                waiting.extend(
                    (written.is_relative() || self.is_used(&path))
                        .then_some((target, GitStatus::Kept)),
                );
            }
            self.all.insert(path, member);
        }
        Ok(())
    }

    fn is_used(&self, link: &Path) -> bool {
        self.used
            .range(link.to_owned()..)
            .next()
            .is_some_and(|used| used.starts_with(link))
    }

    /// Whether `path` is in the archive, be it through a link.
    pub fn has(&self, path: &Path) -> bool {
        self.all.contains_key(path)
            || path
                .canonicalize()
                .is_ok_and(|real| self.all.contains_key(&real))
    }
}
