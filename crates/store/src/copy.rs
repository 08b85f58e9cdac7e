//! Copies a whole table or bucket into another. A copy that was cut off can be made again.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_spec::layout;

use crate::{
    objects::Objects, records::Records, schema::Collection, unavailable::ServiceResult,
    versions::Version,
};

const AT_ONCE: usize = 16;

impl Objects {
    /// Takes every version of a state, and the latest of all else. Returns how many that was.
    pub async fn copy_all_from(&self, source: &Objects) -> Result<usize> {
        let mut count = 0;
        let mut cursor = None;
        let mut wanted: Vec<Version> = Vec::new();
        loop {
            let (versions, next) = source.versions("", cursor.as_deref(), 1000).await?;
            let is_wanted =
                |version: &Version| version.latest || version.key.starts_with(layout::STATES);
            wanted.extend(versions.into_iter().filter(is_wanted));
            let mut by_key: Vec<&[Version]> =
                wanted.chunk_by(|one, other| one.key == other.key).collect();
            // The next page may have older versions of the last object, which must go first.
            let unfinished = next
                .as_ref()
                .and_then(|_| by_key.pop())
                .map_or(0, <[_]>::len);
            // An object that was deleted has no latest version, and must not come back.
            by_key.retain(|versions| versions[0].latest);
            count += by_key.iter().copied().map(<[_]>::len).sum::<usize>();
            stream::iter(by_key)
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, |versions| self.copy_versions(source, versions))
                .await?;
            wanted.drain(..wanted.len() - unfinished);
            cursor = next;
            if cursor.is_none() {
                return Ok(count);
            }
        }
    }

    async fn copy_versions(&self, source: &Objects, newest_first: &[Version]) -> Result<()> {
        for Version { key, id, .. } in newest_first.iter().rev() {
            let request = self.client.copy_object().bucket(&self.bucket).key(key);
            let request =
                request.copy_source(format!("{}?versionId={id}", source.copy_source(key)));
            let answer = request.send().await.blame("S3");
            answer.with_context(|| format!("copying {key}"))?;
        }
        Ok(())
    }
}

impl Records {
    /// Takes every item but those of the collections that are `left_out`. Returns how many that was.
    pub async fn copy_all_from(&self, source: &Records, left_out: &[Collection]) -> Result<usize> {
        let scan = source
            .client
            .scan()
            .table_name(&source.table)
            .consistent_read(true);
        let mut pages = scan.into_paginator().send();
        let mut count = 0;
        while let Some(page) = pages.next().await {
            let mut items = page
                .blame("DynamoDB")
                .context("reading the table")?
                .items
                .unwrap_or_default();
            items.retain(|item| {
                let partition = item.get("pk").and_then(|value| value.as_s().ok());
                !left_out
                    .iter()
                    .any(|collection| Some(&collection.partition) == partition)
            });
            count += items.len();
            let put = async |item| {
                let request = self
                    .client
                    .put_item()
                    .table_name(&self.table)
                    .set_item(Some(item));
                request.send().await.blame("DynamoDB").map(drop)
            };
            stream::iter(items)
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, put)
                .await?;
        }
        Ok(count)
    }
}
