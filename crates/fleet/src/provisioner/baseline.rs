//! What a provisioner was last given, which is what a push is compared with.

use std::collections::BTreeMap;

use plangate_base::{Digest, RunId, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// The run that applied it. Format 1 does not say.
    pub run: Option<RunId>,
    pub commit: Option<String>,
    /// Of the sources of its var files, by their ids.
    pub commits: BTreeMap<String, String>,
    /// Of what the pipeline file said of the provisioner.
    pub written: Option<Digest>,
    #[serde(rename = "standing")]
    pub status: BaselineStatus,
    /// When its run was started, or a person last undid it or let it stand. Earlier releases do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// It has the other provisioners' outputs as they were then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs_read_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaselineStatus {
    #[default]
    Applied,
    /// Not all of it is known to be in place, so the next push plans it whatever has changed.
    Owed,
    /// A person rolled it back or destroyed it. No push brings it back until it changes.
    UndoneByHand,
    /// The same after a failure, which also stopped all that comes after it.
    UndoneOnFailure,
    /// It was undone, and a person has since said that its branch may go live again.
    Released,
}

impl Baseline {
    pub fn has_commit(&self, commit: &str) -> bool {
        self.commit
            .iter()
            .chain(self.commits.values())
            .any(|own| own == commit)
    }

    pub fn is_as_written(&self, written: Option<Digest>) -> bool {
        self.written.is_none_or(|own| Some(own) == written)
    }

    pub fn is_undone(&self) -> bool {
        matches!(
            self.status,
            BaselineStatus::UndoneByHand | BaselineStatus::UndoneOnFailure
        )
    }
}
