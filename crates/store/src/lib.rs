//! Records in DynamoDB, objects in S3 and keys in KMS.

pub mod aws;
mod copy;
mod document;
mod keys;
mod objects;
pub mod ports;
mod records;
pub mod schema;
mod sealed;
mod signing;
mod stages;
mod stored;
mod transfer;
mod versioned;
mod versions;

pub use self::{
    document::{decode, encode},
    keys::Keys,
    objects::Objects,
    ports::{Version, Write},
    records::{Attempts, Listing, Records},
    sealed::seal,
    signing::SigningKeys,
    stages::{Stages, StoredStage},
    stored::Stored,
    transfer::Tampered,
    versioned::{RecordVersion, Versioned},
};
