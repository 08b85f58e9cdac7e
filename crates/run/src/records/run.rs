//! The record of a run. Its stages have records of their own, and report here.

use std::collections::BTreeSet;

use plangate_base::{
    Code, Failure, PipelineName, ProvisionerId, RunId, Span, StageId, StageKey, Time,
    person::{AccountKind, Person},
    text::shorten,
};
use plangate_pipeline::project::Identity;
use plangate_spec::RunSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    drift::DriftStatus,
    intent::Intent,
    outbox::{Message, MessageKind},
    status::{Outcome, Phase, Status},
};

/// The largest pipeline fills two histories. A run that has lost this many executions is going round in circles.
const MOST_EXECUTIONS: u32 = 40;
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
    /// Counts the executions that have driven the run. Only the latest may.
    pub execution: u32,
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
        let lines = spec.waves.iter().enumerate().flat_map(|(wave, stages)| {
            stages.iter().map(move |stage| StageLine {
                id: stage.id.clone(),
                wave,
                phase: Phase::Pending,
                applied: BTreeSet::new(),
            })
        });
        Self {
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
            stages: lines.collect(),
            stop: None,
            superseded_by: None,
            cancelled_at: None,
            error: None,
            announced: None,
            drift: None,
        }
    }

    /// The run `id`, which goes on for the same person with the next part of this one's work.
    pub fn continued(&self, id: RunId, spec: &RunSpec, now: Time) -> Self {
        let starter = Identity {
            name: self.starter.clone(),
            person: self.started_by(),
            groups: BTreeSet::new(),
            is_admin: false,
        };
        Self::new(id, spec, self.intent.clone(), &starter, now)
    }

    pub fn started_by(&self) -> Person {
        Person {
            account: self.starter.clone(),
            name: self.person.clone(),
            listed: self.listed.clone(),
        }
    }

    /// The name of the execution that drives the run.
    pub fn execution_name(&self) -> String {
        match self.execution {
            1 => self.id.to_string(),
            number => format!("{}-{number}", self.id),
        }
    }

    /// Hands the run to a new execution, unless that was done since execution `ended` was seen. The new one goes on
    /// where the old one stopped, but winds the run down if a person stopped the old one. `status` is Step Functions'.
    pub(crate) fn take_over(&mut self, ended: u32, status: &str) -> bool {
        if self.ended_at.is_some() || self.execution != ended {
            return false;
        }
        self.execution += 1;
        if status == "ABORTED" {
            self.cancel(&Failure::new(
                Code::Cancelled,
                "the run's execution was stopped in Step Functions",
                "start a new run",
            ));
        } else if ended >= MOST_EXECUTIONS {
            let message =
                format!("{ended} executions ended before the run did, the last as {status}");
            self.cancel(&Failure::new(
                Code::ExecutionLost,
                message,
                "read the stack's log group, then start a new run",
            ));
        }
        true
    }

    /// The stages of each wave, in order.
    pub fn waves(&self) -> Vec<Vec<&StageId>> {
        let waves = self.stages.chunk_by(|one, other| one.wave == other.wave);
        waves
            .map(|wave| wave.iter().map(|line| &line.id).collect())
            .collect()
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

    /// Takes note of where a stage stands.
    pub fn note(&mut self, report: &StageReport) {
        if !report.approvers.is_subset(&self.approvers) {
            self.approvers = bounded_groups(self.approvers.iter().chain(&report.approvers));
        }
        if report.phase.outcome() > self.gravest() {
            self.error = report.failure.clone();
        }
        if let Some(line) = self
            .stages
            .iter_mut()
            .find(|line| line.id == report.key.stage)
        {
            line.phase = report.phase;
            line.applied = report.applied.clone();
        }
    }

    pub fn has_shared_wave(&self) -> bool {
        self.stages
            .windows(2)
            .any(|pair| pair[0].wave == pair[1].wave)
    }

    /// Whether no other stage of the run can be moving while this one does.
    pub fn is_alone_in_its_wave(&self, stage: &StageId) -> bool {
        self.waves().iter().any(|wave| *wave == [stage])
    }

    /// The outcome of each stage in the waves before that of `stage`.
    fn before(&self, stage: &StageId) -> impl Iterator<Item = Option<Outcome>> {
        let wave = self
            .stages
            .iter()
            .find(|line| line.id == *stage)
            .map_or(0, |line| line.wave);
        self.stages
            .iter()
            .filter(move |line| line.wave < wave)
            .map(|line| line.phase.outcome())
    }

    /// Whether `execution` may drive the stage now.
    pub fn lets(&self, execution: &str, stage: &StageId) -> bool {
        execution == self.execution_name() && self.before(stage).all(|outcome| outcome.is_some())
    }

    /// Whether a stage of an earlier wave went wrong, which stops the later waves.
    pub fn halts(&self, stage: &StageId) -> bool {
        self.before(stage)
            .any(|outcome| outcome > Some(Outcome::Succeeded))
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

    /// The stages that hold or wait for something.
    pub fn active(&self) -> impl Iterator<Item = &StageId> {
        self.stages
            .iter()
            .filter(|line| !matches!(line.phase, Phase::Pending | Phase::Ended(_)))
            .map(|line| &line.id)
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
            None if any(Phase::Queued) || self.gravest().is_none() => Status::Queued,
            None => Status::Running,
        }
    }
}
