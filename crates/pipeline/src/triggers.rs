//! What starts a pipeline with no person asking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Triggers {
    pub pull_request: Option<OnPullRequest>,
    pub push: Option<OnChange>,
    /// When an output that it reads from another pipeline's provisioner changes.
    pub outputs: Option<OnChange>,
    /// Whether pull requests from forks are previewed.
    pub forks: bool,
    /// Whether drafts are previewed without being asked for.
    pub drafts: bool,
    /// Whether a pull request's reviews count as approvals of the same changes.
    pub reviews: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnPullRequest {
    Preview,
    // Previews too, and takes `plangate apply` before the merge.
    Apply,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnChange {
    Run,
}
