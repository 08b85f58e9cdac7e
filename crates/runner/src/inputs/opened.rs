//! Learns which files of its source a plan has opened, from the times at which they were last read.
//!
//! That needs no privilege, and sees every process: the engine, its providers and the hooks.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use plangate_base::pattern::holds;
use plangate_scan::discover::relative;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};
use walkdir::WalkDir;

use crate::sandbox::Folders;

pub struct OpenedFiles {
    /// `None` if nothing is watched.
    source: Option<PathBuf>,
    /// Files, folders and links that have not been seen opened yet.
    unopened: Vec<PathBuf>,
    opened: BTreeSet<String>,
}

/// Under `relatime` too, the next read replaces a time that is so old.
fn forget_reads(path: &Path) -> bool {
    let at = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    let times = Timestamps {
        last_access: at(0),
        last_modification: at(UTIME_OMIT),
    };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// One that has gone may have been read first.
fn was_read(path: &Path) -> bool {
    !path.symlink_metadata().is_ok_and(|file| file.atime() == 0)
}

/// A disk that is mounted with `noatime` does not.
fn notes_reads(probe: &Path) -> bool {
    fs::write(probe, "x").is_ok()
        && forget_reads(probe)
        && fs::read(probe).is_ok()
        && was_read(probe)
}

impl OpenedFiles {
    /// With `None`, it watches nothing.
    pub fn new(folders: Option<&Folders>) -> Self {
        let able = folders.filter(|folders| notes_reads(&folders.private("probe")));
        Self::beneath(able.map(Folders::source))
    }

    fn beneath(source: Option<PathBuf>) -> Self {
        let is_own = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && entry.file_name() != ".terraform"
        };
        let walks = source
            .iter()
            .flat_map(|source| WalkDir::new(source).into_iter().filter_entry(is_own));
        Self {
            unopened: walks.flatten().map(walkdir::DirEntry::into_path).collect(),
            source,
            opened: BTreeSet::new(),
        }
    }

    /// The runner reads the whole source itself, so only what lies between this and [`Self::collect`] counts.
    pub fn watch(&self) {
        self.unopened.iter().for_each(|path| _ = forget_reads(path));
    }

    pub fn collect(&mut self) {
        if let Some(source) = &self.source {
            let read = self.unopened.extract_if(.., |path| was_read(path));
            self.opened.extend(read.map(|path| relative(&path, source)));
        }
    }

    /// Those that `known` do not hold, and any that may be another environment's. A folder has been listed.
    pub fn besides(&self, known: &[String]) -> Option<Vec<String>> {
        self.source.as_ref()?;
        let mut found: Vec<String> = Vec::new();
        for path in &self.opened {
            let name = path.rsplit('/').next().unwrap_or_default();
            let is_of_values = ["tfvars", "backend"].iter().any(|word| name.contains(word));
            let is_held = known
                .iter()
                .chain(found.last())
                .any(|outer| holds(outer, path));
            found.extend((is_of_values || !is_held).then(|| path.clone()));
        }
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_or_listed_while_it_watches_counts() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        for name in [
            "app/main.tf",
            "app/dev.tfvars",
            "conf/a",
            "conf/b",
            "users/c",
            "early",
        ] {
            fs::create_dir_all(top.join(name).with_file_name("")).unwrap();
            fs::write(top.join(name), "x").unwrap();
        }
        let mut files = OpenedFiles::beneath(Some(top.to_owned()));
        fs::read(top.join("early")).unwrap();
        files.watch();
        for name in ["app/main.tf", "app/dev.tfvars", "conf/a"] {
            fs::read(top.join(name)).unwrap();
        }
        assert_eq!(fs::read_dir(top.join("users")).unwrap().count(), 1);
        files.collect();
        assert_eq!(
            files.besides(&["app".to_owned()]).unwrap(),
            ["app/dev.tfvars", "conf/a", "users"]
        );
    }
}
