//! JSON as it is stored: under a format version.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// What is stored keeps the first format until its shape changes.
const FIRST_FORMAT: u32 = 1;
const PLAIN_BYTES: usize = 16 << 10;
/// It is followed by a document under zstd, in Base64.
const COMPRESSED: &str = "zstd:";

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    value: T,
}

pub fn encode<T: Serialize>(value: &T) -> Result<String> {
    encode_as(FIRST_FORMAT, value)
}

/// An item's body. DynamoDB takes 400 KB and charges by the size, so a large one is compressed.
pub(crate) fn encode_item<T: Serialize>(value: &T) -> Result<String> {
    let json = encode(value)?;
    if json.len() <= PLAIN_BYTES {
        return Ok(json);
    }
    Ok(format!(
        "{COMPRESSED}{}",
        BASE64_STANDARD.encode(zstd::encode_all(json.as_bytes(), 0)?)
    ))
}

pub(crate) fn encode_as<T: Serialize>(format: u32, value: &T) -> Result<String> {
    Ok(serde_json::to_string(&Document { format, value })?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    if let Some(text) = bytes.strip_prefix(COMPRESSED.as_bytes()) {
        return decode(&zstd::decode_all(&BASE64_STANDARD.decode(text)?[..])?);
    }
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

#[cfg(test)]
mod tests {
    use plangate_base::{Digest, StageId, Time};
    use plangate_pipeline::project::{Identity, Project};
    use plangate_run::records::{
        intent::Intent,
        run::{Run, StageLine},
    };
    use plangate_spec::{RunSpec, StageSpec};

    use super::*;

    /// As long as a name can be, and unlike any other.
    fn name(number: usize) -> String {
        BASE64_STANDARD
            .encode(
                [number, number + 10_000]
                    .map(|seed| Digest::of(seed.to_string()).0)
                    .concat(),
            )
            .replace(['+', '/'], "x")[..64]
            .to_owned()
    }

    #[test]
    fn a_rollout_that_has_undone_the_most_provisioners_fits_an_item_and_opens_again() {
        let ids: Vec<StageId> = (0..2000)
            .map(name)
            .chain((0..500).map(|batch| format!("after-phase-1-batch-{batch}")))
            .map(|name| name.parse().unwrap())
            .collect();
        let stages = ids.iter().map(|id| StageSpec::new(id.clone(), Vec::new()));
        let spec = RunSpec::new("p".parse().unwrap(), None, vec![stages.collect()]);
        let intent = Intent::run(
            spec.pipeline.clone(),
            Default::default(),
            None,
            Some(ids.into_iter().collect()),
        );
        let starter = Identity::automatic(&Project::default(), "push");
        let mut run = Run::new(
            "r".parse().unwrap(),
            &spec,
            intent,
            &starter,
            "2026-01-01T00:00:00Z".parse().map(Time).unwrap(),
        );
        for (number, line) in run.stages.iter_mut().enumerate() {
            line.applied = [line.id.as_str().parse().unwrap()].into();
            line.batch = Some(number / 4);
        }
        let undo = |line: &StageLine| StageLine {
            id: format!("undo-{:.59}", line.id.as_str()).parse().unwrap(),
            wave: 500 - line.batch.unwrap(),
            is_undo: true,
            ..line.clone()
        };
        run.stages
            .extend(Vec::from_iter(run.stages[..2000].iter().rev().map(undo)));

        let body = encode_item(&run).unwrap();
        // The rest is for its errors, its approvers and its cause.
        assert!(body.len() < 300_000, "{} bytes", body.len());
        assert_eq!(decode::<Run>(body.as_bytes()).unwrap(), run);
    }
}
