//! API Gateway. It checks no signature: a request is from whom it says, and a token has the claims that it shows.

use std::collections::BTreeMap;

use axum::{
    Json,
    body::{Body, to_bytes},
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use base64::prelude::*;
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
            let authorizer = match request.uri().path().starts_with("/jwt/") {
                true => self
                    .claims_of(&request)
                    .map(|claims| json!({"jwt": {"claims": claims}})),
                false => self
                    .signer_of(&request)
                    .map(|arn| json!({"iam": {"userArn": arn}})),
            };
            let Some(authorizer) = authorizer else {
                return refuse(StatusCode::FORBIDDEN);
            };
            let context =
                json!({"http": {"method": request.method().as_str()}, "authorizer": authorizer});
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

    /// Each as a string, if the token is for plangate and has not expired.
    fn claims_of(&self, request: &Request) -> Option<BTreeMap<String, String>> {
        let token = request.headers().get("authorization")?.to_str().ok()?;
        let payload = BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?;
        let claims: BTreeMap<String, Value> = serde_json::from_slice(&payload).ok()?;
        let is_good = claims.get("aud")? == "plangate"
            && claims.get("exp")?.as_i64()? > self.account.now().0.as_second();
        let as_text = |value: Value| value.as_str().map_or(value.to_string(), str::to_owned);
        is_good.then(|| {
            claims
                .into_iter()
                .map(|(name, value)| (name, as_text(value)))
                .collect()
        })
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
