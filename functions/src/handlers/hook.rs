//! Takes webhooks from git hosts. Anyone can reach it, so it does nothing but check a signature, note the delivery,
//! and write a message to the outbox.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::HeaderMap,
    routing::post,
};
use plangate_base::{Code, Digest, Failure, Span, text::shorten};
use plangate_fleet::branch::webhooks::{LastDelivery, LastRefusal};
use plangate_run::records::outbox::{Message, MessageKind};
use plangate_store::schema::{Delivery, Record};
use serde_json::{Value, json};

use super::api::ApiResult;
use crate::{
    connectors::git_host::{WebhookRequest, host_of},
    control::{Control, errors::refusal, transaction::Transaction},
};

/// One webhook can tell of many branches, and a DynamoDB transaction holds 100 items.
const MOST_MESSAGES: usize = 99;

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
) -> ApiResult<Value> {
    let request = WebhookRequest {
        connector: &name,
        headers: &headers,
        body: &body,
        received_at: control.now(),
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
    let (host, secret) = connector
        .host
        .map(host_of)
        .zip(secret)
        .ok_or_else(refused)?;
    if !host.is_signed(&request, &secret) {
        let refusal = LastRefusal {
            connector: name.clone(),
            at: control.now(),
        };
        control
            .write(|transaction| transaction.overwrite(&refusal))
            .await?;
        return Err(refused().into());
    }
    let mut work = Vec::new();
    // A host's test of a new webhook is where a wrong content type should show.
    if let Some(repository) = host.repository_in(&request)? {
        let last = LastDelivery {
            repository: repository.clone(),
            event: shorten(request.header(host.event_header()), 100),
            at: control.now(),
        };
        let note = |before: &mut LastDelivery, _: &mut Transaction<'_>| {
            *before = last.clone().after(before);
            Ok(())
        };
        control.change(last.clone(), note).await?;
        work = host.read_webhook(&request, repository)?;
    }
    if work.is_empty() {
        return Ok(Json(json!({"taken": "ignored"})));
    }
    if work.len() > MOST_MESSAGES {
        let message = format!("the webhook tells of more than {MOST_MESSAGES} branches");
        return Err(Failure::new(
            Code::InvalidRequest,
            message,
            "the next push to a branch makes up for it",
        )
        .into());
    }

    // Most hosts' signatures cover the body alone, so the body, not a header, is what tells a repeat.
    let digest = Digest::of([name.as_bytes(), b"\n", &body].concat());
    let delivery = Delivery {
        digest,
        expires: control.now() + Span::days(30),
    };
    let mut transaction = control.transaction();
    while control
        .records
        .get::<Delivery>(delivery.key())
        .await?
        .is_none()
    {
        let message = |work: &MessageKind| Message::new(&digest.hex(), control.now(), work.clone());
        transaction.send(work.iter().map(message));
        transaction.insert(delivery.clone())?;
        if transaction.commit().await? {
            return Ok(Json(json!({"taken": "queued"})));
        }
    }
    Ok(Json(json!({"taken": "duplicate"})))
}
