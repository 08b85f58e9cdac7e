//! A source in one of the user's buckets.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_config::Region;
use aws_credential_types::provider::SharedCredentialsProvider;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_seal::foreign::{MOST_BYTES, Tree};
use plangate_spec::network::Connection;
use plangate_store::Objects;

use super::Part;
use crate::{
    download::Absent,
    session::{job::Job, lease::for_sdk},
};

pub struct Bucket {
    objects: Objects,
    key: String,
}

impl Bucket {
    /// The connector's role reads it, or else the job's own.
    pub async fn open(
        job: &Job,
        url: &str,
        connection: Option<&Connection>,
        region: Option<&str>,
    ) -> Result<Self> {
        let (bucket, key) = url
            .strip_prefix("s3://")
            .and_then(|rest| rest.split_once('/'))
            .context("it is not in S3")?;
        let session = connection.and_then(|connection| connection.session.as_ref());
        let session = session.or(job.assignment.sessions.cloud.as_ref());
        let session = session
            .context("reading it takes a `connector` with a role, or the provisioner's `roles`")?;
        let mut config = job
            .config
            .to_builder()
            .credentials_provider(SharedCredentialsProvider::new(for_sdk(session)));
        if let Some(region) = region {
            config = config.region(Region::new(region.to_owned()));
        }
        Ok(Self {
            objects: Objects::in_s3(&config.build(), bucket.to_owned()),
            key: key.to_owned(),
        })
    }

    pub async fn copy_object(&self, file: &Path) -> Result<()> {
        ensure!(
            self.objects.save(&self.key, file, MOST_BYTES).await?,
            Absent
        );
        Ok(())
    }

    /// The whole listing is held to the limits before anything is read.
    pub async fn copy_folder(&self, part: Part<'_>, into: &Path) -> Result<()> {
        let (mut tree, mut wanted) = (Tree::new(into)?, Vec::new());
        let (paths, exact) = if let Part::Files(paths) = part {
            (paths.to_vec(), true)
        } else {
            (vec![String::new()], false)
        };
        for path in paths {
            let prefix = format!("{}{path}", self.key);
            let mut admit = |key: &str, size| {
                // The console makes an empty object for a folder.
                if !key.ends_with('/') && (!exact || key == prefix) {
                    wanted.push((
                        key.to_owned(),
                        size,
                        tree.admit(key[self.key.len()..].as_ref(), size)?,
                    ));
                }
                Ok(())
            };
            self.objects.each(&prefix, &mut admit).await?;
        }
        let copy = |(key, size, file): (String, u64, std::path::PathBuf)| async move {
            ensure!(
                self.objects.save(&key, &file, size).await?,
                "{key} went away while it was read"
            );
            Ok(())
        };
        stream::iter(wanted)
            .map(copy)
            .buffer_unordered(16)
            .try_collect()
            .await
    }
}
