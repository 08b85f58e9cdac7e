//! Previews a pull request, and keeps its one comment and its statuses up to date. Both work from how things are
//! now, and one dispatcher at a time, so the order of webhooks and of runs does not matter.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use plangate_api::{RunView, review};
use plangate_base::{Code, Failure, PipelineName, Span};
use plangate_pipeline::{branch::Branch, git_host::PullRequestKey};
use plangate_run::{
    intent::{Cause, Intent},
    outbox::{Later, Work},
    status::Status,
    thread::{Preview, Thread},
};
use plangate_runner::now;
use plangate_spec::adjust::Options;

use super::{pushes::followers, start};
use crate::{
    connectors::git_host::{CommitState, GitHost},
    services::{
        caller::Caller,
        control::{Control, random_hex},
        errors::refusal,
        outbox::LIFE,
        views::full_view,
    },
};

/// Runs `work` on the thread with no other dispatcher at it, and keeps what it changed even if it then fails.
async fn alone<T>(
    control: &Control,
    key: &PullRequestKey,
    work: impl AsyncFnOnce(&mut Thread) -> Result<T>,
) -> Result<T> {
    let (nonce, until) = (random_hex()[..16].to_owned(), now() + LIFE);
    let blank = Thread {
        key: key.clone(),
        busy_until: None,
        nonce,
        comment: None,
        head: String::new(),
        previews: BTreeMap::new(),
        touched_at: now(),
    };
    for _ in 0..20 {
        let take = |thread: &mut Thread| {
            thread.busy_until.take_if(|until| *until < now());
            Ok(*thread.busy_until.get_or_insert(until) == until)
        };
        if let (mut thread, true) = control.records.change(blank.clone(), take).await? {
            let result = work(&mut thread).await;
            let thread = Thread {
                busy_until: None,
                touched_at: now(),
                ..thread
            };
            control
                .records
                .change(blank, |stored| {
                    Ok(std::mem::replace(stored, thread.clone()))
                })
                .await?;
            return result;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Err(Later(Span::seconds(10)).into())
}

pub async fn preview(control: &'static Control, key: &PullRequestKey) -> Result<Vec<Work>> {
    alone(control, key, async |thread| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let git_host = GitHost::open(control, &caller.configured, &key.repository).await?;
        let request = git_host.pull_request(key.number).await?;
        if request.open && request.head != thread.head {
            let reason = Failure::new(
                Code::Cancelled,
                "the pull request has a newer commit",
                "its preview takes this one's place",
            );
            for run in thread
                .previews
                .values()
                .filter_map(|preview| preview.run.clone().ok()?)
                .collect::<Vec<_>>()
            {
                control.cancel(&run, &reason).await?;
            }
            (thread.head, thread.previews) = (request.head.clone(), BTreeMap::new());
        }
        let branch = Branch {
            project: caller.project(),
            repository: &key.repository,
            name: &request.base,
        };
        let mut pipelines =
            followers(&caller, &branch, |triggers| triggers.pull_request.is_some()).await?;
        pipelines.retain(|follower| {
            request.open
                && (follower.entry.triggers.forks || !request.fork)
                && !thread.previews.contains_key(&follower.entry.name)
        });
        let changed = if pipelines.is_empty() {
            None
        } else {
            git_host.changed_files(key.number).await?
        };
        for follower in pipelines {
            let (provisioners, pipeline) = (
                follower.touched(&branch, changed.as_ref()),
                follower.entry.name,
            );
            let run = if provisioners.is_empty() {
                Ok(None)
            } else {
                let cause = Cause::PullRequest {
                    pull_request: key.clone(),
                    base: request.base.clone(),
                    commit: request.head.clone(),
                    provisioners,
                };
                // A commit that comes back after a force-push is planned afresh.
                let once = format!(
                    "{} {cause:?} {pipeline} {}",
                    thread.nonce, thread.touched_at.0
                );
                let intent = Intent::Run {
                    pipeline: pipeline.clone(),
                    options: Options {
                        preview: true,
                        ..Options::default()
                    },
                    cause: Some(cause.into()),
                    definition: None,
                };
                refusal(
                    start(
                        control,
                        &once,
                        intent,
                        &format!("{}:{}", git_host.host.name(), request.author),
                    )
                    .await,
                )?
                .map(|run| Some(run.id))
            };
            thread
                .previews
                .insert(pipeline, Preview { run, posted: None });
        }
        Ok(Vec::from_iter(
            (request.open && !thread.previews.is_empty()).then(|| Work::Report(key.clone())),
        ))
    })
    .await
}

fn verdict(preview: &Preview, view: Option<&RunView>) -> (CommitState, String) {
    let Some(RunView { line, plans, .. }) = view else {
        return match &preview.run {
            Ok(_) => (
                CommitState::Success,
                "Nothing that it plans has changed".to_owned(),
            ),
            Err(failure) => (
                CommitState::Failure,
                format!("It could not start: {}", failure.code),
            ),
        };
    };
    let each = plans
        .iter()
        .map(|plan| format!("{}: {}", plan.provisioner, review::headline(plan)));
    match (line.status, &line.error) {
        (Status::Succeeded, _) => (CommitState::Success, each.collect::<Vec<_>>().join("; ")),
        (status, Some(error)) if status.has_ended() => (
            CommitState::Failure,
            format!("The preview {status}: {}", error.code),
        ),
        _ => (CommitState::Pending, "Planning".to_owned()),
    }
}

pub async fn report(control: &'static Control, key: &PullRequestKey) -> Result<()> {
    alone(control, key, async |thread| {
        let git_host =
            GitHost::open(control, &*control.configured().await?, &key.repository).await?;
        let mut views = BTreeMap::<PipelineName, RunView>::new();
        for (name, run) in thread
            .previews
            .iter()
            .filter_map(|(name, preview)| Some((name.clone(), preview.run.clone().ok()??)))
            .collect::<Vec<_>>()
        {
            views.insert(name, full_view(control, &run).await?);
        }
        let marker = format!("<!-- plangate {} -->", thread.nonce);
        let mut body = format!("{marker}\n## plangate preview of {}\n\n", thread.head);
        let room = (git_host.host.comment_limit() - 200) / views.len().max(1) - 1;
        let parts = views.values().map(|view| {
            review::markdown(
                view,
                control.settings.page_of(&view.line.id).as_deref(),
                room,
            )
        });
        body += &if views.is_empty() {
            "Nothing is planned for this commit.".to_owned()
        } else {
            parts.collect::<Vec<_>>().join("\n")
        };
        if thread.comment.is_none() && !views.is_empty() {
            thread.comment = git_host.find_comment(key.number, &marker).await?;
        }
        if thread.comment.is_some() || !views.is_empty() {
            thread.comment = git_host.comment(key.number, thread.comment, &body).await?;
        }
        for (name, preview) in thread.previews.iter_mut().collect::<Vec<_>>() {
            let (commit_state, description) = verdict(preview, views.get(name));
            if preview.posted.as_ref() != Some(&description) {
                let url = views
                    .get(name)
                    .and_then(|view| control.settings.page_of(&view.line.id));
                git_host
                    .status(
                        key.number,
                        &thread.head,
                        &format!("plangate/{name}"),
                        commit_state,
                        &description,
                        url,
                    )
                    .await?;
                preview.posted = Some(description);
            }
        }
        Ok(())
    })
    .await
}
