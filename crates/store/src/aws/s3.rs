//! A bucket in S3.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::{SdkConfig, timeout::TimeoutConfig};
use aws_sdk_s3::{
    Client,
    config::{Builder, RequestChecksumCalculation},
    presigning::{PresignedRequest, PresigningConfig},
    primitives::{ByteStream, Length},
    types::{CompletedMultipartUpload, CompletedPart},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plangate_api::Link;
use plangate_aws::ServiceResult;
use plangate_base::{Digest, Time};

use crate::ports::{Bucket, CopySource, Listed, Object, Part, PutMode, Version};

const ENCODED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');
const LINK_LIFE: Duration = Duration::from_secs(300);
const SMALLEST_PART: u64 = 16 << 20;
const MOST_PARTS: u64 = 10_000;
/// The SDK's read timeout runs from a request's first byte, so it also counts the upload. A body above this size has a longer one.
const LARGE_BODY: usize = 256 << 10;
/// With the usual 20 seconds, a part then needs 56 KB a second. The SDK still ends an upload that stalls.
const READ_TIMEOUTS_FOR_LARGE_BODY: u32 = 15;

pub struct S3 {
    client: Client,
    for_large_bodies: Client,
    bucket: String,
}

impl S3 {
    pub fn new(config: &SdkConfig, bucket: String) -> Self {
        let usual = config.timeout_config().cloned();
        let usual = usual.unwrap_or_else(TimeoutConfig::disabled);
        let mut longer = usual.to_builder();
        longer.set_read_timeout(
            usual
                .read_timeout()
                .map(|one| one * READ_TIMEOUTS_FOR_LARGE_BODY),
        );
        // What matters is checked end to end, against a digest in the table.
        let config = Builder::from(config)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        Self {
            client: Client::from_conf(config.clone().build()),
            for_large_bodies: Client::from_conf(config.timeout_config(longer.build()).build()),
            bucket,
        }
    }

    /// The bucket's lifecycle rule clears the parts of an upload that is not completed.
    async fn upload_parts(&self, key: &str, path: &Path, size: u64) -> Result<()> {
        let started = self
            .client
            .create_multipart_upload()
            .bucket(&self.bucket)
            .key(key)
            .send()
            .await
            .blame("S3")?;
        let id = started.upload_id().context("S3 gave no upload id")?;
        let part_size = SMALLEST_PART.max(size.div_ceil(MOST_PARTS));
        let send = |index: u64| async move {
            let (offset, number) = (index * part_size, index as i32 + 1);
            let body = ByteStream::read_from()
                .path(path)
                .offset(offset)
                .length(Length::Exact(part_size.min(size - offset)))
                .buffer_size(1 << 18);
            let request = self
                .for_large_bodies
                .upload_part()
                .bucket(&self.bucket)
                .key(key)
                .upload_id(id)
                .part_number(number);
            let part = request.body(body.build().await?).send().await.blame("S3")?;
            anyhow::Ok(
                CompletedPart::builder()
                    .part_number(number)
                    .set_e_tag(part.e_tag)
                    .build(),
            )
        };
        let parts = stream::iter(0..size.div_ceil(part_size))
            .map(send)
            .buffered(4)
            .try_collect()
            .await?;
        let parts = CompletedMultipartUpload::builder()
            .set_parts(Some(parts))
            .build();
        self.client
            .complete_multipart_upload()
            .bucket(&self.bucket)
            .key(key)
            .upload_id(id)
            .multipart_upload(parts)
            .send()
            .await
            .blame("S3")?;
        Ok(())
    }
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

#[async_trait]
impl Bucket for S3 {
    fn name(&self) -> &str {
        &self.bucket
    }

    async fn get(&self, key: &str, part: Part<'_>) -> Result<Object> {
        let request = self.client.get_object().bucket(&self.bucket).key(key);
        let request = match &part {
            Part::Latest => request,
            Part::Version(id) => request.version_id(*id),
            Part::Range(range) => request.range(format!("bytes={}-{}", range.start(), range.end())),
        };
        let object = request.send().await.blame("S3")?;
        let size = match part {
            Part::Range(_) => {
                let range = object
                    .content_range()
                    .and_then(|range| range.rsplit_once('/'));
                range.context("the answer is no range")?.1.parse()?
            }
            _ => object.content_length.unwrap_or(0).unsigned_abs(),
        };
        let body = stream::try_unfold(object.body, |mut body| async move {
            Ok(body.try_next().await?.map(|bytes| (bytes, body)))
        });
        Ok(Object {
            size,
            body: body.boxed(),
        })
    }

    async fn size(&self, key: &str) -> Result<u64> {
        let request = self.client.head_object().bucket(&self.bucket).key(key);
        let object = request.send().await.blame("S3")?;
        Ok(object.content_length.unwrap_or(0).unsigned_abs())
    }

    async fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<()> {
        let client = match bytes.len() {
            ..=LARGE_BODY => &self.client,
            _ => &self.for_large_bodies,
        };
        let request = client.put_object().bucket(&self.bucket).key(key);
        let request = match mode {
            PutMode::Replace => request,
            PutMode::OnlyNew => request.if_none_match("*"),
            PutMode::ServedAsJson => request.content_type("application/json"),
        };
        request
            .body(bytes.into())
            .send()
            .await
            .blame("S3")
            .map(drop)
    }

    async fn put_file(&self, key: &str, path: &Path) -> Result<()> {
        match path.metadata()?.len() {
            ..=SMALLEST_PART => {
                self.put(key, std::fs::read(path)?.into(), PutMode::Replace)
                    .await
            }
            size => self.upload_parts(key, path, size).await,
        }
    }

    async fn copy(&self, from: CopySource<'_>, to: &str) -> Result<()> {
        let mut source = format!(
            "{}/{}",
            from.bucket,
            utf8_percent_encode(from.key, ENCODED_IN_KEYS)
        );
        source.extend(from.version.map(|id| format!("?versionId={id}")));
        let request = self.client.copy_object().bucket(&self.bucket).key(to);
        request
            .copy_source(source)
            .send()
            .await
            .blame("S3")
            .map(drop)
    }

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Listed>, bool)> {
        let request = (self.client.list_objects_v2().bucket(&self.bucket))
            .prefix(prefix)
            .set_start_after(after.map(str::to_owned))
            .max_keys(limit);
        let page = request.send().await.blame("S3")?;
        let objects = page.contents().iter().filter_map(|object| {
            Some(Listed {
                key: object.key.clone()?,
                bytes: object.size.unwrap_or(0).unsigned_abs(),
            })
        });
        Ok((objects.collect(), page.is_truncated == Some(true)))
    }

    async fn versions(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Version>, Option<String>)> {
        let (key, id) = cursor.and_then(|cursor| cursor.rsplit_once(' ')).unzip();
        let request = (self.client.list_object_versions().bucket(&self.bucket))
            .prefix(prefix)
            .max_keys(limit)
            .set_key_marker(key.map(str::to_owned))
            .set_version_id_marker(id.map(str::to_owned));
        let page = request.send().await.blame("S3")?;
        let versions = page.versions().iter().filter_map(|version| {
            Some(Version {
                key: version.key.clone()?,
                id: version.version_id.clone()?,
                at: Time(jiff::Timestamp::from_nanosecond(version.last_modified?.as_nanos()).ok()?),
                bytes: version.size?.unsigned_abs(),
                latest: version.is_latest == Some(true),
            })
        });
        let next = (page.next_key_marker().zip(page.next_version_id_marker()))
            .filter(|_| page.is_truncated == Some(true))
            .map(|(key, id)| format!("{key} {id}"));
        Ok((versions.collect(), next))
    }

    async fn delete_version(&self, key: &str, id: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.bucket).key(key);
        request.version_id(id).send().await.blame("S3").map(drop)
    }

    async fn link_to_get(&self, key: &str, version: Option<&str>) -> Result<Link> {
        let request = (self.client.get_object().bucket(&self.bucket).key(key))
            .set_version_id(version.map(str::to_owned));
        Ok(link(
            request
                .presigned(PresigningConfig::expires_in(LINK_LIFE)?)
                .await?,
        ))
    }

    async fn link_to_put(&self, key: &str, digest: &Digest) -> Result<Link> {
        let request = (self.client.put_object().bucket(&self.bucket).key(key))
            .checksum_sha256(BASE64_STANDARD.encode(digest.0));
        Ok(link(
            request
                .presigned(PresigningConfig::expires_in(LINK_LIFE)?)
                .await?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{self, BufRead, BufReader, Read, Write},
        net::TcpListener,
    };

    use aws_config::{BehaviorVersion, Region};
    use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider};

    use super::*;

    const READ_TIMEOUT: Duration = Duration::from_millis(500);

    #[tokio::test]
    async fn an_upload_may_take_longer_than_the_read_timeout() {
        let size = 4 << 20;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            let mut request = BufReader::new(&stream);
            let head = request.by_ref().lines().map(Result::unwrap);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            for _ in 0..8 {
                std::thread::sleep(READ_TIMEOUT / 4);
                io::copy(&mut request.by_ref().take(size / 8), &mut io::sink()).unwrap();
            }
            write!(&stream, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        });
        let credentials = Credentials::new("id", "secret", None, None, "test");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .timeout_config(TimeoutConfig::builder().read_timeout(READ_TIMEOUT).build())
            .endpoint_url(url);
        let bucket = S3::new(&config.build(), "bucket".to_owned());
        let bytes = vec![0; size as usize].into();
        bucket.put("plan", bytes, PutMode::Replace).await.unwrap();
    }
}
