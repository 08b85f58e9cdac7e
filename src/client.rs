//! Calls the API, signed with the caller's AWS credentials.

use backon::{BackoffBuilder, ExponentialBuilder};
use std::{
    collections::BTreeMap,
    io::Read,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use flate2::read::GzDecoder;
use plangate_api::{ErrorBody, Link, Page, RunView, UploadKind, UploadRequest, UploadView};
use plangate_aws::Service;
use plangate_base::{Code, Digest, Failure, RunId, Secret};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{arguments::Start, terminal};

/// The name in `samconfig.toml`.
pub const USUAL_STACK: &str = "plangate";
const TRIES: u32 = 7;
/// For a request that API Gateway or Lambda had no room for: about two minutes.
const THROTTLED_TRIES: u32 = 32;

pub struct Client {
    http: reqwest::Client,
    base: String,
    region: String,
    provider: SharedCredentialsProvider,
    /// Sent in the place of a signature.
    token: Option<Secret>,
    credentials: Mutex<Option<Credentials>>,
}

pub type Query<'a> = &'a [(&'a str, Option<String>)];

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub query: Query<'a>,
    pub body: Vec<u8>,
    pub idempotency_key: Option<&'a str>,
    /// Whether a destroy that it starts is to wait for an approval even if it has no gate.
    pub confirms_destroy: bool,
}

async fn url_of(stack: &str, config: &SdkConfig) -> Result<String, Failure> {
    let hint = "check --stack, your AWS credentials and AWS_REGION; for the local stack, run: eval \"$(plangate local env)\"";
    let Some(region) = config.region() else {
        let message = format!("no AWS region is set, so stack `{stack}` cannot be looked for");
        return Err(Failure::new(Code::InvalidRequest, message, hint));
    };
    let parameters = plangate_aws::Client::new(Service::PARAMETER_STORE, config);
    let input = json!({"Name": format!("/{stack}/api-url")});
    let found: Value = parameters
        .call("GetParameter", input)
        .await
        .map_err(|error| {
            let message = format!("stack `{stack}` was not found in {region}: {error:#}");
            Failure::new(Code::NotFound, message, hint)
        })?;
    Ok(found["Parameter"]["Value"]
        .as_str()
        .unwrap_or_default()
        .to_owned())
}

/// Whether `url` is that of the local stack's API.
pub fn is_local_stack(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        url.host_str() == Some("127.0.0.1") && url.path().starts_with("/_aws/execute-api/")
    })
}

impl Client {
    pub fn is_of_local_stack(&self) -> bool {
        is_local_stack(&self.base)
    }

    /// Finds the API by the stack's name, or else by `PLANGATE_URL`, or else by the usual name.
    pub async fn discover(stack: Option<&str>) -> Result<Self> {
        let given = std::env::var("PLANGATE_URL")
            .ok()
            .filter(|url| !url.is_empty() && stack.is_none());
        let config = aws_config::load_from_env().await;
        let url = match given {
            Some(url) => url,
            None => url_of(stack.unwrap_or(USUAL_STACK), &config).await?,
        };
        let provider = config
            .credentials_provider()
            .context("no AWS credentials are configured")?;
        let token = std::env::var("PLANGATE_TOKEN")
            .ok()
            .filter(|token| !token.is_empty())
            .map(|token| Secret::new(token.trim()));
        // A token needs no region.
        let region = config
            .region()
            .map(AsRef::as_ref)
            .or(token.as_ref().map(|_| ""));
        Ok(Self {
            token,
            ..Self::new(&url, region, provider)?
        })
    }

    /// For the exports of `plangate local env`.
    pub fn local(environment: &BTreeMap<String, String>) -> Result<Self> {
        let get = |name: &str| {
            environment
                .get(name)
                .with_context(|| format!("the launcher gave no {name}"))
        };
        let credentials = Credentials::new(
            get("AWS_ACCESS_KEY_ID")?,
            get("AWS_SECRET_ACCESS_KEY")?,
            None,
            None,
            "local",
        );
        Self::new(
            get("PLANGATE_URL")?,
            Some(get("AWS_REGION")?),
            SharedCredentialsProvider::new(credentials),
        )
    }

    fn new(base: &str, region: Option<&str>, provider: SharedCredentialsProvider) -> Result<Self> {
        let invalid = |message: String| {
            Failure::new(
                Code::InvalidRequest,
                message,
                "use the stack's ApiUrl output, and set AWS_REGION",
            )
        };
        let url =
            Url::parse(base).map_err(|error| invalid(format!("`{base}` is not a URL: {error}")))?;
        let host = url.host_str().unwrap_or_default();
        let named = host
            .strip_suffix(".amazonaws.com")
            .and_then(|host| host.split_once(".execute-api."))
            .map(|(_, region)| region);
        let region = named
            .or(region)
            .ok_or_else(|| invalid("no AWS region is set".to_owned()))?
            .to_owned();
        let http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        let http = if host == "127.0.0.1" {
            http.no_proxy()
        } else {
            http
        }
        .build()?;
        Ok(Self {
            http,
            base: base.trim_end_matches('/').to_owned(),
            region,
            provider,
            token: None,
            credentials: Mutex::default(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T> {
        self.ask(Method::GET, path, query).await
    }

    /// A request with no body.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: Query<'_>,
    ) -> Result<T> {
        self.call(Call {
            method,
            path,
            query,
            body: Vec::new(),
            idempotency_key: None,
            confirms_destroy: false,
        })
        .await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(Call {
            method,
            path,
            query: &[],
            body: serde_json::to_vec(body)?,
            idempotency_key: None,
            confirms_destroy: false,
        })
        .await
    }

    /// A request that starts a run always has a key, so that it can be sent again.
    pub async fn start(
        &self,
        path: &str,
        body: &impl Serialize,
        options: &Start,
    ) -> Result<RunView> {
        let fresh = format!("{:032x}", rand::random::<u128>());
        let idempotency_key = Some(options.idempotency_key.as_deref().unwrap_or(&fresh));
        self.call(Call {
            method: Method::POST,
            path,
            query: &[],
            body: serde_json::to_vec(body)?,
            idempotency_key,
            confirms_destroy: !options.yes && terminal::is_interactive(),
        })
        .await
    }

    /// With what the outbox still owes it, and the tasks that keep failing. That takes longer.
    pub async fn run_with_troubles(&self, id: &RunId) -> Result<RunView> {
        let query = [("owed", Some("true".to_owned()))];
        self.get(&format!("/runs/{id}"), &query).await
    }

    pub async fn run(&self, id: &RunId) -> Result<RunView> {
        self.get(&format!("/runs/{id}"), &[]).await
    }

    /// Follows a list's pages until it has `limit` items.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        limit: usize,
    ) -> Result<Vec<T>> {
        self.list_after(path, query, None, limit).await
    }

    pub async fn list_after<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        mut cursor: Option<String>,
        limit: usize,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while items.len() < limit {
            let paging = [
                ("cursor", cursor),
                ("limit", Some((limit - items.len()).min(200).to_string())),
            ];
            let page: Page<T> = self.get(path, &[query, &paging].concat()).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }

    /// Sends a file to the bucket, unless it is already there.
    pub async fn upload(&self, kind: UploadKind, file: &Path) -> Result<Digest> {
        let digest = plangate_seal::digest_file(file)?;
        let view: UploadView = self
            .send(Method::POST, "/uploads", &UploadRequest { kind, digest })
            .await?;
        if let Some(link) = view.put {
            let request = || async {
                let body = tokio::fs::File::open(file).await?;
                Ok(self
                    .linked(Method::PUT, &link)
                    .header("content-length", file.metadata()?.len())
                    .body(body))
            };
            self.exchange(true, request)
                .await?
                .error_for_status()
                .map_err(reqwest::Error::without_url)
                .context("uploading to the bucket")?;
        }
        Ok(digest)
    }

    pub async fn download(&self, link: &Link) -> Result<Vec<u8>> {
        let response = self
            .exchange(true, || async { Ok(self.linked(Method::GET, link)) })
            .await?;
        Ok(response
            .error_for_status()
            .map_err(reqwest::Error::without_url)
            .map_err(|error| {
                Failure::new(
                    Code::NotFound,
                    format!("the bucket did not give the object: {error}"),
                    "check the version, if you named one",
                )
            })?
            .bytes()
            .await?
            .into())
    }

    fn linked(&self, method: Method, link: &Link) -> RequestBuilder {
        link.headers.iter().fold(
            self.http.request(method, &link.url),
            |request, (name, value)| request.header(name, value),
        )
    }

    /// The API's answer as it is, whatever its status.
    pub async fn answer_to(&self, call: Call<'_>) -> Result<(StatusCode, Vec<u8>)> {
        let repeatable = call.method.is_idempotent()
            || call.idempotency_key.is_some()
            || call.path == "/uploads";
        let response = self.exchange(repeatable, || self.signed(&call)).await?;
        let (status, is_packed) = (
            response.status(),
            response.headers().contains_key(CONTENT_ENCODING),
        );
        let body = response.bytes().await?;
        if !is_packed {
            return Ok((status, body.into()));
        }
        let mut plain = Vec::new();
        GzDecoder::new(&body[..]).read_to_end(&mut plain)?;
        Ok((status, plain))
    }

    async fn call<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        let (status, body) = self.answer_to(call).await?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .context("the API's answer is not what this release expects");
        }
        let from_gateway = || {
            let message = format!(
                "the API answered {status}: {}",
                String::from_utf8_lossy(&body)
            );
            match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Failure::new(
                    Code::Forbidden,
                    message,
                    "your AWS identity must be of the stack's own account, and have its UserPolicy; a token needs its JwtIssuer and JwtAudience",
                ),
                _ => Failure::internal(message),
            }
        };
        Err(serde_json::from_slice(&body)
            .map_or_else(|_| from_gateway(), |ErrorBody { error }| error)
            .into())
    }

    /// Tries again when the request was surely not served, or does no harm if it was.
    async fn exchange<Request: Future<Output = Result<RequestBuilder>>>(
        &self,
        repeatable: bool,
        request: impl Fn() -> Request,
    ) -> Result<Response> {
        let mut tried = 0;
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_millis(25 << TRIES))
            .without_max_times()
            .with_jitter()
            .build();
        loop {
            let outcome = request().await?.send().await;
            tried += 1;
            let most_tries = match outcome.as_ref().map(Response::status) {
                // API Gateway gives the second when Lambda throttles the function. plangate itself never does.
                Ok(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
                    THROTTLED_TRIES
                }
                Ok(status) if repeatable && status.is_server_error() => TRIES,
                Err(error) if error.is_connect() || repeatable => TRIES,
                _ => 1,
            };
            if tried >= most_tries {
                return outcome.map_err(|error| {
                    let message = format!(
                        "{} could not be reached: {:#}",
                        self.base,
                        anyhow::Error::from(error.without_url())
                    );
                    Failure::new(
                        Code::Internal,
                        message,
                        "check PLANGATE_URL; the local stack starts with `plangate local up`",
                    )
                    .into()
                });
            }
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn signed(&self, call: &Call<'_>) -> Result<RequestBuilder> {
        let mut url = Url::parse(&format!(
            "{}{}{}",
            self.base,
            if self.token.is_some() { "/jwt" } else { "" },
            call.path
        ))?;
        for (name, value) in call
            .query
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(call.idempotency_key.map(|key| ("idempotency-key", key)));
        headers.extend(
            call.confirms_destroy
                .then_some(("plangate-confirm", "destroy")),
        );
        let request = self
            .http
            .request(call.method.clone(), url.clone())
            .header(ACCEPT_ENCODING, "gzip")
            .timeout(Duration::from_secs(40))
            .body(call.body.clone());
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        if let Some(token) = &self.token {
            return Ok(request.bearer_auth(token.expose()));
        }
        let identity = self.credentials().await?.into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("execute-api");
        let parameters = parameters
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?
            .into();
        let signable = SignableRequest::new(
            call.method.as_str(),
            url.as_str(),
            headers.into_iter(),
            SignableBody::Bytes(&call.body),
        )?;
        let (signature, _) = sign(signable, &parameters)?.into_parts();
        Ok(signature.headers().fold(request, |request, (name, value)| {
            request.header(name, value)
        }))
    }

    /// The provider is asked again only when they are about to expire, since it may run a program or a sign-in.
    async fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.credentials.lock().await;
        let soon = SystemTime::now() + Duration::from_secs(60);
        if let Some(credentials) = cached
            .as_ref()
            .filter(|credentials| credentials.expiry().is_none_or(|expiry| expiry > soon))
        {
            return Ok(credentials.clone());
        }
        let fresh = self.provider.provide_credentials().await.map_err(|error| {
            let message = format!("no AWS credentials: {:#}", anyhow::Error::from(error));
            Failure::new(
                Code::Forbidden,
                message,
                "sign in to AWS; for the local stack, run: eval \"$(plangate local env)\"",
            )
        })?;
        Ok(cached.insert(fresh).clone())
    }
}
