//! Checks out one commit. Nothing is cached, so a force-push leaves nothing stale.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_model::{Code, Failure, job::Purpose, spec::GitReference};

use crate::{
    job::Job,
    process::{OnStop, Supervisor},
    toolchain::Installed,
};

struct Git<'a> {
    installed: &'a Installed,
    supervisor: &'a Supervisor,
    folder: &'a Path,
    url: &'a str,
}

impl Git<'_> {
    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut command = self.installed.environment.command(&self.installed.git, self.folder);
        command
            .args(["-c", "advice.detachedHead=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(arguments);
        let mut lines = Vec::new();
        let exit = self
            .supervisor
            .run(command, OnStop::Terminate, None, &mut |line| lines.push(line.to_owned()))
            .await?;
        if exit.succeeded() {
            return Ok(lines.pop().unwrap_or_default());
        }
        let message = format!("git could not check out {}:\n{}", self.url, lines.join("\n"));
        let hint = "check the URL and the branch, tag or commit, and that the runner can reach the host";
        Err(exit.stopped.unwrap_or(Failure::new(Code::SourceFailed, message, hint)).into())
    }

    async fn commit(&self, revision: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).await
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

    async fn find(&self, reference: &GitReference, shallow: bool) -> Result<String> {
        match reference {
            GitReference::DefaultBranch => self.fetch("HEAD", shallow).await,
            GitReference::Branch(branch) => self.fetch(&format!("refs/heads/{branch}"), shallow).await,
            GitReference::Tag(tag) => self.fetch(&format!("refs/tags/{tag}"), shallow).await,
            GitReference::Commit(id) => {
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
                Ok(Some(self.commit(id).await?).filter(|commit| commit.starts_with(id)).ok_or_else(hidden)?)
            }
        }
    }

    /// A ref as people write it: a branch, a tag, a full ref name or a commit.
    async fn find_any(&self, name: &str) -> Result<String> {
        let is_commit = (7..=40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        // A leading `+` is part of a refspec's syntax, so one is given, and the name's own is kept.
        match self.fetch(&format!("+{name}"), false).await {
            Err(_) if is_commit => self.find(&GitReference::Commit(name.to_lowercase()), false).await,
            found => found,
        }
    }
}

/// Fills `folder` with the files of `registered`, or of the run's own `wanted` ref, and returns the commit.
pub async fn check_out(
    job: &Job,
    installed: &Installed,
    folder: &Path,
    url: &str,
    registered: &GitReference,
    wanted: Option<&str>,
) -> Result<String> {
    let git = Git { installed, supervisor: &job.supervisor, folder, url };
    git.run(&["init", "--quiet"]).await?;
    let commit = match wanted {
        None => git.find(registered, true).await?,
        Some(wanted) if job.assignment.purpose == Purpose::Preview => git.find_any(wanted).await?,
        Some(wanted) => {
            let (protected, commit) = (git.find(registered, false).await?, git.find_any(wanted).await?);
            if git.run(&["merge-base", "--is-ancestor", &commit, &protected]).await.is_err() {
                job.supervisor.check()?;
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
    git.run(&["checkout", "--quiet", "--detach", &commit]).await?;
    fs::remove_dir_all(folder.join(".git"))?;
    Ok(commit)
}
