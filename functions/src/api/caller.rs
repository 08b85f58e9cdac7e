use axum::{extract::FromRequestParts, http::request::Parts};
use lambda_http::request::RequestContext;
use plangate_model::{Code, Failure, identity};

use super::error::ApiError;
use crate::control::Control;

/// Whoever signed the request.
pub struct Caller {
    pub arn: String,
    pub is_admin: bool,
}

impl FromRequestParts<&'static Control> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, control: &&'static Control) -> Result<Self, ApiError> {
        let arn = match parts.extensions.get() {
            Some(RequestContext::ApiGatewayV2(context)) => {
                context.authorizer.as_ref().and_then(|authorizer| authorizer.iam.as_ref()?.user_arn.clone())
            }
            _ => None,
        };
        let arn = arn.ok_or_else(|| {
            Failure::new(Code::Forbidden, "the request names no caller", "sign it with AWS credentials")
        })?;
        Ok(Self {
            is_admin: control.settings.admins.iter().any(|pattern| identity::matches(pattern, &arn)),
            arn,
        })
    }
}

impl Caller {
    pub fn require_admin(&self) -> Result<(), Failure> {
        if self.is_admin {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!("{} is not an admin", self.arn),
            "ask someone who is named in the stack's Admins parameter",
        ))
    }
}
