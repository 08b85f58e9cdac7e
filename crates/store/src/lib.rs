//! Records in DynamoDB, objects in S3 and keys in KMS.

mod document;
mod keys;
mod objects;
mod records;
pub mod schema;
mod sealed;
mod transfer;
mod versions;

pub use self::{
    document::{decode, encode},
    keys::Keys,
    objects::Objects,
    records::{Attempts, Listing, Records, Stored, Write},
    transfer::Tampered,
    versions::Version,
};
