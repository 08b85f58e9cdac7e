//! API Gateway. It takes a signature for what it says, and has no authorizer for tokens.

use axum::{
    Json,
    body::{Body, to_bytes},
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use lambda_http::request::RequestContext;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::deployment::Deployment;

fn refuse(status: StatusCode) -> Response {
    (status, Json(json!({"message": status.canonical_reason()}))).into_response()
}

impl Deployment {
    pub async fn request(&self, mut request: Request) -> Response {
        let function = if request.uri().path().starts_with("/hooks/") {
            "hook"
        } else {
            "api"
        };
        if function == "api" {
            let Some(caller) = self.signer_of(&request) else {
                return refuse(StatusCode::FORBIDDEN);
            };
            let context = json!({"http": {"method": request.method().as_str()}, "authorizer": {"iam": {"userArn": caller}}});
            let context = RequestContext::ApiGatewayV2(serde_json::from_value(context).unwrap());
            request.extensions_mut().insert(context);
        }
        let event = json!({"rawPath": request.uri().path()});
        let mishap = self.account.faults.mishap(function, None, &event);
        if mishap.is_throttled {
            return refuse(StatusCode::SERVICE_UNAVAILABLE);
        }
        if mishap.crashes {
            return refuse(StatusCode::INTERNAL_SERVER_ERROR);
        }
        let served = self.with_sandbox(function, |sandbox| {
            sandbox.router.clone().unwrap().oneshot(request)
        });
        match self.account.unless_it_panics(served).await {
            Some(Ok(response)) if !mishap.loses_its_answer => response,
            _ => refuse(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    fn signer_of(&self, request: &Request) -> Option<String> {
        let signature = request.headers().get("authorization")?.to_str().ok()?;
        let key = signature.split_once("Credential=")?.1.split('/').next()?;
        self.account.state().principals.get(key).cloned()
    }

    /// A request of this IAM user's, with JSON both ways.
    pub async fn call(
        &self,
        user: &str,
        method: Method,
        path: &str,
        body: &Value,
    ) -> (StatusCode, Value) {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(
                "authorization",
                format!("Credential={}/", self.account.user(user)),
            )
            .header("content-type", "application/json")
            .body(Body::from(body.to_string()));
        let (head, body) = self.request(request.unwrap()).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        (head.status, serde_json::from_slice(&body).unwrap())
    }
}
