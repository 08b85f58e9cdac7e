//! Says which AWS service is behind an error, in words that hold none of the request.

use anyhow::Result;
use aws_sdk_s3::error::ProvideErrorMetadata;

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

pub trait ServiceResult<T> {
    /// Marks the error of an SDK call as [`Unavailable`].
    fn blame(self, service: &'static str) -> anyhow::Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> ServiceResult<T>
    for Result<T, E>
{
    fn blame(self, service: &'static str) -> anyhow::Result<T> {
        self.map_err(|error| {
            let unavailable = Unavailable::new(service, error.code());
            anyhow::Error::from(error).context(unavailable)
        })
    }
}
