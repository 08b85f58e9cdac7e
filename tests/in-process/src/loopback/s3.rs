//! The part of S3 that the command, a runner and an engine's backend use.

use std::collections::BTreeMap;

use axum::{
    body::Bytes,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;
use plangate_aws::{Refusal, cause};
use plangate_base::Digest;
use plangate_store::ports::{Bucket, Part, PutMode};

use crate::services::Client;

type Parameters = Query<BTreeMap<String, String>>;

pub fn status_of(error: &anyhow::Error) -> StatusCode {
    let status = error
        .downcast_ref()
        .map_or(500, |Refusal { status, .. }| *status);
    StatusCode::from_u16(status).unwrap()
}

pub struct S3Error(StatusCode, String);

impl From<anyhow::Error> for S3Error {
    fn from(error: anyhow::Error) -> Self {
        Self(
            status_of(&error),
            cause(&error).unwrap_or("InternalError").to_owned(),
        )
    }
}

impl IntoResponse for S3Error {
    fn into_response(self) -> Response {
        let Self(status, code) = self;
        (
            status,
            format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>"),
        )
            .into_response()
    }
}

pub async fn list_objects(
    State(client): State<Client>,
    Query(query): Parameters,
) -> Result<String, S3Error> {
    let given = |name: &str| query.get(name).map(String::as_str);
    let after = given("continuation-token").or(given("start-after"));
    let limit = given("max-keys").map_or(1000, |limit| limit.parse().unwrap());
    let (objects, has_more) = client
        .list(given("prefix").unwrap_or_default(), after, limit)
        .await?;
    let mut xml = format!("<ListBucketResult><IsTruncated>{has_more}</IsTruncated>");
    for object in &objects {
        xml += &format!(
            "<Contents><Key>{}</Key><Size>{}</Size></Contents>",
            encode_text(&object.key),
            object.bytes
        );
    }
    if let Some(last) = objects.last().filter(|_| has_more) {
        xml += &format!(
            "<NextContinuationToken>{}</NextContinuationToken>",
            encode_text(&last.key)
        );
    }
    Ok(xml + "</ListBucketResult>")
}

pub async fn get_object(
    State(client): State<Client>,
    Path(key): Path<String>,
    Query(query): Parameters,
    headers: HeaderMap,
) -> Result<Response, S3Error> {
    let range = headers.get("range").map(|range| {
        let (start, end) = range
            .to_str()
            .unwrap()
            .trim_start_matches("bytes=")
            .split_once('-')
            .unwrap();
        start.parse::<u64>().unwrap()..=end.parse().unwrap()
    });
    let whole = query
        .get("versionId")
        .map_or(Part::Latest, |id| Part::Version(id));
    let object = client
        .get(&key, range.clone().map_or(whole, Part::Range))
        .await?;
    let size = object.size;
    let bytes = object.bytes().await?;
    let Some(range) = range else {
        return Ok(bytes.into_response());
    };
    let given = format!(
        "bytes {}-{}/{size}",
        range.start(),
        (size - 1).min(*range.end())
    );
    Ok((
        StatusCode::PARTIAL_CONTENT,
        [("content-range", given)],
        bytes,
    )
        .into_response())
}

pub async fn put_object(
    State(client): State<Client>,
    Path(key): Path<String>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Result<(), S3Error> {
    let checksum = headers.get("x-amz-checksum-sha256");
    if checksum.is_some_and(|checksum| *checksum != BASE64_STANDARD.encode(Digest::of(&bytes).0)) {
        return Err(S3Error(StatusCode::BAD_REQUEST, "BadDigest".to_owned()));
    }
    let mode = if headers.contains_key("if-none-match") {
        PutMode::OnlyNew
    } else {
        PutMode::Replace
    };
    Ok(client.put(&key, bytes, mode).await?)
}
