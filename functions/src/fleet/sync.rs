//! Brings the register in line with the pipeline files of a repository.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::review::comment::CommitState;
use plangate_base::{
    Code, Digest, Failure, PipelineName, ProvisionerId,
    text::{list, shorten},
};
use plangate_fleet::registry::{
    registration::Registration,
    repository::{FileProblem, MOST_LISTED, Synced},
};
use plangate_pipeline::{
    branch::Branch,
    definition::Definition,
    file,
    project::{PipelineRepository, Topic},
    source_scan::{ScanResult, ScannedFile},
};
use plangate_run::records::{notice::Notice, outbox::MessageKind, scan::ScanReason};
use plangate_store::schema::Key;
use serde_json::json;

use super::triggered_pipelines::TriggeredPipeline;
use crate::{
    access::caller::Caller,
    connectors::git_host::{CommitStatus, GitHost},
    control::{Control, errors::refusal, transaction::Transaction},
    provisioners::outputs::AT_ONCE,
    registry::{definitions::definition, register},
};

pub fn blank(repository: &str) -> Synced {
    Synced {
        repository: repository.to_owned(),
        ..Synced::default()
    }
}

pub fn definition_of(
    name: &str,
    entry: &PipelineRepository,
    scanned: &ScannedFile,
) -> Result<Definition, Failure> {
    Ok(Definition {
        text: scanned.file.text.clone(),
        uploads: BTreeMap::new(),
        source_scan: scanned.source_scan.clone()?,
        origin: Some(entry.origin(name, scanned.file.path.as_deref().unwrap_or_default())),
    })
}

/// How often `sync` has asked for each of the branch's entries. A scan that begins after this answers those.
pub async fn asked(control: &Control, branch: &Branch<'_>) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for (name, _) in branch.entries().collect::<Vec<_>>() {
        counts.push(control.records.get_or(blank(name)).await?.asked);
    }
    Ok(counts)
}

/// Registers all that a scan has found. `by_hand` are the pipelines that it was given. Returns what people are to be told.
pub async fn take_all(
    caller: &Caller,
    branch: &Branch<'_>,
    reason: &ScanReason,
    asked: Vec<u32>,
    scanned: Result<&ScanResult, &Failure>,
    by_hand: Vec<&TriggeredPipeline>,
) -> Result<Vec<MessageKind>> {
    let mut notices = Vec::new();
    for ((name, entry), asked) in branch.entries().zip(asked).collect::<Vec<_>>() {
        let commit_before = caller
            .control
            .records
            .get_or(blank(name))
            .await?
            .commit
            .clone();
        notices.extend(take(caller, name, entry, asked, scanned).await?);
        let pushed = match (reason, scanned) {
            (ScanReason::Webhook { commit, .. }, _) => Some(commit),
            (ScanReason::Poll { .. }, Ok(scanned))
                if commit_before.as_ref() != Some(&scanned.commit) =>
            {
                Some(&scanned.commit)
            }
            _ => None,
        };
        if let Some(commit) = pushed.filter(|_| branch.repository.has_host()) {
            post_status(caller, branch, name, commit).await?;
        }
    }
    let Ok(ScanResult { given, moves, .. }) = scanned else {
        return Ok(notices);
    };
    for (triggered, file) in by_hand.into_iter().zip(given) {
        // What its owner has just registered may come from a working tree that is ahead of the branch.
        if triggered.entry.triggers.push.is_some()
            && *reason != ScanReason::Refresh
            && triggered.discovers_in(branch)
        {
            let outcome = refusal(rediscover(caller, &triggered.entry.name, file, moves).await)?;
            notices.extend(
                outcome.unwrap_or_else(|failure| Some(not_discovered(&triggered.entry, failure))),
            );
        }
    }
    Ok(notices)
}

fn not_discovered(entry: &Registration, failure: Failure) -> MessageKind {
    MessageKind::Announce(Notice {
        topic: Topic::Pipeline,
        pipeline: Some(entry.name.clone()),
        team: entry.team.clone(),
        run: None,
        title: format!("A push could not find the root modules of {}", entry.name),
        text: shorten(&failure.message, 2000),
        more: json!({"error": failure.bounded()}),
    })
}

/// Says on the commit whether its pipelines are in force.
async fn post_status(
    caller: &Caller,
    branch: &Branch<'_>,
    repository: &str,
    pushed: &str,
) -> Result<()> {
    let synced = caller
        .control
        .records
        .get_or(blank(repository))
        .await?
        .into_inner();
    let (state, words) = match synced.problems.first() {
        None => (
            CommitState::Success,
            "Its pipelines are in force".to_owned(),
        ),
        Some(problem) => (
            CommitState::Failure,
            format!(
                "The old pipeline stays in force. {}: {}",
                problem.file.as_deref().unwrap_or(repository),
                shorten(&problem.error.message, 100)
            ),
        ),
    };
    let status = CommitStatus {
        commit: synced.commit.as_deref().unwrap_or(pushed),
        pull_request: None,
        name: &format!("plangate/{repository}/pipelines"),
        state,
        description: &words,
        url: None,
    };
    let post = async {
        let git_host = GitHost::open(caller.control, &caller.configured, branch.repository).await?;
        git_host.post_status(&status).await
    };
    if let Err(error) = post.await {
        tracing::warn!("the commit gets no status: {error:#}");
    }
    Ok(())
}

/// `surveyed` may have the files of the branch's other entries too. Returns what people are to be told.
async fn take(
    caller: &Caller,
    name: &str,
    entry: &PipelineRepository,
    asked: u32,
    scanned: Result<&ScanResult, &Failure>,
) -> Result<Vec<MessageKind>> {
    let control = caller.control;
    let before = control.records.get_or(blank(name)).await?.into_inner();
    let mut synced = match scanned {
        Ok(scanned) => register_files(caller, name, entry, scanned).await?,
        Err(failure) => Synced {
            problems: vec![FileProblem {
                file: None,
                error: failure.clone(),
            }],
            left_behind: Vec::new(),
            ..before.clone()
        },
    };
    synced.problems.truncate(MOST_LISTED);
    synced
        .problems
        .iter_mut()
        .for_each(|problem| problem.error = problem.error.clone().bounded());
    synced.left_behind.truncate(10 * MOST_LISTED);
    let store = |stored: &mut Synced, _: &mut Transaction<'_>| {
        *stored = Synced {
            asked: stored.asked,
            answered: asked.max(stored.answered),
            at: Some(control.now()),
            ..synced.clone()
        };
        Ok(())
    };
    control.change(blank(name), store).await?;

    let notice = |title: String, text: String| {
        let more = json!({"repository": name, "commit": synced.commit});
        MessageKind::Announce(Notice {
            topic: Topic::Pipeline,
            pipeline: None,
            team: entry.team.clone(),
            run: None,
            title,
            text: shorten(&text, 2000),
            more,
        })
    };
    let mut notices = Vec::new();
    if !synced.problems.is_empty() && synced.problems != before.problems {
        let lines: Vec<String> = synced
            .problems
            .iter()
            .map(|problem| {
                format!(
                    "{}: {}",
                    problem.file.as_deref().unwrap_or(name),
                    problem.error
                )
            })
            .collect();
        notices.push(notice(
            format!("Pipelines of {name} cannot be read, so the old ones stay in force"),
            lines.join("\n"),
        ));
    }
    if !synced.left_behind.is_empty() {
        let (title, text) = gone_in_words(name, &synced.left_behind);
        notices.push(notice(title, text));
    }
    Ok(notices)
}

/// The title and the text of a notice that these have gone from a repository or a pipeline.
fn gone_in_words(from: &str, left_behind: &[ProvisionerId]) -> (String, String) {
    (
        format!("Provisioners have gone from {from}, and their states are left behind"),
        format!(
            "Nothing was destroyed. Rename, destroy or forget each of: {}",
            list(left_behind)
        ),
    )
}

async fn register_files(
    caller: &Caller,
    name: &str,
    entry: &PipelineRepository,
    scanned: &ScanResult,
) -> Result<Synced> {
    let mut synced = Synced {
        commit: Some(scanned.commit.clone()),
        ..blank(name)
    };
    let mut valid = BTreeMap::<PipelineName, (String, Definition)>::new();
    let patterns = entry.patterns()?;
    for file in &scanned.files {
        let Some(path) = file.file.path.clone().filter(|path| patterns.fit(path)) else {
            continue;
        };
        let checked = definition_of(name, entry, file).and_then(|definition| {
            Ok((
                file::check_definition(&definition)?.pipeline.name,
                definition,
            ))
        });
        let error = match checked {
            Ok((pipeline, _)) if let Some((other, _)) = valid.get(&pipeline) => Failure::new(
                Code::InvalidPipeline,
                format!("{other} names the pipeline `{pipeline}` too"),
                "give each its own `name`",
            ),
            Ok((pipeline, definition)) => {
                valid.insert(pipeline, (path, definition));
                continue;
            }
            Err(failure) => failure,
        };
        synced.problems.push(FileProblem {
            file: Some(path),
            error,
        });
    }
    // These go first, since another file may be taking over their identifiers. A file that is invalid may be one of them, moved.
    let is_all_read = synced.problems.is_empty();
    let mut unchanged = Vec::new();
    for existing in register::registered(caller.control, name)
        .await?
        .into_values()
    {
        if let Some((_, new)) = valid.get_mut(&existing.name)
            && !new.source_scan.found.is_empty()
        {
            let before = definition(caller.control, &existing).await?.source_scan;
            (new.source_scan).follow_moves(&before, existing.name.as_str(), &scanned.moves);
        }
        match valid.get(&existing.name) {
            Some((_, definition)) if is_in_force(&existing, entry, definition)? => {
                valid.remove(&existing.name);
                unchanged.push(existing);
            }
            None if is_all_read => {
                let (_, left_behind) =
                    register::unregister(caller, &existing.name, Some(name)).await?;
                synced.left_behind.extend(left_behind);
            }
            _ => {}
        }
    }
    let moves: Vec<_> = (unchanged.iter())
        .map(|existing| move_to_commit(caller.control, existing, &scanned.commit))
        .collect();
    stream::iter(moves)
        .buffer_unordered(AT_ONCE)
        .try_collect::<()>()
        .await?;
    let mut taken = BTreeSet::new();
    for existing in unchanged {
        taken.extend(existing.provisioners);
        synced.pipelines.push(existing.name);
    }
    // An identifier that moves between two files is free only once the one that had it has been read.
    let mut waiting = Vec::from_iter(valid);
    for is_last_try in [false, true] {
        for (pipeline, (path, definition)) in std::mem::take(&mut waiting) {
            match refusal(put(caller, &pipeline, &definition, &scanned.commit).await)? {
                Ok((registered, left_behind)) => {
                    taken.extend(registered.provisioners);
                    synced.left_behind.extend(left_behind);
                    synced.pipelines.push(pipeline);
                }
                Err(error) if error.code == Code::ProvisionerTaken && !is_last_try => {
                    waiting.push((pipeline, (path, definition)));
                }
                Err(error) => synced.problems.push(FileProblem {
                    file: Some(path),
                    error,
                }),
            }
        }
    }
    synced.left_behind.retain(|id| !taken.contains(id));
    synced.pipelines.sort();
    Ok(synced)
}

/// Every push reads its repository's pipelines, and few change any.
fn is_in_force(
    existing: &Registration,
    entry: &PipelineRepository,
    definition: &Definition,
) -> Result<bool> {
    Ok(existing.team == entry.team
        && existing.definition == Digest::of(serde_json::to_vec(definition)?))
}

/// For a pipeline that is the same at `commit`.
async fn move_to_commit(control: &Control, existing: &Registration, commit: &str) -> Result<()> {
    let move_on = |entry: &mut Registration| {
        if entry.definition == existing.definition {
            entry.commit = Some(commit.to_owned());
        }
    };
    control
        .update(Key::pipeline(&existing.name), move_on)
        .await
        .map(drop)
}

async fn put(
    caller: &Caller,
    pipeline: &PipelineName,
    definition: &Definition,
    commit: &str,
) -> Result<(Registration, Vec<ProvisionerId>)> {
    let (mut fresh, provisioners) = register::store(caller, pipeline, definition).await?;
    fresh.commit = Some(commit.to_owned());
    register::put(caller, fresh, &provisioners).await
}

/// A pipeline that was registered by hand, and that discovers its root modules in a branch, takes in what is there now.
/// Returns what people are to be told.
async fn rediscover(
    caller: &Caller,
    name: &PipelineName,
    scanned: &ScannedFile,
    moves: &BTreeMap<String, String>,
) -> Result<Option<MessageKind>> {
    let records = &caller.control.records;
    let Some(entry) = records.get::<Registration>(Key::pipeline(name)).await? else {
        return Ok(None);
    };
    let existing = definition(caller.control, &entry).await?;
    let mut source_scan = scanned.source_scan.clone()?;
    source_scan.follow_moves(&existing.source_scan, name.as_str(), moves);
    if existing.text != scanned.file.text || existing.source_scan == source_scan {
        return Ok(None);
    }
    let definition = Definition {
        source_scan,
        ..existing
    };
    let (fresh, provisioners) = register::store(caller, name, &definition).await?;
    let (entry, left_behind) = register::put(caller, fresh, &provisioners).await?;
    if left_behind.is_empty() {
        return Ok(None);
    }
    let (title, text) = gone_in_words(name.as_str(), &left_behind);
    Ok(Some(MessageKind::Announce(Notice {
        topic: Topic::Pipeline,
        pipeline: Some(entry.name),
        team: entry.team,
        run: None,
        title,
        text: shorten(&text, 2000),
        more: json!({}),
    })))
}
