//! Reading the audit trail.

use std::{collections::BTreeSet, future::ready};

use axum::{
    Json,
    extract::{Query, State},
};
use plangate_api::{ErrorBody, Page, audit};
use plangate_base::{Code, Failure, Period, ProvisionerId, text::suggest};
use plangate_pipeline::project::{Project, Right};
use plangate_run::records::audit::{ACTIONS, AuditEntry};
use plangate_store::schema::{Collection, RunOf};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::access::caller::Caller;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A part of the account, or of its name under `people`, in any case.
    by: Option<String>,
    /// The entries about it, or about a run of it.
    provisioner: Option<ProvisionerId>,
    action: Option<String>,
}

impl Filter {
    /// `runs` has the ids of the provisioner's runs.
    fn admits(&self, entry: &AuditEntry, project: &Project, runs: &BTreeSet<String>) -> bool {
        let is_by = |wanted: &String| {
            let names = [&entry.by, &project.person(&entry.by).name];
            names
                .iter()
                .any(|name| name.to_lowercase().contains(&wanted.to_lowercase()))
        };
        self.by.as_ref().is_none_or(is_by)
            && (self.action.as_ref()).is_none_or(|action| *action == entry.action)
            && (self.provisioner.as_ref()).is_none_or(|id| audit::is_about(entry, id, runs))
    }
}

/// The audit trail, newest first. For admins and auditors.
#[utoipa::path(get, path = "/audit", params(Filter, Period, Paging), responses((status = 200, body = Page<AuditEntry>), (status = "default", body = ErrorBody)))]
pub async fn list_audit(
    State(control): App,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(period): Query<Period>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<AuditEntry>> {
    caller.require_auditor()?;
    let runs: Vec<RunOf> = match &filter.provisioner {
        Some(id) => control.records.all(Collection::runs_touching(id)).await?,
        None => Vec::new(),
    };
    // A slip of the finger must not read as "nobody did anything".
    if let Some(id) = filter.provisioner.as_ref().filter(|_| runs.is_empty()) {
        caller.provisioner(id, Right::View).await?;
    }
    if let Some(action) = (filter.action.as_deref()).filter(|action| !ACTIONS.contains(action)) {
        let cause = format!("the audit trail has no action `{action}`");
        let hint = suggest(action, "actions", ACTIONS);
        return Err(Failure::new(Code::InvalidRequest, cause, hint).into());
    }
    let runs = runs.iter().map(|entry| entry.run.to_string()).collect();
    let view = |entry: AuditEntry| {
        let is_wanted = filter.admits(&entry, caller.project(), &runs);
        ready(Ok(is_wanted.then(|| audit::in_words(entry))))
    };
    let paging = paging.within(
        period.since.map(AuditEntry::position),
        period.until.map(AuditEntry::position),
    );
    Ok(Json(
        paging
            .search(control, Collection::audit(), true, view)
            .await?,
    ))
}
