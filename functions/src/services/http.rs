//! Calls to outside services.

use std::time::Duration;

use anyhow::{Result, anyhow};
use plangate_base::{Code, Failure, Span, text::shorten};
use plangate_run::outbox::Later;
use plangate_runner::{download, now};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect::Policy};

use super::control::Configured;

/// It follows no redirect, which is a sign-in page as often as not.
pub fn client(configured: &Configured) -> Result<Client> {
    let client = download::client(&configured.configuration.ca_bundle)?;
    Ok(client
        .redirect(Policy::none())
        .timeout(Duration::from_secs(10))
        .build()?)
}

/// How long the server has asked to be left alone.
pub fn pause(response: &Response) -> Option<Span> {
    let number = |name: &str| {
        response
            .headers()
            .get(name)?
            .to_str()
            .ok()?
            .parse::<u64>()
            .ok()
    };
    let reset =
        || number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = || Some(reset()?.saturating_sub(now().0.as_second().unsigned_abs()) + 1);
    number("retry-after")
        .or_else(until_reset)
        .map(Span::seconds)
}

/// Sends JSON. An error is a [`Failure`] if trying again cannot help, and never holds the URL, which may be a secret.
pub async fn exchange(whom: &str, request: RequestBuilder) -> Result<Response> {
    let sent = request
        .header("content-type", "application/json")
        .send()
        .await;
    let response = sent.map_err(|error| {
        anyhow::Error::from(error.without_url()).context(format!("calling {whom}"))
    })?;
    let (status, pause) = (response.status(), pause(&response));
    if status.is_success() {
        return Ok(response);
    }
    let said = shorten(&response.text().await.unwrap_or_default(), 300);
    let message = format!("{whom} answered {status}: {said}");
    let limited = status == StatusCode::TOO_MANY_REQUESTS
        || status == StatusCode::FORBIDDEN && said.contains("rate limit");
    Err(match pause {
        _ if limited => {
            anyhow::Error::from(Later(pause.unwrap_or(Span::minutes(1)))).context(message)
        }
        Some(pause) if status.is_server_error() => {
            anyhow::Error::from(Later(pause)).context(message)
        }
        _ if status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT].contains(&status) =>
        {
            anyhow!(message)
        }
        _ if status == StatusCode::NOT_FOUND => Failure::new(
            Code::NotFound,
            message,
            "check the connector's URL and token",
        )
        .into(),
        _ => Failure::new(
            Code::Forbidden,
            message,
            "check the URL, and what the token may do",
        )
        .into(),
    })
}

/// Turns a 404 into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    let is_missing = |failure: &Failure| failure.code == Code::NotFound;
    match result {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => Ok(None),
        result => result.map(Some),
    }
}
