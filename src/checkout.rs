//! What git says of the working tree that a folder is in.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use plangate_base::urls::{is_relative, repository_of};
use plangate_spec::Source;

pub struct Checkout {
    pub top: PathBuf,
    /// Their URLs, with that of `origin` first.
    pub remotes: Vec<String>,
}

/// What the command prints. `None` if it fails, or if there is no git.
fn output_of(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let output = Command::new("git")
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

/// The same, as text.
pub fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let text = String::from_utf8(output_of(folder, arguments)?).ok()?;
    Some(text.trim_end().to_owned())
}

/// The files in `folder` that a rule of git's is against, of those that `selection` has `ls-files` list.
pub fn ignored_files(folder: &Path, selection: &[&str]) -> Vec<PathBuf> {
    let command = ["ls-files", "-z", "--ignored", "--exclude-standard"];
    let listed = output_of(folder, &[&command, selection].concat()).unwrap_or_default();
    let names = listed.split(|byte| *byte == 0);
    names
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect()
}

pub fn top_of(folder: &Path) -> Option<PathBuf> {
    folder
        .ancestors()
        .find(|above| above.join(".git").exists())
        .map(Path::to_owned)
}

/// A token that is kept in a remote's URL goes nowhere else.
fn without_credentials(url: &str) -> String {
    match reqwest::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            _ = parsed.set_username("");
            _ = parsed.set_password(None);
            parsed.into()
        }
        _ => url.to_owned(),
    }
}

impl Checkout {
    /// `None` outside one, and in a folder that its repository ignores.
    pub fn of(folder: &Path) -> Option<Self> {
        let top = top_of(folder).filter(|top| {
            top == folder || git(folder, &["check-ignore", "--quiet", "."]).is_none()
        })?;
        let listed =
            git(&top, &["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        let mut remotes: Vec<(&str, &str)> = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        remotes.sort_by_key(|(key, _)| *key != "remote.origin.url");
        Some(Self {
            top,
            remotes: remotes
                .into_iter()
                .map(|(_, url)| without_credentials(url))
                .collect(),
        })
    }

    /// The remote's default branch if that is known, and otherwise the one that is checked out.
    pub fn branch(&self) -> Option<String> {
        let default = git(
            &self.top,
            &["symbolic-ref", "--short", "refs/remotes/origin/HEAD"],
        );
        let default = default.and_then(|name| Some(name.strip_prefix("origin/")?.to_owned()));
        default.or_else(|| git(&self.top, &["symbolic-ref", "--short", "HEAD"]))
    }

    /// Whether `url` names this repository. One that is relative to a connector's is known by its end.
    pub fn is_at(&self, url: &str) -> bool {
        let (host, path) = repository_of(url);
        let own = self.top.to_string_lossy().into_owned();
        self.remotes
            .iter()
            .chain([&own])
            .map(|remote| repository_of(remote))
            .any(|remote| match is_relative(url) {
                true => remote.1 == path || remote.1.ends_with(&format!("/{path}")),
                false => remote == (host.clone(), path.clone()),
            })
    }

    /// Its top, if the source is this repository.
    pub fn folder_of(&self, source: &Source) -> Option<PathBuf> {
        matches!(source, Source::Git { url, .. } if self.is_at(url)).then(|| self.top.clone())
    }
}
