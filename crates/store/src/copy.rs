//! Copies a whole table or bucket into another. A copy that was cut off can be made again.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_spec::layout;

use crate::{
    objects::Objects,
    ports::{Condition, CopySource, Item, Page, Version, Write},
    records::{Attempts, Records},
    schema::Collection,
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
            let from = CopySource {
                bucket: source.bucket(),
                key,
                version: Some(id),
            };
            let answer = self.bucket.copy(from, key).await;
            answer.with_context(|| format!("copying {key}"))?;
        }
        Ok(())
    }
}

impl Records {
    /// Takes every item but those of the collections that are `left_out`. Returns how many that was.
    pub async fn copy_all_from(&self, source: &Records, left_out: &[Collection]) -> Result<usize> {
        let put = async |item: Item| {
            let write = Write {
                key: item.key.clone(),
                condition: Condition::None,
                item: Some(item),
            };
            let mut attempts = Attempts::default();
            while !self.commit(vec![write.clone()], &mut attempts).await? {}
            anyhow::Ok(())
        };
        let is_wanted = |item: &Item| {
            left_out
                .iter()
                .all(|collection| collection.partition != item.key.partition)
        };
        let (mut count, mut after) = (0, None);
        loop {
            let page = source.table.scan(after.as_ref()).await;
            let Page { mut items, next } = page.context("reading the table")?;
            items.retain(is_wanted);
            count += items.len();
            stream::iter(items)
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, put)
                .await?;
            after = next;
            if after.is_none() {
                return Ok(count);
            }
        }
    }
}
