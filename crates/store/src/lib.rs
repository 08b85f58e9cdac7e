//! Records in DynamoDB, objects in S3 and keys in KMS.

mod copy;
mod document;
mod keys;
mod objects;
mod records;
pub mod schema;
mod sealed;
mod signing;
mod stages;
mod stored;
mod transfer;
mod unavailable;
mod versions;

pub use self::{
    document::{decode, encode},
    keys::Keys,
    objects::Objects,
    records::{Attempts, Listing, Records},
    sealed::seal,
    signing::SigningKeys,
    stages::{Stages, StoredStage},
    stored::{Stored, Write},
    transfer::Tampered,
    unavailable::{ServiceResult, Unavailable},
    versions::Version,
};
