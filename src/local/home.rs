//! `$PLANGATE_HOME`, and what is installed there.

use std::{
    env,
    fs::{self, File},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use plangate_base::{Code, Digest, Failure};

use crate::terminal::progress;

const INFRA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/infra");
const MACHINES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/statemachines");
const DEMO: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples/first-run");
/// In [`INFRA`].
const PATCH_FILES: &str = "local/patches/source";

/// One command at a time works in it.
pub struct Home {
    path: PathBuf,
    _lock: File,
}

fn content(folder: &Dir<'_>) -> Vec<u8> {
    let bytes = |entry: &DirEntry<'_>| match entry {
        DirEntry::Dir(inner) => content(inner),
        DirEntry::File(file) => {
            [file.path().as_os_str().as_encoded_bytes(), file.contents()].concat()
        }
    };
    folder.entries().iter().flat_map(bytes).collect()
}

impl Home {
    pub fn open() -> Result<Self> {
        let set = |name: &str| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let data = set("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
        let path = set("PLANGATE_HOME")
            .or(data.map(|data| data.join("plangate")))
            .context("set PLANGATE_HOME")?;
        fs::create_dir_all(path.join("cache"))
            .with_context(|| format!("making {}", path.display()))?;
        let lock = File::create(path.join("lock"))?;
        lock.lock()?;
        Ok(Self {
            path: path.canonicalize()?,
            _lock: lock,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_stack(&self) -> bool {
        self.path.join("stack").exists()
    }

    /// The folder of the cache that is named for `content`, made by `fill` if no earlier try completed it.
    fn cached(
        &self,
        name: &str,
        content: &[u8],
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self
            .path
            .join("cache")
            .join(format!("{name}-{}", &Digest::of(content).hex()[..12]));
        let complete = folder.join(".complete");
        if !complete.exists() {
            _ = fs::remove_dir_all(&folder);
            fs::create_dir(&folder)?;
            fill(&folder)?;
            File::create(complete)?;
        }
        Ok(folder)
    }

    pub(super) fn unpack_launcher(&self) -> Result<PathBuf> {
        self.cached(
            "launcher",
            &[content(&INFRA), content(&MACHINES)].concat(),
            |folder| {
                for (name, files) in [("infra", INFRA), ("statemachines", MACHINES)] {
                    fs::create_dir(folder.join(name))?;
                    files.extract(folder.join(name))?;
                }
                Ok(())
            },
        )
    }

    /// The demo's pipeline file.
    pub fn unpack_demo(&self) -> Result<PathBuf> {
        Ok(self
            .cached("demo", &content(&DEMO), |folder| Ok(DEMO.extract(folder)?))?
            .join("pipeline.yaml"))
    }

    /// A Python that has what the unpacked `launcher` requires, with the emulator patched.
    pub(super) fn python(&self, launcher: &Path) -> Result<PathBuf> {
        let requirements = launcher.join("infra/local/requirements.txt");
        let patches = INFRA.get_dir(PATCH_FILES).map(content).unwrap_or_default();
        let installed = [fs::read(&requirements)?, patches].concat();
        let run = |command: &mut Command, message: &str, hint: &str| {
            let succeeded = command
                .stdout(io::stderr())
                .status()
                .is_ok_and(|status| status.success());
            if succeeded {
                Ok(())
            } else {
                Err(Failure::new(Code::Internal, message, hint))
            }
        };
        let folder = self.cached("python", &installed, |folder| {
            progress(format!(
                "Installing the emulator and the package fetcher under {}",
                self.path.display()
            ));
            let hint =
                "install Python 3.11 or later, with its venv module (on Debian and Ubuntu, python3-venv)";
            run(
                Command::new("python3").args(["-m", "venv"]).arg(folder),
                "python3 could not make a virtual environment",
                hint,
            )?;
            let mut pip = Command::new(folder.join("bin/python"));
            pip.args(["-m", "pip", "install", "--disable-pip-version-check"]);
            pip.arg("--requirement").arg(&requirements);
            // It takes minutes, so whoever watches sees pip's own progress.
            if !io::stderr().is_terminal() {
                pip.arg("--quiet");
            }
            run(
                &mut pip,
                "pip could not install the emulator",
                "check that PyPI is reachable, and that Python is 3.11 or later",
            )?;
            let script = launcher.join("infra").join(PATCH_FILES).join("apply.py");
            Ok(run(
                Command::new(folder.join("bin/python")).arg(script),
                "the emulator could not be patched",
                "check that the disk has room, and run the command again",
            )?)
        })?;
        Ok(folder.join("bin/python"))
    }
}
