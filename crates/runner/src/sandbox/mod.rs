//! The job's folders. They are at the same absolute path for a provisioner in
//! every runner, because a plan can hold `path.cwd`.

pub mod bash;
pub mod bundle;
pub mod cache;
pub mod files;
pub mod memory;
pub mod orphans;
pub mod process;

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use plangate_base::Digest;
use tokio::process::Command;
use walkdir::WalkDir;

use self::cache::Cache;

/// What children get of the function's environment. Its credentials are not among it.
const INHERITED: [&str; 3] = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL"];
/// They also get each variable whose name starts so, under the rest of that name. It is how a host tells them its proxy.
const PASSED_ON: &str = "PLANGATE_ENV_";

/// Where a job may write.
#[derive(Clone)]
pub struct Folders {
    root: PathBuf,
    pub cache: Cache,
}

/// Wipes the folders when dropped.
pub struct Sandbox {
    pub folders: Folders,
    _lock: File,
}

/// Outlives jobs, for as long as the runner is warm.
fn base() -> PathBuf {
    std::env::temp_dir().join("plangate")
}

impl Sandbox {
    pub async fn enter(name: &str, preview: bool) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(base())?;
        let mut name = Digest::of(name);
        // Where runners share a disk, one that was given up may not have left yet. A preview holds no lock, and goes elsewhere.
        let (root, lock) = loop {
            // Short, because providers put their sockets beneath it, and those paths hold 108 bytes.
            let root = base().join(&name.hex()[..16]);
            let lock = File::create(root.with_extension("lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if preview => name = Digest::of(name.0),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                _ => break (root, lock),
            }
        };
        wipe(&root).context("clearing what an earlier job left")?;
        for folder in ["work/source", "home", "tmp", "private", "mirror"] {
            fs::create_dir_all(root.join(folder))?;
        }
        Ok(Self {
            folders: Folders {
                root,
                cache: Cache::open(base().join("tools"))?,
            },
            _lock: lock,
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Err(error) = wipe(&self.folders.root) {
            tracing::error!("wiping the job's folder: {error}");
        }
    }
}

/// Users' code may have made folders read-only, as Go's module cache does.
fn wipe(root: &Path) -> std::io::Result<()> {
    if !root.exists() || fs::remove_dir_all(root).is_ok() {
        return Ok(());
    }
    for folder in WalkDir::new(root)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_dir())
    {
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
    }
    fs::remove_dir_all(root)
}

impl Folders {
    /// All that goes from plan to apply.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn source(&self) -> PathBuf {
        self.root.join("work/source")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn mirror(&self) -> PathBuf {
        self.root.join("mirror")
    }

    /// A file that is the runner's own, and is never packed.
    pub fn private(&self, name: &str) -> PathBuf {
        self.root.join("private").join(name)
    }

    /// It is there, and first on the PATH, only while connectors' keys are.
    pub fn ssh_wrapper(&self) -> PathBuf {
        self.private("keys/ssh")
    }

    /// The environment that every child starts from. Its PATH has `tools` first, and `utilities` for what the host lacks.
    pub fn environment(&self, tools: &[PathBuf], utilities: &Path) -> Environment {
        let mut path: Vec<String> = tools
            .iter()
            .map(|folder| folder.display().to_string())
            .collect();
        path.insert(
            0,
            self.ssh_wrapper().with_file_name("").display().to_string(),
        );
        path.extend(std::env::var("PATH"));
        path.push(utilities.display().to_string());
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?)));
        let passed_on = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.strip_prefix(PASSED_ON)?;
            Some((name.to_owned(), value.into_string().ok()?))
        });
        let mut environment = Environment(inherited.chain(passed_on).collect());
        environment.set("PATH", path.join(":"));
        environment.set("HOME", self.home().display());
        environment.set("TMPDIR", self.root.join("tmp").display());
        environment.set("LANG", "C.UTF-8");
        environment.set("AWS_EC2_METADATA_DISABLED", "true");
        environment.set("CHECKPOINT_DISABLE", "1");
        environment
    }
}

/// The whole environment of a child.
#[derive(Clone, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0).current_dir(folder);
        command
    }
}
