//! Earlier versions of objects.

use crate::unavailable::ServiceResult;
use anyhow::{Context, Result};
use aws_sdk_s3::error::ProvideErrorMetadata;
use futures::future::try_join_all;
use plangate_base::Time;

use crate::objects::Objects;

pub struct Version {
    pub key: String,
    pub id: String,
    pub at: Time,
    pub bytes: u64,
    pub latest: bool,
}

impl Objects {
    /// `None` if there is no such object or version.
    pub async fn get_version(&self, key: &str, version: Option<&str>) -> Result<Option<Vec<u8>>> {
        match self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(key)
            .set_version_id(version.map(str::to_owned))
            .send()
            .await
        {
            Ok(object) => Ok(Some(object.body.collect().await?.to_vec())),
            Err(error)
                if matches!(
                    error.code(),
                    Some("NoSuchKey" | "NoSuchVersion" | "InvalidArgument")
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error)
                .blame("S3")
                .with_context(|| format!("reading {key}")),
        }
    }

    /// Deletes every version of every object under `prefix`, for good.
    pub async fn erase(&self, prefix: &str) -> Result<()> {
        loop {
            let (versions, next) = self.versions(prefix, None, 100).await?;
            let deletions = versions.into_iter().map(|Version { key, id, .. }| {
                self.client
                    .delete_object()
                    .bucket(&self.bucket)
                    .key(key)
                    .version_id(id)
                    .send()
            });
            try_join_all(deletions)
                .await
                .with_context(|| format!("deleting {prefix}"))?;
            if next.is_none() {
                return Ok(());
            }
        }
    }

    /// By key, and then newest first. A cursor is a key and a version id, with a space between.
    pub async fn versions(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Version>, Option<String>)> {
        let (key, id) = cursor
            .and_then(|cursor| cursor.split_once(' '))
            .map(|(key, id)| (key.to_owned(), id.to_owned()))
            .unzip();
        let request = self
            .client
            .list_object_versions()
            .bucket(&self.bucket)
            .prefix(prefix)
            .max_keys(limit);
        let page = request
            .set_key_marker(key)
            .set_version_id_marker(id)
            .send()
            .await
            .blame("S3")
            .with_context(|| format!("listing {prefix}"))?;
        let versions = page.versions().iter().filter_map(|version| {
            Some(Version {
                key: version.key.clone()?,
                id: version.version_id.clone()?,
                at: Time(jiff::Timestamp::from_nanosecond(version.last_modified?.as_nanos()).ok()?),
                bytes: version.size?.unsigned_abs(),
                latest: version.is_latest == Some(true),
            })
        });
        let next = page
            .next_key_marker()
            .zip(page.next_version_id_marker())
            .filter(|_| page.is_truncated == Some(true));
        Ok((
            versions.collect(),
            next.map(|(key, id)| format!("{key} {id}")),
        ))
    }
}
