//! Fetches ahead the repositories that stacks are generated from.
//!
//! Terragrunt runs the repository's own commands, so it gets no keys. It finds a copy of each in their place.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use plangate_base::Digest;
use plangate_scan::{configuration::reach::folders_beneath, stacks};

use crate::{sandbox::Folders, sources::Git};

/// The URL that git is given for the `source` of a unit, if that is in git.
fn repository_of(source: &str) -> Option<String> {
    let address = source.split('?').next()?;
    let (is_forced, address) = match address.strip_prefix("git::") {
        Some(rest) => (true, rest),
        None => (false, address),
    };
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let path = rest.split("//").next()?;
    match scheme {
        _ if path.contains('*') => None,
        "" if path.starts_with("git@") => Some(format!("ssh://{}", path.replacen(':', "/", 1))),
        "" if ["github.com/", "gitlab.com/", "bitbucket.org/"]
            .iter()
            .any(|host| path.starts_with(host)) =>
        {
            Some(format!("https://{}.git", path.trim_end_matches(".git")))
        }
        "" => None,
        _ => is_forced.then(|| format!("{scheme}://{path}")),
    }
}

/// Those that the stacks name at `commit`, which is of the branch itself: a pull request may not choose what the keys open.
pub async fn fetch(git: &Git<'_>, folders: &Folders, commit: &str) -> Result<BTreeSet<String>> {
    let top = folders.private("stacks");
    fs::create_dir_all(&top)?;
    let tree = format!("--work-tree={}", top.display());
    // It fails if that commit has no such file.
    _ = git
        .run(&[&tree, "restore", "--source", commit, "--", "*.hcl"])
        .await;
    let parts = stacks::parts(&Vec::from_iter(folders_beneath(&top)), &top);
    let named: BTreeSet<String> = parts
        .iter()
        .filter_map(|part| repository_of(&part.source))
        .collect();
    let mut fetched = BTreeSet::new();
    for url in named {
        // Terragrunt says what is wrong with one that it needs.
        let clone = [
            "clone",
            "--quiet",
            "--bare",
            "--",
            &url,
            &copy_of(&url, folders),
        ];
        fetched.extend(git.run(&clone).await.is_ok().then(|| url.clone()));
    }
    Ok(fetched)
}

/// Once the keys are gone: has git take the copies in the place of the `fetched`.
pub async fn serve(git: &Git<'_>, folders: &Folders, fetched: &BTreeSet<String>) -> Result<()> {
    for url in fetched {
        let key = format!("url.{}.insteadOf", copy_of(url, folders));
        let file = folders.home().join(".gitconfig");
        git.run(&["config", "--file", &file.to_string_lossy(), &key, url])
            .await?;
    }
    Ok(())
}

fn copy_of(url: &str, folders: &Folders) -> String {
    folders
        .private(&Digest::of(url).hex())
        .display()
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_source_gives_the_url_that_git_is_asked_for() {
        for (source, url) in [
            (
                "git::https://example.com/acme/c.git//units/a?ref=v1",
                Some("https://example.com/acme/c.git"),
            ),
            (
                "git::git@example.com:acme/c.git//units/a",
                Some("ssh://git@example.com/acme/c.git"),
            ),
            (
                "github.com/acme/c//units/a?ref=*",
                Some("https://github.com/acme/c.git"),
            ),
            ("https://example.com/unit.zip", None),
            ("../catalog/a", None),
        ] {
            assert_eq!(repository_of(source).as_deref(), url, "{source}");
        }
    }
}
