//! The answers of `find` and `history`.

use plangate_base::{PipelineName, ProvisionerId};
use plangate_fleet::contents::search::Match;
use plangate_plan::summary::{Changes, Effect, ResourceOutcome, ResourceSummary, UNKNOWN};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RevisionView;

/// Of the resources, in one entry of a history.
pub const NAMED_CHANGES: usize = 50;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FindPage {
    pub items: Vec<FindEntry>,
    /// For a search by id: those whose ids are not known until they are next applied.
    pub unsearched: Vec<ProvisionerId>,
    /// Pass it as `cursor` for the next page. Only its absence marks the end.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FindEntry {
    pub provisioner: ProvisionerId,
    pub pipeline: Option<PipelineName>,
    pub team: Option<String>,
    pub environment: Option<String>,
    /// The live revision, and its commit.
    pub revision: Option<u32>,
    pub commit: Option<String>,
    pub matches: Vec<Match>,
    /// What the engine warned of when it planned that revision.
    pub deprecations: Vec<String>,
}

/// An apply that had changes.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HistoryEntry {
    #[serde(flatten)]
    pub revision: RevisionView,
    /// Such as "apply of pull request 12".
    pub title: Option<String>,
    pub approved_by: Vec<String>,
    /// Of the whole plan.
    pub changes: Changes,
    /// The first 50 that the address covers, and how many more it does.
    pub resources: Vec<ResourceChangeView>,
    pub more_resources: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ResourceChangeView {
    pub address: String,
    pub action: Effect,
    pub moved_from: Option<String>,
    /// For an update or a replacement: the first few that changed.
    pub attributes: Vec<String>,
    /// If the apply failed part of the way.
    pub fate: Option<ResourceOutcome>,
}

impl From<ResourceSummary> for ResourceChangeView {
    fn from(resource: ResourceSummary) -> Self {
        let is_edit = matches!(resource.action, Effect::Update | Effect::Replace);
        // What only the apply could tell follows from the others.
        let known = resource.attributes.into_iter().filter(|one| {
            is_edit && (one.forces_replacement || one.after.as_deref() != Some(UNKNOWN))
        });
        Self {
            address: resource.address,
            action: resource.action,
            moved_from: resource.moved_from,
            attributes: known.take(10).map(|one| one.path).collect(),
            fate: resource.resource_outcome,
        }
    }
}
