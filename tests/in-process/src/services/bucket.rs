//! S3, with one bucket that keeps every version.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, stream};
use plangate_api::Link;
use plangate_base::Digest;
use plangate_store::ports::{Bucket, CopySource, Listed, Object, Part, PutMode, Version};

use super::{Client, Service, refusal};
use crate::{
    account::{Account, BUCKET, ObjectVersion},
    template::Access,
};

const S3: Service = ("s3", "S3");

impl Client {
    /// `action` is IAM's name for the operation.
    async fn reach_object(&self, action: &'static str, key: &str) -> Result<Arc<Account>> {
        let account = self
            .reach(S3, action.trim_start_matches("s3:"), key)
            .await?;
        self.authorize(S3, Access::to_object(action, key))?;
        Ok(account)
    }

    async fn read(&self, key: &str, id: Option<&str>) -> Result<Bytes> {
        let account = self.reach_object(reading(id), key).await?;
        let state = account.state();
        let mut versions = state.data.objects.get(key).into_iter().flatten();
        match versions.rfind(|version| id.is_none_or(|id| version.id == id)) {
            Some(version) => Ok(version.bytes.clone()),
            None if id.is_some() => Err(refusal(S3, 404, "NoSuchVersion")),
            None if self.may(&Access::to_listing("s3:ListBucket", key)) => {
                Err(refusal(S3, 404, "NoSuchKey"))
            }
            // S3 admits that a key is missing only to those who may list it.
            None => Err(refusal(S3, 403, "AccessDenied")),
        }
    }

    /// A link has the rights of whoever made it.
    fn link(&self, action: &'static str, key: &str) -> Result<Link> {
        self.authorize(S3, Access::to_object(action, key))?;
        let account = self.account();
        let endpoint = account
            .endpoint
            .get()
            .map_or("http://127.0.0.1:0", String::as_str);
        Ok(Link {
            url: format!("{endpoint}/{BUCKET}/{key}"),
            headers: Default::default(),
        })
    }
}

fn reading(version: Option<&str>) -> &'static str {
    version.map_or("s3:GetObject", |_| "s3:GetObjectVersion")
}

#[async_trait]
impl Bucket for Client {
    fn name(&self) -> &str {
        BUCKET
    }

    async fn get(&self, key: &str, part: Part<'_>) -> Result<Object> {
        let id = if let Part::Version(id) = part {
            Some(id)
        } else {
            None
        };
        let mut bytes = self.read(key, id).await?;
        let size = bytes.len() as u64;
        if let Part::Range(range) = part {
            if *range.start() >= size {
                return Err(refusal(S3, 416, "InvalidRange"));
            }
            bytes = bytes.slice(*range.start() as usize..=(size - 1).min(*range.end()) as usize);
        }
        Ok(Object {
            size,
            body: stream::iter([Ok(bytes)]).boxed(),
        })
    }

    async fn size(&self, key: &str) -> Result<u64> {
        match self.read(key, None).await {
            // The answer to a HEAD has no body that could name the error.
            Err(error) if plangate_aws::cause(&error) == Some("NoSuchKey") => {
                Err(refusal(S3, 404, "NotFound"))
            }
            read => Ok(read?.len() as u64),
        }
    }

    async fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<()> {
        let account = self.reach_object("s3:PutObject", key).await?;
        let version = ObjectVersion {
            id: account.new_id(),
            at: account.now(),
            bytes,
        };
        let objects = &mut account.state().data.objects;
        if mode == PutMode::OnlyNew && objects.contains_key(key) {
            return Err(refusal(S3, 412, "PreconditionFailed"));
        }
        objects.entry(key.to_owned()).or_default().push(version);
        Ok(())
    }

    async fn put_file(&self, key: &str, path: &Path) -> Result<()> {
        self.put(key, std::fs::read(path)?.into(), PutMode::Replace)
            .await
    }

    async fn copy(&self, from: CopySource<'_>, to: &str) -> Result<()> {
        if from.bucket != BUCKET {
            return Err(refusal(S3, 404, "NoSuchBucket"));
        }
        self.put(
            to,
            self.read(from.key, from.version).await?,
            PutMode::Replace,
        )
        .await
    }

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Listed>, bool)> {
        let account = self.reach(S3, "ListObjectsV2", prefix).await?;
        self.authorize(S3, Access::to_listing("s3:ListBucket", prefix))?;
        let state = account.state();
        let mut listed = (state.data.objects.range(prefix.to_owned()..))
            .take_while(|(key, _)| key.starts_with(prefix))
            .filter(|(key, _)| after.is_none_or(|after| key.as_str() > after))
            .map(|(key, versions)| Listed {
                key: key.clone(),
                bytes: versions.last().unwrap().bytes.len() as u64,
            });
        let page = listed.by_ref().take(limit.try_into()?).collect();
        Ok((page, listed.next().is_some()))
    }

    async fn versions(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Version>, Option<String>)> {
        let account = self.reach(S3, "ListObjectVersions", prefix).await?;
        self.authorize(S3, Access::to_listing("s3:ListBucketVersions", prefix))?;
        let mut all = Vec::new();
        for (key, versions) in account
            .state()
            .data
            .objects
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
        {
            all.extend(
                versions
                    .iter()
                    .rev()
                    .enumerate()
                    .map(|(age, version)| Version {
                        key: key.clone(),
                        id: version.id.clone(),
                        at: version.at,
                        bytes: version.bytes.len() as u64,
                        latest: age == 0,
                    }),
            );
        }
        let cursor_of = |version: &Version| format!("{} {}", version.key, version.id);
        let last_seen = all
            .iter()
            .position(|version| Some(cursor_of(version).as_str()) == cursor);
        let mut rest = all.into_iter().skip(last_seen.map_or(0, |last| last + 1));
        let page: Vec<Version> = rest.by_ref().take(limit.try_into()?).collect();
        let next = rest.next().and(page.last().map(cursor_of));
        Ok((page, next))
    }

    async fn delete_version(&self, key: &str, id: &str) -> Result<()> {
        let account = self.reach_object("s3:DeleteObjectVersion", key).await?;
        let objects = &mut account.state().data.objects;
        let mut versions = objects.remove(key).unwrap_or_default();
        versions.retain(|version| version.id != id);
        if !versions.is_empty() {
            objects.insert(key.to_owned(), versions);
        }
        Ok(())
    }

    async fn link_to_get(&self, key: &str, version: Option<&str>) -> Result<Link> {
        let mut link = self.link(reading(version), key)?;
        link.url
            .extend(version.map(|id| format!("?versionId={id}")));
        Ok(link)
    }

    async fn link_to_put(&self, key: &str, digest: &Digest) -> Result<Link> {
        let mut link = self.link("s3:PutObject", key)?;
        link.headers.insert(
            "x-amz-checksum-sha256".to_owned(),
            BASE64_STANDARD.encode(digest.0),
        );
        Ok(link)
    }
}
