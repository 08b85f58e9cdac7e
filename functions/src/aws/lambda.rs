use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Invocation, Invoked, Lambda};
use plangate_base::Span;

use crate::ports::Functions;

#[async_trait]
impl Functions for Lambda {
    async fn invoke(&self, invocation: Invocation) -> Result<Invoked> {
        Lambda::invoke(self, invocation).await
    }

    async fn timeout(&self, function: &str) -> Result<Span> {
        Ok(Span::seconds(self.settings(function).await?.timeout))
    }

    async fn unreserved_concurrency(&self) -> Result<u64> {
        Lambda::unreserved_concurrency(self).await
    }
}
