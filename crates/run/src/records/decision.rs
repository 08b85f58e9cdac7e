//! Decisions on an approval, and whose count towards a gate.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Digest, RunId, StageId, StepId, Time,
    person::{AccountKind, Person},
    text::list,
};
use plangate_plan::gate::Gate;
use plangate_spec::ticket::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// Why this approval would not count, if it would not.
pub fn objection(gate: &Gate, decision: &Decision, starter: &Person) -> Option<String> {
    match decision.channel {
        // Whoever is at the console could be any of the others too, so it passes unasked only where one of anyone will do.
        Channel::Console if gate.allow_console || *gate == Gate::default() => None,
        Channel::Console => {
            Some("the console names no person, and this approval needs one".to_owned())
        }
        Channel::Automatic => Some("this approval needs a person".to_owned()),
        Channel::Api | Channel::Review if !gate.admits(&decision.groups) => {
            Some(format!("this approval is for: {}", list(&gate.groups)))
        }
        _ if gate.allow_starter || decision.who().is_apart_from(starter) => None,
        _ if decision.person == starter.name => {
            Some("whoever started the run may not approve it".to_owned())
        }
        _ => Some(format!(
            "whoever started the run may not approve it, and only `people` in the project file can tell {} from {}",
            decision.by, starter.account
        )),
    }
}

/// The people whose approvals count, each of whom is known to be none of the others.
pub fn approvers(gate: &Gate, decisions: &[Decision], starter: &Person) -> Vec<Person> {
    let counts = |decision: &&Decision| {
        decision.verdict == Verdict::Approve && objection(gate, decision, starter).is_none()
    };
    let mut people: Vec<Person> = Vec::new();
    for person in decisions.iter().filter(counts).map(Decision::who) {
        if people.iter().all(|other| other.is_apart_from(&person)) {
            people.push(person);
        }
    }
    people
}

pub fn is_met(gate: &Gate, decisions: &[Decision], starter: &Person) -> bool {
    approvers(gate, decisions, starter).len() >= gate.minimum.max(1) as usize
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Api,
    /// The `decide` state machine, which names no person.
    Console,
    /// A ticket, a set time, or a newer run.
    Automatic,
    /// A review of the pull request that previewed the same changes.
    Review,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub verdict: Verdict,
    pub channel: Channel,
    pub by: String,
    pub person: String,
    /// The kinds of that person's accounts, if `people` has them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub listed: BTreeSet<AccountKind>,
    pub groups: BTreeSet<String>,
    pub at: Time,
    pub comment: Option<String>,
}

impl Decision {
    pub fn who(&self) -> Person {
        Person {
            account: self.by.clone(),
            name: self.person.clone(),
            listed: self.listed.clone(),
        }
    }
}

/// One decision for several approvals of a run, whose plans make the same change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupDecision {
    pub run: RunId,
    pub decision: Decision,
    pub approvals: Vec<SeenApproval>,
}

/// An approval, with the digest of what it asked for when the decision was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenApproval {
    pub stage: StageId,
    pub step: StepId,
    pub digest: Digest,
}

/// A decision, with what goes with it.
#[derive(Clone, Debug)]
pub struct Submission {
    pub step: StepId,
    pub decision: Decision,
    /// The digest that the person was shown, if they say.
    pub seen: Option<Digest>,
    pub inputs: BTreeMap<String, Value>,
}

impl Submission {
    /// One that no person signed.
    pub fn unsigned(step: &StepId, verdict: Verdict, channel: Channel, by: &str, at: Time) -> Self {
        let decision = Decision {
            verdict,
            channel,
            by: by.to_owned(),
            person: format!("({by})"),
            listed: BTreeSet::new(),
            groups: BTreeSet::new(),
            at,
            comment: None,
        };
        Self {
            step: step.clone(),
            decision,
            seen: None,
            inputs: BTreeMap::new(),
        }
    }
}
