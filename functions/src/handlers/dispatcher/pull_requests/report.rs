//! Keeps a pull request's one comment and its statuses up to date.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_api::review::comment::{Comment, CommitState, Occasion, PreviewView, ProgressView};
use plangate_base::{PipelineName, ProvisionerId, RunId, Time, text::list};
use plangate_fleet::{
    provisioner::Provisioner,
    pull_request::{Preview, Previews, PullRequestState},
};
use plangate_pipeline::source_scan::Merge;

use crate::{
    connectors::git_host::{CommitStatus, GitHost},
    control::Control,
    runs::views::{full_view, view},
};

pub async fn preview_view(
    control: &Control,
    pipeline: &PipelineName,
    preview: &Preview,
    with_summaries: bool,
) -> Result<PreviewView> {
    let mut runs = Vec::new();
    for run in preview.current_runs() {
        runs.push(match with_summaries {
            true => full_view(control, &run).await?,
            false => view(control, &run).await?,
        });
    }
    Ok(PreviewView::new(
        pipeline.clone(),
        preview.run.clone().err(),
        runs,
    ))
}

async fn preview_views(
    control: &Control,
    previews: &Previews,
    with_summaries: bool,
) -> Result<Vec<PreviewView>> {
    let mut views = Vec::new();
    for (pipeline, preview) in previews {
        views.push(preview_view(control, pipeline, preview, with_summaries).await?);
    }
    Ok(views)
}

/// Those after the merge, those before it, and then the rollbacks.
async fn progress_views(control: &Control, state: &PullRequestState) -> Result<Vec<ProgressView>> {
    let mut all = Vec::new();
    all.extend(
        state
            .merges
            .values()
            .map(|followed| (Occasion::AfterMerge, &followed.run)),
    );
    all.extend(
        state
            .applies
            .values()
            .map(|followed| (Occasion::BeforeMerge, &followed.run)),
    );
    all.extend(state.rollbacks.iter().map(|run| (Occasion::Closed, run)));
    let mut progress = Vec::new();
    for (occasion, run) in all {
        progress.push(ProgressView {
            occasion,
            run: view(control, run).await?,
        });
    }
    Ok(progress)
}

/// What was planned if not the bare commit, and who holds what.
async fn notes(
    control: &Control,
    state: &PullRequestState,
    previews: &[PreviewView],
) -> Result<Vec<String>> {
    let base = state.base.as_deref().unwrap_or("its branch");
    let runs = || previews.iter().flat_map(|preview| &preview.runs);
    let mut notes = Vec::from_iter(match &state.merge {
        Merge::Behind(commit) => Some(format!(
            "It is behind {base}, so it is planned as merged with {commit}."
        )),
        Merge::Unknown if runs().next().is_some() => Some(format!(
            "! It could not be compared with {base}. If it is behind, these plans undo what it lacks."
        )),
        _ => None,
    });
    // When the last plan of each was begun.
    let mut planned = BTreeMap::<ProvisionerId, Time>::new();
    for run in runs() {
        let own = run.plans.iter().filter(|plan| plan.downstream_of.is_none());
        planned.extend(own.map(|plan| (plan.provisioner.clone(), run.line.created_at)));
    }
    let ids: BTreeSet<ProvisionerId> = state
        .may_hold
        .iter()
        .chain(planned.keys())
        .cloned()
        .collect();
    let records = control.provisioners(Vec::from_iter(ids)).await?;
    let is_outdated = |record: &&Provisioner| {
        let is_own_doing = record.hold_of(&state.key).is_some() || !state.merges.is_empty();
        !state.is_closed
            && !is_own_doing
            && planned
                .get(&record.id)
                .is_some_and(|at| record.changed_at > Some(*at))
    };
    let outdated: Vec<&ProvisionerId> = records
        .iter()
        .filter(is_outdated)
        .map(|record| &record.id)
        .take(50)
        .collect();
    notes.extend((!outdated.is_empty()).then(|| {
        format!("! These plans are out of date, since a run has changed {}. Comment `plangate plan` for new ones.", list(outdated))
    }));
    let held_back = control
        .provisioners(Vec::from_iter(state.held_back.clone()))
        .await?;
    notes.extend(state.held_back_notes(&held_back));
    let mut by_holder = BTreeMap::<String, Vec<ProvisionerId>>::new();
    for record in records {
        let holder = match &record.held_by {
            Some(_) if record.hold_of(&state.key).is_some() => {
                "Held by this pull request, until it is merged, or closed and rolled back"
                    .to_owned()
            }
            Some(hold) => format!(
                "! Held by {}, which {} has applied; these plans may undo it",
                hold.pull_request, hold.by
            ),
            None => continue,
        };
        by_holder.entry(holder).or_default().push(record.id);
    }
    notes.extend(
        by_holder
            .into_iter()
            .map(|(holder, ids)| format!("{holder}: {}", list(ids.iter().take(50)))),
    );
    notes.extend(state.rollback_refused.iter().map(|failure| {
        format!("! Its rollback could not start, and is tried each hour: {failure}")
    }));
    Ok(notes)
}

pub async fn post(control: &'static Control, state: &mut PullRequestState) -> Result<()> {
    let git_host = GitHost::open(
        control,
        &*control.configured().await?,
        &state.key.repository,
    )
    .await?;
    let previews = preview_views(control, &state.previews, true).await?;
    let progress = progress_views(control, state).await?;
    let number = state.key.number;

    let edits = state.edits.as_deref().unwrap_or_default();
    let has_previews = previews
        .iter()
        .any(|preview| !preview.runs.is_empty() || preview.failure.is_some());
    if state.comment.is_some()
        || has_previews
        || !edits.is_empty()
        || !progress.is_empty()
        || !state.held_back.is_empty()
    {
        let notes = notes(control, state, &previews).await?;
        let comment = Comment {
            head: &state.head,
            notes: &notes,
            edits,
            previews: &previews,
            progress: &progress,
            page_of: &|run| control.settings.page_of(run),
            can_fold: git_host.can_fold(),
        };
        let marker = git_host.marker(&state.nonce);
        let text = format!(
            "{marker}\n\n{}",
            comment.markdown(git_host.comment_limit() - 200)
        );
        if state.comment.is_none() {
            state.comment = git_host.find_comment(number, &marker).await?;
        }
        state.comment = Some(git_host.comment(number, state.comment, &text).await?);
    }

    let poster = Poster { control, git_host };
    poster
        .of_previews(&state.head, Some(number), &mut state.previews, &previews)
        .await?;
    if let Some((commit, queued)) = &mut state.queued {
        let views = preview_views(control, queued, false).await?;
        poster.of_previews(commit, None, queued, &views).await?;
    }
    let followed: Vec<_> = state.merges.iter_mut().chain(&mut state.applies).collect();
    for ((pipeline, followed), view) in followed.into_iter().zip(&progress) {
        let place = StatusTarget {
            name: format!("plangate/{pipeline}/apply"),
            commit: &followed.commit,
            pull_request: (view.occasion == Occasion::BeforeMerge).then_some(number),
        };
        poster
            .post(
                place,
                Some(&followed.run),
                view.status(),
                &mut followed.posted,
            )
            .await?;
    }
    Ok(())
}

struct Poster {
    control: &'static Control,
    git_host: GitHost,
}

/// Where a status goes.
struct StatusTarget<'a> {
    name: String,
    commit: &'a str,
    pull_request: Option<u64>,
}

impl Poster {
    async fn of_previews(
        &self,
        commit: &str,
        pull_request: Option<u64>,
        previews: &mut Previews,
        views: &[PreviewView],
    ) -> Result<()> {
        for (preview, view) in previews.values_mut().zip(views) {
            let place = StatusTarget {
                name: format!("plangate/{}", view.pipeline),
                commit,
                pull_request,
            };
            let run = preview.last_run().cloned();
            self.post(place, run.as_ref(), view.status(), &mut preview.posted)
                .await?;
        }
        Ok(())
    }

    /// Unless it is what was `posted` last.
    async fn post(
        &self,
        place: StatusTarget<'_>,
        run: Option<&RunId>,
        (commit_state, description): (CommitState, String),
        posted: &mut Option<String>,
    ) -> Result<()> {
        let status = CommitStatus {
            commit: place.commit,
            pull_request: place.pull_request,
            name: &place.name,
            state: commit_state,
            description: &description,
            url: run.and_then(|run| self.control.settings.page_of(run)),
        };
        let description = Some(status.short_description());
        if *posted != description && self.git_host.post_status(&status).await? {
            *posted = description;
        }
        Ok(())
    }
}
