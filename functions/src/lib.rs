//! The Lambda functions. Handlers are thin. They use the other folders, and those reach the world through the ports.

mod access;
pub mod aws;
mod connectors;
mod control;
mod fleet;
mod handlers;
pub mod ports;
mod provisioners;
mod registry;
mod runs;
pub mod settings;
mod toolchain;

use anyhow::{Result, anyhow};
use axum::Router;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use plangate_aws::Unavailable;
use plangate_run::records::directive::INTERNAL;
use serde_json::Value;

use self::settings::{Settings, Variables};

pub use self::{
    control::{Control, http::Network},
    handlers::{api::openapi, handle, router},
    toolchain::openpgp,
};

/// Serves the function that the template names `handler`, until Lambda ends the process.
pub async fn serve(handler: &str) -> Result<()> {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_max_level(tracing::Level::WARN)
        .init();
    let variables = Variables::of_this_process();
    if handler == "page" {
        return serve_requests(page(&variables)?).await;
    }
    let config = plangate_aws::config().await;
    if handler == "runner" {
        let runner = handlers::runner::Runner::start(config, &variables)?;
        return serve_events(|event| runner.handle(event)).await;
    }
    let settings = Settings::read(variables)?;
    let ports = aws::ports(&config, &settings);
    let control = Box::leak(Box::new(Control::new(handler, settings, ports)));
    match router(control) {
        Some(router) => serve_requests(router).await,
        None => serve_events(|event| handle(control, event.payload)).await,
    }
}

fn page(variables: &Variables) -> Result<Router> {
    let Some(issuer) = variables.optional("PLANGATE_REVIEW_ISSUER") else {
        // The page is off, and a router with no routes answers 404.
        return Ok(Router::new());
    };
    let settings = serde_json::json!({
        "api": "people",
        "issuer": issuer,
        "client": variables.get::<String>("PLANGATE_REVIEW_CLIENT")?,
        "scopes": variables.get::<String>("PLANGATE_REVIEW_SCOPES")?,
    });
    Ok(plangate_page::router("/review", &settings))
}

async fn serve_requests(router: Router) -> Result<()> {
    lambda_http::run(router)
        .await
        .map_err(|error| anyhow!(error))
}

/// Calls `handle` for each event, and logs its errors.
async fn serve_events<MessageKind: Future<Output = Result<Value>>>(
    handle: impl Fn(LambdaEvent<Value>) -> MessageKind,
) -> Result<()> {
    let service = service_fn(|event: LambdaEvent<Value>| {
        let request = event.context.request_id.clone();
        let work = handle(event);
        async move {
            work.await.map_err(|error| {
                tracing::error!(request, "{error:#}");
                Diagnostic {
                    error_type: error_type(&error),
                    error_message: format!("see request {request} in the stack's log group"),
                }
            })
        }
    });
    lambda_runtime::run(service)
        .await
        .map_err(|error| anyhow!(error))
}

/// Of an error a function gives only the service and its code: what it returns enters the execution's history, or reaches a runner.
pub fn error_type(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(Unavailable { service, cause }) => format!("Plangate.{service}.{cause}"),
        None => INTERNAL.to_owned(),
    }
}
