//! KMS, with one symmetric key. A wrapped key is in the clear, beside its context.

use anyhow::Result;
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use plangate_base::Digest;
use plangate_store::ports::{EncryptionContext, GeneratedKey, Kms};
use serde_json::{Value, json};

use super::{Client, Service, refusal};

const KMS: Service = ("kms", "KMS");

#[async_trait]
impl Kms for Client {
    async fn generate(&self, _: &str, context: &EncryptionContext) -> Result<GeneratedKey> {
        let context = json!(context);
        let account = self
            .reach(KMS, "GenerateDataKey", &context.to_string())
            .await?;
        let plaintext = BASE64_STANDARD.encode(account.new_id());
        let wrapped = BASE64_STANDARD.encode(json!([plaintext, context]).to_string());
        Ok(GeneratedKey { plaintext, wrapped })
    }

    async fn decrypt(&self, _: &str, wrapped: &str, context: &EncryptionContext) -> Result<String> {
        let context = json!(context);
        self.reach(KMS, "Decrypt", &context.to_string()).await?;
        match serde_json::from_slice::<(String, Value)>(&BASE64_STANDARD.decode(wrapped)?) {
            Ok((plaintext, bound_to)) if bound_to == context => Ok(plaintext),
            _ => Err(refusal(KMS, 400, "InvalidCiphertextException")),
        }
    }

    async fn state(&self, key: &str) -> Result<String> {
        self.reach(KMS, "DescribeKey", key).await?;
        Ok("Enabled".to_owned())
    }

    async fn public_key(&self, _: &str) -> Result<Vec<u8>> {
        Err(refusal(KMS, 400, "UnsupportedOperationException"))
    }

    async fn sign(&self, _: &str, _: &Digest) -> Result<Vec<u8>> {
        Err(refusal(KMS, 400, "InvalidKeyUsageException"))
    }
}
