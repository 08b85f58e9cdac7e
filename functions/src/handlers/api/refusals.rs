//! Puts the requests that were refused in the audit trail.

use std::sync::{Arc, OnceLock};

use axum::{extract::Request, middleware::Next, response::Response};
use plangate_base::Failure;

use crate::access::caller::Caller;

/// Who has sent a request, once that is known. It stays empty for a token that is in no group: anyone on earth may have
/// one of those, and must not be able to fill a trail that nobody can clear.
#[derive(Clone, Default)]
pub struct Sender(pub Arc<OnceLock<Caller>>);

pub async fn audit(mut request: Request, next: Next) -> Response {
    let sender = Sender::default();
    let asked = format!("{} {}", request.method(), request.uri().path());
    request.extensions_mut().insert(sender.clone());
    let response = next.run(request).await;
    let failure = response.extensions().get::<Failure>().cloned();
    if let Some((caller, failure)) = sender.0.get().zip(failure) {
        caller.audit_refusal(&asked, &failure).await;
    }
    response
}
