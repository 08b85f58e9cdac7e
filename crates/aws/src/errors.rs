//! Says which AWS service is behind an error, in words that hold none of the request.

use anyhow::Result;
use aws_smithy_types::error::metadata::{ErrorMetadata, ProvideErrorMetadata};
use serde_json::Value;

/// The context of every error of a call to AWS.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{service} failed with {cause}")]
pub struct Unavailable {
    pub service: &'static str,
    /// The name of the service's error.
    pub cause: String,
}

impl Unavailable {
    pub fn new(service: &'static str, cause: Option<&str>) -> Self {
        Self {
            service,
            cause: cause.unwrap_or("NoAnswer").to_owned(),
        }
    }
}

/// The name of the service's error, if a service is behind `error`.
pub fn cause(error: &anyhow::Error) -> Option<&str> {
    error
        .downcast_ref()
        .map(|Unavailable { cause, .. }| cause.as_str())
}

/// What a service answered in the place of a result. Its message may quote the request.
#[derive(Debug, thiserror::Error)]
#[error("status {status}: {}", self.message().unwrap_or("it gave no message"))]
pub struct Refusal {
    pub status: u16,
    pub body: Value,
    metadata: Box<ErrorMetadata>,
}

impl Refusal {
    /// `header` is `x-amzn-errortype`. The JSON protocols have the error's name there or in the body, as `NAMESPACE#NAME:URL`.
    pub fn new(status: u16, header: Option<&str>, body: Value) -> Self {
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| body[key].as_str());
        let mut metadata = ErrorMetadata::builder();
        if let Some(whole) = header.or(first_of(&["__type", "code"])) {
            let name = whole.split_once(':').map_or(whole, |(name, _)| name);
            metadata = metadata.code(name.split_once('#').map_or(name, |(_, name)| name));
        }
        if let Some(message) = first_of(&["message", "Message", "errorMessage"]) {
            metadata = metadata.message(message);
        }
        Self {
            status,
            metadata: Box::new(metadata.build()),
            body,
        }
    }

    pub fn into_error(self, service: &'static str) -> anyhow::Error {
        let unavailable = Unavailable::new(service, self.code());
        anyhow::Error::from(self).context(unavailable)
    }

    pub fn message(&self) -> Option<&str> {
        self.metadata.message()
    }
}

impl ProvideErrorMetadata for Refusal {
    fn meta(&self) -> &ErrorMetadata {
        &self.metadata
    }
}

/// A further context, for a call that timed out before it had an answer.
#[derive(Debug, thiserror::Error)]
#[error("it could not be reached in time")]
pub struct Unreachable;

pub trait ServiceResult<T> {
    /// Marks the error of an SDK call as [`Unavailable`].
    fn blame(self, service: &'static str) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> ServiceResult<T>
    for Result<T, E>
{
    fn blame(self, service: &'static str) -> Result<T> {
        self.map_err(|error| {
            let unavailable = Unavailable::new(service, error.code());
            anyhow::Error::from(error).context(unavailable)
        })
    }
}
