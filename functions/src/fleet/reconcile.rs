//! Gathers the facts about one pipeline, has the reconciler decide, and carries that out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{Code, PipelineName, ProvisionerId, RunId, Span};
use plangate_fleet::{
    branch::{BranchState, POLL},
    provisioner::{
        Provisioner,
        health::HealthStatus,
        wanted::{Change, NewCommit, Wanted},
    },
    reconciler::{self, AllWanted, Facts, Start, TriggeredRun},
    registry::registration::Registration,
};
use plangate_run::records::{
    intent::{Cause, Intent, Merged, Reviews},
    outbox::{Message, MessageKind},
    run::Run,
    status::Status,
};
use plangate_spec::{RunSpec, adjust::Options};
use plangate_store::schema::{Collection, Key};

use crate::{
    access::caller::Caller,
    connectors::git_host::GitHost,
    control::{Control, errors::refusal},
    provisioners::records::StoredProvisioners,
    registry::{definitions::definition, pipelines::with_defaults},
    runs::start::{Starter, new_id},
};

/// The starter of a run for a changed output.
pub const OUTPUTS: &str = "plangate:outputs";

type Branches = BTreeMap<String, BranchState>;

/// The pipelines to reconcile once a run of `pipeline` has ended: itself, and those that may have waited for it.
pub async fn after_run(control: &Control, pipeline: &PipelineName) -> Result<Vec<MessageKind>> {
    let entry = control
        .records
        .get::<Registration>(Key::pipeline(pipeline))
        .await?;
    if entry.is_none_or(|entry| !entry.follows_branches()) {
        return Ok(Vec::new());
    }
    let mut names = BTreeSet::from([pipeline.clone()]);
    names.extend(
        branches_of(control, pipeline)
            .await?
            .into_values()
            .flat_map(|branch| branch.waiting),
    );
    Ok(names.into_iter().map(MessageKind::Reconcile).collect())
}

/// The pipelines that have anything held back, which a new project file may let go on.
pub async fn of_held_back(control: &Control) -> Result<Vec<MessageKind>> {
    let mut names = BTreeSet::new();
    for status in HealthStatus::NOT_WELL
        .into_iter()
        .filter(|status| *status <= HealthStatus::Behind)
    {
        let records: Vec<Provisioner> = control
            .records
            .all(Collection::provisioners_that_are(status))
            .await?;
        let wanted = records.into_iter().flat_map(|record| record.wanted);
        names.extend(
            wanted
                .filter(|wanted| wanted.is_held_back)
                .map(|wanted| wanted.pipeline),
        );
    }
    Ok(names.into_iter().map(MessageKind::Reconcile).collect())
}

async fn branches_of(control: &Control, pipeline: &PipelineName) -> Result<Branches> {
    let all: Vec<BranchState> = control.records.all(Collection::branches()).await?;
    let followed = all
        .into_iter()
        .filter(|branch| branch.is_changing || branch.pipelines.contains(pipeline));
    Ok(followed
        .map(|branch| (branch.name.clone(), branch))
        .collect())
}

/// `id` is the message's. Its group keeps any other dispatcher from the pipeline.
pub async fn reconcile(
    control: &'static Control,
    id: &str,
    name: &PipelineName,
) -> Result<Vec<Message>> {
    let Some(entry) = control
        .records
        .get::<Registration>(Key::pipeline(name))
        .await?
    else {
        return Ok(Vec::new());
    };
    let caller = Caller::automatic(control, POLL).await?;
    let Ok(mut spec) = refusal(with_defaults(&caller, definition(control, &entry).await?))? else {
        return Ok(Vec::new());
    };
    spec.team = entry.team.clone();
    let again = |pause: Span| {
        Message::new(
            id,
            control.now() + pause,
            MessageKind::Reconcile(name.clone()),
        )
    };

    // The runs come first, so that the records have all that an ended one did.
    let active = active_runs(control).await?;
    let (stored, branches) = match read_between_scans(control, name, &spec).await? {
        Reading::Whole(stored, branches) => (stored, branches),
        // When the scan ends, it has this asked again.
        Reading::ScanUnderWay => return Ok(Vec::new()),
        Reading::ScanCameBetween => return Ok(vec![again(Span::seconds(0))]),
    };
    let records: BTreeMap<ProvisionerId, Provisioner> = stored
        .iter()
        .map(|(id, record)| (id.clone(), Provisioner::clone(record)))
        .collect();
    let wanted = || records.values().flat_map(|record| record.wanted_by(name));
    let upstream = wanted()
        .filter_map(Wanted::commit)
        .flat_map(|new| new.after.clone());
    let earlier = (spec.provisioners.iter())
        .filter(|(id, _)| records[*id].home.is_none())
        .flat_map(|(_, settings)| settings.earlier_names().cloned());
    let upstream = control
        .stored_provisioners(upstream.chain(earlier).collect())
        .await?;
    let facts = Facts {
        project: caller.project(),
        team: entry.team.as_deref(),
        triggers: &entry.triggers,
        spec: &spec,
        records: &records,
        upstream: &upstream
            .into_iter()
            .map(|(id, record)| (id, record.into_inner()))
            .collect(),
        branches: &branches,
        runs: &triggered_runs(control, name, wanted().collect(), &active).await?,
        active: &active.iter().map(|run| run.id.clone()).collect(),
        next_run: &new_id(control),
        now: control.now(),
    };
    let decision = reconciler::reconcile(&facts);

    for (run, to) in &decision.supersede {
        control.give_way(run, to).await?;
    }
    let start = match &decision.start {
        Some(start) => Some(intent_of(&caller, &entry, &branches, start).await?),
        None => None,
    };
    let now = |work: &MessageKind| Message::new(id, control.now(), work.clone());
    let read = records
        .iter()
        .map(|(id, record)| (id.clone(), record.wanted_by(name).cloned().collect()));
    if !replace_wanted(control, name, stored, &read.collect(), &decision.wanted).await? {
        return Ok(decision
            .messages
            .iter()
            .map(now)
            .chain([again(Span::seconds(0))])
            .collect());
    }
    let mut messages: Vec<Message> = decision.messages.iter().map(now).collect();
    messages.extend(
        decision
            .look_again
            .map(|at| Message::new("thaw", at, MessageKind::Reconcile(name.clone()))),
    );
    let Some((by, intent)) = start else {
        return Ok(messages);
    };
    let starter = Starter::of_message(&Caller::automatic(control, &by).await?, None);
    if let Err(failure) = refusal(
        starter
            .begin_as(facts.next_run.clone(), intent, BTreeMap::new(), None)
            .await,
    )? {
        let (refused, news) = facts.refused(&decision, &failure);
        let stored = control
            .stored_provisioners(records.keys().cloned().collect())
            .await?;
        replace_wanted(control, name, stored, &decision.wanted, &refused).await?;
        messages.extend(news.iter().map(now));
        // It has begun since the decision, and the next one takes it into account.
        messages.extend(
            matches!(failure.code, Code::Held | Code::Frozen).then(|| again(Span::minutes(1))),
        );
    }
    Ok(messages)
}

/// A scan writes a branch and its provisioners in several commits. What it has half written is no ground for a run.
enum Reading {
    Whole(StoredProvisioners, Branches),
    ScanUnderWay,
    ScanCameBetween,
}

/// The pipeline's provisioners and the branches that it follows.
async fn read_between_scans(
    control: &Control,
    name: &PipelineName,
    spec: &RunSpec,
) -> Result<Reading> {
    let before = branches_of(control, name).await?;
    let stored = control
        .stored_provisioners(spec.provisioners.keys().cloned().collect())
        .await?;
    let mut branches = branches_of(control, name).await?;
    let is_being_scanned = |branch: &BranchState| {
        let is_its = branch.pipelines.contains(name)
            || stored.values().any(|record| {
                record
                    .wanted_by(name)
                    .any(|wanted| wanted.branch() == Some(&branch.name))
            });
        is_its && branch.is_changing
    };
    if branches.values().any(is_being_scanned) {
        return Ok(Reading::ScanUnderWay);
    }
    branches.retain(|_, branch| branch.pipelines.contains(name));
    let has_changed = |branch: &BranchState| {
        before
            .get(&branch.name)
            .is_none_or(|known| known.is_changing || known.scanned_at != branch.scanned_at)
    };
    if branches.values().any(has_changed) {
        return Ok(Reading::ScanCameBetween);
    }
    Ok(Reading::Whole(stored, branches))
}

/// Returns false if anything else is wanted by now than was `read`.
async fn replace_wanted(
    control: &Control,
    name: &PipelineName,
    stored: StoredProvisioners,
    read: &AllWanted,
    decided: &AllWanted,
) -> Result<bool> {
    let is = |record: &Provisioner, all: &AllWanted| record.wanted_by(name).eq(&all[&record.id]);
    let replace = |record: &mut Provisioner| {
        if is(record, read) && !is(record, decided) {
            record.wanted.retain(|wanted| wanted.pipeline != *name);
            record.wanted.extend(decided[&record.id].clone());
        }
    };
    let written = control.change_provisioners(stored, &replace).await?;
    Ok(written.values().all(|record| is(record, decided)))
}

/// The index can lag by a moment, in which the attempts on the records stand in for it.
async fn active_runs(control: &Control) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for status in Status::ACTIVE {
        runs.extend(
            control
                .records
                .all::<Run>(Collection::runs_with(status))
                .await?,
        );
    }
    Ok(runs)
}

async fn triggered_runs(
    control: &Control,
    name: &PipelineName,
    wanted: Vec<&Wanted>,
    active: &[Run],
) -> Result<BTreeMap<RunId, TriggeredRun>> {
    let attempts = wanted.iter().filter_map(|wanted| wanted.attempt.as_ref());
    let mut ids: BTreeSet<&RunId> = attempts
        .filter(|attempt| attempt.outcome.is_none())
        .map(|attempt| &attempt.run)
        .collect();
    let is_triggered = |run: &&Run| {
        run.pipeline == *name
            && matches!(
                run.intent.cause(),
                Some(Cause::Push { .. } | Cause::Outputs { .. })
            )
    };
    ids.extend(active.iter().filter(is_triggered).map(|run| &run.id));
    let mut found = BTreeMap::new();
    for id in ids {
        found.extend(
            triggered_run(control, id)
                .await?
                .map(|run| (id.clone(), run)),
        );
    }
    Ok(found)
}

async fn triggered_run(control: &Control, id: &RunId) -> Result<Option<TriggeredRun>> {
    let Some(run) = control.records.get::<Run>(Key::run(id)).await? else {
        return Ok(None);
    };
    let spec = control.spec(id).await?;
    Ok(Some(match run.ended_at {
        None => TriggeredRun::under_way(&run, &spec),
        Some(_) => TriggeredRun::ended(&run, &control.stages.all(id, &spec).await?),
    }))
}

/// With the run's starter.
async fn intent_of(
    caller: &Caller,
    entry: &Registration,
    branches: &Branches,
    start: &Start,
) -> Result<(String, Intent)> {
    let (by, cause) = match start.cause.change.clone() {
        Change::Outputs {
            provisioner,
            names,
            chain,
        } => (
            OUTPUTS.to_owned(),
            Cause::Outputs {
                provisioner,
                names,
                chain,
            },
        ),
        Change::Commit(new) => {
            let branch = &branches[&new.branch];
            let commit = branch.head.clone().unwrap_or(new.commit.clone());
            let cause = Cause::Push {
                repository: branch.repository.clone(),
                merged: merged(caller, entry, &new, &commit).await?,
                branch: Some(branch.branch.clone()),
                pinned: branch.is_readable,
                headline: branch.headline.clone(),
                commit,
            };
            (new.by, cause)
        }
    };
    Ok((
        by,
        Intent::run(
            entry.name.clone(),
            Options::default(),
            Some(cause),
            start.stages.clone(),
        ),
    ))
}

/// The last pull request whose merge it brings, with its reviewers if the pipeline counts them.
async fn merged(
    caller: &Caller,
    entry: &Registration,
    new: &NewCommit,
    head: &str,
) -> Result<Option<Merged>> {
    let Some(merge) = new
        .merges
        .last()
        .filter(|_| entry.triggers.pull_request.is_some())
    else {
        return Ok(None);
    };
    let (control, key) = (caller.control, &merge.pull_request);
    let look_up = async {
        let git_host = GitHost::open(control, &caller.configured, &key.repository).await?;
        let Some(request) = git_host.pull_request(key.number).await? else {
            return Ok(None);
        };
        let mut reviews = Reviews::default();
        if entry.triggers.reviews {
            let shown = control.shown(key, &request.head, &entry.name).await?;
            reviews = git_host.reviews(&request, shown.changed_at).await?;
        }
        Ok(Some(Merged {
            number: request.number,
            head: request.head,
            commit: (merge.commit != head).then(|| merge.commit.clone()),
            reviewers: reviews.reviewers,
            passed_over: reviews.passed_over,
        }))
    };
    // A token that may not read pull requests costs the comparison, not the run.
    Ok(refusal(look_up.await)?.unwrap_or_default())
}
