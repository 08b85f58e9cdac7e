//! Git repositories in a test's folder.

use std::process::Command;

use super::{case::Case, programs::program};

impl Case {
    /// Runs git in the folder `repo`.
    pub fn git(&self, arguments: &[&str]) -> String {
        self.git_in("repo", arguments)
    }

    /// Adds the repository in the case's folder `name` to `repo`, at `path`.
    pub fn add_submodule(&self, name: &str, path: &str) {
        let url = format!("../{name}");
        self.git(&[
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            &url,
            path,
        ]);
    }

    pub fn git_in(&self, folder: &str, arguments: &[&str]) -> String {
        let mut git = Command::new(program("git"));
        git.args([
            "-c",
            "user.name=plangate",
            "-c",
            "user.email=tests@example.com",
        ])
        .args(arguments)
        .current_dir(self.path(folder));
        let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
        assert!(
            output.status.success(),
            "git {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits the folder `repo`, and returns the commit.
    pub fn commit(&self) -> String {
        self.commit_in("repo")
    }

    pub fn commit_in(&self, folder: &str) -> String {
        if !self.path(folder).join(".git").exists() {
            self.git_in(folder, &["init", "--initial-branch=main"]);
        }
        self.git_in(folder, &["add", "--all"]);
        self.git_in(folder, &["commit", "--message=change"]);
        self.git_in(folder, &["rev-parse", "HEAD"])
    }
}
