//! JSON as it is stored: under a format version.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// What is stored keeps the first format until its shape changes.
const FIRST_FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    value: T,
}

pub fn encode<T: Serialize>(value: &T) -> Result<String> {
    encode_as(FIRST_FORMAT, value)
}

pub(crate) fn encode_as<T: Serialize>(format: u32, value: &T) -> Result<String> {
    Ok(serde_json::to_string(&Document { format, value })?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (_, value) = unwrap(bytes, FIRST_FORMAT)?;
    parse(value)
}

/// A document's format, which may be at most `newest`, and its value.
pub(crate) fn unwrap(bytes: &[u8], newest: u32) -> Result<(u32, &RawValue)> {
    let Document::<&RawValue> { format, value } = serde_json::from_slice(bytes)?;
    ensure!(
        format <= newest,
        "stored in format {format} by a newer release of plangate"
    );
    Ok((format, value))
}

pub(crate) fn parse<T: DeserializeOwned>(value: &RawValue) -> Result<T> {
    serde_json::from_str(value.get())
        .with_context(|| format!("not a stored {}", std::any::type_name::<T>()))
}
