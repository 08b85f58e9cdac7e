//! What a run was, and what it came to, in a few words.

use std::fmt;

use plangate_run::records::{
    drift::DriftStatus,
    intent::{Cause, Intent},
    status::Status,
};
use plangate_spec::{drift::Remedy, surgery::Surgery};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    #[default]
    Apply,
    Preview,
    DriftCheck,
    DriftRemedy,
    Rollback,
    Destroy,
    Adopt,
    /// State surgery, a push or a restore, a rename, or forgetting.
    State,
}

impl fmt::Display for RunKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl RunKind {
    pub fn of(intent: &Intent) -> Self {
        match intent {
            Intent::Run { options, .. } if options.preview => Self::Preview,
            Intent::Run { options, .. } if options.destroy => Self::Destroy,
            Intent::Run { .. } => Self::Apply,
            Intent::CheckDrift { .. } => Self::DriftCheck,
            Intent::RemedyDrift { .. } => Self::DriftRemedy,
            Intent::Rollback { .. } | Intent::RollbackRun { .. } => Self::Rollback,
            Intent::Destroy { .. } | Intent::DestroySeveral { .. } => Self::Destroy,
            Intent::Adopt { .. } | Intent::AdoptAll { .. } => Self::Adopt,
            Intent::Surgery { .. }
            | Intent::Rename { .. }
            | Intent::Forget { .. }
            | Intent::PushState { .. }
            | Intent::PushFirstStates { .. }
            | Intent::RestoreState { .. } => Self::State,
        }
    }
}

pub fn title(intent: &Intent) -> String {
    let (what, provisioner) = match intent {
        Intent::Run { .. } => return title_of_pipeline_run(intent),
        Intent::AdoptAll { .. } => return "adoption".to_owned(),
        Intent::RollbackRun { run } => return format!("rollback of run {}", run.short()),
        Intent::Rename { provisioner, to } => return format!("rename of {provisioner} to {to}"),
        Intent::DestroySeveral { provisioners } => {
            return format!("destroy of {} provisioners", provisioners.len());
        }
        Intent::PushFirstStates { .. } => return "push of local states".to_owned(),
        Intent::Forget { provisioner } => ("forgetting", provisioner),
        Intent::CheckDrift { provisioner } => ("drift check", provisioner),
        Intent::RemedyDrift {
            provisioner,
            remedy: Remedy::Revert,
        } => ("drift revert", provisioner),
        Intent::RemedyDrift {
            provisioner,
            remedy: Remedy::Accept,
        } => ("drift accept", provisioner),
        Intent::Adopt { provisioner, .. } => ("adoption", provisioner),
        Intent::Rollback { provisioner, .. } => ("rollback", provisioner),
        Intent::Destroy { provisioner } => ("destroy", provisioner),
        Intent::PushState { provisioner, .. } => ("state push", provisioner),
        Intent::RestoreState { provisioner, .. } => ("state restore", provisioner),
        Intent::Surgery {
            provisioner,
            surgery,
        } => match surgery {
            Surgery::Import { .. } => ("import", provisioner),
            Surgery::Remove { .. } => ("state rm", provisioner),
            Surgery::Move { .. } => ("state mv", provisioner),
            Surgery::Read => ("state pull", provisioner),
        },
    };
    format!("{what} of {provisioner}")
}

fn title_of_pipeline_run(intent: &Intent) -> String {
    let kind = RunKind::of(intent);
    match (intent.pull_request(), intent.cause()) {
        (Some(pull_request), _) => format!("{kind} of pull request {}", pull_request.number),
        (_, Some(Cause::Push { commit, .. })) => format!("{kind} of commit {commit:.8}"),
        (_, Some(Cause::Outputs { provisioner, .. })) => format!("{kind} after {provisioner}"),
        _ if kind == RunKind::Preview && intent.options().destroy => {
            "preview of a destroy".to_owned()
        }
        _ => kind.to_string(),
    }
}

/// The status, with "succeeded" spelt out.
pub fn result(intent: &Intent, status: Status, drift: Option<DriftStatus>) -> String {
    let word = match (drift, status, RunKind::of(intent)) {
        (Some(DriftStatus::Drifted), ..) => "drift found",
        (Some(DriftStatus::Failing), ..) => "a check fails",
        (Some(DriftStatus::Clean), ..) => "no drift",
        (Some(DriftStatus::Inconclusive), Status::Succeeded, _) => "inconclusive",
        (_, Status::Succeeded, RunKind::Preview) => "previewed",
        (_, Status::Succeeded, RunKind::Destroy) => "destroyed",
        (_, Status::Succeeded, RunKind::Rollback) => "rolled back",
        (_, Status::Succeeded, RunKind::Adopt) => "adopted",
        (_, Status::RolledBack, _) => "failed, rolled back",
        _ => return status.to_string().replace('_', " "),
    };
    word.to_owned()
}
