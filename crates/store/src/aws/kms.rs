//! Keys in KMS. Its JSON has bytes in Base64.

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::SdkConfig;
use base64::{Engine, prelude::BASE64_STANDARD};
use plangate_aws::{Client, Service};
use plangate_base::Digest;
use serde_json::{Value, json};

use crate::ports::{EncryptionContext, GeneratedKey, Kms};

pub struct AwsKms(Client);

impl AwsKms {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(Service::KMS, config))
    }
}

fn member(answer: &Value, name: &str) -> Result<String> {
    let text = answer[name].as_str().map(str::to_owned);
    text.with_context(|| format!("KMS gave no {name}"))
}

#[async_trait]
impl Kms for AwsKms {
    async fn generate(&self, key: &str, context: &EncryptionContext) -> Result<GeneratedKey> {
        let input = json!({"KeyId": key, "KeySpec": "AES_256", "EncryptionContext": context});
        let answer = self.0.call("GenerateDataKey", input).await?;
        Ok(GeneratedKey {
            plaintext: member(&answer, "Plaintext")?,
            wrapped: member(&answer, "CiphertextBlob")?,
        })
    }

    async fn decrypt(
        &self,
        key: &str,
        wrapped: &str,
        context: &EncryptionContext,
    ) -> Result<String> {
        let input = json!({"KeyId": key, "CiphertextBlob": wrapped, "EncryptionContext": context});
        member(&self.0.call("Decrypt", input).await?, "Plaintext")
    }

    async fn state(&self, key: &str) -> Result<String> {
        let answer: Value = self.0.call("DescribeKey", json!({"KeyId": key})).await?;
        member(&answer["KeyMetadata"], "KeyState")
    }

    async fn public_key(&self, key: &str) -> Result<Vec<u8>> {
        let answer = self.0.call("GetPublicKey", json!({"KeyId": key})).await?;
        Ok(BASE64_STANDARD.decode(member(&answer, "PublicKey")?)?)
    }

    async fn sign(&self, key: &str, digest: &Digest) -> Result<Vec<u8>> {
        let input = json!({
            "KeyId": key,
            "SigningAlgorithm": "RSASSA_PKCS1_V1_5_SHA_256",
            "MessageType": "DIGEST",
            "Message": BASE64_STANDARD.encode(digest.0),
        });
        let answer = self.0.call("Sign", input).await?;
        Ok(BASE64_STANDARD.decode(member(&answer, "Signature")?)?)
    }
}
