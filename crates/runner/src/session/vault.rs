//! A job's session at Vault: it logs in with its identity token, renews what it gets, and gives that back at its end.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use plangate_base::{Code, Failure, Secret, text::shorten};
use plangate_spec::federation::Vault;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::log::LogWriter;
use crate::download;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Session {
    server: Server,
    auth: Auth,
}

#[derive(Clone)]
struct Server {
    client: Client,
    vault: Vault,
}

#[derive(Clone, Deserialize)]
struct Auth {
    client_token: Secret,
    /// In seconds.
    lease_duration: u64,
    renewable: bool,
}

#[derive(Deserialize)]
struct LoginResponse {
    auth: Auth,
}

#[derive(Debug, thiserror::Error)]
#[error("it answered {status}: {said}")]
struct Refusal {
    status: StatusCode,
    said: String,
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_none_or(|Refusal { status, .. }| {
        status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
    })
}

impl Server {
    /// `path` is under `auth/`.
    async fn post(&self, path: &str, token: Option<&Secret>, body: Value) -> Result<String> {
        let address = self.vault.address.trim_end_matches('/');
        let mut request = self.client.post(format!("{address}/v1/auth/{path}"));
        if let Some(namespace) = &self.vault.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        if let Some(token) = token {
            request = request.header("X-Vault-Token", token.expose());
        }
        let response = request.body(body.to_string()).send().await?;
        let status = response.status();
        let text = response.text().await?;
        if status.is_success() {
            return Ok(text);
        }
        let said = shorten(text.trim(), 500);
        Err(anyhow!(Refusal { status, said }))
    }

    async fn authenticate(&self, path: &str, token: Option<&Secret>, body: Value) -> Result<Auth> {
        let text = self.post(path, token, body).await?;
        let answer: LoginResponse =
            serde_json::from_str(&text).context("its answer holds no token")?;
        Ok(answer.auth)
    }
}

impl Session {
    pub async fn log_in(vault: &Vault, identity_token: &Secret, ca_bundle: &str) -> Result<Self> {
        let server = Server {
            client: download::client(ca_bundle)?.timeout(TIMEOUT).build()?,
            vault: vault.clone(),
        };
        let path = format!("{}/login", vault.mount);
        let body = json!({"role": vault.role, "jwt": identity_token});
        let auth = (|| server.authenticate(&path, None, body.clone()))
            .retry(ExponentialBuilder::new())
            .when(may_pass)
            .await;
        let auth = auth.map_err(|error| {
            Failure::new(
                Code::RoleUnavailable,
                format!("the job could not log in to Vault at {} as `{}`: {error:#}", vault.address, vault.role),
                "the role must take this deployment's tokens for this team, provisioner and phase, with that address as their audience",
            )
        })?;
        Ok(Self { server, auth })
    }

    pub fn token(&self) -> &Secret {
        &self.auth.client_token
    }

    /// Goes on until Vault refuses, as it does at the role's `token_max_ttl`.
    pub async fn keep_alive(self, log: LogWriter) {
        let mut lease = self.auth.lease_duration;
        while self.auth.renewable && lease > 0 {
            sleep(Duration::from_secs(lease) / 3).await;
            let renewal =
                self.server
                    .authenticate("token/renew-self", Some(self.token()), json!({}));
            match renewal.await {
                Ok(auth) => lease = auth.lease_duration,
                Err(error) => {
                    log.line(&format!(
                        "Warning: Vault's token was not renewed: {error:#}"
                    ));
                    if !may_pass(&error) {
                        return;
                    }
                    lease = lease.min(30);
                }
            }
        }
    }

    /// The token ends, and with it every lease and child token that the job has made.
    pub async fn log_out(self, log: &LogWriter) {
        let revocation = self
            .server
            .post("token/revoke-self", Some(self.token()), json!({}));
        if let Err(error) = revocation.await {
            log.line(&format!(
                "Warning: Vault's token was not revoked: {error:#}"
            ));
        }
    }
}
