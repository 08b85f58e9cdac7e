//! Small objects, listings and signed links.

use std::sync::Arc;

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use futures::TryStreamExt;
use plangate_api::Link;
use plangate_aws::cause;
use plangate_base::Digest;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    aws::S3,
    document,
    ports::{Bucket, CopySource, Listed, Object, Part, PutMode},
};

/// The most that S3 lists at once.
const PAGE: i32 = 1000;

#[derive(Clone)]
pub struct Objects {
    pub(crate) bucket: Arc<dyn Bucket>,
}

impl Object {
    pub async fn bytes(mut self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(bytes) = self.body.try_next().await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }
}

impl Objects {
    pub fn new(bucket: Arc<dyn Bucket>) -> Self {
        Self { bucket }
    }

    pub fn in_s3(config: &SdkConfig, bucket: String) -> Self {
        Self::new(Arc::new(S3::new(config, bucket)))
    }

    pub fn bucket(&self) -> &str {
        self.bucket.name()
    }

    pub async fn open(&self, key: &str, part: Part<'_>) -> Result<Object> {
        let object = self.bucket.get(key, part).await;
        object.with_context(|| format!("reading {key}"))
    }

    pub async fn get(&self, key: &str) -> Result<Vec<u8>> {
        let bytes = self.open(key, Part::Latest).await?.bytes().await;
        bytes.with_context(|| format!("reading {key}"))
    }

    async fn write(&self, key: &str, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
        let written = self.bucket.put(key, bytes.into(), mode).await;
        written.with_context(|| format!("writing {key}"))
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.write(key, bytes, PutMode::Replace).await?;
        Ok(digest)
    }

    /// For an object that is served on the web.
    pub async fn put_json(&self, key: &str, value: &serde_json::Value) -> Result<()> {
        self.write(key, serde_json::to_vec(value)?, PutMode::ServedAsJson)
            .await
    }

    /// Leaves an object that is already there as it is.
    pub async fn put_new(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        match self.write(key, bytes, PutMode::OnlyNew).await {
            Err(error) if cause(&error) == Some("PreconditionFailed") => Ok(()),
            written => written,
        }
    }

    pub async fn get_document<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        document::decode(&self.get(key).await?).with_context(|| format!("reading {key}"))
    }

    pub async fn put_document<T: Serialize>(&self, key: &str, value: &T) -> Result<Digest> {
        self.put(key, document::encode(value)?.into_bytes()).await
    }

    /// Copies within S3, which takes objects up to 5 GB.
    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let source = CopySource {
            bucket: self.bucket(),
            key: from,
            version: None,
        };
        let copied = self.bucket.copy(source, to).await;
        copied.with_context(|| format!("copying {from}"))
    }

    async fn page(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: i32,
    ) -> Result<(Vec<Listed>, bool)> {
        let page = self.bucket.list(prefix, after.as_deref(), limit).await;
        page.with_context(|| format!("listing {prefix}"))
    }

    /// Up to `limit` keys under `prefix` that sort after `after`, and whether there are more.
    pub async fn list(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: i32,
    ) -> Result<(Vec<String>, bool)> {
        let (objects, has_more) = self.page(prefix, after, limit).await?;
        Ok((
            objects.into_iter().map(|object| object.key).collect(),
            has_more,
        ))
    }

    /// Shows `visit` the key and size of every object under `prefix`, until it refuses one.
    pub async fn each(
        &self,
        prefix: &str,
        visit: &mut (dyn FnMut(&str, u64) -> Result<()> + Send),
    ) -> Result<()> {
        let mut after = None;
        loop {
            let (mut objects, has_more) = self.page(prefix, after, PAGE).await?;
            for Listed { key, bytes } in &objects {
                visit(key, *bytes)?;
            }
            match objects.pop() {
                Some(last) if has_more => after = Some(last.key),
                _ => return Ok(()),
            }
        }
    }

    /// Asks by a listing, because to a role that may list only some prefixes a missing key looks forbidden.
    pub async fn exists(&self, key: &str) -> Result<bool> {
        let (keys, _) = self.list(key, None, 1).await?;
        Ok(keys.first().is_some_and(|first| first == key))
    }

    /// Whether S3 denies these credentials the object.
    pub async fn refuses(&self, key: &str) -> Result<bool> {
        match self.open(key, Part::Latest).await {
            Err(error) if cause(&error) == Some("AccessDenied") => Ok(true),
            answer => answer.map(|_| false),
        }
    }

    /// For a role that may not list: `None` if the object is missing, or for any other reason cannot be read.
    pub async fn size(&self, key: &str) -> Option<u64> {
        self.bucket.size(key).await.ok()
    }

    pub async fn link_to_get(&self, key: &str, version: Option<&str>) -> Result<Link> {
        self.bucket.link_to_get(key, version).await
    }

    /// S3 takes only the bytes that have this digest.
    pub async fn link_to_put(&self, key: &str, digest: &Digest) -> Result<Link> {
        self.bucket.link_to_put(key, digest).await
    }
}
