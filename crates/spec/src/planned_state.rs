//! For a preview: a state in a backend of the user's own, whose outputs an earlier plan of the run would change.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Workspace;
use plangate_expression::Outputs;
use serde::{Deserialize, Serialize};

/// Where a plan has found its state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnState {
    pub backend: String,
    /// Only those that say which state is meant.
    pub settings: BTreeMap<String, String>,
    pub workspace: Workspace,
    /// Nothing has been applied to it, so it may not be there to read.
    pub is_unwritten: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedState {
    pub state: OwnState,
    /// With stand-ins for what is not known yet.
    pub changed: Outputs,
    pub removed: BTreeSet<String>,
}
