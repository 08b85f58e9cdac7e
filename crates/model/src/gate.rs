//! What an approval asks for.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    person::Person,
    stage::{Channel, Decision, Verdict},
    text::list,
};

/// The group that every admin is in.
pub const ADMINS: &str = "plangate:admins";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// An approver must be in one of them. With none, anyone may approve.
    pub groups: Vec<String>,
    /// How many different people must approve.
    pub minimum: u32,
    pub allow_starter: bool,
    /// Whether a decision from the Step Functions console, which names no person, passes for one in `groups` who is not the starter.
    pub allow_console: bool,
}

impl Default for Gate {
    fn default() -> Self {
        Self { groups: Vec::new(), minimum: 1, allow_starter: true, allow_console: false }
    }
}

/// Each gate once. Whatever meets any other gate meets the open one too, and beside another it would only let outsiders decide.
pub fn combined(gates: impl IntoIterator<Item = Gate>) -> Vec<Gate> {
    let mut all = Vec::new();
    for gate in gates {
        if !all.contains(&gate) {
            all.push(gate);
        }
    }
    if all.len() > 1 {
        all.retain(|gate| *gate != Gate::default());
    }
    all
}

impl Gate {
    /// What stands in for a ticket or a set time, where a change can follow neither.
    pub fn another_admin() -> Self {
        Self { groups: vec![ADMINS.to_owned()], allow_starter: false, ..Self::default() }
    }

    pub fn check(&self) -> Result<(), &'static str> {
        if (1..=20).contains(&self.minimum) { Ok(()) } else { Err("`minimum` must be from 1 to 20") }
    }

    pub fn admits(&self, groups: &BTreeSet<String>) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| groups.contains(group))
    }

    /// Why this approval would not count, if it would not.
    pub fn objection(&self, decision: &Decision, starter: &Person) -> Option<String> {
        match decision.channel {
            // Whoever is at the console could be any of the others too, so it passes unasked only where one of anyone will do.
            Channel::Console if self.allow_console || *self == Self::default() => None,
            Channel::Console => Some("the console names no person, and this approval needs one".to_owned()),
            Channel::Automatic => Some("this approval needs a person".to_owned()),
            Channel::Api | Channel::Review if !self.admits(&decision.groups) => {
                Some(format!("this approval is for: {}", list(&self.groups)))
            }
            _ if self.allow_starter || decision.who().is_apart_from(starter) => None,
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
    pub fn approvers(&self, decisions: &[Decision], starter: &Person) -> Vec<Person> {
        let counts = |decision: &&Decision| {
            decision.verdict == Verdict::Approve && self.objection(decision, starter).is_none()
        };
        let mut people: Vec<Person> = Vec::new();
        for person in decisions.iter().filter(counts).map(Decision::who) {
            if people.iter().all(|other| other.is_apart_from(&person)) {
                people.push(person);
            }
        }
        people
    }

    pub fn is_met(&self, decisions: &[Decision], starter: &Person) -> bool {
        self.approvers(decisions, starter).len() >= self.minimum.max(1) as usize
    }
}
