//! The record of a run. Its stages have records of their own, and report here.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Code, Failure, PipelineName, ProvisionerId, RunId, Span, StageId, StageKey, Time,
    person::{AccountKind, Person},
    text::shorten,
};
use plangate_pipeline::project::Identity;
use plangate_spec::{MOST_STAGES, RunSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    drift::DriftStatus,
    intent::Intent,
    outbox::{Message, MessageKind},
    status::{Outcome, Phase, Status},
};

/// How long the machine has to end a cancelled run, before the sweeper helps.
const TIME_TO_STOP: Span = Span::seconds(30);
const GROUP_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub pipeline: PipelineName,
    pub intent: Intent,
    pub retry_of: Option<RunId>,
    pub team: Option<String>,
    pub starter: String,
    /// The person behind `starter`.
    pub person: String,
    /// The kinds of that person's accounts, if `people` has them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub listed: BTreeSet<AccountKind>,
    /// The groups that its approvals have named. They may see it and decide, whatever their team.
    pub approvers: BTreeSet<String>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    /// Counts the executions that have driven its first part. Only the latest may.
    pub execution: u32,
    /// The same for each further part. It is 0 until that part is needed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_executions: Vec<u32>,
    pub stages: Vec<StageLine>,
    /// Why every stage must stop.
    pub stop: Option<Failure>,
    /// What has taken its place, so that it begins nothing more. An apply that has begun, and the steps after it in its stage, go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    /// When a person cancelled it. From then on it ends even if a task of it keeps failing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Time>,
    /// The failure behind the gravest outcome so far.
    pub error: Option<Failure>,
    /// The status that was last announced, and how many have been.
    #[serde(default)]
    pub announced: Option<(Status, u32)>,
    /// What a drift check came to.
    #[serde(default)]
    pub drift: Option<DriftStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageLine {
    pub id: StageId,
    pub wave: usize,
    pub phase: Phase,
    /// The provisioners that it may have changed.
    pub applied: BTreeSet<ProvisionerId>,
    /// The part of the run whose execution drives it.
    #[serde(default)]
    pub part: usize,
    #[serde(default)]
    pub turn: Turn,
    /// In a rollout: the batch of its phase that it has a place in, from 0 on. It may not apply until it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// It takes back what another stage has applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_undo: bool,
    /// This and the next are as in its [`StageReport`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untested: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blames_the_change: bool,
}

/// Whether a stage may begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// What comes before it has not ended.
    #[default]
    Wait,
    Go,
    /// It never begins, since something before it went wrong, or it has nothing to do.
    Skip,
    /// Its rollout has failed. It stops wherever it only plans or waits.
    Halt,
}

impl StageLine {
    pub(super) fn new(id: StageId, wave: usize, part: usize) -> Self {
        Self {
            id,
            wave,
            phase: Phase::Pending,
            applied: BTreeSet::new(),
            part,
            turn: Turn::Wait,
            batch: None,
            is_undo: false,
            is_untested: false,
            blames_the_change: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase.outcome().is_some()
    }

    pub fn went_wrong(&self) -> bool {
        self.phase.outcome() > Some(Outcome::Succeeded)
    }
}

/// What a stage tells its run. The stages of a wave each write their own, so that they do not contend for the run's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageReport {
    pub key: StageKey,
    pub phase: Phase,
    /// The provisioners that it may have changed.
    pub applied: BTreeSet<ProvisionerId>,
    /// The groups that its approvals have named.
    pub approvers: BTreeSet<String>,
    /// Once it has ended.
    pub failure: Option<Failure>,
    /// Its provisioner has a change that has not passed the steps of its phase, from this run or an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untested: bool,
    /// Its failure is not plangate's own trouble, nor a hold, a freeze or a cancellation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blames_the_change: bool,
}

/// The first of the groups, as many as a record has room for.
pub(crate) fn bounded_groups<'a>(groups: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let mut kept = BTreeSet::new();
    let mut room = GROUP_BYTES;
    for group in groups {
        if let Some(left) = room.checked_sub(Value::from(group.as_str()).to_string().len() + 1)
            && kept.insert(group.clone())
        {
            room = left;
        }
    }
    kept
}

impl Run {
    /// `by` is a few words, such as "the push of COMMIT".
    pub fn supersede(&mut self, by: &str) {
        self.superseded_by.get_or_insert_with(|| shorten(by, 200));
    }

    pub fn reason_to_give_way(&self) -> Option<Failure> {
        let by = self.superseded_by.as_ref()?;
        Some(Failure::new(
            Code::Cancelled,
            format!("superseded by {by}"),
            "`plangate status` shows what is still to be applied",
        ))
    }

    pub fn new(id: RunId, spec: &RunSpec, intent: Intent, starter: &Identity, now: Time) -> Self {
        let waves = spec.waves.iter().enumerate();
        let stages = waves.flat_map(|(wave, stages)| stages.iter().map(move |stage| (wave, stage)));
        let lines = (stages.filter(|(_, stage)| !stage.is_undo()).enumerate()).map(
            |(index, (wave, stage))| StageLine::new(stage.id.clone(), wave, index / MOST_STAGES),
        );
        let mut run = Self {
            id,
            pipeline: spec.pipeline.clone(),
            intent,
            retry_of: None,
            team: spec.team.clone(),
            starter: starter.name.clone(),
            person: starter.person.name.clone(),
            listed: starter.person.listed.clone(),
            approvers: BTreeSet::new(),
            created_at: now,
            ended_at: None,
            execution: 1,
            later_executions: Vec::new(),
            stages: lines.collect(),
            stop: None,
            superseded_by: None,
            cancelled_at: None,
            error: None,
            announced: None,
            drift: None,
        };
        run.give_turns(spec);
        run
    }

    pub fn started_by(&self) -> Person {
        Person {
            account: self.starter.clone(),
            name: self.person.clone(),
            listed: self.listed.clone(),
        }
    }

    pub fn line(&self, stage: &StageId) -> Option<&StageLine> {
        self.stages.iter().find(|line| line.id == *stage)
    }

    pub(crate) fn turn(&self, stage: &StageId) -> Turn {
        self.line(stage).map_or(Turn::Skip, |line| line.turn)
    }

    /// The announcement of its status, if that has changed. It must be written with the run.
    pub fn news(&mut self, now: Time) -> Option<Message> {
        let (status, (previous, count)) = (self.status(), self.announced.unzip());
        let sequence = (previous != Some(status)).then_some(count.unwrap_or(0) + 1)?;
        self.announced = Some((status, sequence));
        Some(Message::new(
            "status",
            now,
            MessageKind::Status {
                run: self.id.clone(),
                status,
                previous,
                sequence,
            },
        ))
    }

    fn gravest(&self) -> Option<Outcome> {
        self.stages
            .iter()
            .filter_map(|line| line.phase.outcome())
            .max()
    }

    /// Takes note of where these stages stand.
    pub fn note(&mut self, reports: &[StageReport]) {
        let mut gravest = self.gravest();
        for report in reports {
            if !report.approvers.is_subset(&self.approvers) {
                self.approvers = bounded_groups(self.approvers.iter().chain(&report.approvers));
            }
            if report.phase.outcome() > gravest {
                gravest = report.phase.outcome();
                self.error = report.failure.clone();
            }
        }
        let by_stage: BTreeMap<&StageId, &StageReport> = reports
            .iter()
            .map(|report| (&report.key.stage, report))
            .collect();
        for line in &mut self.stages {
            if let Some(report) = by_stage.get(&line.id) {
                line.phase = report.phase;
                line.applied = report.applied.clone();
                line.is_untested = report.is_untested;
                line.blames_the_change = report.blames_the_change;
            }
        }
    }

    pub fn has_shared_wave(&self) -> bool {
        self.stages
            .windows(2)
            .any(|pair| pair[0].wave == pair[1].wave)
    }

    /// Whether no other stage of the run can be moving while this one does.
    pub fn is_alone_in_its_wave(&self, stage: &StageId) -> bool {
        let wave = self.line(stage).map(|line| line.wave);
        self.stages
            .iter()
            .all(|line| Some(line.wave) != wave || line.id == *stage)
    }

    /// Whether the run may have changed `provisioner`, or any at all.
    pub fn has_applied(&self, provisioner: Option<&ProvisionerId>) -> bool {
        self.stages
            .iter()
            .flat_map(|line| &line.applied)
            .any(|applied| provisioner.is_none_or(|wanted| wanted == applied))
    }

    /// Returns whether there was anything left to stop.
    pub(crate) fn cancel(&mut self, reason: &Failure) -> bool {
        let open = self.verdict().is_none();
        if open {
            self.stop.get_or_insert_with(|| reason.clone().bounded());
        }
        open
    }

    /// The stages that have yet to end, if a person cancelled it a while ago. The sweeper ends them, and then the run.
    pub fn winding_down(&self, now: Time) -> Option<Vec<StageKey>> {
        self.cancelled_at.filter(|at| now >= *at + TIME_TO_STOP)?;
        let open = (self.stages.iter()).filter(|line| line.phase.outcome().is_none());
        let key = |line: &StageLine| StageKey {
            run: self.id.clone(),
            stage: line.id.clone(),
        };
        Some(open.map(key).collect())
    }

    /// The stages that hold or wait for something, and those whose turn has come.
    pub fn active(&self) -> impl Iterator<Item = &StageId> {
        let is_active = |line: &&StageLine| match line.phase {
            Phase::Pending => line.turn != Turn::Wait && self.executions_of(line.part) > 0,
            phase => phase.outcome().is_none(),
        };
        self.stages.iter().filter(is_active).map(|line| &line.id)
    }

    /// Whether its rollout has undone all that a failure called for.
    fn is_undone(&self) -> bool {
        let is_clean = |line: &StageLine| match line.phase.outcome() {
            Some(Outcome::RolledBack) => true,
            Some(Outcome::Failed) => !line.is_undo && line.applied.is_empty(),
            _ => !line.is_undo,
        };
        self.stages.iter().any(|line| line.is_undo) && self.stages.iter().all(is_clean)
    }

    /// How the run ends, once all its stages have.
    pub fn verdict(&self) -> Option<Status> {
        self.stages
            .iter()
            .all(|line| line.phase.outcome().is_some())
            .then(|| match self.gravest() {
                None | Some(Outcome::Skipped | Outcome::Succeeded) => Status::Succeeded,
                Some(Outcome::Rejected) => Status::Rejected,
                Some(Outcome::Expired) => Status::Expired,
                Some(Outcome::Cancelled) => Status::Cancelled,
                Some(Outcome::RolledBack) => Status::RolledBack,
                Some(Outcome::Failed) if self.is_undone() => Status::RolledBack,
                Some(Outcome::Failed) => Status::Failed,
                Some(Outcome::RollbackFailed) => Status::RollbackFailed,
            })
    }

    pub fn status(&self) -> Status {
        let any = |phase: Phase| self.stages.iter().any(|line| line.phase == phase);
        match self.verdict().filter(|_| self.ended_at.is_some()) {
            Some(verdict) => verdict,
            None if any(Phase::AwaitingApproval) && self.stop.is_none() => Status::AwaitingApproval,
            None if any(Phase::Running) || any(Phase::AwaitingApproval) => Status::Running,
            None if any(Phase::AwaitingBatch) => Status::Running,
            None if any(Phase::Queued) || self.gravest().is_none() => Status::Queued,
            None => Status::Running,
        }
    }
}
