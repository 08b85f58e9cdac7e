//! A provisioner's state, and its versions.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Link, Page, ProvisionerView, StateVersion};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_fleet::provisioner::Provisioner;
use plangate_pipeline::project::Right;
use plangate_run::records::intent::Intent;
use plangate_spec::{layout, report::Artefact, surgery::Surgery};
use plangate_store::Version;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::{access::caller::Caller, control::transaction::Transaction};

/// Snapshots, and then every version of the managed state, newest first.
#[utoipa::path(get, path = "/provisioners/{id}/state/versions", params(Paging), responses((status = 200, body = Page<StateVersion>), (status = "default", body = ErrorBody)))]
pub async fn list_versions(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<StateVersion>> {
    let (managed, snapshots) = (
        caller
            .provisioner(&id, Right::View)
            .await?
            .managed_state()
            .ok(),
        layout::snapshots(&id),
    );
    let (versions, next) = control
        .objects
        .versions(
            &layout::states(&id),
            paging.cursor.as_deref(),
            paging.limit()?,
        )
        .await?;
    let view = |Version {
                    key,
                    id,
                    at,
                    bytes,
                    latest,
                }| match key.strip_prefix(&snapshots) {
        Some(name) => latest.then(|| StateVersion {
            version: name.to_owned(),
            at,
            bytes,
            current: false,
        }),
        None => (managed.as_ref() == Some(&key)).then_some(StateVersion {
            version: id,
            at,
            bytes,
            current: latest,
        }),
    };
    Ok(Json(Page {
        items: versions.into_iter().filter_map(view).collect(),
        next,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// An earlier version, or a snapshot.
    version: Option<String>,
    /// A run that has read the state from its own backend.
    run: Option<RunId>,
    /// With `run`: only the addresses, as a JSON list. That takes only the right to view.
    #[serde(default)]
    addresses: bool,
}

/// What a run has fetched from the provisioner's own backend.
async fn pulled(
    caller: &Caller,
    id: &ProvisionerId,
    run: &RunId,
    artefact: Artefact,
) -> anyhow::Result<String> {
    let control = caller.control;
    let is_of_it = control.run(run).await?.intent
        == Intent::Surgery {
            provisioner: id.clone(),
            surgery: Surgery::Read,
        };
    let stages = control.stages.all(run, &*control.spec(run).await?).await?;
    let mut steps = stages.iter().flat_map(|stage| {
        stage
            .steps
            .iter()
            .map(|step| (stage.key.step(&step.id), step))
    });
    let found = steps.find(|(_, step)| {
        is_of_it
            && step
                .report()
                .is_some_and(|report| report.artefacts.contains_key(&artefact))
    });
    let hint = "a state that OpenTofu encrypts is not copied out of its own backend: pull it with the engine";
    let (key, _) = found.ok_or_else(|| {
        Failure::new(
            Code::NotFound,
            format!("run {run} has no copy of the state of `{id}`"),
            hint,
        )
    })?;
    Ok(layout::artefact(&key, artefact))
}

/// A link to the provisioner's state file.
#[utoipa::path(get, path = "/provisioners/{id}/state", params(Which), responses((status = 200, body = Link), (status = "default", body = ErrorBody)))]
pub async fn get_state(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(which): Query<Which>,
) -> ApiResult<Link> {
    if let Some(run) = which.run.as_ref().filter(|_| which.addresses) {
        caller.provisioner(&id, Right::View).await?;
        let object = pulled(&caller, &id, run, Artefact::PulledAddresses).await?;
        return Ok(Json(control.objects.link_to_get(&object, None).await?));
    }
    let provisioner = caller.provisioner(&id, Right::ReadSensitive).await?;
    let (object, version) = match (&which.version, &which.run) {
        (Some(version), _) => provisioner.state_version(version)?,
        (None, Some(run)) => (
            pulled(&caller, &id, run, Artefact::PulledState).await?,
            None,
        ),
        (None, None) => (provisioner.managed_state()?, None),
    };
    caller
        .audit("read_state", &id, which.version.unwrap_or_default())
        .await?;
    Ok(Json(
        control
            .objects
            .link_to_get(&object, version.as_deref())
            .await?,
    ))
}

/// Lets plans be made again without the state that the backend refused, whose snapshot stays, or after a move that did not end.
#[utoipa::path(delete, path = "/provisioners/{id}/state/unsaved", responses((status = 200, body = ProvisionerView), (status = "default", body = ErrorBody)))]
pub async fn dismiss_state(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<ProvisionerView> {
    let provisioner = caller.provisioner(&id, Right::Own).await?;
    let dismiss = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        let by = &caller.identity.name;
        // Only what the caller could have meant goes, and only once.
        if (&record.leaving, &record.unsaved_state)
            != (&provisioner.leaving, &provisioner.unsaved_state)
        {
            return Ok(());
        }
        if let Some(leaving) = record.leaving.take() {
            return transaction.audit(by, "dismiss_move", &id, leaving.run);
        }
        let none = || {
            Failure::new(
                Code::NotFound,
                format!("`{id}` has no state that waits to be pushed"),
                "start the run again",
            )
        };
        let version = record.unsaved_state.take().ok_or_else(none)?;
        transaction.audit(by, "dismiss_state", &id, version)
    };
    Ok(Json(
        control.change(provisioner.clone(), dismiss).await?.0.into(),
    ))
}
