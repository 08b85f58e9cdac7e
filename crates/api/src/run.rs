//! A run as the API shows it.

use plangate_base::{
    Code, Digest, Failure, PipelineName, ProvisionerId, RunId, StageId, StepId, Time, text::list,
};
use plangate_plan::changes::Unrecorded;
use plangate_run::{
    machine::{
        downstream::{self, Downstream},
        stage::Stage,
        stuck::Stuck,
    },
    records::{
        decision::Channel,
        drift::DriftStatus,
        intent::Intent,
        job::Shortage,
        outbox::Message,
        run::{Run, Turn},
        status::{Phase, Status, StepStatus},
    },
    steps::Step,
    steps::plan::is_why_unplanned,
};
use plangate_spec::{Action, Kind, RunSpec, StepSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    approval::ApprovalView,
    group::GroupView,
    kinds::{self, RunKind},
    outline::Outline,
    phases::PhaseView,
    plan::PlanView,
    rollout::{self, RolloutPhaseView},
    run_status::{LiveView, PlanOutcome, QueuedView},
    stage_result,
    watch::WatchView,
};

/// A run as lists show it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunLine {
    pub id: RunId,
    pub pipeline: PipelineName,
    pub status: Status,
    pub kind: RunKind,
    /// What it was and what it came to, in words that may change: "drift check of net", "drift found".
    pub title: String,
    pub result: String,
    pub error: Option<Failure>,
    pub intent: Intent,
    pub retry_of: Option<RunId>,
    pub starter: String,
    /// The starter's key under `people`, or else the part of their account that names them.
    #[serde(default)]
    pub person: String,
    /// What it was started for, such as a commit, in words that may change. Null if its starter simply asked for it.
    pub reason: Option<String>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    /// What a drift check came to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<DriftStatus>,
}

impl From<Run> for RunLine {
    fn from(run: Run) -> Self {
        let status = run.status();
        let reason = run.reason();
        let mixed = stage_result::mixed_result(&run);
        let Run {
            id,
            pipeline,
            error,
            intent,
            retry_of,
            starter,
            person,
            created_at,
            ended_at,
            drift,
            ..
        } = run;
        Self {
            kind: RunKind::of(&intent),
            title: kinds::title(&intent),
            result: mixed.unwrap_or_else(|| kinds::result(&intent, status, drift)),
            id,
            pipeline,
            status,
            error,
            intent,
            retry_of,
            starter,
            person,
            reason,
            created_at,
            ended_at,
            drift,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    #[serde(flatten)]
    pub line: RunLine,
    /// As the run was given them, but for those that a plan takes as secrets.
    pub variables: std::collections::BTreeMap<String, serde_json::Value>,
    pub steps: Vec<StepView>,
    pub plans: Vec<PlanView>,
    /// The plans that have changes, by the change that they make. The smallest group comes first.
    #[serde(default)]
    pub groups: Vec<GroupView>,
    /// How many stages are at work on a plan, or about to be. The groups may grow until none is.
    #[serde(default)]
    pub planning: usize,
    pub approvals: Vec<ApprovalView>,
    /// What an apply that was cut off may have created.
    pub unrecorded: Vec<UnrecordedView>,
    /// What the outbox has failed to deliver for it so far. Only if asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<OwedView>,
    /// The tasks of plangate's own that keep failing for it. They are asked for with `owed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stuck: Vec<Stuck>,
    /// For a preview: the script steps that it leaves out, as `STAGE/STEP`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts_not_run: Vec<String>,
    /// The phases of its rollout that it has provisioners in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollout: Vec<RolloutPhaseView>,
    /// Those downstream of a preview that it may affect, and that have no plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downstream_unknown: Vec<UnknownView>,
    /// This and the next two come only from `GET /runs/{run}`. The locks that its stages wait for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<QueuedView>,
    /// After a rollback, what each provisioner that it changed has now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub live: Vec<LiveView>,
    /// Whether the caller may cancel and retry it.
    pub may_start: bool,
    /// Only if asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UnknownView {
    pub provisioner: ProvisionerId,
    /// Null if the run had no room for it.
    pub downstream_of: Option<ProvisionerId>,
    /// Why the effect on it cannot be told.
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OwedView {
    pub what: String,
    pub tries: u32,
    /// Why the last try failed.
    pub error: Option<String>,
}

impl From<Message> for OwedView {
    fn from(message: Message) -> Self {
        Self {
            what: message.kind.describe(),
            tries: message.tries,
            error: message.error,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub stage: StageId,
    pub id: StepId,
    pub kind: Kind,
    pub status: StepStatus,
    pub provisioner: Option<ProvisionerId>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub note: Option<String>,
    pub error: Option<Failure>,
    pub has_log: bool,
    /// Where its job runs: `lambda`, `codebuild` or a pool's name.
    pub runner: Option<String>,
    /// What AWS lacks to start its runner. The `note` says it in words.
    pub waits_for: Option<Shortage>,
    /// It plans a provisioner that reads the outputs which a preview changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_downstream: bool,
    /// Where its time went, once its job has reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<WatchView>,
}

/// How many stages whose turn has come have a plan as their next step, or an approval that is not open yet.
fn planning(run: &Run, stages: &[&Stage]) -> usize {
    let is_planning = |stage: &&&Stage| {
        let next = stage.steps.iter().find(|step| !step.status().has_ended());
        matches!(stage.phase(), Phase::Pending | Phase::Running)
            && next.is_some_and(|step| {
                matches!(step.kind, Kind::Plan | Kind::Rollback | Kind::Approval)
            })
            && run
                .line(&stage.key.stage)
                .is_some_and(|line| line.turn == Turn::Go)
    };
    stages.iter().filter(is_planning).count()
}

impl RunView {
    /// `stages` are in the spec's order, and were read after `run`, so they are the fresher.
    pub fn new(mut run: Run, spec: &RunSpec, stages: &[Stage]) -> Self {
        run.note(&Vec::from_iter(stages.iter().map(Stage::report)));
        run.give_turns(spec);
        let in_sight = rollout::stages_in_sight(&run, spec, stages);
        // A stage's `on_failure` steps are shown once one of them has begun. So is each of a further try, and an approval
        // that only a policy could demand.
        let dormant = |stage: &Stage, step: &Step| {
            let is_reserve = |written: &StepSpec| {
                written.failure_policy.is_follow_up()
                    || matches!(&written.action, Action::Approval(approval) if approval.gates.is_empty())
            };
            step.started_at().is_none()
                && spec.step(&stage.key.step(&step.id)).is_some_and(is_reserve)
        };
        let shown = |stage: &Stage, step: &Step| {
            !dormant(stage, step)
                && (!step.on_failure
                    || stage.steps.iter().all(|step| step.on_failure)
                    || stage
                        .steps
                        .iter()
                        .any(|step| step.on_failure && step.started_at().is_some()))
        };
        let steps = || {
            in_sight.iter().copied().flat_map(|stage| {
                stage
                    .steps
                    .iter()
                    .filter(move |step| shown(stage, step))
                    .map(|step| (&stage.key.stage, step))
            })
        };
        let downstream = downstream::all(spec, stages);
        let plan = |(stage, step)| {
            let mut view = PlanView::new(stage, step, spec)?;
            let record = stages.iter().find(|record| record.key.stage == *stage)?;
            view.outcome = Some(PlanOutcome::of(&view.step, record, spec.stage(stage)?));
            Some(match downstream.iter().find(|one| one.stage == stage) {
                Some(one) => view.downstream(one),
                None => view,
            })
        };
        let plans: Vec<PlanView> = steps().filter_map(plan).collect();
        let starter = run.started_by();
        Self {
            groups: GroupView::all(&plans),
            planning: planning(&run, &in_sight),
            rollout: rollout::phases(&run, spec),
            queued: Vec::new(),
            live: Vec::new(),
            may_start: false,
            outline: None,
            downstream_unknown: UnknownView::all(&downstream, spec),
            line: run.into(),
            variables: super::variables::shown(spec, stages),
            unrecorded: Vec::new(),
            owed: Vec::new(),
            stuck: Vec::new(),
            scripts_not_run: spec.scripts_not_run.clone(),
            steps: steps()
                .map(|(stage, step)| StepView::new(stage, step, spec))
                .collect(),
            plans,
            approvals: steps()
                .filter_map(|(stage, step)| ApprovalView::new(stage, step, spec, &starter))
                .collect(),
        }
    }

    pub fn note_of_scripts(&self) -> Option<String> {
        let scripts = &self.scripts_not_run;
        (!scripts.is_empty()).then(|| {
            format!(
                "A preview runs no script steps, so it has not run {}",
                list(scripts)
            )
        })
    }

    /// The one plan that `step` names: `STEP`, `STAGE` or `STAGE/STEP`.
    pub fn plan(&self, step: Option<&str>) -> Result<&PlanView, Failure> {
        let name = |plan: &PlanView| format!("{}/{}", plan.stage, plan.step);
        let fits = |plan: &&PlanView| {
            step.is_none_or(|step| {
                [plan.step.as_str(), plan.stage.as_str(), &name(plan)].contains(&step)
            })
        };
        let hint = format!(
            "its plans, for --step, are: {}",
            list(self.plans.iter().map(name))
        );
        match self.plans.iter().filter(fits).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(Failure::new(
                Code::NotFound,
                "the run has no such plan",
                hint,
            )),
            _ => Err(Failure::new(
                Code::Conflict,
                "the run has several plans",
                hint,
            )),
        }
    }

    /// For an approval that gives no digest: refuses it if `person` may mean one that someone else has already decided.
    pub fn require_unmistakable(
        &self,
        waiting: &ApprovalView,
        step: Option<&str>,
        person: &str,
    ) -> Result<(), Failure> {
        let earlier = (self.approvals.iter()).filter(|other| !other.waiting && other.goes_by(step));
        let mut deciders = earlier
            .flat_map(|other| &other.decisions)
            .filter(|decision| decision.channel != Channel::Automatic)
            .map(|decision| &decision.person)
            .chain(&waiting.decided_before);
        let Some(other) = deciders.find(|other| *other != person) else {
            return Ok(());
        };
        let way = match waiting.digest {
            Some(_) => "give the digest of its plan with --digest".to_owned(),
            None => format!(
                "it has no plan for --digest, so give --step {}",
                waiting.name()
            ),
        };
        Err(Failure::new(
            Code::Conflict,
            format!(
                "{other} has decided an earlier approval of this run, and what waits now is {}: name it with --digest",
                waiting.name()
            ),
            format!(
                "read it with `plangate show {}`; {way}",
                self.line.id.short()
            ),
        ))
    }

    /// The one waiting approval that a decision is for. `step` is `STEP`, `STAGE` or `STAGE/STEP`.
    pub fn waiting(
        &self,
        step: Option<&str>,
        digest: Option<Digest>,
    ) -> Result<&ApprovalView, Failure> {
        let all: Vec<&ApprovalView> = self
            .approvals
            .iter()
            .filter(|approval| approval.waiting)
            .collect();
        let mut named = all.clone();
        named.retain(|approval| approval.goes_by(step));
        if named.len() > 1
            && digest.is_some()
            && named.iter().any(|approval| approval.digest == digest)
        {
            named.retain(|approval| approval.digest == digest);
        }
        let RunLine { id, status, .. } = &self.line;
        let choose = format!(
            "name one with --step: {}",
            list(all.iter().map(|approval| approval.name()))
        );
        match named.as_slice() {
            [only] => Ok(only),
            [] if all.is_empty() => Err(Failure::new(
                Code::NotAwaitingApproval,
                format!("run {id} is not awaiting approval: its status is {status}"),
                "`plangate wait` returns when it is",
            )),
            [] => Err(Failure::new(
                Code::NotAwaitingApproval,
                "that step is not awaiting approval",
                choose,
            )),
            _ => Err(Failure::new(
                Code::Conflict,
                "several approvals are waiting",
                choose,
            )),
        }
    }
}

impl StepView {
    fn new(stage: &StageId, step: &Step, spec: &RunSpec) -> Self {
        let written = spec.stage(stage).and_then(|stage| stage.step(&step.id));
        let reader = written.and_then(StepSpec::reader);
        let placement = step.job().map(|job| &job.placement);
        let waits = step
            .awaited_pool()
            .map(|pool| format!("waits for a runner of pool {pool}"));
        let short = step
            .shortage()
            .map(|shortage| format!("waits for {}; {}", shortage.awaited(), shortage.hint()));
        let moved = placement
            .and_then(|placement| placement.why.as_ref())
            .map(|why| format!("on CodeBuild, because {why}"));
        // The failure is another stage's.
        let halted = step
            .error()
            .filter(|error| error.code == Code::RolloutStopped);
        let stopping = step.stop().map(|reason| format!("stopping: {reason}"));
        Self {
            stage: stage.clone(),
            id: step.id.clone(),
            kind: step.kind,
            status: step.status(),
            provisioner: step.provisioner.clone(),
            started_at: step.started_at(),
            ended_at: step.ended_at(),
            note: stopping
                .or(step.note())
                .or(waits)
                .or(short)
                .or(moved)
                .or(halted.map(|reason| reason.message.clone())),
            error: step.error().filter(|_| halted.is_none()).cloned(),
            has_log: step.job().is_some(),
            runner: placement.map(|placement| placement.runner_kind.to_string()),
            waits_for: step.shortage(),
            is_downstream: reader.is_some(),
            phases: PhaseView::all(step),
            watch: match written.map(|written| &written.action) {
                Some(Action::Watch(watch)) => Some(watch.into()),
                _ => None,
            },
        }
    }
}

impl StepView {
    /// Why its provisioner has no plan, if it is put off or Terragrunt excludes it.
    pub fn why_unplanned(&self) -> Option<&str> {
        let is_skipped = self.kind == Kind::Plan && self.status == StepStatus::Skipped;
        (self.note.as_deref()).filter(|note| is_skipped && is_why_unplanned(note))
    }

    /// The words that this starts with, which are plangate's own.
    pub fn unplanned_as(&self) -> Option<&str> {
        self.why_unplanned()?.split(':').next()
    }
}

impl UnknownView {
    fn all(downstream: &[Downstream<'_>], spec: &RunSpec) -> Vec<Self> {
        let of_live = downstream.iter().filter(|one| one.reader.is_some());
        let untold = of_live.filter_map(|one| {
            Some(Self {
                provisioner: one.provisioner.clone(),
                downstream_of: Some(one.of.clone()),
                reason: one.untold?.to_owned(),
            })
        });
        let left_out = spec.readers_left_out.iter().map(|id| Self {
            provisioner: id.clone(),
            downstream_of: None,
            reason: "the preview has no room for more plans".to_owned(),
        });
        untold.chain(left_out).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UnrecordedView {
    pub provisioner: Option<ProvisionerId>,
    #[serde(flatten)]
    pub resource: Unrecorded,
}
