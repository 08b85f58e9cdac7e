//! Serves a deployment on loopback, for real programs: the command, runners and engines.
//!
//! They get the API, Lambda's Invoke, and the part of S3 that a runner and an engine's backend use. No signature is checked.

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;
use plangate_aws::{Delivery, Invocation, Refusal, cause};
use plangate_base::Digest;
use plangate_functions::ports::Functions;
use plangate_store::ports::{Bucket, Part, PutMode};
use serde_json::json;
use tokio::net::TcpListener;

use crate::{account::BUCKET, deployment::Deployment, services::Client};

pub struct Urls {
    pub api: String,
    /// For `AWS_ENDPOINT_URL`.
    pub aws: String,
}

type Parameters = Query<BTreeMap<String, String>>;

/// The address of a port of its own, which is served until the runtime ends or the task is aborted.
pub(crate) async fn listen(router: Router) -> (String, tokio::task::JoinSet<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let router = router.layer(DefaultBodyLimit::disable());
    let mut task = tokio::task::JoinSet::new();
    task.spawn(async move { axum::serve(listener, router).await.unwrap() });
    (address, task)
}

pub async fn serve(deployment: &Deployment) -> Urls {
    let api = async |State(deployment): State<Deployment>, request: Request| {
        deployment.request(request).await
    };
    let api = Router::new().fallback(api).with_state(deployment.clone());
    let aws = Router::new()
        .route("/2015-03-31/functions/{function}/invocations", post(invoke))
        .route(&format!("/{BUCKET}"), get(list_objects))
        .route(&format!("/{BUCKET}/"), get(list_objects))
        .route(
            &format!("/{BUCKET}/{{*key}}"),
            get(get_object).put(put_object),
        )
        .with_state(deployment.client());
    let url_of = async |router: Router| {
        let (address, mut task) = listen(router).await;
        task.detach_all();
        format!("http://{address}")
    };
    let urls = Urls {
        api: url_of(api).await,
        aws: url_of(aws).await,
    };
    deployment.account.endpoint.set(urls.aws.clone()).unwrap();
    urls
}

fn status_of(error: &anyhow::Error) -> StatusCode {
    let status = error
        .downcast_ref()
        .map_or(500, |Refusal { status, .. }| *status);
    StatusCode::from_u16(status).unwrap()
}

async fn invoke(
    State(client): State<Client>,
    Path(function): Path<String>,
    payload: Bytes,
) -> Response {
    let invocation = Invocation {
        function,
        tenant: None,
        delivery: Delivery::Answer,
        payload: payload.into(),
    };
    match client.invoke(invocation).await {
        Ok(invoked) if invoked.has_failed => {
            ([("x-amz-function-error", "Unhandled")], invoked.payload).into_response()
        }
        Ok(invoked) => invoked.payload.into_response(),
        Err(error) => (status_of(&error), Json(json!({"__type": cause(&error)}))).into_response(),
    }
}

struct S3Error(StatusCode, String);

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

async fn list_objects(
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

async fn get_object(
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

async fn put_object(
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
