//! What is kept about a repository's webhook.

use plangate_base::Time;
use plangate_pipeline::git_host::Repository;
use serde::{Deserialize, Serialize};

/// A run's record holds them.
const MOST_FORMER_PATHS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastDelivery {
    /// Its `former_paths` are all that its webhooks have named, whoever has them now.
    pub repository: Repository,
    pub event: String,
    pub at: Time,
}

impl LastDelivery {
    /// Takes the place of the delivery `before` it, and remembers that one's path if the repository has been renamed.
    pub fn after(mut self, before: &Self) -> Self {
        let mut paths = before.repository.former_paths.clone();
        paths.push(before.repository.path.clone());
        paths.retain(|path| *path != self.repository.path);
        self.repository.former_paths =
            paths.split_off(paths.len().saturating_sub(MOST_FORMER_PATHS));
        self
    }
}

/// The last webhook for a connector that was not signed with its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRefusal {
    pub connector: String,
    pub at: Time,
}
