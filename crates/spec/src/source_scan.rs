//! What a runner is asked to find out about one commit of a repository.

use std::collections::BTreeMap;

use plangate_base::{Digest, ProvisionerId};
use serde::{Deserialize, Serialize};

use crate::network::Network;

/// A runner needs no credentials for it: it holds all that the runner may have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanRequest {
    pub url: String,
    /// The branch that the repository's pipelines follow, and whether it is the default one, whose name may be empty.
    pub branch: String,
    pub is_default_branch: bool,
    /// A pull request's commit. It is looked at as merged with the branch's last, or alone if the two conflict.
    pub commit: Option<String>,
    /// The commit that the last scan of the branch saw, to tell which folders have moved since.
    #[serde(default)]
    pub last_scanned: Option<String>,
    pub network: Network,
    /// The URL of each of the project's connectors.
    pub connectors: BTreeMap<String, String>,
    pub git: Program,
    pub terragrunt: Option<Program>,
    /// Patterns for the pipeline files to read.
    pub patterns: Vec<String>,
    /// Pipelines to take as they are given.
    pub given: Vec<PipelineFile>,
    pub questions: Vec<Question>,
}

/// A signed link to a program, or to an archive that has it in the folder `bin`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub url: String,
    pub digest: Digest,
    pub bin: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipelineFile {
    /// Its path in the repository, if it is kept there.
    pub path: Option<String>,
    pub text: String,
}

/// Has anything that the provisioner reads changed since the commit?
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Question {
    pub provisioner: ProvisionerId,
    pub since: String,
    /// What it is known to read. The scan adds what it finds.
    pub paths: Vec<String>,
    /// What its live revision's plan was seen to open besides, if it was watched.
    #[serde(default)]
    pub opened: Option<Vec<String>>,
}
