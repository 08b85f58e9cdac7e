//! Provisioners' locks and outputs.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::future::try_join_all;
use plangate_api::{ErrorBody, LockView, OutputView, OutputsView, Page};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_expression::Outputs;
use plangate_pipeline::project::Right;
use plangate_run::records::publication;
use plangate_spec::layout;
use plangate_store::schema::Collection;
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::{access::caller::Caller, provisioners::outputs::published_by};

/// Lambda returns 6 MB, and escapes the body once more.
const RESPONSE_BYTES: usize = 1 << 20;

/// The locks that are held, each with its queue.
#[utoipa::path(get, path = "/locks", params(Paging), responses((status = 200, body = Page<LockView>), (status = "default", body = ErrorBody)))]
pub async fn list_locks(
    State(control): App,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<LockView>> {
    let Page { items: locks, next } = paging
        .page(control, Collection::locks(), false, LockView::new)
        .await?;
    let owners = try_join_all(
        locks
            .iter()
            .map(|lock| control.provisioner(&lock.provisioner))
            .collect::<Vec<_>>(),
    )
    .await?;
    let visible = locks
        .into_iter()
        .zip(owners)
        .filter(|(_, provisioner)| caller.may(provisioner.team(), Right::View));
    Ok(Json(Page {
        items: visible.map(|(lock, _)| lock).collect(),
        next,
    }))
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
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(which): Query<Which>,
) -> ApiResult<OutputsView> {
    let provisioner = caller
        .provisioner(
            &id,
            if which.sensitive {
                Right::ReadSensitive
            } else {
                Right::View
            },
        )
        .await?;
    if which.sensitive {
        caller
            .audit(
                "read_sensitive_outputs",
                &id,
                which.run.as_ref().map(RunId::as_str).unwrap_or_default(),
            )
            .await?;
    }
    let sealed = match &which.run {
        None => provisioner.outputs,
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
                published_by(
                    &control.stages.all(run, &*control.spec(run).await?).await?,
                    &id,
                )
                .ok_or_else(none)?,
            )
        }
    };
    let mut view = OutputsView {
        provisioner: id,
        run: None,
        outputs: Default::default(),
    };
    let Some(sealed) = sealed else {
        return Ok(Json(view));
    };
    let (step, outputs) = (
        &sealed.key.scope.step,
        control.open::<Outputs>(&sealed).await?,
    );
    let overflow = publication::overflow(&outputs, RESPONSE_BYTES);
    for (name, output) in &outputs {
        let link = match overflow.contains(name.as_str()) {
            true => Some(
                control
                    .objects
                    .link_to_get(&layout::output(step, name), None)
                    .await?,
            ),
            false => None,
        };
        let value = if link.is_some() || output.sensitive && !which.sensitive {
            Value::Null
        } else {
            output.value.clone()
        };
        view.outputs.insert(
            name.clone(),
            OutputView {
                sensitive: output.sensitive,
                value,
                link,
            },
        );
    }
    Ok(Json(OutputsView {
        run: Some(step.run.clone()),
        ..view
    }))
}
