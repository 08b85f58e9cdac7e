//! Signatures on webhooks, those that come in and those that go out.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{digest::Digest, secret::Secret};

fn mac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

/// Compares digests, so that the time it takes says nothing of `expected`.
pub fn same(given: &str, expected: &str) -> bool {
    Digest::of(given) == Digest::of(expected)
}

/// The signature that GitHub, Gitea and Bitbucket put on a webhook.
pub fn of_body(secret: &Secret, body: &[u8]) -> String {
    format!(
        "sha256={}",
        hex::encode(mac(secret.expose().as_bytes(), &[body]))
    )
}

/// The `webhook-signature` of the Standard Webhooks specification. A secret that starts with `whsec_` is base64.
pub fn standard(secret: &Secret, id: &str, timestamp: &str, body: &[u8]) -> String {
    let decoded = secret
        .expose()
        .strip_prefix("whsec_")
        .and_then(|key| BASE64_STANDARD.decode(key).ok());
    let key = decoded.unwrap_or_else(|| secret.expose().into());
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(mac(&key, &[format!("{id}.{timestamp}.").as_bytes(), body]))
    )
}
