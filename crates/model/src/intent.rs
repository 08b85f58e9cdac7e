//! What a run was started to do. It is on the run's record.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, PipelineName, ProvisionerId, StageId, Workspace, drift::Remedy, trigger::Cause};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Intent {
    Run {
        pipeline: PipelineName,
        options: Options,
        /// What started it, if no person did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<Box<Cause>>,
        /// Set for a preview of a definition that is not the registered one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        definition: Option<Digest>,
    },
    CheckDrift {
        provisioner: ProvisionerId,
    },
    RemedyDrift {
        provisioner: ProvisionerId,
        remedy: Remedy,
    },
    Adopt {
        provisioner: ProvisionerId,
        pipeline: Option<PipelineName>,
    },
    Rollback {
        provisioner: ProvisionerId,
        to: Option<u32>,
    },
    Destroy {
        provisioner: ProvisionerId,
    },
    PushState {
        provisioner: ProvisionerId,
        upload: Digest,
        workspace: Option<Workspace>,
    },
    RestoreState {
        provisioner: ProvisionerId,
        version: String,
    },
}

/// Departures from the pipeline, for an urgent fix. Every gate still stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Run only these.
    pub stages: Vec<StageId>,
    pub targets: Vec<String>,
    pub replace: Vec<String>,
    /// Cancel the runs that wait ahead, in a queue or for approval.
    pub supersede: bool,
    /// Plan, check and stop there.
    pub preview: bool,
    /// Destroy all that the pipeline has applied, last first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub destroy: bool,
    /// A branch, tag or commit for every git source. Outside a preview, the source's own branch or tag must hold it.
    pub r#ref: Option<String>,
}

impl Intent {
    /// The same once more. Whatever waits by then was not what the first run meant to supersede.
    pub fn again(mut self) -> Self {
        if let Self::Run { options, cause, .. } = &mut self {
            options.supersede = false;
            // A pull request's reviews are for one run.
            cause.take_if(|_| !options.preview);
        }
        self
    }

    pub fn options(&self) -> Options {
        if let Self::Run { options, .. } = self { options.clone() } else { Options::default() }
    }

    pub fn cause(&self) -> Option<&Cause> {
        if let Self::Run { cause, .. } = self { cause.as_deref() } else { None }
    }

    pub fn only_looks(&self) -> bool {
        matches!(self, Self::CheckDrift { .. }) || self.options().preview
    }

    pub fn supersedes(&self) -> bool {
        matches!(self, Self::Run { options, .. } if options.supersede)
    }
}
