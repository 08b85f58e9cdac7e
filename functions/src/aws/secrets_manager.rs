use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Client, cause, idempotency_token};
use plangate_base::Secret;
use serde_json::{Value, json};

use crate::ports::Secrets;

pub struct SecretsManager(pub Client);

#[async_trait]
impl Secrets for SecretsManager {
    async fn get(&self, id: &str) -> Result<Option<Secret>> {
        let found: Value = self
            .0
            .call("GetSecretValue", json!({"SecretId": id}))
            .await?;
        Ok(found["SecretString"].as_str().map(Secret::new))
    }

    async fn put(&self, id: &str, value: &Secret) -> Result<()> {
        let input = |member: &str| json!({member: id, "SecretString": value.expose(), "ClientRequestToken": idempotency_token()});
        let stored: Result<Value> = match self.0.call("PutSecretValue", input("SecretId")).await {
            Err(error) if cause(&error) == Some("ResourceNotFoundException") => {
                self.0.call("CreateSecret", input("Name")).await
            }
            stored => stored,
        };
        stored.map(drop)
    }
}
