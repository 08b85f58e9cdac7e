//! Calls the API of HCP Terraform or Terraform Enterprise.

use std::{env, fs, time::Duration};

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use plangate_base::{Code, Failure, Secret, urls::is_secure};
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub struct Api {
    http: reqwest::Client,
    /// Ends in `/api/v2/`.
    base: Url,
    token: Secret,
}

/// A resource, as JSON:API has it.
#[derive(Clone, Deserialize)]
pub struct Resource<Attributes> {
    pub id: String,
    pub attributes: Attributes,
    #[serde(default)]
    relationships: Value,
}

#[derive(Deserialize)]
struct Document<Data> {
    data: Data,
    #[serde(default)]
    meta: Value,
}

impl<Attributes> Resource<Attributes> {
    /// The `type` and `id` of what it is related to, or a list of those, or null.
    pub fn related(&self, name: &str) -> &Value {
        &self.relationships[name]["data"]
    }

    pub fn is_related_to(&self, name: &str, id: &Value) -> bool {
        let all = self.related(name).as_array();
        all.is_some_and(|all| all.iter().any(|one| one["id"] == *id))
    }
}

/// From where the `tfe` provider and `terraform login` keep it.
fn token_for(host: &str) -> Option<String> {
    let name = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
    let exported = ["TFE_TOKEN", &name]
        .into_iter()
        .find_map(|name| env::var(name).ok().filter(|token| !token.is_empty()));
    exported.or_else(|| {
        let file = env::home_dir()?.join(".terraform.d/credentials.tfrc.json");
        let saved: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        saved["credentials"][host]["token"]
            .as_str()
            .map(str::to_owned)
    })
}

impl Api {
    pub fn new(hostname: &str) -> Result<Self> {
        let origin = match hostname.contains("://") {
            true => hostname.trim_end_matches('/').to_owned(),
            false => format!("https://{hostname}"),
        };
        let base = Url::parse(&format!("{origin}/api/v2/"))
            .ok()
            .filter(|_| is_secure(&origin));
        let base = base.ok_or_else(|| {
            Failure::new(
                Code::InvalidRequest,
                format!("`{hostname}` is not a host that takes HTTPS"),
                "write it like tfe.example.com",
            )
        })?;
        let host = base.authority();
        let token = token_for(host).ok_or_else(|| {
            Failure::new(
                Code::InvalidRequest,
                format!("there is no token for {host}"),
                format!("run `terraform login {host}`, or set TFE_TOKEN"),
            )
        })?;
        let mut http = plangate_runner::download::client("")?;
        if base.host_str() == Some("127.0.0.1") {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            token: Secret::new(token.trim()),
            base,
        })
    }

    /// `path` is under the API's own, unless it is a whole URL. The token goes to no other host.
    pub async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Vec<u8>> {
        let url = self.base.join(path)?;
        let attempt = || async {
            let mut request = self.http.request(method.clone(), url.clone());
            if url.origin() == self.base.origin() {
                request = request.bearer_auth(self.token.expose());
            }
            if let Some(body) = &body {
                request = request
                    .header("content-type", "application/vnd.api+json")
                    .body(body.to_string());
            }
            request.send().await?.error_for_status()?.bytes().await
        };
        // The API takes 30 requests a second.
        let may_pass = |error: &reqwest::Error| {
            error.status().is_none_or(|status| {
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
            })
        };
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(6);
        let outcome = attempt.retry(pauses).when(may_pass).await;
        // A whole URL may be signed, and then is a secret.
        let what = if path.contains("://") {
            "a download"
        } else {
            path
        };
        Ok(outcome.map_err(|error| self.explain(what, error))?.into())
    }

    fn explain(&self, what: &str, error: reqwest::Error) -> Failure {
        let (code, hint) = match error.status() {
            Some(StatusCode::UNAUTHORIZED) => (
                Code::Forbidden,
                "the token is wrong or has expired; run `terraform login`",
            ),
            // It answers so for whatever a token may not see.
            Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) => (
                Code::NotFound,
                "check the organisation's name, and use the token of one of its owners",
            ),
            Some(StatusCode::CONFLICT) => (Code::Conflict, "run the command again"),
            _ => (
                Code::SourceFailed,
                "check --hostname and the network, and run the command again",
            ),
        };
        let cause = anyhow::Error::from(error.without_url());
        Failure::new(
            code,
            format!("{} did not serve {what}: {cause:#}", self.base.authority()),
            hint,
        )
    }

    async fn answer<Data: DeserializeOwned>(&self, path: &str) -> Result<Document<Data>> {
        let body = self.send(Method::GET, path, None).await?;
        serde_json::from_slice(&body).with_context(|| {
            format!("the answer for {path} is not what the API's documents describe")
        })
    }

    pub async fn one<Attributes: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Resource<Attributes>> {
        Ok(self.answer(path).await?.data)
    }

    /// Every page of a list.
    pub async fn all<Attributes: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Vec<Resource<Attributes>>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut all, mut page) = (Vec::new(), 1);
        loop {
            let answer: Document<Vec<_>> = self
                .answer(&format!(
                    "{path}{joint}page%5Bnumber%5D={page}&page%5Bsize%5D=100"
                ))
                .await?;
            all.extend(answer.data);
            match answer.meta["pagination"]["next-page"].as_u64() {
                Some(next) if next > page => page = next,
                _ => return Ok(all),
            }
        }
    }
}
