//! A GitHub App's installation tokens. Each lasts an hour, and is kept while the function is warm.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use plangate_base::{Code, Digest, Failure, Secret, Span, Time};
use plangate_pipeline::project::{App, Connector};
use plangate_runner::now;
use reqwest::{Client, Url};
use rustls_pki_types::{PrivateKeyDer, pem::PemObject};
use serde::Deserialize;
use serde_json::json;

use crate::control::http::{exchange, if_found};

/// A job fetches its source and its modules as it begins, and must have this long for that.
const LEAST_LIFE: Span = Span::minutes(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// All that the App may do, for a control function.
    Everything,
    /// For a runner, where users' code may come to see it.
    ReadCode,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Clone, Deserialize)]
struct Token {
    token: Secret,
    expires_at: Time,
}

/// Where GitHub's API is, for a site such as `https://github.com`.
pub fn api_url(origin: &str) -> String {
    match origin.strip_prefix("https://") {
        Some("github.com" | "www.github.com") => "https://api.github.com".to_owned(),
        Some(site) if site.ends_with(".ghe.com") => format!("https://api.{site}"),
        _ => format!("{origin}/api/v3"),
    }
}

fn key_pair(pem: &Secret) -> Option<RsaKeyPair> {
    match PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    }
}

/// GitHub takes one that lasts up to ten minutes. It is dated a minute early, since clocks differ.
fn json_web_token(app: &App, pem: &Secret) -> Result<String> {
    let key = key_pair(pem).ok_or_else(|| {
        Failure::new(
            Code::SecretUnavailable,
            format!(
                "the key of GitHub App {} is not an RSA private key in PEM",
                app.id
            ),
            "store the .pem file that GitHub gave you with `plangate secret set`",
        )
    })?;
    let second = now().0.as_second();
    let header = json!({"alg": "RS256", "typ": "JWT"});
    let claims = json!({"iat": second - 60, "exp": second + 480, "iss": app.id.to_string()});
    let signed = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        signed.as_bytes(),
        &mut signature,
    )?;
    Ok(format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signature)
    ))
}

async fn mint(http: &Client, connector: &Connector, jwt: &str, scope: Scope) -> Result<Token> {
    let api = match &connector.api {
        Some(url) => url.trim_end_matches('/').to_owned(),
        None => api_url(&Url::parse(&connector.url)?.origin().ascii_serialization()),
    };
    let (owner, repository) = connector
        .owner_and_repository()
        .context("the connector names no owner")?;
    let ask = |kind: &str| {
        exchange(
            "github",
            http.get(format!("{api}/{kind}/{owner}/installation"))
                .bearer_auth(jwt),
        )
    };
    let found = match if_found(ask("orgs").await)? {
        Some(found) => Some(found),
        None => if_found(ask("users").await)?,
    };
    let found = found.ok_or_else(|| {
        let message = format!("the GitHub App is not installed in {owner}");
        Failure::new(
            Code::SecretUnavailable,
            message,
            "install it there, from its settings",
        )
    })?;
    let Installation { id } = serde_json::from_slice(&found.bytes().await?)?;
    let mut narrowed = json!({});
    if scope == Scope::ReadCode {
        narrowed["permissions"] = json!({"contents": "read"});
    }
    if let Some(name) = repository {
        narrowed["repositories"] = json!([name]);
    }
    let request = http.post(format!("{api}/app/installations/{id}/access_tokens"));
    let answer = exchange(
        "github",
        request.bearer_auth(jwt).body(narrowed.to_string()),
    )
    .await?;
    Ok(serde_json::from_slice(&answer.bytes().await?)?)
}

/// `pem` is the App's private key.
pub async fn token(
    http: &Client,
    connector: &Connector,
    app: &App,
    pem: &Secret,
    scope: Scope,
) -> Result<Secret> {
    static KEPT: Mutex<BTreeMap<Digest, Token>> = Mutex::new(BTreeMap::new());
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let name = Digest::of(format!("{connector:?} {scope:?} {}", pem.expose()));
    kept().retain(|_, token| token.expires_at > now() + LEAST_LIFE);
    if let Some(Token { token, .. }) = kept().get(&name) {
        return Ok(token.clone());
    }
    let fresh = mint(http, connector, &json_web_token(app, pem)?, scope).await?;
    kept().insert(name, fresh.clone());
    Ok(fresh.token)
}
