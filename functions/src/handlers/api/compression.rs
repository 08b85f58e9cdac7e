//! Lambda's answer holds 6 MB, which is less than the view of a run of 2,000 provisioners.

use std::io::Read;

use axum::{
    body::{Body, HttpBody, to_bytes},
    extract::Request,
    http::{
        HeaderValue,
        header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH},
    },
    middleware::Next,
    response::Response,
};
use flate2::{Compression, read::GzEncoder};

use super::error::ApiError;

const LARGE: u64 = 64 << 10;

pub async fn gzip_if_large(request: Request, next: Next) -> Result<Response, ApiError> {
    let accepted = request
        .headers()
        .get(ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok());
    let takes_gzip =
        accepted.is_some_and(|names| names.split(',').any(|name| name.trim() == "gzip"));
    let response = next.run(request).await;
    if !takes_gzip || response.body().size_hint().lower() < LARGE {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    head.headers
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(Response::from_parts(head, gzip(body).await?))
}

async fn gzip(body: Body) -> anyhow::Result<Body> {
    let (plain, mut packed) = (to_bytes(body, usize::MAX).await?, Vec::new());
    GzEncoder::new(&plain[..], Compression::fast()).read_to_end(&mut packed)?;
    Ok(packed.into())
}
