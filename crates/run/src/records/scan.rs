//! A request to compare a branch with what is live.

use std::collections::BTreeSet;

use plangate_pipeline::git_host::{Push, Repository};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// Of the branch's record, once that is known.
    pub name: Option<String>,
    pub repository: Repository,
    /// Empty for the default branch, while its name is not known.
    pub branch: String,
    pub reason: ScanReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScanReason {
    /// `paths` is `None` if the webhook does not list them all.
    Webhook {
        commit: String,
        by: String,
        paths: Option<BTreeSet<String>>,
    },
    /// `commit` is the head, if there is a host to say so.
    Poll {
        commit: Option<String>,
        by: String,
    },
    Sync {
        by: String,
    },
    /// Something has changed on plangate's side. Whatever it finds is taken for no push.
    Refresh,
}

impl From<Push> for Scan {
    fn from(
        Push {
            repository,
            branch,
            commit,
            by,
            paths,
        }: Push,
    ) -> Self {
        Self {
            name: None,
            repository,
            branch,
            reason: ScanReason::Webhook { commit, by, paths },
        }
    }
}

impl ScanReason {
    /// Who has pushed or asked.
    pub fn by(&self) -> Option<&str> {
        match self {
            Self::Webhook { by, .. } | Self::Poll { by, .. } | Self::Sync { by } => Some(by),
            Self::Refresh => None,
        }
    }
}
