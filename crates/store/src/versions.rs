//! Earlier versions of objects.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_aws::cause;

use crate::{
    objects::Objects,
    ports::{Part, Version},
};

impl Objects {
    /// `None` if there is no such object or version.
    pub async fn get_version(&self, key: &str, version: Option<&str>) -> Result<Option<Vec<u8>>> {
        match self
            .open(key, version.map_or(Part::Latest, Part::Version))
            .await
        {
            Err(error)
                if matches!(
                    cause(&error),
                    Some("NoSuchKey" | "NoSuchVersion" | "InvalidArgument")
                ) =>
            {
                Ok(None)
            }
            object => object?.bytes().await.map(Some),
        }
    }

    /// Deletes every version of every object under `prefix`, for good.
    pub async fn erase(&self, prefix: &str) -> Result<()> {
        loop {
            let (versions, next) = self.versions(prefix, None, 100).await?;
            let deletions: Vec<_> = (versions.iter())
                .map(|version| self.bucket.delete_version(&version.key, &version.id))
                .collect();
            try_join_all(deletions)
                .await
                .with_context(|| format!("deleting {prefix}"))?;
            if next.is_none() {
                return Ok(());
            }
        }
    }

    /// By key, and then newest first.
    pub async fn versions(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Version>, Option<String>)> {
        let page = self.bucket.versions(prefix, cursor, limit).await;
        page.with_context(|| format!("listing {prefix}"))
    }
}
