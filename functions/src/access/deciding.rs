//! A caller's decision on an approval, and why it would be refused.

use plangate_api::Refusals;
use plangate_base::Failure;
use plangate_pipeline::project::{Identity, Right};
use plangate_plan::gate::Gate;
use plangate_run::records::{
    approval::Approval,
    decision::{Channel, Decision},
    run::Run,
};
use plangate_spec::{ApprovalSpec, ticket::Verdict};

use super::caller::Caller;

impl Caller {
    /// Fails if they have no right to decide. Whether the decision counts is for the approval to say.
    pub fn decision(
        &self,
        run: &Run,
        gates: &[Gate],
        verdict: Verdict,
    ) -> Result<Decision, Failure> {
        let Identity {
            name,
            person,
            mut groups,
            ..
        } = self.identity.clone();
        groups.retain(|group| gates.iter().any(|gate| gate.groups.contains(group)));
        // Being named by the approval is a right to decide it, and a starter may always withdraw.
        if groups.is_empty() && (verdict == Verdict::Approve || person.name != run.person) {
            self.over(run, Right::Approve)?;
        }
        Ok(Decision {
            verdict,
            channel: Channel::Api,
            by: name,
            person: person.name,
            listed: person.listed,
            groups,
            at: self.control.now(),
            comment: None,
        })
    }

    /// By the same rules as a real decision.
    pub fn refusals(&self, run: &Run, approval: &Approval, spec: &ApprovalSpec) -> Refusals {
        let refusal = |verdict| {
            let decision = self.decision(run, &approval.gates, verdict);
            let admitted =
                decision.and_then(|decision| approval.admit(&decision, spec, &run.started_by()));
            admitted.err().map(|failure| failure.message)
        };
        Refusals {
            approve: refusal(Verdict::Approve),
            reject: refusal(Verdict::Reject),
        }
    }
}
