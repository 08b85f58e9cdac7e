//! What is kept about a repository that pipelines are read from.

use plangate_base::{Failure, PipelineName, ProvisionerId, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Of a record's problems, and of the provisioners that it lists.
pub const MOST_LISTED: usize = 30;

/// How the last reading of an entry of `repositories` went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Synced {
    pub repository: String,
    /// Counts the requests to read it. One is answered once `answered` has reached it.
    pub asked: u32,
    pub answered: u32,
    pub at: Option<Time>,
    pub commit: Option<String>,
    pub pipelines: Vec<PipelineName>,
    /// For each of these files, the pipeline that was in force still is.
    pub problems: Vec<FileProblem>,
    /// Those that the reading took out of their pipelines, and that still have a state.
    pub left_behind: Vec<ProvisionerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileProblem {
    /// `None` if the repository itself could not be read.
    pub file: Option<String>,
    pub error: Failure,
}
