//! The fleet, one provisioner of it, and who is looking.

use plangate_base::{Failure, ProvisionerId, StageId};
use plangate_fleet::provisioner::health::HealthStatus;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    fields::Field, messages::LockView, provisioner::ProvisionerView, variables::VariablesView,
};

/// The provisioners that are not well, the worst first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FleetView {
    pub groups: Vec<HealthGroup>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HealthGroup {
    pub health: HealthStatus,
    pub items: Vec<ProvisionerView>,
    /// Whether `GET /provisioners?health=` may have more.
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProvisionerDetail {
    #[serde(flatten)]
    pub view: ProvisionerView,
    pub lock: Option<LockView>,
    /// Whether the caller may start runs of it.
    pub may_start: bool,
    /// Whether the caller may hold and release it.
    pub may_hold: bool,
}

/// Why each action on this provisioner alone would be refused now. Null if the caller could start it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Actions {
    pub run: Option<Failure>,
    pub preview: Option<Failure>,
    pub check_drift: Option<Failure>,
    pub remedy_drift: Option<Failure>,
    pub rollback: Option<Failure>,
    /// The revision that a rollback goes back to, unless it names one.
    pub rollback_to: Option<u32>,
    /// What a release would end, in words.
    pub releases: Vec<String>,
    /// Those of its live revision or, with none, of the last run that tried.
    pub variables: VariablesView,
}

/// What it takes to start a pipeline.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StartForm {
    pub variables: Vec<Field>,
    /// With the variables' defaults. Empty if one has none.
    pub stages: Vec<StageOutline>,
    /// Whether the caller has the right to start it.
    pub may_start: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StageOutline {
    pub id: StageId,
    pub provisioners: Vec<ProvisionerId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CallerView {
    pub name: String,
    /// As in a decision of theirs.
    pub person: String,
    pub groups: Vec<String>,
    pub is_admin: bool,
    pub is_auditor: bool,
}
