//! Scans a branch: registers the pipelines that are in it, and notes on each provisioner what is wanted. It starts no run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use plangate_base::{Code, Failure, PipelineName, ProvisionerId, Time};
use plangate_fleet::{
    branch::{
        BranchState, MOST_PIPELINES, POLL,
        compare::{Answers, Comparison, Head, waits_across},
    },
    provisioner::{Provisioner, wanted::MergeCommit},
    registry::registration::Registration,
};
use plangate_pipeline::{
    branch::{Branch, reads_any},
    git_host::PullRequestKey,
    source_scan::{Headline, ScanResult},
};
use plangate_run::records::{
    outbox::{Message, MessageKind},
    scan::{Scan, ScanReason},
};
use plangate_spec::source_scan::Question;
use plangate_store::schema::Key;

use super::{
    sync,
    triggered_pipelines::{TriggeredPipeline, target, triggered_pipelines},
};
use crate::{
    access::caller::Caller,
    connectors::git_host::{GitHost, up_to_date},
    control::{Control, errors::refusal, transaction::Transaction},
    registry::source_scans::ScanTarget,
};

/// A message says only that there is something to look at, so one that is late, repeated or lost does no harm.
pub async fn scan(control: &'static Control, id: &str, request: &Scan) -> Result<Vec<Message>> {
    let began = control.now();
    let scan = with_todays_names(control, request).await?;
    let caller = Caller::automatic(control, scan.reason.by().unwrap_or(POLL)).await?;
    let branch = Branch {
        project: caller.project(),
        repository: &scan.repository,
        name: &scan.branch,
    };
    let pipelines = triggered_pipelines(&caller, &branch, Registration::follows_branches).await?;
    let target = target(&branch, &pipelines);
    let name = target
        .as_ref()
        .map(|target| target.branch_name(&caller.configured))
        .transpose()?;
    let now = |work: MessageKind| Message::new(id, control.now(), work);
    let (Some(target), Some(name)) = (
        target,
        name.clone().filter(|name| scan.name.as_ref() == Some(name)),
    ) else {
        // Its name is that of its message group too, so it is scanned only under that.
        let mut work = retire(control, scan.name.as_deref()).await?;
        work.extend(name.map(|name| {
            MessageKind::Scan(Scan {
                name: Some(name),
                ..scan.clone()
            })
        }));
        return Ok(work.into_iter().map(now).collect());
    };
    let state = control
        .records
        .get_or(BranchState::new(&name))
        .await?
        .into_inner();
    let scanner = Scanner {
        caller: &caller,
        scan: &scan,
        branch,
        state,
        began,
        id,
    };
    let work = scanner.scan(target, pipelines).await?;
    Ok(work.into_iter().map(now).collect())
}

/// Only a webhook needs its host to answer. Without that, the others go by the names that they have.
async fn with_todays_names(control: &Control, scan: &Scan) -> Result<Scan> {
    let repository = match up_to_date(control, &scan.repository).await {
        Ok(repository) => repository,
        Err(error) if matches!(scan.reason, ScanReason::Webhook { .. }) => return Err(error),
        Err(error) if scan.branch.is_empty() => return Err(error),
        Err(_) => scan.repository.clone(),
    };
    let branch = match scan.branch.as_str() {
        "" => repository.default_branch.clone(),
        name => name.to_owned(),
    };
    Ok(Scan {
        repository,
        branch,
        ..scan.clone()
    })
}

/// Forgets a branch that nothing follows under this name any more, and so all that was wanted of it.
async fn retire(control: &Control, name: Option<&str>) -> Result<Vec<MessageKind>> {
    let Some(key) = name.map(Key::branch) else {
        return Ok(Vec::new());
    };
    let state = control.records.get::<BranchState>(key.clone()).await?;
    control.erase::<BranchState>(key).await?;
    Ok(state
        .iter()
        .flat_map(|state| state.pipelines.clone())
        .map(MessageKind::Reconcile)
        .collect())
}

struct Scanner<'a> {
    caller: &'a Caller,
    scan: &'a Scan,
    branch: Branch<'a>,
    /// As the last scan has left it.
    state: BranchState,
    began: Time,
    /// Of the message.
    id: &'a str,
}

impl Scanner<'_> {
    fn comparison<'b>(&'b self, triggered: &'b TriggeredPipeline) -> Comparison<'b> {
        Comparison::new(
            &self.branch,
            &self.state,
            &triggered.spec,
            &triggered.entry.triggers,
        )
    }

    fn questions(&self, pipelines: &[TriggeredPipeline]) -> Vec<Question> {
        let mut all = BTreeSet::new();
        for triggered in pipelines {
            let comparison = self.comparison(triggered);
            all.extend(
                triggered
                    .records
                    .values()
                    .flat_map(|record| comparison.questions(record)),
            );
        }
        Vec::from_iter(all)
    }

    async fn scan_sources(
        &self,
        target: &ScanTarget,
        pipelines: &[TriggeredPipeline],
        questions: &[Question],
    ) -> Result<Result<ScanResult, Failure>> {
        let target = ScanTarget {
            given: by_hand(pipelines).map(TriggeredPipeline::file).collect(),
            questions: questions.to_vec(),
            last_scanned: self.state.head.clone(),
            ..target.clone()
        };
        refusal(
            self.caller
                .control
                .scan_sources(&self.caller.configured, target)
                .await,
        )
    }

    async fn scan(
        &self,
        target: ScanTarget,
        before: Vec<TriggeredPipeline>,
    ) -> Result<Vec<MessageKind>> {
        let (caller, control) = (self.caller, self.caller.control);
        let asked = sync::asked(control, &self.branch).await?;
        let questions = self.questions(&before);
        let scanned = self.scan_sources(&target, &before, &questions).await?;
        let is_read = scanned.is_ok();
        self.save(|state| state.is_changing |= is_read).await?;
        let notices = sync::take_all(
            caller,
            &self.branch,
            &self.scan.reason,
            asked,
            scanned.as_ref(),
            by_hand(&before).collect(),
        )
        .await?;
        let notices: Vec<Message> = notices
            .into_iter()
            .map(|work| Message::new(self.id, control.now(), work))
            .collect();
        control.send(&notices).await?;

        let scanned = match scanned {
            Ok(scanned) => scanned,
            Err(failure) => return self.unread(failure, before, questions).await,
        };
        // Some may have just been registered.
        let pipelines =
            triggered_pipelines(caller, &self.branch, Registration::follows_branches).await?;
        let mut known = Answers::default();
        known.add(&questions, &scanned.answers, scanned.distances);
        let mut more = self.questions(&pipelines);
        more.retain(|question| {
            question.since != scanned.commit && questions.binary_search(question).is_err()
        });
        if !more.is_empty()
            && let Ok(again) = self.scan_sources(&target, &pipelines, &more).await?
            && again.commit == scanned.commit
        {
            known.add(&more, &again.answers, again.distances);
        }
        self.observe(pipelines, scanned.commit, known, Ok(scanned.headline))
            .await
    }

    /// A branch that no runner could ever read, as on a host that only a pool can reach, has its pushes taken on trust.
    async fn unread(
        &self,
        failure: Failure,
        pipelines: Vec<TriggeredPipeline>,
        questions: Vec<Question>,
    ) -> Result<Vec<MessageKind>> {
        let is_on_trust = !self.state.is_readable && self.branch.entries().next().is_none()
            || failure.code == Code::RunnerNotStarted;
        let told = match &self.scan.reason {
            ScanReason::Webhook { commit, paths, .. } => Some((commit, paths.as_ref())),
            ScanReason::Poll {
                commit: Some(commit),
                ..
            } if self
                .state
                .pushed
                .as_ref()
                .is_some_and(|pushed| pushed != commit) =>
            {
                Some((commit, None))
            }
            _ => None,
        };
        if let Some((commit, paths)) = told.filter(|_| is_on_trust) {
            let is_listed = |question: &Question| {
                let opened = question.opened.as_deref().unwrap_or_default();
                paths.is_none_or(|changed| {
                    reads_any(&question.paths, changed) || reads_any(opened, changed)
                })
            };
            let listed: Vec<bool> = questions.iter().map(is_listed).collect();
            let mut known = Answers::default();
            known.add(&questions, &listed, Vec::new());
            return self
                .observe(pipelines, commit.clone(), known, Err(failure))
                .await;
        }
        self.save(|state| {
            state.scan_error = Some(failure.clone().bounded());
            state.scanned_at = Some(self.began);
            state.pipelines = names(&pipelines);
            state.has_previews = has_previews(&pipelines);
        })
        .await?;
        match self.scan.reason {
            // The host may be back soon. For the others, the next poll tries again.
            ScanReason::Webhook { .. } => bail!("{failure}"),
            _ => Ok(self.polls_now()),
        }
    }

    async fn observe(
        &self,
        mut pipelines: Vec<TriggeredPipeline>,
        commit: String,
        answers: Answers,
        read: Result<Option<Headline>, Failure>,
    ) -> Result<Vec<MessageKind>> {
        let control = self.caller.control;
        let pusher = self
            .state
            .pusher(&commit, &self.scan.reason)
            .map(str::to_owned);
        let head = Head {
            merge: self
                .merge_of(&commit, pusher.is_some() && has_previews(&pipelines))
                .await?,
            is_read: read.is_ok(),
            at: control.now(),
            commit,
            answers,
            pusher,
        };
        self.save(|state| state.is_changing = true).await?;
        let records: Vec<_> = pipelines
            .iter_mut()
            .map(|triggered| std::mem::take(&mut triggered.records))
            .collect();
        let comparisons: Vec<Comparison<'_>> = pipelines
            .iter()
            .map(|triggered| self.comparison(triggered))
            .collect();
        let mut affected = BTreeSet::new();
        for (comparison, records) in comparisons.iter().zip(&records) {
            for mut record in records.values().map(|record| Provisioner::clone(record)) {
                comparison.observe(&mut record, &head);
                affected.extend(comparison.is_affected(&record).then_some(record.id));
            }
        }
        let waits = waits_across(
            &Vec::from_iter(pipelines.iter().map(|triggered| &triggered.spec)),
            &affected,
        );

        let mut due = &self.state.pipelines - &names(&pipelines);
        let mut holders = BTreeMap::<String, PullRequestKey>::new();
        for ((triggered, comparison), records) in pipelines.iter().zip(&comparisons).zip(records) {
            let name = &triggered.entry.name;
            let has_wanted = |record: &Provisioner| record.wanted_by(name).next().is_some();
            let had_wanted = records.values().any(|record| has_wanted(record));
            let observe = |record: &mut Provisioner| {
                comparison.observe(record, &head);
                comparison.put_after(record, waits.get(&record.id));
            };
            let records = control.change_provisioners(records, &observe).await?;
            due.extend((had_wanted || records.values().any(has_wanted)).then(|| name.clone()));
            // This push may be the merge of a pull request that holds some of them.
            let holds = records
                .into_values()
                .filter_map(|record| record.held_by)
                .filter(|_| head.pusher.is_some());
            holders.extend(holds.map(|hold| (hold.pull_request.name(), hold.pull_request)));
        }
        self.save(|state| self.finish(state, &pipelines, &head, &waits, &read))
            .await?;
        let mut work: Vec<MessageKind> = due.into_iter().map(MessageKind::Reconcile).collect();
        work.extend(holders.into_values().map(MessageKind::Preview));
        work.extend(self.polls_now());
        Ok(work)
    }

    fn finish(
        &self,
        state: &mut BranchState,
        pipelines: &[TriggeredPipeline],
        head: &Head,
        waits: &BTreeMap<ProvisionerId, BTreeSet<ProvisionerId>>,
        read: &Result<Option<Headline>, Failure>,
    ) {
        let is_invalid = |TriggeredPipeline { entry, .. }: &&TriggeredPipeline| {
            let is_read_here = entry
                .origin
                .as_ref()
                .is_some_and(|origin| self.branch.feeds(&origin.source()));
            is_read_here && entry.commit.as_ref() != Some(&head.commit)
        };
        let is_waiting = |triggered: &&TriggeredPipeline| {
            triggered
                .spec
                .provisioners
                .keys()
                .any(|id| waits.contains_key(id))
        };
        state.pipelines = names(pipelines);
        state.invalid = names(pipelines.iter().filter(is_invalid));
        state.waiting = names(pipelines.iter().filter(is_waiting));
        state.has_previews = has_previews(pipelines);
        state.head = Some(head.commit.clone());
        state.is_readable = head.is_read;
        state.headline = read.clone().unwrap_or_default();
        state.scan_error = read.clone().err().map(Failure::bounded);
        state.scanned_at = Some(self.began);
        state.is_changing = false;
        if head.pusher.is_some() || state.pushed.is_none() {
            state.pushed = Some(head.commit.clone());
            state.push = head.pusher.clone().map(|by| (head.at, by));
        }
    }

    /// Every write of the record keeps its polls going.
    async fn save(&self, change: impl Fn(&mut BranchState)) -> Result<()> {
        let control = self.caller.control;
        let save = |state: &mut BranchState, transaction: &mut Transaction<'_>| {
            let before = state.clone();
            state.repository = self.scan.repository.clone();
            state.branch = self.scan.branch.clone();
            change(state);
            if *state != before {
                transaction.send([state.next_poll(control.now())]);
                if matches!(self.scan.reason, ScanReason::Webhook { .. }) {
                    transaction.send([state.poll_after_webhook(control.now())]);
                }
            }
            Ok(())
        };
        control
            .change(BranchState::new(&self.state.name), save)
            .await
            .map(drop)
    }

    /// The first poll says which pull requests were open before the branch was followed, and `sync` looks at them too.
    fn polls_now(&self) -> Vec<MessageKind> {
        let is_asked =
            self.state.scanned_at.is_none() || matches!(self.scan.reason, ScanReason::Sync { .. });
        Vec::from_iter(
            (is_asked && self.scan.repository.has_host())
                .then(|| MessageKind::Poll(self.state.name.clone())),
        )
    }

    async fn merge_of(&self, commit: &str, is_needed: bool) -> Result<Option<MergeCommit>> {
        let repository = &self.scan.repository;
        if !is_needed || !repository.has_host() {
            return Ok(None);
        }
        let look_up = async {
            let git_host =
                GitHost::open(self.caller.control, &self.caller.configured, repository).await?;
            git_host.merged_as(commit).await
        };
        // A token that may not read pull requests costs the comparison, not the run.
        Ok(refusal(look_up.await)?
            .unwrap_or_default()
            .map(|number| MergeCommit {
                pull_request: PullRequestKey {
                    repository: repository.clone(),
                    number,
                }
                .brief(),
                commit: commit.to_owned(),
            }))
    }
}

fn by_hand(pipelines: &[TriggeredPipeline]) -> impl Iterator<Item = &TriggeredPipeline> {
    pipelines
        .iter()
        .filter(|triggered| triggered.entry.origin.is_none())
}

fn names<'a>(pipelines: impl IntoIterator<Item = &'a TriggeredPipeline>) -> BTreeSet<PipelineName> {
    let names = pipelines
        .into_iter()
        .map(|triggered| triggered.entry.name.clone());
    names.take(MOST_PIPELINES).collect()
}

fn has_previews(pipelines: &[TriggeredPipeline]) -> bool {
    pipelines
        .iter()
        .any(|triggered| triggered.entry.triggers.pull_request.is_some())
}
