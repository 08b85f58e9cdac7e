//! A runner's scan of one commit of a repository.

mod catalogs;
mod history;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use plangate_base::{
    Code, Failure, ProvisionerId,
    pattern::PathPatterns,
    urls::{is_same_repository, within},
    utf8,
};
use plangate_pipeline::{
    git_host::is_commit,
    import::harness,
    source_scan::{Distance, Merge, ScanReply, ScanResult, ScannedFile},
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

use self::history::Changes;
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
        Ok(scanned) => ScanReply::Done(Box::new(scanned)),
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
    let last = git.find(&branch, true).await?;
    let (commit, merge, before) = match &request.commit {
        Some(head) => (
            head.clone(),
            history::check_out_merged(&git, &last, head).await?,
            Some(&last),
        ),
        None => {
            git.run(&["checkout", "--quiet", "--detach", &last]).await?;
            (last.clone(), Merge::Unknown, request.last_scanned.as_ref())
        }
    };
    let headline = history::headline(&git, &commit).await?;
    git.submodules().await?;
    let changes = history::changes(&git, &request, &commit).await?;
    let recent = match request.commit.is_none() && changes.values().any(|files| !files.is_empty()) {
        true => history::recent_commits(&git, &commit, &changes).await,
        false => Vec::new(),
    };
    let moves = match before.filter(|before| is_commit(before) && **before != commit) {
        Some(before) => history::moved_folders(&git, before).await,
        None => Default::default(),
    };
    let tracked = git
        .lines(&["-c", "core.quotePath=false", "ls-files"])
        .await?;
    let has_stacks = tracked
        .iter()
        .any(|file| file.ends_with(terragrunt::STACK_FILE));
    let catalogs = match has_stacks && request.terragrunt.is_some() {
        true => catalogs::fetch(&git, folders, &last).await?,
        false => BTreeSet::new(),
    };
    // Terragrunt runs the repository's commands.
    drop(keys);
    catalogs::serve(&git, folders, &catalogs).await?;

    let files = pipeline_files(&request, &top, &tracked)?;
    let scan_checkout =
        move || scan_checkout(&request, &top, &environment, files, &changes, &recent);
    let scanned = ScanResult {
        commit,
        headline,
        merge,
        moves,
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
    recent: &[(String, Vec<String>)],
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
            scanned.gaps.extend(result.gaps);
            into.push(ScannedFile {
                file,
                source_scan: failure.map_or(Ok(result.source_scan), Err),
            });
        }
    }
    for question in &request.questions {
        let reads = scanned.reads_of(
            &question.provisioner,
            &question.paths,
            question.opened.as_ref(),
        );
        let is_affected = |changed| reads.include_any(changed);
        let has_changed = changes.get(&question.since).is_none_or(is_affected);
        scanned.answers.push(has_changed);
        let back = recent
            .iter()
            .position(|(commit, _)| *commit == question.since);
        if let Some(back) = back.filter(|_| has_changed) {
            let touching = recent[..back]
                .iter()
                .filter(|(_, files)| reads.include_any(files));
            scanned.distances.push(Distance {
                provisioner: question.provisioner.clone(),
                since: question.since.clone(),
                commits: touching.count() as u32,
            });
        }
    }
    Ok(scanned)
}
