//! Engines, tools and providers on a warm runner's disk. Jobs that share the disk share them.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use anyhow::Result;
use walkdir::WalkDir;

/// What a job uses of the cache, which cannot be evicted until every clone is dropped.
#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    budget: u64,
    held: Arc<Mutex<Vec<File>>>,
}

fn size(folder: &Path) -> u64 {
    WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|file| file.len())
        .sum()
}

impl Cache {
    /// It may take half of the disk, or `PLANGATE_CACHE_MB`.
    pub fn open(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root)?;
        let disk = rustix::fs::statvfs(&root)?;
        let stated = std::env::var("PLANGATE_CACHE_MB")
            .ok()
            .map(|text| text.parse::<u64>())
            .transpose()?;
        Ok(Self {
            root,
            budget: stated.map_or(disk.f_blocks * disk.f_frsize / 2, |megabytes| {
                megabytes << 20
            }),
            held: Arc::default(),
        })
    }

    /// Where the folder of this name is, once a job has asked for it.
    pub fn place_of(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The folder of this name, which `fill` makes at `staging` if it is missing. It appears by a rename, so it is
    /// whole or absent, and never open for writing when run.
    pub async fn get(
        &self,
        name: &str,
        staging: &Path,
        fill: impl AsyncFnOnce() -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.place_of(name);
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock_shared()?;
        lock.set_modified(SystemTime::now())?;
        self.held
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(lock);
        if !folder.exists() {
            fill().await?;
            if let Err(error) = fs::rename(staging, &folder)
                && !folder.exists()
            {
                return Err(error.into());
            }
            self.trim()?;
        }
        Ok(folder)
    }

    /// Whether `path`, which holds no link, is in the cache.
    pub fn has(&self, path: &Path) -> bool {
        (self.root.canonicalize()).is_ok_and(|root| path.starts_with(root))
    }

    /// Evicts what has gone unused for longest, and that no job holds, until the rest is within the budget.
    fn trim(&self) -> Result<()> {
        let folders = fs::read_dir(&self.root)?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_dir());
        let used_at = |folder: &Path| {
            folder
                .with_extension("lock")
                .metadata()
                .and_then(|lock| lock.modified())
                .ok()
        };
        let mut entries: Vec<_> = folders
            .map(|folder| (used_at(&folder), size(&folder), folder))
            .collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, folder) in entries {
            if total <= self.budget {
                break;
            }
            let lock = File::options()
                .append(true)
                .create(true)
                .open(folder.with_extension("lock"))?;
            // Under another name first, so that a runner that dies here leaves no half of it.
            let evicted = folder.with_extension("evicted");
            if lock.try_lock().is_ok() && fs::rename(&folder, &evicted).is_ok() {
                fs::remove_dir_all(evicted)?;
                total -= bytes;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_has_gone_unused_longest_is_evicted_unless_a_job_holds_it() {
        let top = tempfile::tempdir().unwrap();
        let job = async |name: &str| {
            let (cache, staging) = (
                Cache {
                    budget: 3_500_000,
                    ..Cache::open(top.path().join("cache")).unwrap()
                },
                top.path().join(name),
            );
            let fill = async || {
                Ok(fs::create_dir(&staging)
                    .and_then(|()| fs::write(staging.join("program"), vec![0; 1_000_000]))?)
            };
            cache.get(name, &staging, fill).await.unwrap();
            cache
        };
        let _running = job("held").await;
        for name in ["again", "stale", "again", "new"] {
            job(name).await;
        }
        assert_eq!(
            ["held", "again", "stale", "new"].map(|name| top
                .path()
                .join("cache")
                .join(name)
                .exists()),
            [true, true, false, true]
        );
    }
}
