//! Every error leaves as `{"error": {"code", "message", "hint"}}`.

use axum::{
    Extension, Json,
    body::to_bytes,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use plangate_api::ErrorBody;
use plangate_aws::Unavailable;
use plangate_base::{Code, Failure};

pub struct ApiError(anyhow::Error);

pub type ApiResult<T> = Result<Json<T>, ApiError>;

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let error = self.0.downcast::<Failure>().unwrap_or_else(|error| {
            tracing::error!("{error:#}");
            let cause = error
                .downcast_ref::<Unavailable>()
                .map(|cause| format!(", because {cause}"));
            Failure::internal(format!(
                "plangate could not serve the request{}",
                cause.unwrap_or_default()
            ))
        });
        let status = match error.code {
            Code::InvalidRequest
            | Code::InvalidPipeline
            | Code::InvalidVariable
            | Code::InvalidProject => StatusCode::BAD_REQUEST,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        (status, Extension(error.clone()), Json(ErrorBody { error })).into_response()
    }
}

/// Rewrites the plain-text refusals of the router and its extractors.
pub async fn in_our_form(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error()
        || response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let said = to_bytes(response.into_body(), 1 << 16)
        .await
        .unwrap_or_default();
    let message = if said.is_empty() {
        status.to_string()
    } else {
        String::from_utf8_lossy(&said).into_owned()
    };
    let code = if status == StatusCode::NOT_FOUND {
        Code::NotFound
    } else {
        Code::InvalidRequest
    };
    let status = if status == StatusCode::UNPROCESSABLE_ENTITY {
        StatusCode::BAD_REQUEST
    } else {
        status
    };
    (
        status,
        Json(ErrorBody {
            error: Failure::new(code, message, "GET /openapi.json describes the API"),
        }),
    )
        .into_response()
}
