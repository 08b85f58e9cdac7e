//! Files over HTTP, within a size limit and in constant memory.

use backon::{ExponentialBuilder, Retryable};
use std::{fs::File, io::Write, path::Path, time::Duration};

use anyhow::{Result, anyhow, ensure};
use plangate_base::Digest;
use plangate_spec::network::Connection;
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, StatusCode};

/// For a client that trusts `ca_bundle` besides the usual authorities.
pub fn client(ca_bundle: &str) -> Result<ClientBuilder> {
    let certificates = Certificate::from_pem_bundle(ca_bundle.as_bytes())?;
    let builder = Client::builder()
        .user_agent("plangate")
        .tls_certs_merge(certificates);
    Ok(builder
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(60)))
}

/// The client drops this header if a redirect leaves the host.
pub fn sign_in(request: RequestBuilder, connection: Option<&Connection>) -> RequestBuilder {
    match connection {
        Some(Connection {
            token: Some(token),
            username: Some(name),
            ..
        }) => request.basic_auth(name, Some(token.expose())),
        Some(Connection {
            token: Some(token), ..
        }) => request.bearer_auth(token.expose()),
        _ => request,
    }
}

pub struct Download<'a> {
    pub url: &'a str,
    pub connection: Option<&'a Connection>,
    pub most_bytes: u64,
    pub sha256: Option<Digest>,
}

#[derive(Debug, thiserror::Error)]
#[error("the server has no such file")]
pub struct Absent;

/// The file's digest, which must be `expected` if that is given.
pub fn verify(file: &Path, expected: Option<Digest>) -> Result<Digest> {
    let found = plangate_seal::digest_file(file)?;
    match expected.filter(|expected| *expected != found) {
        Some(expected) => Err(anyhow!(
            "its checksum is {}, not {}",
            found.hex(),
            expected.hex()
        )),
        None => Ok(found),
    }
}

/// Whether a request that failed so is worth sending again: it got no answer, or one that says to come back.
pub fn may_pass(error: &anyhow::Error) -> bool {
    let status = error.downcast_ref().map(reqwest::Error::status);
    status.is_some_and(|status| {
        status.is_none_or(|status| {
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        })
    })
}

impl Download<'_> {
    pub async fn save(&self, client: &Client, file: &Path) -> Result<Digest> {
        let pauses = ExponentialBuilder::new().with_factor(3.0).with_max_times(2);
        let saved = (|| self.attempt(client, file))
            .retry(pauses)
            .when(may_pass)
            .await;
        // A redirect may have led to a signed URL, which is a secret.
        saved.map_err(|error| {
            error
                .downcast::<reqwest::Error>()
                .map_or_else(|error| error, |error| error.without_url().into())
        })?;
        verify(file, self.sha256)
    }

    async fn attempt(&self, client: &Client, file: &Path) -> Result<()> {
        let response = sign_in(client.get(self.url), self.connection)
            .send()
            .await?;
        ensure!(response.status() != StatusCode::NOT_FOUND, Absent);
        let (mut response, mut file, mut bytes) =
            (response.error_for_status()?, File::create(file)?, 0);
        let stated = response.content_length().unwrap_or(0);
        loop {
            ensure!(
                stated.max(bytes) <= self.most_bytes,
                "it is larger than {} MiB",
                self.most_bytes >> 20
            );
            let Some(chunk) = response.chunk().await? else {
                return Ok(());
            };
            bytes += chunk.len() as u64;
            file.write_all(&chunk)?;
        }
    }
}
