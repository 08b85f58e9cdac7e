//! Starts the previews of a pull request.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_api::review;
use plangate_base::{
    Code, Failure, ProvisionerId, RunId,
    text::{list, suggest},
};
use plangate_fleet::{
    provisioner::Provisioner,
    pull_request::{Preview, Previews, PullRequestState},
};
use plangate_pipeline::{
    project::Right,
    source_scan::{Merge, ScanResult},
};
use plangate_run::records::intent::{Cause, Intent, WorkingTree};
use plangate_spec::adjust::Options;

use super::{
    edits,
    hosted::HostedPullRequest,
    touched::{ScannedCommit, Touched},
};
use crate::{
    access::caller::Caller,
    control::errors::refusal,
    fleet::triggered_pipelines::{TriggeredPipeline, target, triggered_pipelines},
    registry::source_scans::ScanTarget,
    runs::start::start_once,
};

/// The state's record holds it.
const MOST_BYTES_OF_REMOVALS: usize = 12 << 10;

/// What a runner and the host say of one commit, for these pipelines.
struct Inspection<'a> {
    hosted: &'a HostedPullRequest<'a>,
    commit: &'a str,
    pipelines: Vec<TriggeredPipeline>,
    /// `None` if the host does not list them all.
    changed: Option<BTreeSet<String>>,
    /// `None` if nothing follows the branch.
    scanned: Option<Result<ScanResult, Failure>>,
}

/// The pipelines that preview the pull request. A scan may run a fork's own commands, and only they can allow that.
async fn previewing(hosted: &HostedPullRequest<'_>) -> Result<Vec<TriggeredPipeline>> {
    let mut all = triggered_pipelines(hosted.caller, &hosted.branch(), |entry| {
        entry.triggers.pull_request.is_some()
    })
    .await?;
    all.retain(|triggered| triggered.entry.triggers.forks || !hosted.request.fork);
    Ok(all)
}

async fn cancel(hosted: &HostedPullRequest<'_>, previews: Vec<&Preview>, why: &str) -> Result<()> {
    let control = hosted.caller.control;
    let reason = Failure::new(
        Code::Cancelled,
        why,
        "a newer preview takes this one's place",
    );
    for run in previews
        .into_iter()
        .filter_map(Preview::last_run)
        .collect::<Vec<_>>()
    {
        if control.under_way(run).await?.is_some() {
            control.cancel(run, &reason).await?;
        }
    }
    Ok(())
}

async fn catch_up(hosted: &HostedPullRequest<'_>, state: &mut PullRequestState) -> Result<()> {
    let request = &hosted.request;
    if !state.is_at(&request.head, &request.base) {
        cancel(
            hosted,
            state.previews.values().collect(),
            "the pull request has a newer commit",
        )
        .await?;
        state.move_to(&request.head, &request.base);
    }
    Ok(())
}

/// Starts those that its last commit lacks.
pub async fn automatic(hosted: &HostedPullRequest<'_>, state: &mut PullRequestState) -> Result<()> {
    catch_up(hosted, state).await?;
    let request = &hosted.request;
    let mut pipelines = previewing(hosted).await?;
    pipelines.retain(|TriggeredPipeline { entry, .. }| {
        (entry.triggers.drafts || !request.draft) && !state.previews.contains_key(&entry.name)
    });
    let lacks_edits = state.edits.is_none() && hosted.branch().entries().next().is_some();
    if pipelines.is_empty() && (!lacks_edits || request.fork || request.draft) {
        return Ok(());
    }
    let inspection = Inspection::of(hosted, &request.head, pipelines).await?;
    let touched = inspection.touched().await?;
    inspection.note_in(state, &touched).await?;
    let previews = inspection.start_all(state, touched).await?;
    state.previews.extend(previews);
    Ok(())
}

pub async fn of_queue(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    commit: &str,
) -> Result<()> {
    match &state.queued {
        Some((known, _)) if known == commit => return Ok(()),
        Some((_, previews)) => {
            cancel(
                hosted,
                previews.values().collect(),
                "the merge queue has a newer commit",
            )
            .await?
        }
        None => {}
    }
    let pipelines = previewing(hosted).await?;
    if !pipelines.is_empty() {
        let inspection = Inspection::of(hosted, commit, pipelines).await?;
        let previews = inspection
            .start_all(state, inspection.touched().await?)
            .await?;
        state.queued = Some((commit.to_owned(), previews));
    }
    Ok(())
}

/// For `plangate plan`. `once` is the same for every try of the command.
pub async fn asked_for(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    commenter: &Caller,
    named: &BTreeSet<ProvisionerId>,
    once: &str,
) -> Result<()> {
    catch_up(hosted, state).await?;
    let mut pipelines = previewing(hosted).await?;
    let first_team = pipelines.first().map(|triggered| triggered.entry.team.clone()).ok_or_else(|| {
        let hint = "a pipeline needs `triggers: {pull_request: preview}`, and for a fork `forks: true`";
        Failure::new(Code::NotFound, "no pipeline previews this pull request", hint)
    })?;
    pipelines.retain(|triggered| commenter.may(triggered.entry.team.as_deref(), Right::Start));
    if pipelines.is_empty() {
        commenter.require(first_team.as_deref(), Right::Start)?;
    }
    let inspection = Inspection::of(hosted, &hosted.request.head, pipelines).await?;
    let all_touched = inspection.touched().await?;
    let known = || {
        all_touched
            .iter()
            .flatten()
            .flat_map(|touched| touched.provisioners.keys())
    };
    if let Some(unknown) = named.iter().find(|id| known().all(|other| other != *id)) {
        let message = format!("no pipeline that you may start plans `{unknown}` from this branch");
        let hint = suggest(unknown.as_str(), "provisioners", known().take(50));
        return Err(Failure::new(Code::NotFound, message, hint).into());
    }
    let has_base_moved = inspection.merge() != state.merge;
    inspection.note_in(state, &all_touched).await?;

    for (triggered, touched) in inspection.pipelines.iter().zip(all_touched) {
        let name = &triggered.entry.name;
        let is_its = |id: &&ProvisionerId| {
            touched
                .as_ref()
                .is_ok_and(|touched| touched.provisioners.contains_key(*id))
        };
        let mut chosen: BTreeSet<ProvisionerId> = named.iter().filter(is_its).cloned().collect();
        if chosen.is_empty() && !named.is_empty() {
            continue;
        }
        let before = state.previews.get(name);
        let has_ended = match before.and_then(Preview::last_run) {
            Some(run) => hosted.caller.control.under_way(run).await?.is_none(),
            None => true,
        };
        // A status speaks for the whole pipeline, so all that no earlier run stands for is planned too.
        let is_partial = !chosen.is_empty()
            && has_ended
            && !has_base_moved
            && before.is_some_and(Preview::can_be_added_to);
        if !is_partial {
            cancel(
                hosted,
                Vec::from_iter(before),
                "the pull request is planned again",
            )
            .await?;
            chosen.extend(touched.iter().flat_map(Touched::affected));
        }
        let new = Preview::new(
            inspection
                .start(triggered, touched, chosen, commenter, once)
                .await?,
        );
        let new = match before {
            Some(before) => new.after(before, is_partial, hosted.caller.control.now()),
            None => new,
        };
        state.previews.insert(name.clone(), new);
    }
    Ok(())
}

/// How the pull request's last commit stands to its branch at this moment.
pub async fn merge_now(
    hosted: &HostedPullRequest<'_>,
    pipelines: &[TriggeredPipeline],
) -> Result<Merge> {
    let Some(target) = target(&hosted.branch(), pipelines) else {
        return Ok(Merge::Unknown);
    };
    let target = ScanTarget {
        commit: Some(hosted.request.head.clone()),
        patterns: Vec::new(),
        with_terragrunt: false,
        ..target
    };
    Ok(hosted
        .caller
        .control
        .scan_sources(&hosted.caller.configured, target)
        .await?
        .merge)
}

impl<'a> Inspection<'a> {
    async fn of(
        hosted: &'a HostedPullRequest<'a>,
        commit: &'a str,
        pipelines: Vec<TriggeredPipeline>,
    ) -> Result<Self> {
        let (mut changed, mut scanned) = (None, None);
        if let Some(target) = target(&hosted.branch(), &pipelines) {
            changed = hosted.git_host.changed_files(&hosted.request).await?;
            let target = ScanTarget {
                commit: Some(commit.to_owned()),
                given: pipelines.iter().map(TriggeredPipeline::file).collect(),
                ..target
            };
            let found = refusal(
                hosted
                    .caller
                    .control
                    .scan_sources(&hosted.caller.configured, target)
                    .await,
            )?;
            scanned = Some(found.inspect_err(|failure| {
                tracing::warn!("going by what the live revisions read: {failure}")
            }));
        }
        Ok(Self {
            hosted,
            commit,
            pipelines,
            changed,
            scanned,
        })
    }

    fn scanned(&self) -> Option<&ScanResult> {
        self.scanned.as_ref()?.as_ref().ok()
    }

    fn merge(&self) -> Merge {
        self.scanned()
            .map(|scanned| scanned.merge.clone())
            .unwrap_or_default()
    }

    /// Keeps how the commit stands to its branch, what it removes, and what it does to pipeline files.
    async fn note_in(
        &self,
        state: &mut PullRequestState,
        touched: &[Result<Touched, Failure>],
    ) -> Result<()> {
        state.merge = self.merge();
        let branch = self.hosted.branch();
        let room = self.hosted.git_host.comment_limit() / 3;
        state.edits = match self
            .scanned
            .as_ref()
            .filter(|_| branch.entries().next().is_some())
        {
            Some(Ok(scanned)) => Some(
                edits::describe(
                    self.hosted.caller,
                    &branch,
                    scanned,
                    self.changed.as_ref(),
                    room,
                )
                .await?,
            ),
            Some(Err(failure)) => Some(edits::unreadable(failure)),
            None => None,
        };
        let both = self.pipelines.iter().zip(touched);
        let removed: Vec<_> = both
            .filter_map(|(triggered, touched)| {
                Some(touched.as_ref().ok()?.describe_removed(triggered))
            })
            .collect();
        let removals = review::removals(&removed, (room / 3).min(MOST_BYTES_OF_REMOVALS));
        if !removals.is_empty() {
            state.edits = Some(removals + "\n" + state.edits.as_deref().unwrap_or_default());
        }
        Ok(())
    }

    /// One for each pipeline.
    async fn touched(&self) -> Result<Vec<Result<Touched, Failure>>> {
        let (caller, branch) = (self.hosted.caller, self.hosted.branch());
        let commit =
            (self.scanned()).map(|scanned| ScannedCommit::new(scanned, &branch, &self.pipelines));
        let mut all = Vec::new();
        for (index, triggered) in self.pipelines.iter().enumerate() {
            let own = commit.as_ref().map(|commit| (commit, index));
            all.push(refusal(
                Touched::of(caller, &branch, triggered, own, self.changed.as_ref()).await,
            )?);
        }
        Ok(all)
    }

    async fn start_all(
        &self,
        state: &PullRequestState,
        touched: Vec<Result<Touched, Failure>>,
    ) -> Result<Previews> {
        let author = self.hosted.git_host.account(&self.hosted.request.author);
        let starter = Caller::automatic(self.hosted.caller.control, &author).await?;
        // A commit that comes back after a force-push is planned afresh.
        let once = format!("{} {}", state.nonce, state.touched_at.0);
        let mut previews = Previews::new();
        for (triggered, touched) in self.pipelines.iter().zip(touched) {
            let chosen = touched.iter().flat_map(Touched::affected).collect();
            let run = self
                .start(triggered, touched, chosen, &starter, &once)
                .await?;
            previews.insert(triggered.entry.name.clone(), Preview::new(run));
        }
        Ok(previews)
    }

    /// The run that previews the `provisioners`, or why there can be none.
    async fn start(
        &self,
        triggered: &TriggeredPipeline,
        touched: Result<Touched, Failure>,
        provisioners: BTreeSet<ProvisionerId>,
        starter: &Caller,
        once: &str,
    ) -> Result<Result<Option<RunId>, Failure>> {
        let request = &self.hosted.request;
        let definition = match touched {
            Err(failure) => return Ok(Err(failure)),
            Ok(_) if provisioners.is_empty() => return Ok(Ok(None)),
            Ok(touched) => touched.definition,
        };
        let merged_with = match self.merge() {
            Merge::Conflicts(files) => {
                let message = format!("it conflicts with {} in {}", request.base, list(files));
                return Ok(Err(Failure::new(
                    Code::Conflict,
                    message,
                    "merge or rebase it",
                )));
            }
            Merge::Behind(base) => Some(base),
            Merge::UpToDate | Merge::Unknown => None,
        };
        let control = self.hosted.caller.control;
        let note = |record: &mut Provisioner| {
            if record.owner.is_some() {
                record.note_preview(&self.hosted.key);
            }
        };
        let records = triggered
            .records
            .iter()
            .filter(|(id, _)| provisioners.contains(*id));
        control
            .change_provisioners(
                records
                    .map(|(id, record)| (id.clone(), record.clone()))
                    .collect(),
                &note,
            )
            .await?;
        let cause = Cause::PullRequest {
            pull_request: self.hosted.key.clone(),
            base: request.base.clone(),
            commit: self.commit.to_owned(),
            provisioners,
            merged_with,
            fork: request.fork,
        };
        let options = Options {
            preview: true,
            downstream: true,
            ..Options::default()
        };
        let tree = definition.map(|_| WorkingTree {
            registered_file: true,
            ..WorkingTree::default()
        });
        let intent = Intent::run(triggered.entry.name.clone(), options, Some(cause), None)
            .of_definition(definition, tree);
        let once = format!("{once} {}", serde_json::to_string(&intent)?);
        Ok(refusal(start_once(starter, &once, intent).await)?.map(|run| Some(run.id)))
    }
}
