//! A job: one piece of work for one runner, from its slot to its report.

mod session;
mod waiting;

pub use self::waiting::{Shortage, Wait};

use plangate_base::{Code, Digest, Failure, Time, sealed::Sealed};
use plangate_spec::{
    job::{Grant, Permissions, Purpose},
    layout,
    placement::{Placement, RunnerKind},
    report::{Artefact, JobReport},
};
use serde::{Deserialize, Serialize};

/// How often a runner is started for a job that none claims. A launch that AWS has no room for does not count.
const LAUNCHES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub purpose: Purpose,
    pub grant: Grant,
    pub state: JobState,
    /// How many jobs of the same step came before it.
    #[serde(default)]
    pub round: u32,
    #[serde(default)]
    #[serde(rename = "site")]
    pub placement: Placement,
    /// Why its last launch started no runner.
    #[serde(default)]
    pub wait: Option<Wait>,
    /// The id of the last build that was started for it.
    #[serde(default)]
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// Waits for a slot.
    Queued,
    Ready,
    /// Any of the launch tokens can claim, and the first to do so voids the rest.
    Launched {
        #[serde(rename = "tickets")]
        launch_tokens: Vec<Digest>,
        overdue: Time,
    },
    /// Past `fence`, the runner cannot write.
    Claimed {
        holder: Digest,
        lease: Time,
        fence: Time,
    },
    Finished {
        holder: Digest,
        report: Box<JobReport>,
    },
    /// Claimed, and never heard from again.
    Lost,
    /// Never claimed, and now never will be.
    Void,
}

/// Why the broker turns a runner away. It says no more, because the caller may be users' code.
#[derive(Debug, PartialEq, Eq)]
pub struct NotYours;

impl Job {
    pub fn new(purpose: Purpose, grant: Grant) -> Self {
        Self {
            purpose,
            grant,
            state: JobState::Queued,
            round: 0,
            placement: Placement::default(),
            wait: None,
            build: None,
            claimed_at: None,
        }
    }

    /// The next job of the same step.
    pub(crate) fn followed_by(&self, purpose: Purpose) -> Self {
        Self {
            round: self.round + 1,
            placement: self.placement.clone(),
            ..Self::new(purpose, self.grant.clone())
        }
    }

    pub fn permissions(&self) -> Permissions {
        let Grant {
            permissions,
            apply_permissions,
            ..
        } = &self.grant;
        match self.purpose {
            Purpose::CreateWorkspace => Permissions {
                connectors: permissions.connectors.clone(),
                // It runs before any approval, so its tokens are the plan's.
                audiences: permissions.audiences.clone(),
                ..apply_permissions.clone()
            },
            _ => permissions.clone(),
        }
    }

    /// The job that must follow a plan before the step can end. A plan only reads, so a missing workspace is made by a job between two plans.
    pub(crate) fn detour(&self, retries: u32) -> Option<Self> {
        let report = self.report()?;
        let code = report.failure.as_ref().map(|failure| failure.code);
        match (self.purpose, code) {
            (Purpose::Plan, Some(Code::WorkspaceMissing)) if self.round == retries => {
                Some(self.followed_by(Purpose::CreateWorkspace))
            }
            (Purpose::CreateWorkspace, None) => Some(self.followed_by(Purpose::Plan)),
            (Purpose::Plan | Purpose::Preview, Some(Code::Timeout)) => {
                self.moved_for_lack_of("time")
            }
            (Purpose::Plan | Purpose::Preview, _) if report.out_of_memory => {
                self.moved_for_lack_of("memory")
            }
            _ => None,
        }
    }

    /// The same plan in CodeBuild, unless it was there already or its runner was chosen.
    fn moved_for_lack_of(&self, what: &str) -> Option<Self> {
        let why = format!("the plan ran out of {what} on Lambda");
        let placement = self.placement.clone().moved(Some(why));
        (placement.runner_kind != self.placement.runner_kind).then(|| Self {
            placement,
            ..self.followed_by(self.purpose)
        })
    }

    pub fn is_unclaimed(&self) -> bool {
        matches!(
            self.state,
            JobState::Queued | JobState::Ready | JobState::Launched { .. }
        )
    }

    pub fn is_held_by(&self, runner: Digest) -> bool {
        matches!(self.state, JobState::Claimed { holder, .. } if holder == runner)
    }

    /// Gives the job to the runner of `pool` that asks, unless another is about to claim it.
    pub(crate) fn offer(
        &mut self,
        pool: &str,
        launch_token: Digest,
        now: Time,
        overdue: Time,
    ) -> bool {
        let free = self.state == JobState::Ready
            || matches!(self.state, JobState::Launched { overdue, .. } if now >= overdue);
        let offered = free && self.placement.runner_kind.pool() == Some(pool);
        if offered {
            self.state = JobState::Launched {
                launch_tokens: vec![launch_token],
                overdue,
            };
        }
        offered
    }

    /// Off Lambda, a silent runner can write for as long as its credentials last, and each renewal moves that moment.
    pub(crate) fn extend_fence(&mut self, until: Time) {
        if let JobState::Claimed { fence, .. } = &mut self.state
            && self.placement.runner_kind != RunnerKind::Lambda
        {
            *fence = until.max(*fence);
        }
    }

    /// Whether the job has, or waits for, a slot.
    pub fn is_live(&self) -> bool {
        !matches!(
            self.state,
            JobState::Finished { .. } | JobState::Lost | JobState::Void
        )
    }

    pub fn report(&self) -> Option<&JobReport> {
        match &self.state {
            JobState::Finished { report, .. } => Some(report),
            _ => None,
        }
    }

    pub fn artefact(&self, artefact: Artefact) -> Option<Sealed> {
        let digest = *self.report()?.artefacts.get(&artefact)?;
        let key = self.grant.key.clone();
        Some(Sealed {
            object: layout::artefact(&key.scope.step, artefact),
            digest,
            key,
        })
    }

    pub(crate) fn report_mut(&mut self) -> Option<&mut JobReport> {
        match &mut self.state {
            JobState::Finished { report, .. } => Some(report),
            _ => None,
        }
    }

    /// Returns whether a runner should be launched with the launch token.
    pub(crate) fn issue(&mut self, launch_token: Digest, overdue: Time) -> bool {
        let mut launch_tokens = match &self.state {
            _ if self.placement.runner_kind.pool().is_some() => return false,
            JobState::Ready => Vec::new(),
            JobState::Launched { launch_tokens, .. } if launch_tokens.len() < LAUNCHES => {
                launch_tokens.clone()
            }
            _ => return false,
        };
        // The same write comes again if its answer was lost.
        if !launch_tokens.contains(&launch_token) {
            launch_tokens.push(launch_token);
        }
        self.state = JobState::Launched {
            launch_tokens,
            overdue,
        };
        true
    }

    pub(crate) fn claim(
        &mut self,
        launch_token: Digest,
        claimant: Digest,
        lease: Time,
        fence: Time,
    ) -> Result<(), NotYours> {
        match &self.state {
            JobState::Launched { launch_tokens, .. } if launch_tokens.contains(&launch_token) => {
                self.state = JobState::Claimed {
                    holder: claimant,
                    lease,
                    fence,
                };
                self.wait = None;
                Ok(())
            }
            _ => self.renew(claimant, lease),
        }
    }

    pub(crate) fn renew(&mut self, caller: Digest, until: Time) -> Result<(), NotYours> {
        match &mut self.state {
            JobState::Claimed { holder, lease, .. } if *holder == caller => {
                *lease = until.max(*lease);
                Ok(())
            }
            _ => Err(NotYours),
        }
    }

    pub(crate) fn finish(&mut self, caller: Digest, mut report: JobReport) -> Result<(), NotYours> {
        match self.state {
            JobState::Claimed { holder, .. } if holder == caller => {
                report.failure = report.failure.map(Failure::bounded);
                self.state = JobState::Finished {
                    holder,
                    report: Box::new(report),
                };
                Ok(())
            }
            JobState::Finished { holder, .. } if holder == caller => Ok(()),
            _ => Err(NotYours),
        }
    }

    /// Whether a runner is expected to make the next move.
    pub(crate) fn waits(&self, now: Time) -> bool {
        match self.state {
            JobState::Queued => true,
            _ if self.is_unclaimed() && self.placement.runner_kind.pool().is_some() => true,
            JobState::Launched { overdue, .. } => now < overdue,
            JobState::Claimed { lease, .. } => now < lease,
            _ => false,
        }
    }

    /// Why the job must be given up, if its runner has failed it.
    pub(crate) fn lapse(&self, now: Time) -> Option<Failure> {
        match &self.state {
            JobState::Launched {
                launch_tokens,
                overdue,
            } if launch_tokens.len() >= LAUNCHES && now >= *overdue => Some(Failure::new(
                Code::RunnerNotStarted,
                format!("no runner claimed the job in {LAUNCHES} launches"),
                if self.placement.runner_kind == RunnerKind::Lambda {
                    "read the runners' log group; in a VPC, they must be able to reach Lambda"
                } else {
                    "read the builds of the stack's CodeBuild project, and check the `image`"
                },
            )),
            JobState::Claimed { lease, .. } if now >= *lease => Some(Failure::new(
                Code::RunnerLost,
                "the runner stopped renewing its lease",
                "it may have run out of memory or disk, of which `runner: codebuild` has more than Lambda; `plangate retry` makes a new plan",
            )),
            _ => None,
        }
    }

    /// When a claimed job can be given up without its report. A plan holds nothing that can write,
    /// and an admin who has `broken` the lock vouches that a silent runner is dead.
    pub(crate) fn safe_at(&self, broken: bool) -> Option<Time> {
        match self.state {
            JobState::Claimed { lease, fence, .. } => Some(if self.purpose.writes() && !broken {
                fence
            } else {
                lease.min(fence)
            }),
            _ => None,
        }
    }

    /// Ends the job if no runner can act on it any more.
    pub(crate) fn give_up(&mut self, broken: bool, now: Time) {
        match self.safe_at(broken) {
            Some(safe) if now >= safe => self.state = JobState::Lost,
            None if self.is_live() => self.state = JobState::Void,
            _ => {}
        }
    }
}
