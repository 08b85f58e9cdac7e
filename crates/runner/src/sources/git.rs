//! Checks out one commit. Nothing is cached, so a force-push leaves nothing stale.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use backon::{ConstantBuilder, Retryable};
use plangate_base::{Code, Failure, text::list};
use plangate_spec::{GitReference, job::Purpose};
use walkdir::WalkDir;

use super::Fetched;
use crate::{
    sandbox::{
        Environment,
        process::{OnStop, Supervisor},
    },
    session::job::Job,
    tools::toolchain::Installed,
};

pub struct Git<'a> {
    pub program: &'a Path,
    pub environment: &'a Environment,
    pub supervisor: &'a Supervisor,
    pub folder: &'a Path,
    pub url: &'a str,
}

impl Git<'_> {
    /// The last line that the command prints.
    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.lines(arguments).await?.pop().unwrap_or_default())
    }

    /// For some seconds, GitHub may tell an App's new token that there is no such repository. So that is asked again.
    pub async fn lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let pauses = ConstantBuilder::new()
            .with_delay(Duration::from_secs(2))
            .with_max_times(4);
        let may_be_early =
            |error: &anyhow::Error| error.to_string().contains("remote: Repository not found");
        (|| self.try_lines(arguments))
            .retry(pauses)
            .when(may_be_early)
            .await
    }

    async fn try_lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let mut command = self.environment.command(self.program, self.folder);
        command
            .args([
                "-c",
                "advice.detachedHead=false",
                "-c",
                "gc.auto=0",
                "-c",
                "maintenance.auto=false",
            ])
            .args(arguments);
        let mut lines = Vec::new();
        let exit = self
            .supervisor
            .run(command, OnStop::Terminate, None, &mut |line| {
                lines.push(line.to_owned())
            })
            .await?;
        if exit.succeeded() {
            return Ok(lines);
        }
        let message = format!(
            "git could not check out {}:\n{}",
            self.url,
            lines.join("\n")
        );
        let hint = "check the URL, the branch, tag or commit, the connector, and that the runner can reach the host";
        Err(exit
            .stopped
            .unwrap_or(Failure::new(Code::SourceFailed, message, hint))
            .into())
    }

    async fn commit(&self, revision: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")])
            .await
    }

    async fn fetch(&self, name: &str, shallow: bool) -> Result<String> {
        self.run(
            &[
                &["fetch", "--quiet", "--no-tags"][..],
                if shallow { &["--depth=1"] } else { &[] },
                &["--", self.url, name],
            ]
            .concat(),
        )
        .await?;
        self.commit("FETCH_HEAD").await
    }

    pub async fn find(&self, reference: &GitReference, shallow: bool) -> Result<String> {
        match reference {
            GitReference::DefaultBranch => self.fetch("HEAD", shallow).await,
            GitReference::Branch(branch) => {
                self.fetch(&format!("refs/heads/{branch}"), shallow).await
            }
            GitReference::Tag(tag) => self.fetch(&format!("refs/tags/{tag}"), shallow).await,
            GitReference::Commit(id) | GitReference::Merge { head: id, .. } => {
                // No server gives a commit by a short id, and some do not by a whole one.
                if id.len() < 40 || self.fetch(id, shallow).await.is_err() {
                    self.run(&[
                        "fetch",
                        "--quiet",
                        "--tags",
                        "--",
                        self.url,
                        "+refs/heads/*:refs/remotes/origin/*",
                    ])
                    .await?;
                }
                let hidden = || {
                    Failure::new(
                        Code::SourceFailed,
                        format!("a tag named {id} hides the commit"),
                        "give all 40 digits of the commit",
                    )
                };
                Ok(Some(self.commit(id).await?)
                    .filter(|commit| commit.starts_with(id))
                    .ok_or_else(hidden)?)
            }
        }
    }

    /// Whether `ancestor` is in the history of `commit`, as far as that has been fetched.
    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        let answer = self
            .run(&["merge-base", "--is-ancestor", ancestor, commit])
            .await;
        self.supervisor.check()?;
        Ok(answer.is_ok())
    }

    /// Merges `base` into the files that are checked out. If any conflict, it changes nothing and returns their names.
    pub async fn merge(&self, base: &str) -> Result<Vec<String>> {
        // Git wants to know who would commit, although nobody does.
        let identity = [
            "-c",
            "user.name=plangate",
            "-c",
            "user.email=plangate@invalid",
        ];
        let merge = ["merge", "--quiet", "--no-commit", "--no-ff", base];
        let Err(error) = self.run(&[&identity[..], &merge].concat()).await else {
            return Ok(Vec::new());
        };
        let unmerged = [
            "-c",
            "core.quotePath=false",
            "diff",
            "--name-only",
            "--diff-filter=U",
        ];
        let conflicts = self.lines(&unmerged).await?;
        if conflicts.is_empty() {
            return Err(error);
        }
        self.run(&["reset", "--quiet", "--hard"]).await?;
        Ok(conflicts)
    }

    /// Returns those that could not be fetched, with why. Whether that matters depends on what the configuration uses.
    pub async fn submodules(&self) -> Result<Vec<(PathBuf, String)>> {
        if !self.folder.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        // A submodule's URL may be relative to its parent's.
        self.run(&["remote", "add", "--", "origin", self.url])
            .await?;
        let on_disk = self.url.starts_with('/') || self.url.starts_with("file://");
        let files = format!(
            "protocol.file.allow={}",
            if on_disk { "always" } else { "never" }
        );
        let entries = self
            .lines(&["-c", "core.quotePath=false", "ls-files", "--stage"])
            .await?;
        let mut missing = Vec::new();
        for (_, path) in entries
            .iter()
            .filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'))
        {
            let literal = format!(":(literal){path}");
            let update = [
                "-c",
                &files,
                "submodule",
                "--quiet",
                "update",
                "--init",
                "--recursive",
                "--checkout",
                "--",
                &literal,
            ];
            if let Err(error) = self.run(&update).await {
                self.supervisor.check()?;
                missing.push((
                    self.folder.join(path),
                    format!("the submodule `{path}` could not be fetched: {error}"),
                ));
            }
        }
        Ok(missing)
    }

    /// A ref as people write it: a branch, a tag, a full ref name or a commit.
    async fn find_any(&self, name: &str) -> Result<String> {
        let is_commit =
            (7..=40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        // A leading `+` is part of a refspec's syntax, so one is given, and the name's own is kept.
        match self.fetch(&format!("+{name}"), false).await {
            Err(_) if is_commit => {
                self.find(&GitReference::Commit(name.to_lowercase()), false)
                    .await
            }
            found => found,
        }
    }
}

/// Fills `folder` with the files of `registered`, or of the run's own `wanted` ref.
pub async fn check_out(
    job: &Job,
    installed: &Installed,
    folder: &Path,
    url: &str,
    registered: &GitReference,
    wanted: Option<&str>,
) -> Result<Fetched> {
    let git = Git {
        program: &installed.git,
        environment: &installed.environment,
        supervisor: &job.supervisor,
        folder,
        url,
    };
    git.run(&["init", "--quiet"]).await?;
    let base = match registered {
        GitReference::Merge { base, .. } => {
            Some(git.find(&GitReference::Commit(base.clone()), false).await?)
        }
        _ => None,
    };
    let commit = match wanted {
        None => git.find(registered, base.is_none()).await?,
        Some(wanted) if job.assignment.purpose == Purpose::Preview => git.find_any(wanted).await?,
        Some(wanted) => {
            let (protected, commit) = (
                git.find(registered, false).await?,
                git.find_any(wanted).await?,
            );
            if !git.contains(&protected, &commit).await? {
                let message = format!(
                    "`{wanted}` is not part of the history of the branch, tag or commit that the pipeline names"
                );
                return Err(Failure::new(
                    Code::UnprotectedRef,
                    message,
                    "merge it first, or add --preview to see its plan",
                )
                .into());
            }
            commit
        }
    };
    git.run(&["checkout", "--quiet", "--detach", &commit])
        .await?;
    if let Some(base) = &base {
        let conflicts = git.merge(base).await?;
        if !conflicts.is_empty() {
            let message = format!("{commit} conflicts with {base} in {}", list(conflicts));
            return Err(Failure::new(Code::SourceFailed, message, "merge or rebase it").into());
        }
        job.log.line(&format!("Merged {base} into the commit"));
    }
    let missing = git.submodules().await?;
    fs::remove_dir_all(folder.join(".git"))?;
    for marker in WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_name() == ".git")
    {
        fs::remove_file(marker.path())?;
    }
    job.log.line(&format!("Checked out {commit} from {url}"));
    Ok(Fetched {
        commit: Some(commit),
        missing,
    })
}
