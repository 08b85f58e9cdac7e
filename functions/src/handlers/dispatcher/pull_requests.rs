//! Previews a pull request, and keeps its one comment and its statuses up to date. Both work from how things are
//! now, and one dispatcher at a time, so the order of webhooks and of runs does not matter.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use plangate_api::{RunView, review};
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, Span};
use plangate_pipeline::{
    branch::Branch, definition::Definition, git_host::PullRequestKey, survey::Surveyed,
};
use plangate_run::{
    intent::{Cause, Intent, WorkingTree},
    outbox::{Later, Work},
    status::Status,
    thread::{Preview, Thread},
};
use plangate_runner::now;
use plangate_spec::adjust::Options;

use super::{
    edits,
    followers::{Follower, followers, wanted},
    start,
};
use crate::{
    connectors::git_host::{CommitState, CommitStatus, GitHost, with_default_branch},
    services::{
        caller::Caller,
        control::{Control, random_hex},
        errors::refusal,
        outbox::LIFE,
        pipelines::with_defaults,
        register::store_for_preview,
        surveys::Wanted,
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
        edits: None,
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
    let key = &PullRequestKey {
        repository: with_default_branch(control, &key.repository).await?,
        number: key.number,
    };
    alone(control, key, async |thread| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let git_host = GitHost::open(control, &caller.configured, &key.repository).await?;
        let Some(request) = git_host.pull_request(key.number).await? else {
            return Ok(Vec::new());
        };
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
                for part in control.parts(&run).await? {
                    control.cancel(&part.id, &reason).await?;
                }
            }
            thread.edits = None;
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
        // A survey may run the fork's own commands, and only a pipeline can allow that.
        let shows_edits = request.open
            && thread.edits.is_none()
            && branch.entries().next().is_some()
            && (!request.fork || !pipelines.is_empty());
        let (mut changed, mut surveyed) = (None, None);
        if let Some(wanted) =
            wanted(&branch, &pipelines).filter(|_| shows_edits || !pipelines.is_empty())
        {
            changed = git_host.changed_files(&request).await?;
            let wanted = Wanted {
                commit: Some(request.head.clone()),
                given: pipelines.iter().map(Follower::file).collect(),
                ..wanted
            };
            match refusal(control.survey(&caller.configured, wanted).await)? {
                Ok(found) => surveyed = Some(found),
                Err(failure) if shows_edits => thread.edits = Some(edits::unreadable(&failure)),
                Err(failure) => tracing::warn!("going by what the live revisions read: {failure}"),
            }
        }
        if let Some(surveyed) = surveyed.as_ref().filter(|_| shows_edits) {
            thread.edits =
                Some(edits::describe(&caller, &branch, surveyed, changed.as_ref()).await?);
        }
        for (index, follower) in pipelines.into_iter().enumerate() {
            let pipeline = follower.entry.name.clone();
            let own = surveyed.as_ref().map(|all| (all, index));
            let found = touched(&caller, &branch, &follower, own, changed.as_ref()).await;
            let (provisioners, definition) = match refusal(found)? {
                Ok(found) => found,
                Err(failure) => {
                    thread.previews.insert(
                        pipeline,
                        Preview {
                            run: Err(failure.bounded()),
                            posted: None,
                        },
                    );
                    continue;
                }
            };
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
                let options = Options {
                    preview: true,
                    ..Options::default()
                };
                let tree = definition.map(|_| WorkingTree {
                    registered_file: true,
                    ..WorkingTree::default()
                });
                let intent = Intent::run(pipeline.clone(), options, Some(cause), None)
                    .of_definition(definition, tree);
                refusal(start(control, &once, intent, &git_host.account(&request.author)).await)?
                    .map(|run| Some(run.id))
            };
            thread
                .previews
                .insert(pipeline, Preview { run, posted: None });
        }
        Ok(Vec::from_iter(
            (request.open && (!thread.previews.is_empty() || shows_edits))
                .then(|| Work::Report(key.clone())),
        ))
    })
    .await
}

/// The provisioners that read any of the `changed` files. If the commit has other root modules or other dependencies than
/// the branch, also the definition that has those. `surveyed` comes with the pipeline's place in it.
async fn touched(
    caller: &Caller,
    branch: &Branch<'_>,
    follower: &Follower,
    surveyed: Option<(&Surveyed, usize)>,
    changed: Option<&BTreeSet<String>>,
) -> Result<(BTreeSet<ProvisionerId>, Option<Digest>)> {
    let mut reached: BTreeMap<ProvisionerId, Vec<String>> = follower
        .records
        .values()
        .filter_map(|record| Some((record.id.clone(), record.paths.clone()?)))
        .collect();
    let (mut spec, mut digest) = (follower.spec.clone(), None);
    if let Some((surveyed, index)) = surveyed {
        for (id, reads) in &surveyed.reads {
            let paths = reached.entry(id.clone()).or_default();
            // A plan that cannot tell what it reads names the top, and the survey knows better.
            paths.retain(|path| !path.is_empty());
            paths.extend(reads.clone());
        }
        let is_surveyed = follower.entry.origin.is_some() || follower.discovers_in(branch);
        if let Some(Ok(survey)) = surveyed
            .given
            .get(index)
            .map(|file| file.survey.clone())
            .filter(|survey| is_surveyed && survey.as_ref() != Ok(&follower.definition.survey))
        {
            let definition = Definition {
                survey,
                ..follower.definition.clone()
            };
            spec = with_defaults(caller, definition.clone())?;
            digest = Some(store_for_preview(caller.control, &follower.entry, definition).await?);
        }
    }
    let unread = surveyed
        .map(|(all, _)| all.unread.clone())
        .unwrap_or_default();
    let touched = branch
        .touched(&spec, &reached, &unread, changed)
        .into_iter();
    Ok((
        touched
            .filter_map(|(id, is_touched)| is_touched.then_some(id))
            .collect(),
        digest,
    ))
}

/// `views` are the parts of its run that have begun.
fn verdict(preview: &Preview, views: &[RunView]) -> (CommitState, String) {
    let unsuccessful = views
        .iter()
        .find(|view| view.line.status != Status::Succeeded);
    let Some(RunView {
        line, continued_by, ..
    }) = unsuccessful.or(views.last())
    else {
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
    let each = views
        .iter()
        .flat_map(|view| &view.plans)
        .map(|plan| format!("{}: {}", plan.provisioner, review::headline(plan)));
    match (line.status, &line.error) {
        (Status::Succeeded, _) if continued_by.is_none() => {
            (CommitState::Success, each.collect::<Vec<_>>().join("; "))
        }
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
        let mut views = BTreeMap::<PipelineName, Vec<RunView>>::new();
        for (name, run) in thread
            .previews
            .iter()
            .filter_map(|(name, preview)| Some((name.clone(), preview.run.clone().ok()??)))
            .collect::<Vec<_>>()
        {
            for part in control.parts(&run).await? {
                views
                    .entry(name.clone())
                    .or_default()
                    .push(full_view(control, &part.id).await?);
            }
        }
        let marker = git_host.marker(&thread.nonce);
        let mut body = format!("{marker}\n\n## plangate preview of {}\n\n", thread.head);
        let edits = thread.edits.as_deref().unwrap_or_default();
        body += edits;
        let has_news = !views.is_empty() || !edits.is_empty();
        let room = (git_host.comment_limit() - 200 - edits.len())
            / views.values().flatten().count().max(1)
            - 1;
        let parts = views.values().flatten().map(|view| {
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
        if thread.comment.is_none() && has_news {
            thread.comment = git_host.find_comment(key.number, &marker).await?;
        }
        if thread.comment.is_some() || has_news {
            thread.comment = Some(git_host.comment(key.number, thread.comment, &body).await?);
        }
        for (name, preview) in thread.previews.iter_mut().collect::<Vec<_>>() {
            let (commit_state, description) =
                verdict(preview, views.get(name).map_or(&[], Vec::as_slice));
            if preview.posted.as_ref() != Some(&description) {
                let url = views
                    .get(name)
                    .and_then(|parts| control.settings.page_of(&parts.first()?.line.id));
                let status = CommitStatus {
                    commit: &thread.head,
                    pull_request: Some(key.number),
                    name: &format!("plangate/{name}"),
                    state: commit_state,
                    description: &description,
                    url,
                };
                if git_host.post_status(&status).await? {
                    preview.posted = Some(description);
                }
            }
        }
        Ok(())
    })
    .await
}
