//! Objects of any size, to and from files, in constant memory.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use plangate_aws::cause;
use plangate_base::Digest;

use crate::{
    objects::Objects,
    ports::{Object, Part},
};

/// The object is not the one on record.
#[derive(Debug, thiserror::Error)]
#[error("{0} does not have the digest on record")]
pub struct Tampered(pub String);

impl Objects {
    pub async fn download(&self, key: &str, digest: &Digest, path: &Path) -> Result<()> {
        ensure!(
            self.save(key, path, u64::MAX).await?,
            "there is no object {key}"
        );
        ensure!(
            plangate_seal::digest_file(path)? == *digest,
            Tampered(key.to_owned())
        );
        Ok(())
    }

    /// Returns false if there is no such object.
    pub async fn save(&self, key: &str, path: &Path, most_bytes: u64) -> Result<bool> {
        let mut tries_left = 2;
        loop {
            let object = match self.open(key, Part::Latest).await {
                Err(error) if cause(&error) == Some("NoSuchKey") => return Ok(false),
                object => object?,
            };
            let size = object.size;
            ensure!(
                size <= most_bytes,
                "{key} has {size} bytes, and may have {most_bytes}"
            );
            // The SDK retries a request, but not a body that breaks off.
            match save(object, path).await {
                Err(_) if tries_left > 0 => tries_left -= 1,
                saved => {
                    return saved
                        .map(|()| true)
                        .with_context(|| format!("reading {key}"));
                }
            }
        }
    }

    pub async fn upload(&self, key: &str, path: &Path) -> Result<Digest> {
        let written = self.bucket.put_file(key, path).await;
        written.with_context(|| format!("writing {key}"))?;
        Ok(plangate_seal::digest_file(path)?)
    }
}

async fn save(mut object: Object, path: &Path) -> Result<()> {
    let mut file = File::create(path)?;
    while let Some(bytes) = object.body.try_next().await? {
        file.write_all(&bytes)?;
    }
    Ok(())
}
