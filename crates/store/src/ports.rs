//! What the store asks of DynamoDB, S3 and KMS. `aws` has the real ones.
//!
//! Every error has [`plangate_aws::Unavailable`] as its context, with the name that AWS gives it.

use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use plangate_api::Link;
use plangate_base::{Digest, Time};

use crate::schema::{Collection, Key};

#[async_trait]
pub trait Table: Send + Sync {
    /// Strongly consistent.
    async fn get(&self, key: &Key) -> Result<Option<Item>>;
    /// Strongly consistent, unless the collection is an index.
    async fn query(&self, query: Query<'_>) -> Result<Page>;
    /// Makes all the writes or none. Returns false if a condition does not hold, or another writer was in the way.
    async fn write(&self, writes: Vec<Write>) -> Result<bool>;
    /// The items of all partitions, in no particular order.
    async fn scan(&self, after: Option<&Key>) -> Result<Page>;
}

/// The names of the table's indexes.
pub const INDEXES: [&str; 2] = ["by_pipeline", "by_status"];

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub key: Key,
    /// It is random, so an item that is deleted and made again is not mistaken for its old self.
    pub version: String,
    pub body: String,
    /// Its value in each index that lists it.
    pub indexes: BTreeMap<&'static str, String>,
    /// When DynamoDB may delete it, in seconds since 1970.
    pub expires: Option<i64>,
}

pub struct Query<'a> {
    pub collection: &'a Collection,
    /// The sort key that the page starts after.
    pub after: Option<&'a str>,
    /// Only the items whose sort keys are less than this.
    pub below: Option<&'a str>,
    pub limit: i32,
    pub descending: bool,
}

/// A page may be short, or even empty, and still have a next.
pub struct Page {
    pub items: Vec<Item>,
    /// What the next page starts after.
    pub next: Option<Key>,
}

/// One write of a commit.
#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    pub condition: Condition,
    /// `None` deletes.
    pub item: Option<Item>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Absent,
    HasVersion(String),
    None,
}

/// A bucket that keeps every version.
#[async_trait]
pub trait Bucket: Send + Sync {
    fn name(&self) -> &str;
    /// Fails with `NoSuchKey`, `NoSuchVersion` or `InvalidArgument` if it is not there.
    async fn get(&self, key: &str, part: Part<'_>) -> Result<Object>;
    /// Fails with `NotFound` if it is not there.
    async fn size(&self, key: &str) -> Result<u64>;
    async fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<()>;
    /// For a file of any size, in constant memory.
    async fn put_file(&self, key: &str, path: &Path) -> Result<()>;
    /// Takes objects up to 5 GB.
    async fn copy(&self, from: CopySource<'_>, to: &str) -> Result<()>;
    /// Up to `limit` objects under `prefix` that sort after `after`, and whether there are more.
    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Listed>, bool)>;
    /// By key, and then newest first. A cursor is a key and a version id, with a space between.
    async fn versions(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: i32,
    ) -> Result<(Vec<Version>, Option<String>)>;
    /// For good.
    async fn delete_version(&self, key: &str, id: &str) -> Result<()>;
    async fn link_to_get(&self, key: &str, version: Option<&str>) -> Result<Link>;
    /// The link takes only the bytes that have this digest.
    async fn link_to_put(&self, key: &str, digest: &Digest) -> Result<Link>;
}

/// What to read of an object.
pub enum Part<'a> {
    Latest,
    Version(&'a str),
    /// Of the latest. It may reach past the end.
    Range(RangeInclusive<u64>),
}

pub struct Object {
    /// Of the whole, even if a range was asked for.
    pub size: u64,
    pub body: BoxStream<'static, Result<Bytes>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PutMode {
    Replace,
    /// Fails with `PreconditionFailed` if the key has an object.
    OnlyNew,
    /// For an object that is served on the web.
    ServedAsJson,
}

pub struct CopySource<'a> {
    pub bucket: &'a str,
    pub key: &'a str,
    pub version: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub struct Listed {
    pub key: String,
    pub bytes: u64,
}

pub struct Version {
    pub key: String,
    pub id: String,
    pub at: Time,
    pub bytes: u64,
    pub latest: bool,
}

/// Each call names its key by the ARN.
#[async_trait]
pub trait Kms: Send + Sync {
    /// A new key for AES-256.
    async fn generate(&self, key: &str, context: &EncryptionContext) -> Result<GeneratedKey>;
    /// Fails with `InvalidCiphertextException` under another context.
    async fn decrypt(
        &self,
        key: &str,
        wrapped: &str,
        context: &EncryptionContext,
    ) -> Result<String>;
    /// Such as `Enabled` or `PendingDeletion`.
    async fn state(&self, key: &str) -> Result<String>;
    /// As a SubjectPublicKeyInfo in DER.
    async fn public_key(&self, key: &str) -> Result<Vec<u8>>;
    /// With RSASSA-PKCS1-v1_5 and SHA-256.
    async fn sign(&self, key: &str, digest: &Digest) -> Result<Vec<u8>>;
}

pub type EncryptionContext = BTreeMap<&'static str, String>;

/// Both are in Base64.
pub struct GeneratedKey {
    pub plaintext: String,
    pub wrapped: String,
}
