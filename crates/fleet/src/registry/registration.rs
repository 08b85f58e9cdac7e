//! What the register keeps about a pipeline.

use std::collections::BTreeSet;

use plangate_base::{Digest, PipelineName, ProvisionerId, Time};
use plangate_pipeline::{definition::GitOrigin, triggers::Triggers};
use serde::{Deserialize, Serialize};

/// A pipeline in the register. Its definition is in the bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub name: PipelineName,
    pub description: Option<String>,
    pub team: Option<String>,
    pub definition: Digest,
    /// When the name was first registered. A name that is unregistered and registered again is a new pipeline.
    pub created_at: Time,
    pub updated_at: Time,
    pub updated_by: String,
    #[serde(default)]
    pub triggers: Triggers,
    /// Those of its identifiers that hold no variable.
    #[serde(default)]
    pub provisioners: BTreeSet<ProvisionerId>,
    /// Set if it is read from git, as is the commit that it was last read at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<GitOrigin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// One definition that a pipeline has had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PipelineVersion {
    pub pipeline: PipelineName,
    pub number: u32,
    pub digest: Digest,
    pub team: Option<String>,
    pub at: Time,
    pub by: String,
    /// For one that was read from git: its name under `repositories`, and the commit.
    pub repository: Option<String>,
    pub commit: Option<String>,
}

impl Registration {
    /// Whether its provisioners are compared with the branches that they read.
    pub fn follows_branches(&self) -> bool {
        self.triggers != Triggers::default() || self.origin.is_some()
    }

    pub fn as_version(&self, number: u32) -> PipelineVersion {
        PipelineVersion {
            pipeline: self.name.clone(),
            number,
            digest: self.definition,
            team: self.team.clone(),
            at: self.updated_at,
            by: self.updated_by.clone(),
            repository: self.origin.as_ref().map(|origin| origin.repository.clone()),
            commit: self.commit.clone(),
        }
    }
}
