//! Reads a stage that was stored in format 1, where every step had every field. No new kind of step belongs here.

use plangate_base::{Code, Digest, Failure, Span, StageKey, Time, sealed::Sealed};
use plangate_spec::{Action, StageSpec};
use serde::Deserialize;

use super::{Stage, StageStatus};
use crate::{
    records::{approval::Approval, directive::Cursor, job::Job, status::StepStatus},
    steps::{
        Active, Attempt, Ended, Planned, Progress, Step, StepState,
        apply::{Applied, ApplyStep, Recovery},
        approval::ApprovalStep,
        deploy::{DeployStep, Deployment},
        plan::PlanStep,
        script::ScriptStep,
        state::StateStep,
    },
};

#[derive(Deserialize)]
pub struct StageFormat1 {
    pub key: StageKey,
    status: StageStatus,
    steps: Vec<StepFormat1>,
    failure: Option<Failure>,
    stopped: bool,
    broken: bool,
    cursor: Option<Cursor>,
}

#[derive(Deserialize)]
struct StepFormat1 {
    timeout: Span,
    status: StepStatus,
    started_at: Option<Time>,
    deadline: Option<Time>,
    ended_at: Option<Time>,
    stop: Option<Failure>,
    error: Option<Failure>,
    note: Option<String>,
    waived: bool,
    job: Option<Job>,
    recovering: Option<Failure>,
    planned: Option<Planned>,
    approval: Option<Approval>,
    deployment: Option<Deployment>,
    outputs: Option<Sealed>,
    revision: Option<u32>,
    #[serde(default)]
    changed_outputs: Vec<String>,
    unrecorded: Option<(u32, Digest)>,
}

impl StageFormat1 {
    pub fn open(self, spec: &StageSpec) -> Stage {
        let steps = self.steps.into_iter().zip(&spec.steps);
        Stage {
            status: self.status,
            steps: steps
                .map(|(old, written)| Step::new(written, old.into_state(&written.action)))
                .collect(),
            failure: self.failure,
            stopped: self.stopped,
            lock_broken: self.broken,
            awaits_batch: false,
            cursor: self.cursor,
            ..Stage::new(&self.key.run, spec)
        }
    }
}

impl StepFormat1 {
    fn into_state(self, action: &Action) -> StepState {
        let Some(started_at) = self.started_at else {
            return match self.status {
                StepStatus::Pending => StepState::Pending,
                _ if self.waived => StepState::Waived(self.note.unwrap_or_default()),
                _ => StepState::NotReached,
            };
        };
        let progress = match Progress::of(action) {
            Progress::Plan(_) => Progress::Plan(Box::new(PlanStep {
                recheck: None,
                job: self.job,
                planned: self.planned,
            })),
            Progress::Approval(_) => Progress::Approval(ApprovalStep {
                approval: self.approval,
            }),
            Progress::Apply(_) => {
                let recovery = |failure: Failure| Recovery {
                    own_trouble: failure.code == Code::Internal,
                    failure,
                };
                let applied = Applied {
                    resource_outcomes: None,
                    revision: self.revision,
                    outputs: self.outputs,
                    changed_outputs: self.changed_outputs,
                    unrecorded: self.unrecorded,
                    is_untested: false,
                };
                Progress::Apply(Box::new(ApplyStep {
                    job: self.job,
                    recovery: self.recovering.map(recovery),
                    applied: self.revision.map(|_| applied),
                }))
            }
            Progress::Script(_) => Progress::Script(Box::new(ScriptStep {
                job: self.job,
                outputs: self.outputs,
            })),
            Progress::Deploy(_) => Progress::Deploy(DeployStep {
                deployment: self.deployment,
                paused_until: None,
            }),
            Progress::State(_) => Progress::State(Box::new(StateStep {
                planned: self.planned,
                outputs: self.outputs,
            })),
            blank => blank,
        };
        match self.ended_at {
            Some(ended_at) => {
                let own_trouble = self
                    .error
                    .as_ref()
                    .is_some_and(|error| error.code == Code::Internal);
                StepState::Ended(Box::new(Ended {
                    started_at,
                    ended_at,
                    error: self.error,
                    own_trouble,
                    note: self.note,
                    progress,
                }))
            }
            None => {
                let Self {
                    timeout,
                    deadline,
                    stop,
                    note,
                    ..
                } = self;
                let attempt = Attempt {
                    started_at,
                    timeout,
                    deadline,
                    stop,
                    note,
                    trouble: None,
                    retries: None,
                    paused_until: None,
                    is_held: false,
                    gives_up_at: None,
                };
                StepState::Active(Box::new(Active { attempt, progress }))
            }
        }
    }
}
