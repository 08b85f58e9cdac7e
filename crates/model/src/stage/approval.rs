//! Approvals. One names the digests of the plans that it lets through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Stage, StepStatus};
use crate::{
    Code, Digest, Failure, StepId, Time,
    spec::{Action, ApprovalSpec, StageSpec},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub plans: BTreeMap<StepId, Digest>,
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Reject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub verdict: Verdict,
    pub by: String,
    pub at: Time,
    pub comment: Option<String>,
}

impl Approval {
    /// The plan's own digest, or one over all of them. A plain gate has none.
    pub fn digest(&self) -> Option<Digest> {
        match self.plans.values().collect::<Vec<_>>().as_slice() {
            [] => None,
            [only] => Some(**only),
            several => Some(Digest::of(several.iter().flat_map(|digest| digest.0).collect::<Vec<u8>>())),
        }
    }
}

impl Stage {
    /// Opens the approval in progress to decisions.
    pub fn ask(&mut self, spec: &StageSpec) {
        let action =
            self.current().filter(|step| step.approval.is_none()).and_then(|step| spec.step(&step.id));
        let Some(Action::Approval(ApprovalSpec { plans, .. })) = action.map(|step| &step.action) else {
            return;
        };
        let plans = plans
            .iter()
            .filter_map(|id| Some((id.clone(), self.step(id)?.planned.as_ref()?.digest)))
            .collect();
        if let Some(step) = self.current_mut() {
            step.approval = Some(Approval { plans, decisions: Vec::new() });
            step.status = StepStatus::AwaitingApproval;
        }
    }

    /// Records a decision on step `id`. `seen` is the digest that the person was shown, if they say.
    pub fn decide(
        &mut self,
        id: &StepId,
        decision: Decision,
        seen: Option<Digest>,
        spec: &StageSpec,
        starter: &str,
    ) -> Result<(), Failure> {
        let now = decision.at;
        let closed = || {
            Failure::new(
                Code::NotAwaitingApproval,
                format!("step `{id}` is not awaiting approval"),
                "`plangate show` gives the run's status",
            )
        };
        let step = self.steps.iter_mut().find(|step| step.id == *id).ok_or_else(closed)?;
        let Some(Action::Approval(ApprovalSpec { gates, .. })) = spec.step(id).map(|step| &step.action)
        else {
            return Err(closed());
        };
        let open = step.awaits_approval() && !step.is_overdue(now);
        let approval = step.approval.as_mut().ok_or_else(closed)?;
        // The same write, repeated because its answer was lost.
        if approval.decisions.contains(&decision) {
            return Ok(());
        }
        if !open {
            return Err(closed());
        }
        if let Some(seen) = seen.filter(|seen| approval.digest() != Some(*seen)) {
            let message = format!("{seen} is not what awaits approval");
            return Err(Failure::new(
                Code::DigestMismatch,
                message,
                "review the waiting plan with `plangate show`",
            ));
        }
        if decision.verdict == Verdict::Approve {
            if !gates.iter().all(|gate| gate.counts(&decision, starter)) {
                return Err(Failure::new(
                    Code::Forbidden,
                    "whoever started the run may not approve it",
                    "ask someone else",
                ));
            }
            if approval.decisions.iter().any(|earlier| earlier.by == decision.by) {
                return Err(Failure::new(
                    Code::Conflict,
                    "you have already approved",
                    "the step needs other people too",
                ));
            }
        }
        let rejection = (decision.verdict == Verdict::Reject).then(|| {
            let reason = decision.comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
            Failure::new(
                Code::Rejected,
                format!("rejected by {}{reason}", decision.by),
                "start a new run when the change is ready",
            )
        });
        approval.decisions.push(decision);
        if rejection.is_some() || gates.iter().all(|gate| gate.is_met(&approval.decisions, starter)) {
            step.end(rejection, now);
        }
        Ok(())
    }
}
