//! `ui`: the review page on loopback, with the API behind it.
//!
//! A call must carry a key that is only ever printed. So another site cannot make one, and neither can another user
//! of this machine, who could have read the key in the arguments of a browser that this command started.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Query, State},
    http::{HeaderMap, Method, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::any,
};
use plangate_base::{Code, Failure, ids::is_name, signature};
use serde_json::json;
use tokio::net::TcpListener;

use super::Session;
use crate::{
    client::{Call, Client},
    terminal::{Exit, progress},
};

struct Relay {
    client: Client,
    authorization: String,
}

/// What the page uses. State, secrets and settings are out of its reach.
fn is_for_review(method: &Method, path: &str) -> bool {
    let parts: Vec<&str> = path.split('/').collect();
    parts.iter().all(|part| is_name(part))
        && match parts[..] {
            ["runs"] => method == Method::GET || method == Method::POST,
            ["runs", _, "approve" | "reject" | "cancel" | "retry"]
            | ["provisioners", _, "rollback"]
            | ["provisioners", _, "drift", "check" | "remedy"] => method == Method::POST,
            ["provisioners", _, "hold"] | ["provisioners", _, "drift", "waiver"] => {
                method == Method::PUT || method == Method::DELETE
            }
            ["me" | "fleet" | "approvals" | "find" | "pipelines" | "provisioners"]
            | ["runs" | "provisioners", _]
            | ["runs", .., "log" | "plan"]
            | ["pipelines", _, "form"]
            | [
                "provisioners",
                _,
                "actions" | "history" | "outputs" | "revisions" | "resources",
            ]
            | ["provisioners", _, "revisions", _, "variables"] => method == Method::GET,
            _ => false,
        }
}

async fn relay(
    State(relay): State<Arc<Relay>>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let given = headers
        .get("authorization")
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if !signature::same(given, &relay.authorization) || !is_for_review(&method, &path) {
        let error = Failure::new(
            Code::Forbidden,
            "this page may not make that call",
            "open the address that `plangate ui` printed, with its key",
        );
        return (StatusCode::FORBIDDEN, Json(json!({"error": error}))).into_response();
    }
    let passed_on = query.iter().filter(|(name, _)| *name != "sensitive");
    let query = Vec::from_iter(passed_on.map(|(name, value)| (name.as_str(), Some(value.clone()))));
    let call = Call {
        method,
        path: &format!("/{path}"),
        query: &query,
        body: body.into(),
        confirms_destroy: false,
        idempotency_key: headers
            .get("idempotency-key")
            .and_then(|key| key.to_str().ok()),
    };
    match relay.client.answer_to(call).await {
        Ok((status, body)) => (status, [(CONTENT_TYPE, "application/json")], body).into_response(),
        // The API has given no answer.
        Err(error) => {
            let error = error.downcast().unwrap_or_else(Failure::internal);
            (StatusCode::BAD_GATEWAY, Json(json!({"error": error}))).into_response()
        }
    }
}

pub async fn serve(Session { client, terminal }: Session, port: u16) -> Result<Exit> {
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("listening on port {port}"))?;
    let key = format!("{:032x}", rand::random::<u128>());
    let url = format!("http://{}/#key={key}", listener.local_addr()?);
    let api = Router::new()
        .route("/api/{*path}", any(relay))
        .with_state(Arc::new(Relay {
            client,
            authorization: format!("Bearer {key}"),
        }));
    terminal.print(&json!({"url": url}), |_| url.clone())?;
    progress(
        "Open it in a browser on this machine. Whoever has the address acts as you, until Ctrl-C.",
    );
    axum::serve(
        listener,
        plangate_page::router("/", &json!({"api": "api"})).merge(api),
    )
    .await?;
    Ok(Exit::Succeeded)
}
