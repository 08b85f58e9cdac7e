//! What an approval asks for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::stage::{Decision, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// How many different people must approve.
    pub minimum: u32,
    pub allow_starter: bool,
}

impl Default for Gate {
    fn default() -> Self {
        Self { minimum: 1, allow_starter: true }
    }
}

impl Gate {
    pub fn counts(&self, decision: &Decision, starter: &str) -> bool {
        self.allow_starter || decision.by != starter
    }

    pub fn is_met(&self, decisions: &[Decision], starter: &str) -> bool {
        let approvals = decisions
            .iter()
            .filter(|decision| decision.verdict == Verdict::Approve && self.counts(decision, starter));
        approvals.map(|decision| &decision.by).collect::<BTreeSet<_>>().len() >= self.minimum as usize
    }
}
