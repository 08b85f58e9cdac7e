//! What a run was started to do. It is on the run's record.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, StageId, Workspace};
use plangate_pipeline::{
    git_host::{PullRequestKey, Repository},
    source_scan::Headline,
};
use plangate_spec::{adjust::Options, drift::Remedy, surgery::Surgery};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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

        #[serde(default, skip_serializing_if = "Option::is_none")]
        working_tree: Option<Box<WorkingTree>>,
        /// The stages that a trigger calls for, if not all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        only: Option<BTreeSet<StageId>>,
    },
    AdoptAll {
        pipeline: PipelineName,
    },
    Surgery {
        provisioner: ProvisionerId,
        surgery: Surgery,
    },
    Rename {
        provisioner: ProvisionerId,
        to: ProvisionerId,
    },
    Forget {
        provisioner: ProvisionerId,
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
        /// The pull request that it undoes, which was applied and then closed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pull_request: Option<Box<PullRequestKey>>,
    },
    /// Undoes all that another run has applied.
    RollbackRun {
        run: RunId,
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
    DestroySeveral {
        provisioners: BTreeSet<ProvisionerId>,
    },
    /// Gives an uploaded state to each of them that has none yet.
    PushFirstStates {
        uploads: BTreeMap<ProvisionerId, Digest>,
    },
}

/// Of the provisioners that one command names. Its run's record holds them.
pub const MOST_NAMED: usize = 100;

/// What a preview plans in the place of the registered sources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkingTree {
    /// The upload of a whole checkout, and the URLs of the repository that it is one of.
    pub checkout: Option<Digest>,
    pub remotes: Vec<String>,
    /// Only the definition's `uploads` and `survey` are taken, under the registered file. That takes only the right to start.
    #[serde(default)]
    pub registered_file: bool,
}

impl Intent {
    pub fn run(
        pipeline: PipelineName,
        options: Options,
        cause: Option<Cause>,
        only: Option<BTreeSet<StageId>>,
    ) -> Self {
        Self::Run {
            pipeline,
            options,
            cause: cause.map(Box::new),
            definition: None,
            working_tree: None,
            only,
        }
    }

    /// The same run, of a definition that is not the registered one.
    pub fn of_definition(mut self, digest: Option<Digest>, tree: Option<WorkingTree>) -> Self {
        if let Self::Run {
            definition,
            working_tree,
            ..
        } = &mut self
        {
            (*definition, *working_tree) = (digest, tree.map(Box::new));
        }
        self
    }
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
        if let Self::Run { options, .. } = self {
            options.clone()
        } else {
            Options::default()
        }
    }

    pub fn cause(&self) -> Option<&Cause> {
        if let Self::Run { cause, .. } = self {
            cause.as_deref()
        } else {
            None
        }
    }

    /// The pull request that it previews, applies, follows from or undoes.
    pub fn pull_request(&self) -> Option<PullRequestKey> {
        match (self, self.cause()) {
            (Self::Rollback { pull_request, .. }, _) => pull_request.as_deref().cloned(),
            (
                _,
                Some(
                    Cause::PullRequest { pull_request, .. }
                    | Cause::BeforeMerge { pull_request, .. },
                ),
            ) => Some(pull_request.clone()),
            (
                _,
                Some(Cause::Push {
                    repository, merged, ..
                }),
            ) => Some(PullRequestKey {
                repository: repository.clone(),
                number: merged.as_ref()?.number,
            }),
            _ => None,
        }
    }

    pub fn is_before_merge(&self) -> bool {
        matches!(self.cause(), Some(Cause::BeforeMerge { .. }))
    }

    /// Whether it is `rollback`, of a provisioner or of a run.
    pub fn is_rollback_by_hand(&self) -> bool {
        matches!(
            self,
            Self::Rollback {
                pull_request: None,
                ..
            } | Self::RollbackRun { .. }
        )
    }

    /// Whether it is `destroy`, or `run --destroy`.
    pub fn destroys(&self) -> bool {
        matches!(self, Self::Destroy { .. } | Self::DestroySeveral { .. }) || self.options().destroy
    }

    /// Whether its plans are of the pipeline's file with its own variables, and not of an earlier revision.
    pub fn reads_the_pipeline(&self) -> bool {
        matches!(
            self,
            Self::Run { .. } | Self::Adopt { .. } | Self::AdoptAll { .. }
        )
    }

    pub fn only_looks(&self) -> bool {
        matches!(
            self,
            Self::CheckDrift { .. }
                | Self::Surgery {
                    surgery: Surgery::Read,
                    ..
                }
        ) || self.options().preview
    }

    pub fn supersedes(&self) -> bool {
        matches!(self, Self::Run { options, .. } if options.supersede)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    PullRequest {
        pull_request: PullRequestKey,
        base: String,
        commit: String,
        provisioners: BTreeSet<ProvisionerId>,
        /// The base's commit, if the pull request is behind it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        merged_with: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        fork: bool,
    },
    /// `plangate apply`, in a comment.
    BeforeMerge {
        pull_request: PullRequestKey,
        base: String,
        commit: String,
        #[serde(flatten)]
        reviews: Reviews,
    },
    Push {
        repository: Repository,
        commit: String,
        merged: Option<Merged>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        branch: Option<String>,
        /// Whether it plans `commit`. If no runner can read the branch, it plans whatever is at its head.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pinned: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        headline: Option<Headline>,
    },
    /// `chain` has the pipelines whose runs led here, so that none starts itself again.
    Outputs {
        provisioner: ProvisionerId,
        /// The first few of its outputs that changed and are read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        names: Vec<String>,
        chain: Vec<PipelineName>,
    },
}

/// The pull request that a push merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Merged {
    pub number: u64,
    pub head: String,
    /// The commit that merged it, if the run is of a later one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    // The fields of `Reviews`.
    pub reviewers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<String>,
}

/// A pull request's approvals, if the pipeline counts them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reviews {
    /// Those who approved its last commit, as accounts such as `github:NAME`.
    pub reviewers: Vec<String>,
    /// Each other approval, with why it does not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<String>,
}

impl Merged {
    pub fn reviews(&self) -> Reviews {
        Reviews {
            reviewers: self.reviewers.clone(),
            passed_over: self.passed_over.clone(),
        }
    }
}

impl Cause {
    pub fn reviews(&self) -> Option<Reviews> {
        match self {
            Self::BeforeMerge { reviews, .. } => Some(reviews.clone()),
            Self::Push { merged, .. } => merged.as_ref().map(Merged::reviews),
            Self::PullRequest { .. } | Self::Outputs { .. } => None,
        }
    }
}
