//! The [ports](crate::ports) on AWS.

mod dynamodb;
mod kms;
mod s3;

pub use self::{dynamodb::DynamoDb, kms::AwsKms, s3::S3};
