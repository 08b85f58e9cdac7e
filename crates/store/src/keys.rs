//! Data keys from KMS, each bound to its scope by the encryption context.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_base::{
    Secret,
    sealed::{DataKey, Scope, Sealed, WrappedKey},
};

use crate::ports::{EncryptionContext, GeneratedKey, Kms};

#[derive(Clone)]
pub struct Keys {
    kms: Arc<dyn Kms>,
    key: String,
}

fn context(scope: &Scope) -> EncryptionContext {
    scope.context().into_iter().collect()
}

impl Keys {
    pub fn new(kms: Arc<dyn Kms>, key: String) -> Self {
        Self { kms, key }
    }

    pub async fn generate(&self, scope: Scope) -> Result<(DataKey, WrappedKey)> {
        let generated = self.kms.generate(&self.key, &context(&scope)).await;
        let GeneratedKey { plaintext, wrapped } = generated.context("making a data key")?;
        let key = DataKey {
            plaintext: Secret::new(plaintext),
            scope: scope.clone(),
        };
        Ok((key, WrappedKey { wrapped, scope }))
    }

    pub async fn unwrap(&self, key: &WrappedKey) -> Result<DataKey> {
        let opened = self
            .kms
            .decrypt(&self.key, &key.wrapped, &context(&key.scope))
            .await;
        Ok(DataKey {
            plaintext: Secret::new(opened.context("unwrapping a data key")?),
            scope: key.scope.clone(),
        })
    }

    /// Such as `Enabled` or `PendingDeletion`.
    pub async fn state(&self) -> Result<String> {
        self.kms.state(&self.key).await
    }

    /// In the same order. KMS is asked once for a key that is there twice.
    pub async fn unwrap_all<const N: usize>(&self, keys: [&WrappedKey; N]) -> Result<[DataKey; N]> {
        let first_of = |key: &WrappedKey| keys.iter().position(|other| *other == key);
        let distinct = keys
            .iter()
            .enumerate()
            .filter(|(index, key)| first_of(key) == Some(*index));
        let unwrappings: Vec<_> = distinct
            .map(|(index, key)| async move { anyhow::Ok((Some(index), self.unwrap(key).await?)) })
            .collect();
        let unwrapped: HashMap<_, _> = try_join_all(unwrappings).await?.into_iter().collect();
        Ok(keys.map(|key| unwrapped[&first_of(key)].clone()))
    }

    pub async fn unlock(&self, sealed: &Sealed) -> Result<Sealed<DataKey>> {
        Ok(sealed.with(self.unwrap(&sealed.key).await?))
    }
}
