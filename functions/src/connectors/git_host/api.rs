//! Calls to one repository's part of a git host's API.

use anyhow::{Context, Result, anyhow, ensure};
use plangate_base::Secret;
use reqwest::{
    Method, Request, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{control::http, ports::Connection};

/// GitHub's own limit on a list of files.
pub const MOST_ITEMS: usize = 3000;

pub struct Api {
    /// The host's, for errors.
    pub name: &'static str,
    pub connection: Box<dyn Connection>,
    /// Of the whole API.
    pub root: String,
    /// Such as `acme/infra`.
    pub repository: String,
    /// Of the repository. Paths are under it.
    pub url: String,
    pub token: Secret,
    /// The id of the GitHub App that the token is of.
    pub app: Option<u64>,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// False if the host has more than it lists.
    pub is_whole: bool,
}

/// A branch's name, for the path of a URL.
pub fn escaped(branch: &str) -> String {
    branch.replace('%', "%25").replace('#', "%23")
}

/// Some of Gitea's lists have no link to the next page, only a total.
fn has_more(headers: &HeaderMap, seen: usize) -> bool {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let total = header("x-total-count").and_then(|total| total.parse::<usize>().ok());
    header("link").is_some_and(|link| link.contains("rel=\"next\""))
        || total.is_some_and(|total| seen < total)
}

impl Api {
    async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Response> {
        let mut request = Request::new(method, url.parse()?);
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", self.token.expose().trim()))?;
        bearer.set_sensitive(true);
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, bearer);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Later versions leave out a pull request's merge commit. The other hosts ignore the header.
        headers.insert(
            "x-github-api-version",
            HeaderValue::from_static("2022-11-28"),
        );
        *request.body_mut() = body.map(|body| body.to_string().into());
        let answer = http::judge(self.name, self.connection.execute(request).await).await?;
        answer.map_err(|rejection| match rejection.status {
            // It is about the token, which may be new or being replaced. No caller may take it for the answer to its question.
            StatusCode::UNAUTHORIZED => anyhow!(rejection.message),
            _ => rejection.into_error(),
        })
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        serde_json::from_slice(&response.bytes().await?)
            .with_context(|| format!("{} gave an answer of an unknown shape", self.name))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_url(&format!("{}{path}", self.url)).await
    }

    /// The token goes nowhere but to the API, whatever a link says.
    pub async fn get_url<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        ensure!(
            url.starts_with(&format!("{}/", self.root)),
            "{} gave a link that leaves its API",
            self.name
        );
        self.read(self.send(Method::GET, url, None).await?).await
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        let url = format!("{}{path}", self.url);
        self.read(self.send(method, &url, Some(body)).await?).await
    }

    /// Reads numbered pages. `path` ends in a query, which sets their size.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Listing<T>> {
        let mut items = Vec::new();
        let mut page = 1;
        loop {
            let url = format!("{}{path}&page={page}", self.url);
            let response = self.send(Method::GET, &url, None).await?;
            let headers = response.headers().clone();
            let more: Vec<T> = self.read(response).await?;
            let is_empty = more.is_empty();
            items.extend(more);
            let is_whole = items.len() < MOST_ITEMS;
            if is_empty || !is_whole || !has_more(&headers, items.len()) {
                return Ok(Listing { items, is_whole });
            }
            page += 1;
        }
    }
}
