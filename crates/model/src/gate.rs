//! What an approval asks for.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    stage::{Channel, Decision, Verdict},
    text::list,
};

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

impl Gate {
    pub fn admits(&self, groups: &BTreeSet<String>) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| groups.contains(group))
    }

    /// Why this approval would not count, if it would not. `starter` is the person who started the run.
    pub fn objection(&self, decision: &Decision, starter: &str) -> Option<String> {
        match decision.channel {
            Channel::Console if self.allow_console || self.groups.is_empty() && self.allow_starter => None,
            Channel::Console => Some("the console names no person, and this approval needs one".to_owned()),
            Channel::Automatic => Some("this approval needs a person".to_owned()),
            Channel::Api | Channel::Review if !self.admits(&decision.groups) => {
                Some(format!("this approval is for: {}", list(&self.groups)))
            }
            Channel::Api | Channel::Review => (!self.allow_starter && decision.person == starter)
                .then(|| "whoever started the run may not approve it".to_owned()),
        }
    }

    pub fn is_met(&self, decisions: &[Decision], starter: &str) -> bool {
        let approvals = decisions.iter().filter(|decision| {
            decision.verdict == Verdict::Approve && self.objection(decision, starter).is_none()
        });
        approvals.map(|decision| &decision.person).collect::<BTreeSet<_>>().len()
            >= self.minimum.max(1) as usize
    }
}
