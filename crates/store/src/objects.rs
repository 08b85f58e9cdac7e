//! Small objects, listings and signed links.

use crate::unavailable::ServiceResult;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_sdk_s3::{
    Client,
    config::{Builder, RequestChecksumCalculation},
    error::ProvideErrorMetadata,
    presigning::{PresignedRequest, PresigningConfig},
    primitives::ByteStream,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plangate_api::Link;
use plangate_base::Digest;
use serde::{Serialize, de::DeserializeOwned};

use crate::document;

const ENCODED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');
const LINK_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Objects {
    pub(crate) client: Client,
    pub(crate) bucket: String,
}

fn link(request: PresignedRequest) -> Link {
    let headers = request
        .headers()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    Link {
        url: request.uri().to_owned(),
        headers,
    }
}

impl Objects {
    pub fn new(config: &SdkConfig, bucket: String) -> Self {
        // What matters is checked end to end, against a digest in the table.
        let config = Builder::from(config)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        Self {
            client: Client::from_conf(config.build()),
            bucket,
        }
    }

    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    pub(crate) async fn body(&self, key: &str) -> Result<ByteStream> {
        let object = self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(key)
            .send()
            .await;
        Ok(object
            .blame("S3")
            .with_context(|| format!("reading {key}"))?
            .body)
    }

    pub async fn get(&self, key: &str) -> Result<Vec<u8>> {
        Ok(self
            .body(key)
            .await?
            .collect()
            .await
            .with_context(|| format!("reading {key}"))?
            .to_vec())
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.client
            .put_object()
            .bucket(&self.bucket)
            .key(key)
            .body(bytes.into())
            .send()
            .await
            .blame("S3")
            .with_context(|| format!("writing {key}"))?;
        Ok(digest)
    }

    /// For an object that is served on the web.
    pub async fn put_json(&self, key: &str, value: &serde_json::Value) -> Result<()> {
        let request = (self.client.put_object().bucket(&self.bucket).key(key))
            .content_type("application/json")
            .body(value.to_string().into_bytes().into());
        let answer = request.send().await.blame("S3");
        answer.map(drop).with_context(|| format!("writing {key}"))
    }

    /// Leaves an object that is already there as it is.
    pub async fn put_new(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        match self
            .client
            .put_object()
            .bucket(&self.bucket)
            .key(key)
            .if_none_match("*")
            .body(bytes.into())
            .send()
            .await
        {
            Err(error) if error.code() != Some("PreconditionFailed") => Err(error)
                .blame("S3")
                .with_context(|| format!("writing {key}")),
            _ => Ok(()),
        }
    }

    pub async fn get_document<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        document::decode(&self.get(key).await?).with_context(|| format!("reading {key}"))
    }

    pub async fn put_document<T: Serialize>(&self, key: &str, value: &T) -> Result<Digest> {
        self.put(key, document::encode(value)?.into_bytes()).await
    }

    /// An object, as a request to copy it must name it.
    pub(crate) fn copy_source(&self, key: &str) -> String {
        format!(
            "{}/{}",
            self.bucket,
            utf8_percent_encode(key, ENCODED_IN_KEYS)
        )
    }

    /// Copies within S3, which takes objects up to 5 GB.
    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let request = self
            .client
            .copy_object()
            .bucket(&self.bucket)
            .key(to)
            .copy_source(self.copy_source(from));
        request
            .send()
            .await
            .blame("S3")
            .map(drop)
            .with_context(|| format!("copying {from}"))
    }

    /// Up to `limit` keys under `prefix` that sort after `after`, and whether there are more.
    pub async fn list(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: i32,
    ) -> Result<(Vec<String>, bool)> {
        let request = self
            .client
            .list_objects_v2()
            .bucket(&self.bucket)
            .prefix(prefix)
            .set_start_after(after)
            .max_keys(limit);
        let page = request
            .send()
            .await
            .blame("S3")
            .with_context(|| format!("listing {prefix}"))?;
        Ok((
            page.contents()
                .iter()
                .filter_map(|object| object.key.clone())
                .collect(),
            page.is_truncated == Some(true),
        ))
    }

    /// Shows `visit` the key and size of every object under `prefix`, until it refuses one.
    pub async fn each(
        &self,
        prefix: &str,
        visit: &mut (dyn FnMut(&str, u64) -> Result<()> + Send),
    ) -> Result<()> {
        let mut pages = self
            .client
            .list_objects_v2()
            .bucket(&self.bucket)
            .prefix(prefix)
            .into_paginator()
            .send();
        while let Some(page) = pages
            .try_next()
            .await
            .with_context(|| format!("listing {prefix}"))?
        {
            for object in page.contents() {
                visit(
                    object.key().unwrap_or_default(),
                    object.size.unwrap_or(0).unsigned_abs(),
                )?;
            }
        }
        Ok(())
    }

    /// Asks by a listing, because to a role that may list only some prefixes a missing key looks forbidden.
    pub async fn exists(&self, key: &str) -> Result<bool> {
        Ok(self
            .list(key, None, 1)
            .await?
            .0
            .first()
            .is_some_and(|first| first == key))
    }

    /// Whether S3 denies these credentials the object.
    pub async fn refuses(&self, key: &str) -> Result<bool> {
        match self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(key)
            .send()
            .await
        {
            Err(error) if error.code() == Some("AccessDenied") => Ok(true),
            answer => answer
                .blame("S3")
                .map(|_| false)
                .with_context(|| format!("reading {key}")),
        }
    }

    /// For a role that may not list: `None` if the object is missing, or for any other reason cannot be read.
    pub async fn size(&self, key: &str) -> Option<u64> {
        let request = self.client.head_object().bucket(&self.bucket).key(key);
        Some(request.send().await.ok()?.content_length?.unsigned_abs())
    }

    pub async fn link_to_get(&self, key: &str, version: Option<&str>) -> Result<Link> {
        let request = self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(key)
            .set_version_id(version.map(str::to_owned));
        Ok(link(
            request
                .presigned(PresigningConfig::expires_in(LINK_LIFE)?)
                .await?,
        ))
    }

    /// S3 takes only the bytes that have this digest.
    pub async fn link_to_put(&self, key: &str, digest: &Digest) -> Result<Link> {
        let request = self
            .client
            .put_object()
            .bucket(&self.bucket)
            .key(key)
            .checksum_sha256(BASE64_STANDARD.encode(digest.0));
        Ok(link(
            request
                .presigned(PresigningConfig::expires_in(LINK_LIFE)?)
                .await?,
        ))
    }
}
