//! Calls to one repository's part of a git host's API.

use anyhow::{Context, Result};
use plangate_base::Secret;
use reqwest::{Client, Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::connectors::exchange;

/// GitHub's own limit on a list of files.
const MOST_ITEMS: usize = 3000;

pub struct Api {
    /// The host's, for errors.
    pub name: &'static str,
    pub http: Client,
    /// Of the repository.
    pub url: String,
    pub token: Secret,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// False if the host has more than it lists.
    pub is_whole: bool,
}

impl Api {
    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let url = format!("{}{path}", self.url);
        let mut request = self
            .http
            .request(method, url)
            .bearer_auth(self.token.expose().trim())
            // Later versions leave out a pull request's merge commit. GitLab ignores the header.
            .header("x-github-api-version", "2022-11-28");
        if let Some(body) = body {
            request = request.body(body.to_string());
        }
        exchange(self.name, request).await
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        serde_json::from_slice(&response.bytes().await?)
            .with_context(|| format!("{} gave an answer of an unknown shape", self.name))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(self.send(Method::GET, path, None).await?).await
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        self.read(self.send(method, path, Some(body)).await?).await
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Listing<T>> {
        // Some versions of GitLab fail on longer pages of diffs.
        let size = if path.ends_with("/diffs") { 30 } else { 100 };
        let mut items = Vec::new();
        for page in 1..=MOST_ITEMS / size {
            let response = self
                .send(
                    Method::GET,
                    &format!("{path}?per_page={size}&page={page}"),
                    None,
                )
                .await?;
            let link = response
                .headers()
                .get("link")
                .and_then(|link| link.to_str().ok());
            let has_more = link.is_some_and(|link| link.contains("rel=\"next\""));
            items.extend(self.read::<Vec<T>>(response).await?);
            if !has_more {
                return Ok(Listing {
                    is_whole: items.len() < MOST_ITEMS,
                    items,
                });
            }
        }
        Ok(Listing {
            items,
            is_whole: false,
        })
    }
}
