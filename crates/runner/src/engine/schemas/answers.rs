//! What a provider says of its schema, as the protobuf messages that it sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result, bail};
use bytes::{Buf, BufMut, Bytes};

/// The method that gives the schema, in versions 5 and 6 of the plugin protocol.
const SCHEMA_METHODS: [&str; 2] = ["GetSchema", "GetProviderSchema"];
/// Older providers do not have it.
pub const IDENTITY_METHOD: &str = "GetResourceIdentitySchemas";
/// The schema's maps of resources and of data sources, by their field numbers.
const MAPS_BY_TYPE: [u64; 2] = [2, 3];

pub struct Answers {
    pub protocol: u32,
    /// By the name of the method.
    pub messages: BTreeMap<String, Bytes>,
}

pub fn schema_method(protocol: u32) -> &'static str {
    SCHEMA_METHODS[usize::from(protocol > 5)]
}

/// gRPC puts a flag for compression and the length before each message.
pub fn framed(message: &[u8]) -> Bytes {
    let mut frame = vec![0];
    frame.put_u32(message.len() as u32);
    frame.put_slice(message);
    frame.into()
}

impl Answers {
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        for (method, message) in &self.messages {
            fs::write(folder.join(method), message)?;
        }
        Ok(())
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let mut messages = BTreeMap::new();
        for file in fs::read_dir(folder)? {
            let file = file?;
            let method = file.file_name().to_string_lossy().into_owned();
            messages.insert(method, fs::read(file.path())?.into());
        }
        let is_of_5 = messages.contains_key(schema_method(5));
        Ok(Self {
            protocol: if is_of_5 { 5 } else { 6 },
            messages,
        })
    }

    /// Without the resources and data sources of other types, which the engine would spend a second on reading.
    /// If one of them is needed after all, the engine fails and says so.
    pub fn only_for(mut self, types: &BTreeSet<String>) -> Result<Self> {
        let schema = self.messages.get_mut(schema_method(self.protocol));
        let schema = schema.context("there is no schema")?;
        let mut rest = &schema[..];
        let mut kept = Vec::new();
        while !rest.is_empty() {
            let Field {
                number,
                whole,
                mut content,
            } = Field::take(&mut rest)?;
            // An entry of a map is a message whose first field is the key.
            let is_unused = MAPS_BY_TYPE.contains(&number)
                && !types.contains(str::from_utf8(Field::take(&mut content)?.content)?);
            if !is_unused {
                kept.extend_from_slice(whole);
            }
        }
        *schema = kept.into();
        Ok(self)
    }
}

/// One field of a protobuf message.
struct Field<'a> {
    number: u64,
    /// With its tag and its length.
    whole: &'a [u8],
    /// Empty for a number.
    content: &'a [u8],
}

impl<'a> Field<'a> {
    fn take(message: &mut &'a [u8]) -> Result<Self> {
        let start = *message;
        let tag = take_varint(message)?;
        let length = match tag & 7 {
            0 => take_varint(message).map(|_| 0)?,
            2 => take_varint(message)? as usize,
            other => bail!("a schema has no field of wire type {other}"),
        };
        let content = message.split_off(..length).context("a field is cut off")?;
        Ok(Self {
            number: tag >> 3,
            whole: &start[..start.len() - message.len()],
            content,
        })
    }
}

fn take_varint(message: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = message.try_get_u8()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("a number has no end")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(field: u8, key: &str) -> Vec<u8> {
        let value = [0x12, 0x82, 0x01].into_iter().chain([7; 130]);
        let key = [0x0a, key.len() as u8].into_iter().chain(key.bytes());
        let content: Vec<u8> = key.chain(value).collect();
        [
            &[field << 3 | 2, content.len() as u8 | 0x80, 1],
            &content[..],
        ]
        .concat()
    }

    fn cut_down(schema: Vec<u8>) -> Result<Vec<u8>> {
        let answers = Answers {
            protocol: 6,
            messages: [(schema_method(6).to_owned(), schema.into())].into(),
        };
        let kept = answers.only_for(&["used".to_owned()].into())?;
        Ok(kept.messages[schema_method(6)].to_vec())
    }

    #[test]
    fn only_resources_and_data_sources_of_other_types_are_left_out() {
        let (number, function) = (vec![0x60, 0xac, 0x02], entry(7, "other"));
        let kept = [entry(2, "used"), number, entry(3, "used"), function].concat();
        let all = [entry(2, "other"), kept.clone(), entry(3, "other")].concat();
        assert_eq!(cut_down(all.clone()).unwrap(), kept);
        assert!(cut_down(all[..all.len() - 1].to_vec()).is_err());
    }
}
