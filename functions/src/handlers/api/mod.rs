//! The HTTP API. API Gateway has checked the caller's signature or token before any of this runs.

mod actions;
mod admin;
mod audit;
mod branches;
mod commands;
mod compression;
mod decisions;
mod error;
mod expiries;
mod extractors;
mod find;
mod fleet;
mod history;
mod holds;
mod paging;
mod pipelines;
mod provisioners;
mod refusals;
mod repositories;
mod resources;
mod runs;
mod selftests;
mod states;
mod steps;
mod stops;
mod uploads;
mod waivers;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware::{from_fn, map_response},
    routing::get,
};
use utoipa::{
    OpenApi,
    openapi::security::{ApiKey, ApiKeyValue, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{access::caller::Caller, control::Control};

pub(crate) use self::error::ApiResult;
type App = axum::extract::State<&'static Control>;

#[derive(OpenApi)]
#[openapi(info(title = "plangate", description = "Plans, approves and applies OpenTofu and Terraform configurations."), security(("sigv4" = [])))]
struct Document;

fn routes() -> OpenApiRouter<&'static Control> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(pipelines::list_pipelines))
        .routes(routes!(
            pipelines::register,
            pipelines::get_pipeline,
            pipelines::unregister
        ))
        .routes(routes!(admin::configure, admin::get_project))
        .routes(routes!(admin::set_secret))
        .routes(routes!(admin::get_health))
        .routes(routes!(selftests::get_selftest, selftests::erase_selftest))
        .routes(routes!(decisions::list_mine))
        .routes(routes!(audit::list_audit))
        .routes(routes!(uploads::upload))
        .routes(routes!(uploads::get_toolchain, uploads::push_toolchain))
        .routes(routes!(commands::start_run, runs::list_runs))
        .routes(routes!(runs::get_run))
        .routes(routes!(decisions::approve))
        .routes(routes!(decisions::reject))
        .routes(routes!(steps::get_log))
        .routes(routes!(steps::get_plan))
        .routes(routes!(steps::get_export))
        .routes(routes!(provisioners::list_locks))
        .routes(routes!(fleet::list_provisioners))
        .routes(routes!(fleet::get_fleet))
        .routes(routes!(fleet::get_provisioner))
        .routes(routes!(actions::get_actions))
        .routes(routes!(actions::get_variables))
        .routes(routes!(resources::list_resources))
        .routes(routes!(pipelines::get_start_form))
        .routes(routes!(admin::get_caller))
        .routes(routes!(commands::check_drift))
        .routes(routes!(commands::remedy_drift))
        .routes(routes!(waivers::waive, waivers::end_waiver))
        .routes(routes!(provisioners::get_outputs))
        .routes(routes!(states::get_state))
        .routes(routes!(states::list_versions))
        .routes(routes!(states::dismiss_state))
        .routes(routes!(history::list_revisions))
        .routes(routes!(history::list_history))
        .routes(routes!(find::find))
        .routes(routes!(commands::retry))
        .routes(routes!(commands::rollback))
        .routes(routes!(commands::rollback_run))
        .routes(routes!(commands::destroy))
        .routes(routes!(commands::destroy_several))
        .routes(routes!(commands::push_first_states))
        .routes(routes!(commands::adopt))
        .routes(routes!(commands::push_state))
        .routes(routes!(commands::restore_state))
        .routes(routes!(commands::adopt_all))
        .routes(routes!(commands::operate))
        .routes(routes!(commands::rename))
        .routes(routes!(commands::forget))
        .routes(routes!(expiries::extend))
        .routes(routes!(holds::hold, holds::release))
        .routes(routes!(pipelines::list_pipeline_versions))
        .routes(routes!(repositories::list_repositories))
        .routes(routes!(repositories::sync))
        .routes(routes!(branches::list_branches))
        .routes(routes!(branches::sync_branch))
        .routes(routes!(stops::cancel))
        .routes(routes!(stops::break_lock))
}

/// The OpenAPI document, generated from the routes.
pub fn openapi() -> utoipa::openapi::OpenApi {
    let mut document = routes().into_openapi();
    let signature = ApiKeyValue::with_description(
        "Authorization",
        "AWS Signature Version 4, for the service execute-api",
    );
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("sigv4", SecurityScheme::ApiKey(ApiKey::Header(signature)));
    document.info.license = None;
    document
}

pub(crate) fn router(control: &'static Control) -> Router {
    let router =
        Router::from(routes()).route("/openapi.json", get(|_: Caller| async { Json(openapi()) }));
    // API Gateway takes one kind of authorizer for a route, so tokens come in under a prefix.
    let router = router
        .clone()
        .nest("/jwt", router.clone())
        .nest("/people", router);
    router
        .layer(DefaultBodyLimit::max(4 << 20))
        .layer(from_fn(refusals::audit))
        .layer(map_response(error::in_our_form))
        .layer(from_fn(compression::gzip_if_large))
        .with_state(control)
}
