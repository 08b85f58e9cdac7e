//! Applies a pull request before it is merged, if all that this needs is there.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use plangate_api::review::comment::CommitState;
use plangate_base::{
    Code, Failure, ProvisionerId, StageId, Time,
    text::{list, suggest},
};
use plangate_fleet::{
    branch::compare::waits_across,
    provisioner::baseline::BaselineStatus,
    pull_request::{Followed, MOST_HELD, PullRequestState},
    reconciler::provisioners_in,
};
use plangate_pipeline::{project::Right, source_scan::Merge, triggers::OnPullRequest};
use plangate_run::records::intent::{Cause, Intent, Reviews};
use plangate_spec::adjust::Options;

use super::{hosted::HostedPullRequest, previews::merge_now, report::preview_view};
use crate::{
    access::caller::Caller,
    connectors::git_host::Protections,
    control::errors::refusal,
    fleet::triggered_pipelines::{TriggeredPipeline, triggered_pipelines},
    runs::start::{start_once, started_once},
};

pub struct Asked<'a> {
    pub commenter: &'a Caller,
    /// With none, all that was previewed.
    pub named: &'a BTreeSet<ProvisionerId>,
    pub at: Time,
    /// The same for every try of the command.
    pub once: &'a str,
}

fn refuse<T>(message: impl Into<String>, hint: impl Into<String>) -> Result<T> {
    Err(Failure::new(Code::Forbidden, message, hint).into())
}

/// Returns the answer to the command.
pub async fn start(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    asked: &Asked<'_>,
) -> Result<String> {
    let pipelines = allowed_pipelines(hosted, state).await?;
    // An earlier try of the command may have got that far.
    let started = started_before(hosted, &pipelines, asked).await?;
    if !started.is_empty() {
        return Ok(started.join("\n"));
    }
    let mut previewed = Vec::new();
    for triggered in &pipelines {
        previewed.push(previewed_by(hosted, state, triggered).await?);
    }
    let owed = still_to_apply(hosted, &pipelines, &previewed, asked)?;
    let chosen = if asked.named.is_empty() {
        &owed
    } else {
        asked.named
    };
    if chosen.is_empty() {
        return refuse(
            "nothing is previewed that has yet to be applied",
            "`plangate plan ID` previews any provisioner",
        );
    }
    let specs: Vec<_> = pipelines.iter().map(|triggered| &triggered.spec).collect();
    let waits = waits_across(&specs, &owed);

    // Nothing starts unless all of it may.
    let mut runs = Vec::new();
    for (triggered, previewed) in pipelines.iter().zip(&previewed) {
        let own = previewed & chosen;
        if !own.is_empty() {
            asked
                .commenter
                .require(triggered.entry.team.as_deref(), Right::Start)?;
            require_seen(hosted, state, triggered, asked.at).await?;
            let reviews = require_reviewed(hosted, triggered).await?;
            runs.push((
                triggered,
                stages_for(triggered, &own, &owed, &waits)?,
                reviews,
            ));
        }
    }
    if merge_now(hosted, &pipelines).await? != Merge::UpToDate {
        let message = format!(
            "the pull request does not contain the last commit of {}",
            hosted.request.base
        );
        return refuse(
            message,
            "merge that in or rebase, and have it reviewed again",
        );
    }

    let mut lines = Vec::new();
    for (triggered, stages, reviews) in runs
        .into_iter()
        .filter(|(_, stages, _)| !stages.is_empty())
        .collect::<Vec<_>>()
    {
        lines.push(
            match refusal(start_run(hosted, state, asked, triggered, stages, reviews).await)? {
                Ok(line) => line,
                Err(Failure { message, hint, .. }) => format!(
                    "Refused for {}: {message}\nhint: {hint}",
                    triggered.entry.name
                ),
            },
        );
    }
    let waiting = waits.iter().filter(|(id, _)| chosen.contains(id));
    lines.extend(waiting.map(|(id, before)| {
        format!(
            "{id} comes after {}: ask again once that is applied.",
            list(before)
        )
    }));
    Ok(lines.join("\n"))
}

/// A line of the answer for each run that this very command has started.
async fn started_before(
    hosted: &HostedPullRequest<'_>,
    pipelines: &[TriggeredPipeline],
    asked: &Asked<'_>,
) -> Result<Vec<String>> {
    let mut started = Vec::new();
    for TriggeredPipeline { entry, .. } in pipelines {
        let run = started_once(
            hosted.caller.control,
            &format!("{} {}", asked.once, entry.name),
        )
        .await?;
        started.extend(run.map(|run| {
            format!(
                "Run {run} applies it for {}. The comment with the plans follows it.",
                entry.name
            )
        }));
    }
    Ok(started)
}

/// Of the provisioners that are `previewed`, those that the command names or that are not applied yet.
fn still_to_apply(
    hosted: &HostedPullRequest<'_>,
    pipelines: &[TriggeredPipeline],
    previewed: &[BTreeSet<ProvisionerId>],
    asked: &Asked<'_>,
) -> Result<BTreeSet<ProvisionerId>> {
    let all: BTreeSet<ProvisionerId> = previewed.iter().flatten().cloned().collect();
    if let Some(unknown) = asked.named.difference(&all).next() {
        let hint = suggest(
            unknown.as_str(),
            "previewed provisioners",
            all.iter().take(50),
        );
        return refuse(
            format!("`{unknown}` has no preview that could be applied"),
            hint,
        );
    }
    let mut owed = all;
    owed.retain(|id| {
        asked.named.contains(id)
            || !pipelines
                .iter()
                .any(|triggered| is_applied(hosted, triggered, id))
    });
    Ok(owed)
}

async fn allowed_pipelines(
    hosted: &HostedPullRequest<'_>,
    state: &PullRequestState,
) -> Result<Vec<TriggeredPipeline>> {
    let (request, repository) = (&hosted.request, &hosted.key.repository);
    if !hosted
        .caller
        .project()
        .connector(&repository.connector)?
        .lets_apply_before_merge(repository)
    {
        let hint = format!(
            "merge it; or an admin lists {} under `apply_before_merge` of its connector",
            repository.path
        );
        return refuse(
            "this repository's pull requests are applied only once they are merged",
            hint,
        );
    }
    if request.fork {
        return refuse("a fork is applied only once it is merged", "merge it");
    }
    if request.draft {
        return refuse(
            "a draft is not applied",
            "mark it as ready, and have it reviewed",
        );
    }
    if !state.is_at(&request.head, &request.base) {
        return refuse(
            "its last commit has not been previewed",
            "wait for the preview, read it, and ask again",
        );
    }
    let pipelines = triggered_pipelines(hosted.caller, &hosted.branch(), |entry| {
        entry.triggers.pull_request == Some(OnPullRequest::Apply)
    })
    .await?;
    if pipelines.is_empty() {
        return refuse(
            "no pipeline of this branch has `triggers: {pull_request: apply}`",
            "merge it",
        );
    }
    Ok(pipelines)
}

async fn previewed_by(
    hosted: &HostedPullRequest<'_>,
    state: &PullRequestState,
    triggered: &TriggeredPipeline,
) -> Result<BTreeSet<ProvisionerId>> {
    let mut previewed = BTreeSet::new();
    let Some(preview) = state.previews.get(&triggered.entry.name) else {
        return Ok(previewed);
    };
    if let Err(failure) = &preview.run {
        return refuse(
            format!(
                "the preview of {} could not start: {failure}",
                triggered.entry.name
            ),
            &failure.hint,
        );
    }
    for run in preview.current_runs() {
        if let Some(Cause::PullRequest { provisioners, .. }) =
            hosted.caller.control.run(&run).await?.intent.cause()
        {
            previewed.extend(provisioners.clone());
        }
    }
    Ok(previewed)
}

/// Whether the pull request's last commit is what the provisioner has now.
fn is_applied(
    hosted: &HostedPullRequest<'_>,
    triggered: &TriggeredPipeline,
    id: &ProvisionerId,
) -> bool {
    let held = triggered
        .records
        .get(id)
        .filter(|record| record.hold_of(&hosted.key).is_some());
    held.and_then(|record| record.baseline.as_ref())
        .is_some_and(|baseline| {
            baseline.status == BaselineStatus::Applied && baseline.has_commit(&hosted.request.head)
        })
}

/// The commenter can have meant only a preview that had succeeded when they wrote.
async fn require_seen(
    hosted: &HostedPullRequest<'_>,
    state: &PullRequestState,
    triggered: &TriggeredPipeline,
    asked_at: Time,
) -> Result<()> {
    let (control, name) = (hosted.caller.control, &triggered.entry.name);
    let view = preview_view(control, name, &state.previews[name], false).await?;
    let is_early = view
        .runs
        .iter()
        .any(|run| run.line.ended_at.is_none_or(|ended| ended > asked_at));
    if is_early {
        return refuse(
            format!("the preview of {name} had not ended"),
            "wait for it, read it, and ask again",
        );
    }
    if let (CommitState::Failure | CommitState::Pending, words) = view.status() {
        return refuse(
            format!("the preview of {name} has not succeeded. {words}"),
            "mend it, or comment `plangate plan`",
        );
    }
    if view.runs.iter().any(|run| {
        matches!(
            run.line.intent,
            Intent::Run {
                definition: Some(_),
                ..
            }
        )
    }) {
        return refuse(
            format!("it changes the root modules of {name}, or their dependencies"),
            "such a change is applied by merging it",
        );
    }
    if let Some(earlier) = state.applies.get(name)
        && control.under_way(&earlier.run).await?.is_some()
    {
        return refuse(
            format!("run {} is still applying it", earlier.run),
            "wait for that, or cancel it",
        );
    }
    Ok(())
}

/// Its commit is about to count as a protected source, which takes a review whatever the host asks for.
/// Returns the reviews that count towards the pipeline's gates.
async fn require_reviewed(
    hosted: &HostedPullRequest<'_>,
    TriggeredPipeline { entry, .. }: &TriggeredPipeline,
) -> Result<Reviews> {
    let shown = hosted
        .caller
        .control
        .shown(&hosted.key, &hosted.request.head, &entry.name)
        .await?;
    let reviews = hosted
        .git_host
        .reviews(&hosted.request, shown.changed_at)
        .await?;
    if reviews.reviewers.is_empty() {
        let reasons: String = reviews
            .passed_over
            .iter()
            .map(|reason| format!("\n{reason}"))
            .collect();
        return refuse(
            format!("no approval of its last commit counts{reasons}"),
            "have someone who can write to the repository approve it",
        );
    }
    // A host works out whether a merge is possible only when it is asked.
    for _ in 0..10 {
        match hosted
            .git_host
            .protections(&hosted.request, &reviews)
            .await?
        {
            Protections::Passed if entry.triggers.reviews => return Ok(reviews),
            Protections::Passed => return Ok(Reviews::default()),
            Protections::Unmet(why) => {
                return refuse(
                    format!("it could not be merged yet: {why}"),
                    "meet the branch's protections, and ask again",
                );
            }
            Protections::Undecided => tokio::time::sleep(Duration::from_secs(2)).await,
        }
    }
    refuse(
        "the host has not worked out whether it could be merged",
        "ask again in a minute",
    )
}

/// No stage may pass one that is `owed` and was not `chosen`, as production must not pass staging.
fn stages_for(
    triggered: &TriggeredPipeline,
    chosen: &BTreeSet<ProvisionerId>,
    owed: &BTreeSet<ProvisionerId>,
    waits: &BTreeMap<ProvisionerId, BTreeSet<ProvisionerId>>,
) -> Result<BTreeSet<StageId>> {
    let spec = &triggered.spec;
    let mut stopped = owed - chosen;
    stopped.retain(|id| spec.provisioners.contains_key(id));
    let possible = spec.stages_for(chosen, &stopped);
    let reached = provisioners_in(&triggered.spec, &possible);
    if let Some(blocked) = chosen.difference(&reached).next() {
        let message = format!(
            "`{blocked}` cannot be applied before, or without, {}",
            list(stopped.iter().take(50))
        );
        return refuse(message, "name those too, or name none");
    }
    stopped.extend(waits.keys().cloned());
    Ok(spec.stages_for(chosen, &stopped))
}

async fn start_run(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    asked: &Asked<'_>,
    triggered: &TriggeredPipeline,
    stages: BTreeSet<StageId>,
    reviews: Reviews,
) -> Result<String> {
    let (name, commit) = (&triggered.entry.name, &hosted.request.head);
    let provisioners = provisioners_in(&triggered.spec, &stages);
    let may_hold = &state.may_hold | &provisioners;
    if may_hold.len() > MOST_HELD {
        return refuse(
            format!("a pull request holds at most {MOST_HELD} provisioners"),
            "merge it",
        );
    }
    state.may_hold = may_hold;
    let cause = Cause::BeforeMerge {
        pull_request: hosted.key.clone(),
        base: hosted.request.base.clone(),
        commit: commit.clone(),
        reviews,
    };
    let intent = Intent::run(name.clone(), Options::default(), Some(cause), Some(stages));
    let run = start_once(asked.commenter, &format!("{} {name}", asked.once), intent)
        .await?
        .id;
    let line = format!(
        "Run {run} applies {commit} to {}. The comment with the plans follows it.",
        list(provisioners.iter().take(50))
    );
    state.applies.insert(
        name.clone(),
        Followed {
            run,
            commit: commit.clone(),
            posted: None,
        },
    );
    Ok(line)
}
