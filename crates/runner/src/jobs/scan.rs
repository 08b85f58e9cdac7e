//! A runner's scan of one commit of a repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use plangate_base::{
    Code, Failure, ProvisionerId,
    pattern::PathPatterns,
    text::shorten,
    urls::{is_same_repository, within},
    utf8,
};
use plangate_pipeline::{
    branch::{reads_any, without},
    git_host::is_commit,
    import::harness,
    source_scan::{Headline, Merge, ScanReply, ScanResult, ScannedFile},
    yaml::SIZE_LIMIT,
};
use plangate_plan::redact::Sensitive;
use plangate_scan::{Pipeline, Templates, TerragruntNeeded, Tree, discover::relative, source_scan};
use plangate_spec::{
    GitReference, Source,
    source_scan::{PipelineFile, Program, ScanRequest},
    terragrunt,
    toolchain::Package,
};
use tokio::sync::watch;

use crate::{
    download::{self, Download},
    sandbox::{Environment, Folders, Sandbox, orphans, process::Supervisor},
    session::errors::failure,
    sources::{Git, GitKeys},
    tools::{ranges::Origin, toolchain},
};

/// Its caller has five minutes for all its work.
const TIMEOUT: Duration = Duration::from_secs(150);
/// Lambda's reply holds 6 MB.
const MOST_BYTES: usize = 5 << 20;
const MOST_FILES: usize = 200;

/// The files that differ between each commit and the one that is scanned. One that git no longer has is left out.
type Changes = BTreeMap<String, Vec<String>>;

pub async fn serve(request: ScanRequest) -> ScanReply {
    let mut sensitive = Sensitive::default();
    request
        .network
        .secrets()
        .for_each(|secret| sensitive.declare_secret(secret));
    let too_slow = || {
        Failure::new(
            Code::Timeout,
            format!(
                "the repository could not be read in {} seconds",
                TIMEOUT.as_secs()
            ),
            "look for a slow `run_cmd`, or for large files",
        )
    };
    let outcome = tokio::time::timeout(TIMEOUT, work(request))
        .await
        .unwrap_or_else(|_| Err(too_slow().into()));
    orphans::kill();
    match outcome {
        Ok(scanned) => ScanReply::Done(scanned),
        Err(error) if error.is::<TerragruntNeeded>() => ScanReply::NeedsTerragrunt,
        Err(error) => {
            let failure = failure(error);
            ScanReply::Failed(
                Failure {
                    message: sensitive.redactor().redact(&failure.message),
                    ..failure
                }
                .bounded(),
            )
        }
    }
}

async fn save(program: &Program, file: &Path) -> Result<()> {
    let download = Download {
        url: &program.url,
        connection: None,
        most_bytes: u64::MAX,
        sha256: Some(program.digest),
    };
    download
        .save(&download::client("")?.build()?, file)
        .await
        .map(drop)
}

/// Returns the folder of git's archive, and an environment that finds the programs.
async fn install(request: &ScanRequest, folders: &Folders) -> Result<(PathBuf, Environment)> {
    let origin = Origin::Link(download::client("")?.build()?, request.git.url.clone());
    let unpack = async |_: &Path, into: &Path| origin.unpack(Some(&request.git.digest), into).await;
    let git = toolchain::cached(folders, &request.git.digest.hex(), unpack).await?;
    let mut path = Vec::new();
    if let Some(program) = &request.terragrunt {
        let package = Package {
            name: terragrunt::NAME.to_owned(),
            digest: program.digest,
            bin: program.bin.clone(),
        };
        path.push(
            toolchain::keep_package(folders, &package, async |file| save(program, file).await)
                .await?,
        );
    }
    let environment = toolchain::environment(folders, path, &git, &request.network.ca_bundle)?;
    Ok((git, environment))
}

async fn work(request: ScanRequest) -> Result<ScanResult> {
    let sandbox = Sandbox::enter(&format!("survey/{}", request.url), true).await?;
    let (folders, top) = (&sandbox.folders, sandbox.folders.source().canonicalize()?);
    let (archive, environment) = install(&request, folders).await?;
    let program = archive.join("bin/git");
    let (_never_stops, stop) = watch::channel(None);
    let supervisor = Supervisor {
        stop,
        grace: Duration::ZERO,
    };
    let git = Git {
        program: &program,
        environment: &environment,
        supervisor: &supervisor,
        folder: &top,
        url: &request.url,
    };

    let keys = GitKeys::offer(request.network.connections.values(), folders, &program)?;
    git.run(&["init", "--quiet"]).await?;
    let branch = match request.branch.as_str() {
        "" => GitReference::DefaultBranch,
        name => GitReference::Branch(name.to_owned()),
    };
    let (commit, merge) = match &request.commit {
        Some(head) => (head.clone(), check_out_merged(&git, &branch, head).await?),
        None => {
            let commit = git.find(&branch, true).await?;
            git.run(&["checkout", "--quiet", "--detach", &commit])
                .await?;
            (commit, Merge::Unknown)
        }
    };
    let headline = headline(&git, &commit).await?;
    git.submodules().await?;
    let changes = changes(&git, &request, &commit).await?;
    let tracked = git
        .lines(&["-c", "core.quotePath=false", "ls-files"])
        .await?;
    // Terragrunt runs the repository's commands.
    drop(keys);

    let files = pipeline_files(&request, &top, &tracked)?;
    let scan_checkout = move || scan_checkout(&request, &top, &environment, files, &changes);
    let scanned = ScanResult {
        commit,
        headline,
        merge,
        ..tokio::task::spawn_blocking(scan_checkout).await??
    };
    if serde_json::to_vec(&scanned)?.len() > MOST_BYTES {
        return Err(Failure::new(
            Code::InvalidPipeline,
            "the repository's pipelines and root modules take over 5 MiB to list",
            "share them out among several entries of `repositories`",
        )
        .into());
    }
    Ok(scanned)
}

async fn headline(git: &Git<'_>, commit: &str) -> Result<Option<Headline>> {
    let lines = git
        .lines(&["log", "-1", "--format=%s%x00%an", commit, "--"])
        .await?;
    let both = lines.iter().find_map(|line| line.split_once('\0'));
    Ok(both.map(|(subject, author)| Headline::new(subject, author)))
}

/// Checks out a pull request's `head`, merged with its `branch` unless the two conflict.
async fn check_out_merged(git: &Git<'_>, branch: &GitReference, head: &str) -> Result<Merge> {
    let base = git.find(branch, true).await?;
    // Most are a few commits ahead of their branch, and need no more of the history.
    let fetch = ["fetch", "--quiet", "--no-tags"];
    let recent = ["--depth=50", "--", git.url, head];
    if git.run(&[&fetch[..], &recent].concat()).await.is_err() {
        git.find(&GitReference::Commit(head.to_owned()), false)
            .await?;
    }
    git.run(&["checkout", "--quiet", "--detach", head]).await?;
    if !git.contains(head, &base).await? && git.folder.join(".git/shallow").exists() {
        let whole = ["--unshallow", "--", git.url, head, &base];
        git.run(&[&fetch[..], &whole].concat()).await?;
    }
    if git.contains(head, &base).await? {
        return Ok(Merge::UpToDate);
    }
    let conflicts = git.merge(&base).await?;
    if conflicts.is_empty() {
        return Ok(Merge::Behind(base));
    }
    let first = conflicts.iter().take(10).map(|file| shorten(file, 300));
    Ok(Merge::Conflicts(first.collect()))
}

async fn changes(git: &Git<'_>, request: &ScanRequest, commit: &str) -> Result<Changes> {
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

/// Each with why it cannot be read, if it cannot.
fn pipeline_files(
    request: &ScanRequest,
    top: &Path,
    tracked: &[String],
) -> Result<Vec<(PipelineFile, Option<Failure>)>> {
    let patterns = PathPatterns::new(&request.patterns)?;
    let paths: Vec<&String> = tracked.iter().filter(|path| patterns.fit(path)).collect();
    if paths.len() > MOST_FILES {
        return Err(Failure::new(
            Code::InvalidProject,
            format!("more than {MOST_FILES} files fit `pipelines`"),
            "narrow the patterns",
        )
        .into());
    }
    let text_of = |path: &Path| {
        // A link could lead to the runner's own files.
        let file = path.canonicalize()?;
        anyhow::ensure!(
            file.starts_with(top) && !file.starts_with(top.join(".git")),
            "it is a link that leaves the repository"
        );
        anyhow::ensure!(
            file.metadata()?.len() <= SIZE_LIMIT as u64,
            "it is larger than 1 MiB"
        );
        Ok(utf8::decode("it", &fs::read(file)?)?.to_owned())
    };
    let templates = Templates::under(top);
    let read = |path: &String| {
        let text = text_of(&top.join(path)).map(|text| templates.add_to(text));
        let failure = text.as_ref().err().map(|error| {
            Failure::new(
                Code::InvalidPipeline,
                error.to_string(),
                "save it as YAML in UTF-8",
            )
        });
        (
            PipelineFile {
                path: Some(path.clone()),
                text: text.unwrap_or_default(),
            },
            failure,
        )
    };
    let files = paths.into_iter().map(read);
    Ok(files
        .filter(|(file, _)| !harness::is_accessory(&file.text))
        .collect())
}

fn scan_checkout(
    request: &ScanRequest,
    top: &Path,
    environment: &Environment,
    files: Vec<(PipelineFile, Option<Failure>)>,
    changes: &Changes,
) -> Result<ScanResult> {
    let of_git = |source: &Source| {
        let Source::Git {
            url,
            reference,
            connector,
        } = source
        else {
            return None;
        };
        let url = match connector {
            Some(name) => within(request.connectors.get(name)?, url).ok()?,
            None => url.clone(),
        };
        let follows = *reference == GitReference::Branch(request.branch.clone())
            || *reference == GitReference::DefaultBranch && request.is_default_branch;
        (follows && is_same_repository(&url, &request.url)).then(|| top.to_owned())
    };
    let terragrunt = || match request.terragrunt {
        Some(_) => Ok(environment
            .command(Path::new(terragrunt::NAME), top)
            .into_std()),
        None => Err(anyhow!(TerragruntNeeded)),
    };
    let tree = Tree {
        of_git: &of_git,
        top_of: &|_| top.to_owned(),
        terragrunt: &terragrunt,
    };

    let mut scanned = ScanResult::default();
    let given: Vec<_> = request
        .given
        .iter()
        .map(|file| (file.clone(), None))
        .collect();
    // What is given is what is in force, so its reads go over those of the files.
    for (group, into) in [(files, &mut scanned.files), (given, &mut scanned.given)] {
        let pipelines: Vec<Pipeline<'_>> = group
            .iter()
            .map(|(file, _)| Pipeline {
                text: &file.text,
                folder: file
                    .path
                    .as_ref()
                    .map(|path| top.join(path).with_file_name("")),
            })
            .collect();
        let results = source_scan(&tree, &pipelines)?;
        for ((file, failure), result) in group.into_iter().zip(results) {
            let inside = |(id, paths): (ProvisionerId, BTreeSet<PathBuf>)| {
                let paths = paths.iter().filter(|path| path.starts_with(top));
                (id, paths.map(|path| relative(path, top)).collect())
            };
            scanned.reads.extend(result.reads.into_iter().map(inside));
            scanned.unread.extend(result.unread.into_iter().map(inside));
            into.push(ScannedFile {
                file,
                source_scan: failure.map_or(Ok(result.source_scan), Err),
            });
        }
    }
    for question in &request.questions {
        let found = scanned.reads.get(&question.provisioner);
        // A plan that cannot tell what it reads names the top, and the scan knows better.
        let known = question
            .paths
            .iter()
            .filter(|path| found.is_none() || !path.is_empty());
        let paths: Vec<String> = known.chain(found.into_iter().flatten()).cloned().collect();
        let unread = scanned.unread.get(&question.provisioner);
        let is_affected = |changed| reads_any(&paths, without(changed, unread));
        scanned
            .answers
            .push(changes.get(&question.since).is_none_or(is_affected));
    }
    Ok(scanned)
}
