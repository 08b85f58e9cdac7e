//! When a branch is pushed: reads its pipelines, and runs what has changed since each provisioner was last applied.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_api::review::comment::CommitState;
use plangate_base::{Code, Failure, ProvisionerId, text::shorten};
use plangate_fleet::{
    branch::pushes::{Pushed, waits_across},
    registry::repository::{LastPush, PushRun},
};
use plangate_pipeline::{
    branch::{Branch, reads_any},
    git_host::{PullRequestKey, Push},
    project::find,
};
use plangate_run::records::{
    intent::{Cause, Intent, Merged, Reviews},
    outbox::{Message, Work},
    run::Run,
};
use plangate_spec::{StageSpec, adjust::Options, survey::Question};

use super::{
    followers::{Follower, followers, wanted},
    start,
};
use crate::{
    access::caller::Caller,
    connectors::git_host::{CommitStatus, GitHost, up_to_date},
    control::{Control, errors::refusal},
    fleet::sync,
    registry::surveys::Wanted,
};

/// Whether a provisioner's files have changed since a commit. What is not known counts as changed.
type Answers = BTreeMap<(ProvisionerId, String), bool>;

/// For the command. It starts no run.
pub async fn sync(control: &'static Control, name: &str, by: &str) -> Result<Vec<Work>> {
    let caller = Caller::automatic(control, by).await?;
    let entry = find("repository", name, &caller.project().repositories)?;
    let wanted = Wanted {
        url: entry.git.clone(),
        connector: entry.connector.clone(),
        branch: entry.branch.clone(),
        patterns: entry.pipelines.0.clone(),
        ..Wanted::default()
    };
    let lock = wanted.branch_name(&caller.configured)?;
    let read = async {
        let asked = control.records.get_or(sync::blank(name)).await?.asked;
        let surveyed = refusal(control.survey(&caller.configured, wanted).await)?;
        sync::take(&caller, name, entry, asked, surveyed.as_ref()).await
    };
    control.alone_at_branch(lock, read).await
}

/// A webhook says only that there is something to look at, so one that is late, repeated or lost does no harm.
/// `only` are the provisioners that an earlier look put off.
pub async fn receive(
    control: &'static Control,
    id: &str,
    push: &Push,
    only: Option<&BTreeSet<ProvisionerId>>,
) -> Result<Vec<Message>> {
    let push = &Push {
        repository: up_to_date(control, &push.repository).await?,
        ..push.clone()
    };
    let caller = Caller::automatic(control, &push.by).await?;
    let branch = Branch {
        project: caller.project(),
        repository: &push.repository,
        name: &push.branch,
    };
    let pipelines = followers(&caller, &branch, |triggers| triggers.push.is_some()).await?;
    let Some(wanted) = wanted(&branch, &pipelines) else {
        return Ok(Vec::new());
    };
    let look = Look {
        caller: &caller,
        id,
        push,
        branch,
        name: wanted.branch_name(&caller.configured)?,
        only,
    };
    control
        .alone_at_branch(look.name.clone(), look.take(wanted, pipelines))
        .await
}

struct Look<'a> {
    caller: &'a Caller,
    /// Of the message.
    id: &'a str,
    push: &'a Push,
    branch: Branch<'a>,
    /// The branch's, in records.
    name: String,
    only: Option<&'a BTreeSet<ProvisionerId>>,
}

impl Look<'_> {
    fn pushed<'a>(&'a self, follower: &'a Follower) -> Pushed<'a> {
        Pushed {
            branch: &self.branch,
            spec: &follower.spec,
            records: &follower.records,
        }
    }

    fn message(&self, work: Work) -> Message {
        Message::new(self.id, self.caller.control.now(), work)
    }

    /// The run of the pipeline's last push, or the part that it has come to, if it has not ended.
    async fn pending(&self, follower: &Follower) -> Result<Option<(PushRun, Run)>> {
        let control = self.caller.control;
        let Some(last) = control
            .records
            .get_or(last_push(follower))
            .await?
            .runs
            .get(&self.name)
            .cloned()
        else {
            return Ok(None);
        };
        let run = control.parts(&last.run).await?.pop();
        Ok(run
            .filter(|run| !run.status().has_ended())
            .map(|run| (last, run)))
    }

    async fn take(&self, mut wanted: Wanted, pipelines: Vec<Follower>) -> Result<Vec<Message>> {
        let (caller, control) = (self.caller, self.caller.control);
        let mut questions = BTreeSet::new();
        for follower in &pipelines {
            questions.extend(self.pushed(follower).questions());
            if let Some((last, _)) = self.pending(follower).await? {
                questions.extend(self.pushed(follower).questions_since(&last.commit));
            }
        }
        let by_hand: Vec<&Follower> = pipelines
            .iter()
            .filter(|follower| follower.entry.origin.is_none())
            .collect();
        wanted.given = by_hand.iter().map(|follower| follower.file()).collect();
        wanted.questions = questions.iter().cloned().collect();
        let surveyed = refusal(control.survey(&caller.configured, wanted).await)?;

        let mut messages = Vec::new();
        for (name, entry) in self.branch.entries().collect::<Vec<_>>() {
            let notices = sync::take(caller, name, entry, 0, surveyed.as_ref()).await?;
            messages.extend(notices.into_iter().map(|work| self.message(work)));
            self.post_status(name).await?;
        }
        let (commit, answers) = match surveyed {
            Ok(surveyed) => {
                for (follower, file) in by_hand
                    .iter()
                    .zip(&surveyed.given)
                    .filter(|(follower, _)| follower.discovers_in(&self.branch))
                    .collect::<Vec<_>>()
                {
                    let name = &follower.entry.name;
                    match refusal(sync::rediscover(caller, name, file).await)? {
                        Ok(notice) => messages.extend(notice.map(|work| self.message(work))),
                        Err(failure) => messages.push(self.message(could_not(
                            follower,
                            "find the root modules of",
                            &failure,
                        ))),
                    }
                }
                (surveyed.commit, surveyed.answers)
            }
            // The host may be back soon.
            Err(failure)
                if self.branch.entries().next().is_some()
                    && failure.code != Code::RunnerNotStarted =>
            {
                self.announce(messages).await?;
                anyhow::bail!("{failure}")
            }
            // A host that only a pool can reach has only its webhook to go by.
            Err(failure) => {
                tracing::warn!("going by the webhook's list of files: {failure}");
                let by_webhook = |question: &Question| {
                    self.push
                        .paths
                        .as_ref()
                        .is_none_or(|changed| reads_any(&question.paths, changed))
                };
                (
                    self.push.commit.clone(),
                    questions.iter().map(by_webhook).collect(),
                )
            }
        };
        let mut known = Answers::new();
        for (question, has_changed) in questions.into_iter().zip(answers) {
            *known
                .entry((question.provisioner, question.since))
                .or_default() |= has_changed;
        }
        messages.extend(self.start_runs(&commit, &known).await?);
        Ok(messages)
    }

    /// For messages that must go out although this one is to be tried again.
    async fn announce(&self, messages: Vec<Message>) -> Result<()> {
        self.caller.control.send(&messages).await
    }

    /// Says on the commit whether its pipelines are in force.
    async fn post_status(&self, repository: &str) -> Result<()> {
        let control = self.caller.control;
        let synced = control
            .records
            .get_or(sync::blank(repository))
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
        let post = async {
            let git_host =
                GitHost::open(control, &self.caller.configured, &self.push.repository).await?;
            let status = CommitStatus {
                commit: synced.commit.as_ref().unwrap_or(&self.push.commit),
                pull_request: None,
                name: &format!("plangate/{repository}/pipelines"),
                state,
                description: &words,
                url: None,
            };
            git_host.post_status(&status).await
        };
        if let Err(error) = post.await {
            tracing::warn!("the commit gets no status: {error:#}");
        }
        Ok(())
    }

    async fn start_runs(&self, commit: &str, known: &Answers) -> Result<Vec<Message>> {
        let control = self.caller.control;
        let has_changed = |id: &ProvisionerId, since: &str| {
            since != commit
                && known
                    .get(&(id.clone(), since.to_owned()))
                    .is_none_or(|changed| *changed)
        };
        // Some may have just been registered.
        let mut pipelines = followers(self.caller, &self.branch, |triggers| {
            triggers.push.is_some()
        })
        .await?;
        // One whose file is invalid stays at its old commit.
        pipelines.retain(|follower| {
            let is_read_here = follower
                .entry
                .origin
                .as_ref()
                .is_some_and(|origin| self.branch.feeds(&origin.source()));
            !is_read_here || follower.entry.commit.as_deref() == Some(commit)
        });
        let verdicts: Vec<_> = pipelines
            .iter()
            .map(|follower| self.pushed(follower).verdict(&has_changed, control.now()))
            .collect();
        let affected: BTreeSet<ProvisionerId> = verdicts
            .iter()
            .flat_map(|verdict| verdict.affected.clone())
            .collect();
        let waits = waits_across(
            &pipelines
                .iter()
                .map(|follower| &follower.spec)
                .collect::<Vec<_>>(),
            &affected,
        );
        let waiting: BTreeSet<ProvisionerId> = waits.keys().cloned().collect();

        // This push may be the merge of a pull request that holds some of them.
        let records = pipelines
            .iter()
            .flat_map(|follower| follower.records.values());
        let holders: BTreeMap<String, &PullRequestKey> = records
            .filter_map(|record| record.held_by.as_ref())
            .map(|hold| (hold.pull_request.name(), &hold.pull_request))
            .collect();
        let mut messages = Vec::from_iter(
            holders
                .into_values()
                .map(|key| self.message(Work::Preview(key.clone()))),
        );
        for (follower, verdict) in pipelines.iter().zip(verdicts) {
            if self
                .only
                .is_some_and(|only| only.is_disjoint(&verdict.affected))
            {
                continue;
            }
            if let Some(thaw) = verdict.thaw {
                let work = Work::PushLater {
                    push: self.again(),
                    provisioners: verdict.affected.clone(),
                };
                messages.push(Message::new(self.id, thaw, work));
            }
            let stages = verdict.stages(&follower.spec, &waiting);
            if let Some((last, run)) = self.pending(follower).await? {
                let questions = self.pushed(follower).questions_since(&last.commit);
                let is_same = last.definition == follower.entry.definition
                    && !questions
                        .iter()
                        .any(|question| has_changed(&question.provisioner, &question.since));
                let covered = match &run.intent {
                    Intent::Run {
                        only: Some(only), ..
                    } => only.is_superset(&stages),
                    _ => true,
                };
                if is_same && covered {
                    continue;
                }
                control
                    .give_way(&run, &format!("the push of {commit}"))
                    .await?;
            }
            if stages.is_empty() {
                continue;
            }
            let chosen = follower
                .spec
                .stages()
                .filter(|stage| stages.contains(&stage.id));
            let running: BTreeSet<&ProvisionerId> =
                chosen.flat_map(StageSpec::provisioners).collect();
            let later = waits
                .iter()
                .filter(|(_, before)| before.iter().any(|id| running.contains(id)))
                .map(|(id, _)| id.clone());
            let later = later.take(plangate_spec::MOST_STAGES * 10).collect();
            let cause = Cause::Push {
                repository: self.push.repository.clone(),
                commit: commit.to_owned(),
                merged: self.merged(follower, commit).await?,
                branch: Some(self.push.branch.clone()),
                later,
            };
            let intent = Intent::run(
                follower.entry.name.clone(),
                Options::default(),
                Some(cause),
                Some(stages),
            );
            let key = format!("{} {}", self.id, serde_json::to_string(&intent)?);
            match refusal(start(control, &key, intent, &self.push.by).await)? {
                Ok(run) => {
                    let started = PushRun {
                        run: run.id,
                        commit: commit.to_owned(),
                        definition: follower.entry.definition,
                    };
                    control
                        .change(last_push(follower), |last, _| {
                            Ok(last.runs.insert(self.name.clone(), started.clone()))
                        })
                        .await?;
                }
                Err(failure) => messages.push(self.message(could_not(follower, "start", &failure))),
            }
        }
        Ok(messages)
    }

    /// The push, for a later look. What its webhook listed will be out of date by then.
    fn again(&self) -> Push {
        Push {
            paths: None,
            ..self.push.clone()
        }
    }

    /// The pull request that made `commit`, with its reviewers if the pipeline counts them.
    async fn merged(
        &self,
        Follower { entry, .. }: &Follower,
        commit: &str,
    ) -> Result<Option<Merged>> {
        if entry.triggers.pull_request.is_none() {
            return Ok(None);
        }
        let look_up = async {
            let git_host = GitHost::open(
                self.caller.control,
                &self.caller.configured,
                &self.push.repository,
            )
            .await?;
            let Some(request) = git_host.merged_as(commit).await? else {
                return Ok(None);
            };
            let mut reviews = Reviews::default();
            if entry.triggers.reviews {
                let key = PullRequestKey {
                    repository: self.push.repository.clone(),
                    number: request.number,
                };
                let shown = self
                    .caller
                    .control
                    .shown(&key, &request.head, &entry.name)
                    .await?;
                reviews = git_host.reviews(&request, shown.changed_at).await?;
            }
            Ok(Some(Merged {
                number: request.number,
                head: request.head,
                reviewers: reviews.reviewers,
                passed_over: reviews.passed_over,
            }))
        };
        // A token that may not read pull requests costs the comparison, not the run.
        Ok(refusal(look_up.await)?.unwrap_or_default())
    }
}

fn last_push(follower: &Follower) -> LastPush {
    LastPush {
        pipeline: follower.entry.name.clone(),
        runs: BTreeMap::new(),
    }
}

/// A notice of what a push could not do for a pipeline.
fn could_not(Follower { entry, .. }: &Follower, what: &str, failure: &Failure) -> Work {
    Work::Announce(plangate_run::records::notice::Notice {
        topic: plangate_pipeline::project::Topic::Pipeline,
        pipeline: Some(entry.name.clone()),
        team: entry.team.clone(),
        run: None,
        title: format!("A push could not {what} {}", entry.name),
        text: shorten(&failure.message, 2000),
        more: serde_json::json!({"error": failure.clone().bounded()}),
    })
}
