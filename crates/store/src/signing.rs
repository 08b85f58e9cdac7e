//! RSA keys in KMS, whose private halves never leave it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use pkcs1::RsaPublicKeyRef;
use plangate_base::{Digest, Secret};
use plangate_run::records::issuer::PublicKey;
use serde_json::{Value, json};
use spki::{SubjectPublicKeyInfoRef, der::Decode};

use crate::ports::Kms;

pub struct SigningKeys(pub Arc<dyn Kms>);

fn rsa_key(der: &[u8]) -> spki::der::Result<RsaPublicKeyRef<'_>> {
    let info = SubjectPublicKeyInfoRef::from_der(der)?;
    RsaPublicKeyRef::from_der(info.subject_public_key.raw_bytes())
}

impl SigningKeys {
    pub async fn public_key(&self, arn: &str) -> Result<PublicKey> {
        let der = self
            .0
            .public_key(arn)
            .await
            .context("reading a public key")?;
        let key = rsa_key(&der).map_err(|error| anyhow!("the key is not RSA's: {error}"))?;
        Ok(PublicKey {
            arn: arn.to_owned(),
            id: Digest::of(&der).hex()[..32].to_owned(),
            modulus: BASE64_URL_SAFE_NO_PAD.encode(key.modulus.as_bytes()),
            exponent: BASE64_URL_SAFE_NO_PAD.encode(key.public_exponent.as_bytes()),
            retired_at: None,
        })
    }

    /// A JSON Web Token, signed with RS256.
    pub async fn token(&self, key: &PublicKey, claims: Value) -> Result<Secret> {
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": key.id});
        let signed = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = self.0.sign(&key.arn, &Digest::of(&signed)).await;
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature.context("signing a token")?);
        Ok(Secret::new(format!("{signed}.{signature}")))
    }
}
