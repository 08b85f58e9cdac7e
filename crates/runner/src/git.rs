//! Checks out one commit. Nothing is cached, so a force-push leaves nothing stale.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_model::{Code, Failure, spec::GitReference};

use crate::{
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

    async fn fetch_one(&self, name: &str) -> Result<String> {
        self.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", self.url, name]).await?;
        Ok("FETCH_HEAD".to_owned())
    }

    async fn fetch_history(&self) -> Result<String> {
        self.run(&["fetch", "--quiet", "--tags", "--", self.url, "+refs/heads/*:refs/remotes/origin/*"]).await
    }
}

/// Fills `folder` with the files of `reference`, and returns its commit.
pub async fn check_out(
    installed: &Installed,
    supervisor: &Supervisor,
    folder: &Path,
    url: &str,
    reference: &GitReference,
) -> Result<String> {
    let git = Git { installed, supervisor, folder, url };
    git.run(&["init", "--quiet"]).await?;
    let revision = match reference {
        GitReference::DefaultBranch => git.fetch_one("HEAD").await?,
        GitReference::Branch(branch) => git.fetch_one(&format!("refs/heads/{branch}")).await?,
        GitReference::Tag(tag) => git.fetch_one(&format!("refs/tags/{tag}")).await?,
        GitReference::Commit(commit) => {
            // No server gives a commit by a short id, and some do not by a whole one.
            if commit.len() < 40 || git.fetch_one(commit).await.is_err() {
                git.fetch_history().await?;
            }
            commit.clone()
        }
    };
    let commit = git.run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).await?;
    if matches!(reference, GitReference::Commit(_)) && !commit.starts_with(&revision) {
        let message = format!("{url} has a branch or tag named {revision}, which hides the commit");
        return Err(Failure::new(Code::SourceFailed, message, "give all 40 digits of the commit").into());
    }
    git.run(&["checkout", "--quiet", "--detach", &commit]).await?;
    fs::remove_dir_all(folder.join(".git"))?;
    Ok(commit)
}
