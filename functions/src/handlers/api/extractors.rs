//! Who is calling, as API Gateway tells it.

use anyhow::Result;
use axum::{extract::FromRequestParts, http::request::Parts};
use lambda_http::request::RequestContext;
use plangate_base::{Code, Digest, Failure, arn};
use plangate_pipeline::project::Principal;

use super::{error::ApiError, refusals::Sender};
use crate::{access::caller::Caller, control::Control, runs::start::Starter};

impl FromRequestParts<&'static Control> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &&'static Control,
    ) -> Result<Self, ApiError> {
        let (authorizer, route) = match parts.extensions.get() {
            Some(RequestContext::ApiGatewayV2(context)) => {
                (context.authorizer.as_ref(), context.route_key.as_deref())
            }
            _ => (None, None),
        };
        // The route says whose token API Gateway has checked. The path might be made to say otherwise.
        let kind = if route == Some("ANY /people/{proxy+}") {
            Principal::SignedIn
        } else {
            Principal::Token
        };
        let iam = authorizer
            .and_then(|authorizer| authorizer.iam.as_ref()?.user_arn.clone())
            .map(Principal::Iam);
        let token = authorizer
            .and_then(|authorizer| authorizer.jwt.as_ref())
            .map(|token| kind(token.claims.clone().into_iter().collect()));
        let principal = iam.or(token).ok_or_else(|| {
            Failure::new(
                Code::Forbidden,
                "the request names no caller",
                "sign it, or set PLANGATE_TOKEN",
            )
        })?;
        let configured = control.configured().await?;
        let caller = Self {
            control,
            identity: configured
                .project
                .identify(&principal, &control.settings.admins)?,
            configured,
        };
        if let Some(Sender(sender)) = parts.extensions.get() {
            sender.get_or_init(|| caller.clone());
        }
        Ok(caller)
    }
}

impl FromRequestParts<&'static Control> for Starter {
    type Rejection = ApiError;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &&'static Control,
    ) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, control).await?;
        // A job that tries again may do so in a new session of its role.
        let scoped = |key: &axum::http::HeaderValue| {
            Digest::of(
                [
                    arn::principal(&caller.identity.name).as_bytes(),
                    b"\n",
                    key.as_bytes(),
                ]
                .concat(),
            )
        };
        Ok(Self {
            key: parts.headers.get("idempotency-key").map(scoped),
            confirms_destroy: (parts.headers.get("plangate-confirm"))
                .is_some_and(|what| what == "destroy"),
            caller,
        })
    }
}
