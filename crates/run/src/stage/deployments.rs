//! A stage's record of its deploy step.

use plangate_base::{Failure, Time};

use super::Stage;
use crate::deploy::Deployment;

impl Stage {
    pub fn deployment(&self) -> Option<&Deployment> {
        self.current()?.deployment.as_ref()
    }

    /// Returns whether `deployment` is the one on record. It is written before the target is called, so only one caller calls.
    pub fn begin_deployment(&mut self, deployment: &Deployment) -> bool {
        let step = self.current_mut().filter(|step| step.stop.is_none());
        step.is_some_and(|step| step.deployment.get_or_insert_with(|| deployment.clone()) == deployment)
    }

    /// The target cannot be called at all.
    pub fn refuse_deployment(&mut self, failure: Failure) {
        if let Some(step) = self.current_mut() {
            step.deployment = Some(Deployment::Ended { failure: Some(failure.bounded()) });
        }
    }

    /// For a call that was turned away before the target ran, and may be made again.
    pub fn withdraw_deployment(&mut self, deployment: &Deployment) {
        if let Some(step) = self.current_mut() {
            step.deployment.take_if(|current| current == deployment);
        }
    }

    pub fn end_deployment(&mut self, deployment: &Deployment, failure: Option<Failure>, now: Time) {
        let Some(step) = self.current_mut().filter(|step| step.deployment.as_ref() == Some(deployment))
        else {
            return;
        };
        let late = step.is_overdue(now) && matches!(deployment, Deployment::Invoking { .. });
        let failure = match failure {
            Some(failure) => step.stop.clone().or(Some(failure)),
            None => late.then(|| step.timed_out()),
        };
        step.deployment = Some(Deployment::Ended { failure: failure.map(Failure::bounded) });
    }
}
