//! The Lambda functions. Handlers use connectors and services, and connectors use services.

mod connectors;
mod handlers;
mod services;

pub use self::handlers::api::openapi;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use aws_config::{retry::RetryConfig, timeout::TimeoutConfig};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use plangate_run::machine::INTERNAL;
use plangate_store::Unavailable;
use serde::{Serialize, de::DeserializeOwned};

use self::{
    handlers::{
        api, apply, approval, broker, decide, deploy, dispatcher, finish, hook, lock, next, plan,
        policy, publish, rollback, runner, script, selftest, state, tick,
    },
    services::{control::Control, settings::variable},
};

/// The SDK's configuration, for functions and for runners anywhere.
pub async fn aws() -> aws_config::SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .read_timeout(Duration::from_secs(20))
        .build();
    let retries = RetryConfig::standard()
        .with_max_attempts(6)
        .with_initial_backoff(Duration::from_millis(100));
    aws_config::from_env()
        .timeout_config(timeouts)
        .retry_config(retries)
        .load()
        .await
}

/// Serves the function that the template names `handler`, until Lambda ends the process.
pub async fn serve(handler: &str) -> Result<()> {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_max_level(tracing::Level::WARN)
        .init();
    let config = aws().await;
    if handler == "runner" {
        return runner::serve(&config).await;
    }
    if handler == "page" {
        let settings = serde_json::json!({
            "api": "people",
            "issuer": variable::<String>("PLANGATE_REVIEW_ISSUER")?,
            "client": variable::<String>("PLANGATE_REVIEW_CLIENT")?,
            "scopes": variable::<String>("PLANGATE_REVIEW_SCOPES")?,
        });
        return lambda_http::run(plangate_page::router("/review", &settings))
            .await
            .map_err(|error| anyhow!(error));
    }
    let control: &'static Control = Box::leak(Box::new(Control::new(&config, handler)?));
    match handler {
        "api" => lambda_http::run(api::router(control))
            .await
            .map_err(|error| anyhow!(error)),
        "next" => each(|task, _| next::handle(control, task)).await,
        "lock" => each(|task, _| lock::handle(control, task)).await,
        "plan" => each(|task, _| plan::handle(control, task)).await,
        "approval" => each(|task, _| approval::handle(control, task)).await,
        "apply" => each(|task, _| apply::handle(control, task)).await,
        "script" => each(|task, _| script::handle(control, task)).await,
        "deploy" => each(|task, _| deploy::handle(control, task)).await,
        "rollback" => each(|task, _| rollback::handle(control, task)).await,
        "state" => each(|task, _| state::handle(control, task)).await,
        "policy" => each(|task, _| policy::handle(control, task)).await,
        "decide" => each(|input, _| decide::handle(control, input)).await,
        "publish" => each(|task, _| publish::handle(control, task)).await,
        "finish" => each(|event, _| finish::handle(control, event)).await,
        "dispatcher" => each(|request, _| dispatcher::handle(control, request)).await,
        "hook" => lambda_http::run(hook::router(control))
            .await
            .map_err(|error| anyhow!(error)),
        "broker" => each(|event, _| broker::handle(control, event)).await,
        "selftest" => each(|request, _| selftest::handle(control, request)).await,
        "tick" => each(|_: serde::de::IgnoredAny, _| tick::handle(control)).await,
        other => bail!("there is no handler `{other}`"),
    }
}

/// Calls `handle` for each event. Of an error it gives only the service and its code, and logs the rest: what a
/// function returns enters the execution's history, or reaches a runner.
async fn each<Event, Answer, Work>(
    handle: impl Fn(Event, lambda_runtime::Context) -> Work,
) -> Result<()>
where
    Event: DeserializeOwned,
    Answer: Serialize,
    Work: Future<Output = Result<Answer>>,
{
    let service = service_fn(|event: LambdaEvent<Event>| {
        let request = event.context.request_id.clone();
        let work = handle(event.payload, event.context);
        async move {
            work.await.map_err(|error| {
                tracing::error!(request, "{error:#}");
                let of_service = error
                    .downcast_ref()
                    .map(|Unavailable { service, cause }| format!("Plangate.{service}.{cause}"));
                Diagnostic {
                    error_type: of_service.unwrap_or_else(|| INTERNAL.to_owned()),
                    error_message: format!("see request {request} in the stack's log group"),
                }
            })
        }
    });
    lambda_runtime::run(service)
        .await
        .map_err(|error| anyhow!(error))
}
