//! What git says of the commit that is scanned, and of how it differs from others.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::text::shorten;
use plangate_pipeline::{
    git_host::is_commit,
    moves,
    source_scan::{Headline, Merge},
};
use plangate_spec::{GitReference, source_scan::ScanRequest};

use crate::sources::Git;

/// Of the commits by which a provisioner is behind.
const MOST_COUNTED: usize = 100;

/// The files that differ between each commit and the one that is scanned. One that git no longer has is left out.
pub type Changes = BTreeMap<String, Vec<String>>;

pub async fn headline(git: &Git<'_>, commit: &str) -> Result<Option<Headline>> {
    let lines = git
        .lines(&["log", "-1", "--format=%s%x00%an", commit, "--"])
        .await?;
    let both = lines.iter().find_map(|line| line.split_once('\0'));
    Ok(both.map(|(subject, author)| Headline::new(subject, author)))
}

/// Checks out a pull request's `head`, merged with `base`, its branch's last commit, unless the two conflict.
pub async fn check_out_merged(git: &Git<'_>, base: &str, head: &str) -> Result<Merge> {
    // Most are a few commits ahead of their branch, and need no more of the history.
    let fetch = ["fetch", "--quiet", "--no-tags"];
    let recent = ["--depth=50", "--", git.url, head];
    if git.run(&[&fetch[..], &recent].concat()).await.is_err() {
        git.find(&GitReference::Commit(head.to_owned()), false)
            .await?;
    }
    git.run(&["checkout", "--quiet", "--detach", head]).await?;
    if !git.contains(head, base).await? && git.folder.join(".git/shallow").exists() {
        let whole = ["--unshallow", "--", git.url, head, base];
        git.run(&[&fetch[..], &whole].concat()).await?;
    }
    if git.contains(head, base).await? {
        return Ok(Merge::UpToDate);
    }
    let conflicts = git.merge(base).await?;
    if conflicts.is_empty() {
        return Ok(Merge::Behind(base.to_owned()));
    }
    let first = conflicts.iter().take(10).map(|file| shorten(file, 300));
    Ok(Merge::Conflicts(first.collect()))
}

pub async fn changes(git: &Git<'_>, request: &ScanRequest, commit: &str) -> Result<Changes> {
    let asked: BTreeSet<&str> = request
        .questions
        .iter()
        .map(|question| question.since.as_str())
        .filter(|since| is_commit(since))
        .collect();
    let others: Vec<&str> = asked
        .iter()
        .copied()
        .filter(|since| *since != commit)
        .collect();
    let fetch = ["fetch", "--quiet", "--no-tags", "--depth=1", "--", git.url];
    // A force-push may have taken one away, and then the host gives none of them.
    if !others.is_empty() && git.run(&[&fetch[..], &others].concat()).await.is_err() {
        for since in &others {
            _ = git.run(&[&fetch[..], &[since]].concat()).await;
        }
    }
    let mut changes = Changes::new();
    for since in asked {
        let listed = git
            .lines(&[
                "-c",
                "core.quotePath=false",
                "diff-tree",
                "-r",
                "--name-only",
                "--no-renames",
                since,
                commit,
            ])
            .await;
        // A name that git has to quote would fit no path.
        let plain = listed
            .ok()
            .filter(|files| files.iter().all(|file| !file.starts_with('"')));
        changes.extend(plain.map(|files| (since.to_owned(), files)));
    }
    Ok(changes)
}

/// The branch's own last commits, the latest first, each with the files that it has changed. There are none if git cannot tell.
pub async fn recent_commits(
    git: &Git<'_>,
    commit: &str,
    changes: &Changes,
) -> Vec<(String, Vec<String>)> {
    let header = git
        .lines(&["cat-file", "commit", commit])
        .await
        .unwrap_or_default();
    let parent = header.iter().find_map(|line| line.strip_prefix("parent "));
    // Most often that is all there is to know, and nothing need be fetched.
    if let Some(parent) = parent.filter(|parent| {
        changes
            .iter()
            .all(|(since, files)| since == parent || files.is_empty())
    }) {
        let files = changes.get(parent).cloned().unwrap_or_default();
        return vec![(commit.to_owned(), files), (parent.to_owned(), Vec::new())];
    }
    let depth = format!("--depth={}", MOST_COUNTED + 1);
    _ = git
        .run(&[
            "fetch",
            "--quiet",
            "--no-tags",
            &depth,
            "--",
            git.url,
            commit,
        ])
        .await;
    let log = [
        "-c",
        "core.quotePath=false",
        "log",
        "--first-parent",
        "--diff-merges=first-parent",
        "--name-only",
        "--no-renames",
    ];
    let count = format!("--max-count={}", MOST_COUNTED + 1);
    let lines = git
        .lines(&[&log[..], &["--format=/%H", &count, commit, "--"]].concat())
        .await;
    let mut commits: Vec<(String, Vec<String>)> = Vec::new();
    for line in lines
        .unwrap_or_default()
        .into_iter()
        .filter(|line| !line.is_empty())
    {
        // No file's path starts with a slash.
        match (line.strip_prefix('/'), commits.last_mut()) {
            (Some(id), _) => commits.push((id.to_owned(), Vec::new())),
            (None, Some((_, files))) => files.push(line),
            (None, None) => {}
        }
    }
    commits
}

/// The folders that have moved between `since` and what is checked out. There are none if git no longer has that commit.
pub async fn moved_folders(git: &Git<'_>, since: &str) -> BTreeMap<String, String> {
    if git.run(&["cat-file", "-e", since]).await.is_err() {
        _ = git
            .run(&[
                "fetch",
                "--quiet",
                "--no-tags",
                "--depth=1",
                "--",
                git.url,
                since,
            ])
            .await;
    }
    let renames = [
        "diff-index",
        "--cached",
        "--find-renames",
        "--diff-filter=R",
        "--name-status",
    ];
    let arguments = [
        &["-c", "core.quotePath=false"][..],
        &renames,
        &[since, "--"],
    ]
    .concat();
    let lines = git.lines(&arguments).await.unwrap_or_default();
    moves::of_folders(
        lines
            .iter()
            .filter_map(|line| line.split_once('\t')?.1.split_once('\t')),
    )
}
