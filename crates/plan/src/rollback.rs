//! What a plan of an older revision must make up for, and what it is held to.

use serde::{Deserialize, Serialize};

use crate::{
    changes::{Declaration, PlannedChanges},
    history::ChangeHistory,
};

/// What a plan must make up for when its configuration is older than the state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Since {
    /// `moved` and `removed` blocks.
    pub hints: String,
    /// Newest first.
    pub declarations: Vec<Declaration>,
    pub lock_files: Vec<String>,
}

/// What a plan is held to, if it is to be applied unattended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    #[serde(rename = "trail")]
    pub change_history: ChangeHistory,
    /// Reasons to ask, whatever the plan turns out to be.
    pub doubts: Vec<String>,
    /// The plan undoes no apply, so there is no history to hold it to.
    #[serde(default)]
    pub only_doubts: bool,
}

impl Guard {
    pub fn hazards(&self, plan: &PlannedChanges) -> Vec<String> {
        let of_history = if self.only_doubts {
            Vec::new()
        } else {
            self.change_history.hazards(plan)
        };
        [self.doubts.clone(), of_history].concat()
    }
}
