//! JSON as it is stored: under a format version.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    value: T,
}

pub fn encode<T: Serialize>(value: &T) -> Result<String> {
    Ok(serde_json::to_string(&Document { format: FORMAT, value })?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Document::<&RawValue> { format, value } = serde_json::from_slice(bytes)?;
    ensure!(format <= FORMAT, "stored in format {format} by a newer release of plangate");
    serde_json::from_str(value.get()).with_context(|| format!("not a stored {}", std::any::type_name::<T>()))
}
