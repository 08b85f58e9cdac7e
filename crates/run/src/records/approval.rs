//! What an approval asks for and has been given. It names the digests of the plans that it lets through.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Digest, Failure, StepId, Time, person::Person, text::list};
use plangate_plan::gate::Gate;
use plangate_spec::{ApprovalSpec, ticket::Verdict, variables::Variables};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decision::{Channel, Decision, approvers, objection};

/// Decisions and their inputs are kept in the stage's record.
const MOST_DECISIONS: usize = 50;

const MOST_INPUT_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub plans: BTreeMap<StepId, Digest>,
    /// The step's own, and those that policies demand.
    pub gates: Vec<Gate>,
    pub decisions: Vec<Decision>,
    /// As the first approver gave them.
    pub inputs: Option<BTreeMap<String, Value>>,
    /// When its ticket may next be read.
    pub poll_after: Option<Time>,
    /// With the outputs that it reads, if it reads any.
    #[serde(default)]
    pub message: Option<String>,
    /// Some of those who decided on the plans that its own have replaced.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub decided_before: BTreeSet<String>,
}

impl Approval {
    /// The plan's own digest, or one over all of them. A plain gate has none.
    pub fn digest(&self) -> Option<Digest> {
        match self.plans.values().collect::<Vec<_>>().as_slice() {
            [] => None,
            [only] => Some(**only),
            several => Some(Digest::of(
                several
                    .iter()
                    .flat_map(|digest| digest.0)
                    .collect::<Vec<u8>>(),
            )),
        }
    }

    /// Whether the decision may be recorded. An approval must count towards some gate.
    pub fn admit(
        &self,
        decision: &Decision,
        spec: &ApprovalSpec,
        starter: &Person,
    ) -> Result<(), Failure> {
        let forbidden = |reason: String| {
            Err(Failure::new(
                Code::Forbidden,
                reason,
                "`plangate show` says whose approval is needed",
            ))
        };
        let objections: Option<Vec<String>> = self
            .gates
            .iter()
            .map(|gate| objection(gate, decision, starter))
            .collect();
        match (decision.verdict, decision.channel) {
            (Verdict::Reject, Channel::Api)
                if decision.person != starter.name
                    && !self.gates.iter().any(|gate| gate.admits(&decision.groups)) =>
            {
                forbidden("only its approvers, or the starter, may reject it".to_owned())
            }
            (Verdict::Reject, _) => Ok(()),
            (_, Channel::Automatic) if spec.is_automatic() => Ok(()),
            _ if spec.ticket.is_some() => {
                forbidden("this approval is given in its ticket".to_owned())
            }
            _ if let Some(objections) = objections => forbidden(objections.join("; ")),
            _ if self.decisions.len() >= MOST_DECISIONS
                || self
                    .decisions
                    .iter()
                    .any(|earlier| earlier.person == decision.person) =>
            {
                Err(Failure::new(
                    Code::Conflict,
                    format!("{} has already approved", decision.person),
                    "the step needs other people too",
                ))
            }
            _ => self.require_another_person(decision, starter),
        }
    }

    /// Refuses an approval that adds to no gate, because it may be from someone who has already approved.
    fn require_another_person(&self, decision: &Decision, starter: &Person) -> Result<(), Failure> {
        let mut doubts = Vec::new();
        for gate in self
            .gates
            .iter()
            .filter(|gate| objection(gate, decision, starter).is_none())
        {
            match approvers(gate, &self.decisions, starter)
                .into_iter()
                .find(|one| !one.is_apart_from(&decision.who()))
            {
                Some(earlier) => doubts.push(earlier.account),
                None => return Ok(()),
            }
        }
        doubts.dedup();
        let message = format!(
            "{} may be the same person as {}, who has approved",
            decision.by,
            list(doubts)
        );
        Err(Failure::new(
            Code::Conflict,
            message,
            "if they are two, an admin lists both under `people` in the project file",
        ))
    }

    /// Later approvers may repeat the inputs, but not change what an earlier one approved.
    pub(crate) fn take_inputs(
        &self,
        given: &BTreeMap<String, Value>,
        declared: &Variables,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let mut given = given.clone();
        given.retain(|name, value| !declared.is_left_blank(name, value));
        let all = (self.inputs.clone().into_iter().flatten())
            .chain(given)
            .collect();
        let values = declared.values(&all, "input", "--input")?;
        if self
            .inputs
            .as_ref()
            .is_some_and(|earlier| *earlier != values)
        {
            return Err(Failure::new(
                Code::Conflict,
                "an earlier approver gave other inputs",
                "approve with theirs, or reject",
            ));
        }
        if Value::from_iter(values.clone()).to_string().len() > MOST_INPUT_BYTES {
            return Err(Failure::new(
                Code::InvalidVariable,
                "the inputs are over 4 KiB",
                "give shorter values",
            ));
        }
        Ok(values)
    }
}
