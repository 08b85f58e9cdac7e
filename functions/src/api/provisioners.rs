//! Locks and outputs.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_model::{
    Code, Failure, ProvisionerId, RunId,
    api::{ErrorBody, LockView, OutputView, OutputsView, Page},
    layout,
    outputs::{self, Outputs},
    provisioner::Provisioner,
};
use plangate_store::schema::{Key, Shelf};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::{App, caller::Caller, error::Answer, paging::Paging};
use crate::{control::Control, outputs::published_by};

/// Lambda returns 6 MB, and escapes the body once more.
const RESPONSE_BYTES: usize = 1 << 20;

pub async fn find(control: &Control, id: &ProvisionerId) -> Result<Provisioner> {
    let missing = || {
        Failure::new(
            Code::NotFound,
            format!("there is no provisioner `{id}`"),
            "check the identifier in the pipeline file",
        )
    };
    Ok(control.records.get::<Provisioner>(Key::provisioner(id)).await?.ok_or_else(missing)?.into_inner())
}

/// The locks that are held, each with its queue.
#[utoipa::path(get, path = "/locks", params(Paging), responses((status = 200, body = Page<LockView>), (status = "default", body = ErrorBody)))]
pub async fn list_locks(
    State(control): App,
    _caller: Caller,
    Query(paging): Query<Paging>,
) -> Answer<Page<LockView>> {
    Ok(Json(paging.page(control, Shelf::locks(), false, LockView::new).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// What this run published, rather than what stands now.
    run: Option<RunId>,
    /// Whether to include sensitive values.
    #[serde(default)]
    sensitive: bool,
}

/// A provisioner's outputs, with their JSON types.
#[utoipa::path(get, path = "/provisioners/{id}/outputs", params(Which), responses((status = 200, body = OutputsView), (status = "default", body = ErrorBody)))]
pub async fn get_outputs(
    State(control): App,
    _caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(which): Query<Which>,
) -> Answer<OutputsView> {
    let sealed = match &which.run {
        None => find(control, &id).await?.outputs,
        Some(run) => {
            control.run(run).await?;
            let none = || {
                Failure::new(
                    Code::NotFound,
                    format!("run {run} published no outputs of `{id}`"),
                    "`plangate show` tells whether it applied",
                )
            };
            Some(
                published_by(&control.stages(run, &*control.spec(run).await?).await?, &id)
                    .ok_or_else(none)?,
            )
        }
    };
    let mut view = OutputsView { provisioner: id, run: None, outputs: Default::default() };
    let Some(sealed) = sealed else { return Ok(Json(view)) };
    let (step, outputs) = (&sealed.key.scope.step, control.open::<Outputs>(&sealed).await?);
    let overflow = outputs::overflow(&outputs, RESPONSE_BYTES);
    for (name, output) in &outputs {
        let link = match overflow.contains(name.as_str()) {
            true => Some(control.objects.link_to_get(&layout::output(step, name), None).await?),
            false => None,
        };
        let value = if link.is_some() || output.sensitive && !which.sensitive {
            Value::Null
        } else {
            output.value.clone()
        };
        view.outputs.insert(name.clone(), OutputView { sensitive: output.sensitive, value, link });
    }
    Ok(Json(OutputsView { run: Some(step.run.clone()), ..view }))
}
