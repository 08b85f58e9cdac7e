//! The toolchain as a folder of archives. A release package has one, so that any machine can push it.

pub mod mirror;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_base::{Code, Digest, Failure};
use plangate_seal::archive::{self, Style};
use plangate_spec::{platform::LinuxOnly, toolchain::Toolchain};

use crate::local::{Home, Launcher};

/// In a package, beside the executable.
const IN_A_PACKAGE: &str = "toolchain";
const CONTENTS: &str = "toolchain.json";
const LICENSES: &str = "licenses";

/// Each archive is named for its digest.
pub struct Packed {
    pub folder: PathBuf,
    pub contents: Toolchain,
}

/// Adds an archive of one `member` of `root` to the folder `into`.
fn add_archive(root: &Path, member: &str, style: Style, into: &Path) -> Result<Digest> {
    let part = into.join("part");
    plangate_seal::compress(&mut fs::File::create(&part)?, &mut |out| {
        archive::pack(root, &[PathBuf::from(member)], &|_| false, style, out)
    })?;
    let digest = plangate_seal::digest_file(&part)?;
    fs::rename(part, archive_in(into, &digest))?;
    Ok(digest)
}

pub fn archive_in(folder: &Path, digest: &Digest) -> PathBuf {
    folder.join(format!("{}.tar.zst", digest.hex()))
}

impl Packed {
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(folder.join(CONTENTS))?)?);
        let contents = read().map_err(|error| {
            Failure::new(
                Code::InvalidRequest,
                format!("{} cannot be read: {error}", folder.join(CONTENTS).display()),
                "name the `toolchain` folder of a release package, or one that `toolchain pack` has written",
            )
        })?;
        Ok(Self {
            folder: folder.to_owned(),
            contents,
        })
    }

    /// That of the package which this executable is in, if it is in one.
    pub fn of_the_package() -> Result<Option<Self>> {
        let executable = env::current_exe()?.canonicalize()?;
        let folder = executable.with_file_name(IN_A_PACKAGE);
        let is_there = folder.join(CONTENTS).exists();
        Ok(is_there.then(|| Self::open(&folder)).transpose()?)
    }

    /// The package's, or else one that is built here.
    pub fn find() -> Result<Self> {
        if let Some(packed) = Self::of_the_package()? {
            return Ok(packed);
        }
        LinuxOnly::Toolchain.require()?;
        Self::built(&Launcher::install(Home::open()?)?)
    }

    /// From conda-forge's packages. It is kept in the home.
    pub fn built(launcher: &Launcher) -> Result<Self> {
        let built = launcher.toolchain()?;
        let folder = built.folder.join("packed");
        if !folder.exists() {
            let part = tempfile::tempdir_in(&built.folder)?;
            Self::write(launcher, part.path())?;
            fs::rename(part.keep(), &folder)?;
        }
        Ok(Self::open(&folder)?)
    }

    /// Fills the empty folder `into`.
    pub fn write(launcher: &Launcher, into: &Path) -> Result<Toolchain> {
        let (built, opa) = (launcher.toolchain()?, launcher.opa()?);
        let add = |root: &Path, member: &str| add_archive(root, member, Style::Reproducible, into);
        let opentofu = add(&built.folder.join("opentofu"), "")?;
        let contents = Toolchain {
            opentofu: [(built.opentofu.clone(), opentofu)].into(),
            default_opentofu: Some(built.opentofu),
            git: Some(add(&built.folder.join("git"), "")?),
            opa: Some(add(&opa, "bin")?),
            providers: mirror::pack(&built.folder.join("providers"), into)?,
        };
        for folder in [&built.folder, &opa] {
            copy_folder(&folder.join(LICENSES), &into.join(LICENSES))?;
        }
        fs::write(
            into.join(CONTENTS),
            serde_json::to_string_pretty(&contents)?,
        )?;
        Ok(contents)
    }
}

fn copy_folder(from: &Path, into: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.with_context(|| format!("reading {}", from.display()))?;
        let place = into.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(place)?;
        } else {
            fs::copy(entry.path(), place)?;
        }
    }
    Ok(())
}
