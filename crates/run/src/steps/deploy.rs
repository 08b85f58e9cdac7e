//! A call to the user's function or state machine, which is made at most once.

use plangate_base::{Code, Digest, Failure, Span, Time};
use serde::{Deserialize, Serialize};

use super::{Active, Attempt, Context, Ending, Next, Progress, Rules, Step};
use crate::records::directive::MachineState;

/// How long it pauses before it looks again for the parameters that its target may read.
const PAUSE: Span = Span::seconds(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeployStep {
    pub deployment: Option<Deployment>,
    pub paused_until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deployment {
    /// One caller is invoking the function, which cannot be alive past `fence`.
    Invoking {
        caller: Digest,
        fence: Time,
    },
    /// The execution is, or is about to be, running.
    Executing {
        arn: String,
    },
    Ended {
        failure: Option<Failure>,
    },
}

impl Rules for DeployStep {
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        let Context {
            spec,
            now,
            lock_broken,
            ..
        } = *context;
        self.paused_until = None;
        if attempt.stop.is_none() && attempt.is_overdue(now) {
            attempt.stop = Some(match self.deployment {
                Some(_) => attempt.timed_out(&spec.id),
                None => attempt.never_started(&spec.id),
            });
        }
        match &self.deployment {
            None | Some(Deployment::Executing { .. }) if attempt.stop.is_none() => {
                Next::Wait(MachineState::Deploy)
            }
            None => Next::End(attempt.stop.clone().into()),
            Some(Deployment::Executing { .. }) if attempt.trouble.is_some() && lock_broken => {
                Next::End(attempt.stop.clone().into())
            }
            Some(Deployment::Executing { .. }) => Next::Run(MachineState::StopDeploy),
            // A function cannot be stopped.
            Some(Deployment::Invoking { fence, .. }) if now < *fence && !lock_broken => {
                Next::Settle(*fence)
            }
            Some(Deployment::Invoking { .. }) => {
                let lost = Failure::new(
                    Code::DeployFailed,
                    "the function's answer was lost, so whether it succeeded is not known",
                    "read the function's own log",
                );
                Next::End(Ending {
                    error: attempt.stop.clone().or(Some(lost)),
                    own_trouble: true,
                    note: None,
                })
            }
            Some(Deployment::Ended { failure }) => Next::End(failure.clone().into()),
        }
    }

    fn waits(&self, state: MachineState, attempt: &Attempt, lock_broken: bool, now: Time) -> bool {
        match &self.deployment {
            Some(Deployment::Executing { .. }) => {
                state == MachineState::StopDeploy || attempt.is_undisturbed(now)
            }
            Some(Deployment::Invoking { fence, .. }) => now < *fence && !lock_broken,
            Some(Deployment::Ended { .. }) => false,
            None => {
                state == MachineState::Deploy
                    && attempt.is_undisturbed(now)
                    && self.paused_until.is_none_or(|until| now < until)
            }
        }
    }

    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        self.deployment.is_none()
    }

    fn failure(&self) -> Option<&Failure> {
        match &self.deployment {
            Some(Deployment::Ended { failure }) => failure.as_ref(),
            _ => None,
        }
    }
}

impl Step {
    pub fn deployment(&self) -> Option<&Deployment> {
        match self.progress()? {
            Progress::Deploy(step) => step.deployment.as_ref(),
            _ => None,
        }
    }

    fn deploy_mut(&mut self) -> Option<(&mut DeployStep, &mut Attempt)> {
        match self.active_mut()? {
            Active {
                attempt,
                progress: Progress::Deploy(step),
            } => Some((step, attempt)),
            _ => None,
        }
    }

    /// `awaited` is what the outbox still owes.
    pub(crate) fn pause_deployment(&mut self, awaited: &str, now: Time) {
        if let Some((step, attempt)) = self.deploy_mut() {
            step.paused_until = Some(now + PAUSE);
            attempt.note = Some(format!("waits for {awaited}"));
        }
    }

    /// Returns whether `deployment` is the one on record. It is written before the target is called, so only one caller calls.
    pub(crate) fn begin_deployment(&mut self, deployment: &Deployment, now: Time) -> bool {
        let Some((step, attempt)) = self
            .deploy_mut()
            .filter(|(_, attempt)| attempt.stop.is_none())
        else {
            return false;
        };
        if step.deployment.is_none() {
            attempt.note = None;
            attempt.restart_clock(now);
        }
        step.deployment.get_or_insert_with(|| deployment.clone()) == deployment
    }

    /// The target cannot be called at all.
    pub(crate) fn refuse_deployment(&mut self, failure: &Failure) {
        if let Some((step, _)) = self.deploy_mut() {
            step.deployment = Some(Deployment::Ended {
                failure: Some(failure.clone().bounded()),
            });
        }
    }

    /// For a call that was turned away before the target ran, and may be made again.
    pub(crate) fn withdraw_deployment(&mut self, deployment: &Deployment) {
        if let Some((step, _)) = self.deploy_mut() {
            step.deployment.take_if(|current| current == deployment);
        }
    }

    /// `at` is when the target answered.
    pub(crate) fn end_deployment(
        &mut self,
        deployment: &Deployment,
        failure: Option<Failure>,
        at: Time,
    ) {
        let id = self.id.clone();
        let Some((step, attempt)) = self
            .deploy_mut()
            .filter(|(step, _)| step.deployment.as_ref() == Some(deployment))
        else {
            return;
        };
        let is_late = attempt.is_overdue(at) && matches!(deployment, Deployment::Invoking { .. });
        let failure = match failure {
            Some(failure) => attempt.stop.clone().or(Some(failure)),
            None => is_late.then(|| attempt.timed_out(&id)),
        };
        step.deployment = Some(Deployment::Ended {
            failure: failure.map(Failure::bounded),
        });
    }
}
