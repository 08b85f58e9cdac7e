//! RSA keys in KMS, whose private halves never leave it.

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_sdk_kms::{
    Client,
    primitives::Blob,
    types::{MessageType, SigningAlgorithmSpec},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use plangate_base::{Digest, Secret};
use plangate_run::issuer::PublicKey;
use serde_json::{Value, json};

use crate::unavailable::ServiceResult;

/// In DER, an RSA key of 2,048 bits has its modulus after these bytes, and after that the start of its exponent.
const BEFORE_MODULUS: &[u8] =
    b"\x30\x82\x01\x22\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\
    \x03\x82\x01\x0f\x00\x30\x82\x01\x0a\x02\x82\x01\x01\x00";
const BEFORE_EXPONENT: &[u8] = b"\x02\x03";

pub struct SigningKeys(Client);

impl SigningKeys {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(config))
    }

    pub async fn public_key(&self, arn: &str) -> Result<PublicKey> {
        let answer = self.0.get_public_key().key_id(arn).send().await;
        let answer = answer.blame("KMS").context("reading a public key")?;
        let der = answer.public_key.context("KMS gave no key")?.into_inner();
        let numbers = || {
            let (modulus, rest) = der.strip_prefix(BEFORE_MODULUS)?.split_at_checked(256)?;
            Some((modulus, rest.strip_prefix(BEFORE_EXPONENT)?))
        };
        let (modulus, exponent) = numbers().context("the key is not RSA_2048")?;
        Ok(PublicKey {
            arn: arn.to_owned(),
            id: Digest::of(&der).hex()[..32].to_owned(),
            modulus: BASE64_URL_SAFE_NO_PAD.encode(modulus),
            exponent: BASE64_URL_SAFE_NO_PAD.encode(exponent),
            retired_at: None,
        })
    }

    /// A JSON Web Token, signed with RS256.
    pub async fn token(&self, key: &PublicKey, claims: Value) -> Result<Secret> {
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": key.id});
        let signed = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let request = (self.0.sign().key_id(&key.arn))
            .signing_algorithm(SigningAlgorithmSpec::RsassaPkcs1V15Sha256)
            .message_type(MessageType::Digest)
            .message(Blob::new(Digest::of(&signed).0));
        let answer = request
            .send()
            .await
            .blame("KMS")
            .context("signing a token")?;
        let signature = answer.signature.context("KMS gave no signature")?;
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
        Ok(Secret::new(format!("{signed}.{signature}")))
    }
}
