//! What is kept about a pull request.

use std::collections::BTreeMap;

use plangate_base::{Failure, PipelineName, RunId, Time};
use plangate_pipeline::git_host::PullRequestKey;
use serde::{Deserialize, Serialize};

/// What plangate has done for a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub key: PullRequestKey,
    /// One dispatcher at a time works on it, so that nothing older is written over something newer.
    pub busy_until: Option<Time>,
    /// It marks the comment, should its id be lost.
    pub nonce: String,
    pub comment: Option<u64>,
    /// The commit that the previews are of.
    pub head: String,
    pub previews: BTreeMap<PipelineName, Preview>,
    pub touched_at: Time,
    /// What it does to the pipelines that are read from its repository, as Markdown. `None` until that is known.
    #[serde(default)]
    pub edits: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// `None` if the pull request touches nothing of the pipeline.
    pub run: Result<Option<RunId>, Failure>,
    /// The commit status that was last posted.
    pub posted: Option<String>,
}
