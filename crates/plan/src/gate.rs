//! What an approval asks for.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
        Self {
            groups: Vec::new(),
            minimum: 1,
            allow_starter: true,
            allow_console: false,
        }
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
        Self {
            groups: vec![ADMINS.to_owned()],
            allow_starter: false,
            ..Self::default()
        }
    }

    pub fn check(&self) -> Result<(), &'static str> {
        if (1..=20).contains(&self.minimum) {
            Ok(())
        } else {
            Err("`minimum` must be from 1 to 20")
        }
    }

    pub fn admits(&self, groups: &BTreeSet<String>) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| groups.contains(group))
    }
}
