//! Takes webhooks from GitHub and GitLab. Anyone can reach it, so it does nothing but check a signature and write a message to the outbox.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::HeaderMap,
    routing::post,
};
use plangate_base::{Code, Digest, Failure, Span};
use plangate_pipeline::git_host::Webhook;
use plangate_run::outbox::{Message, Work};
use plangate_runner::now;
use plangate_store::{
    Attempts, Stored,
    schema::{Delivery, Record},
};
use serde_json::{Value, json};

use super::api::Answer;
use crate::services::{control::Control, errors::refusal, outbox};

pub fn router(control: &'static Control) -> Router {
    Router::new()
        .route("/hooks/{connector}", post(receive))
        .layer(DefaultBodyLimit::disable())
        .with_state(control)
}

async fn receive(
    State(control): State<&'static Control>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer<Value> {
    let header = |name: &str| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned()
    };
    let refused = || {
        Failure::new(
            Code::Forbidden,
            "the webhook is not signed with a connector's secret",
            "check the URL and the connector's `webhook_secret`",
        )
    };
    let configured = control.configured().await?;
    let connector = configured
        .project
        .connectors
        .get(&name)
        .ok_or_else(refused)?;
    let secret =
        refusal(control.secret_if_any(&connector.webhook_secret).await)?.unwrap_or_default();
    let (host, _) = connector
        .host
        .zip(secret)
        .filter(|(host, secret)| host.is_signed(secret, &header, &body))
        .ok_or_else(refused)?;
    let work = match host.read(&name, &header, &body)? {
        Some(Webhook::PullRequest(key)) => Work::Preview(key),
        Some(Webhook::Push(push)) => Work::Push(push),
        None => return Ok(Json(json!({"taken": "ignored"}))),
    };

    // GitHub's signature covers the body alone, so the body, not a header, is what tells a repeat.
    let digest = Digest::of([name.as_bytes(), b"\n", &body].concat());
    let (delivery, mut attempts) = (
        Delivery {
            digest,
            expires: now() + Span::days(30),
        },
        Attempts::default(),
    );
    while control
        .records
        .get::<Delivery>(delivery.key())
        .await?
        .is_none()
    {
        let mut writes = outbox::writes([Message::new(&digest.hex(), now(), work.clone())])?;
        writes.push(Stored::new(delivery.clone()).write()?);
        if control.records.commit(writes, &mut attempts).await? {
            control.call_dispatcher().await;
            return Ok(Json(json!({"taken": "queued"})));
        }
    }
    Ok(Json(json!({"taken": "duplicate"})))
}
