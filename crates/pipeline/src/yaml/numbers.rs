//! Decimals as they are written. YAML reads the version `1.10` as the number 1.1.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

use super::{Place, options, read};

/// A document's values, with the digits of each decimal kept.
pub struct Numbers(Value);

impl Numbers {
    /// The first reading finds the decimals, and the second takes them as text.
    pub fn of(text: &str) -> Self {
        let shape: Value = read(text).unwrap_or_default();
        let spelt =
            serde_saphyr::with_deserializer_from_str_with_options(text, options(), |document| {
                Spelt(&shape).deserialize(document)
            });
        Self(spelt.unwrap_or_default())
    }

    pub fn document(&self) -> &Value {
        &self.0
    }

    /// `value`, which was read at `place`, with its decimals as they are written there.
    pub fn restore(&self, place: &Place, value: &Value) -> Value {
        let found = place.0.iter().try_fold(&self.0, |outer, key| match outer {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            other => other.get(key),
        });
        found.unwrap_or(value).clone()
    }
}

struct Spelt<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for Spelt<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Number(number) if number.is_f64() => Ok(String::deserialize(deserializer)?
                .parse::<Number>()
                .unwrap_or(number.clone())
                .into()),
            Value::Array(_) | Value::Object(_) => deserializer.deserialize_any(self),
            other => IgnoredAny::deserialize(deserializer).map(|_| other.clone()),
        }
    }
}

impl<'de> Visitor<'de> for Spelt<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut read = Vec::new();
        while let Some(item) = items.next_element_seed(Spelt(&self.0[read.len()]))? {
            read.push(item);
        }
        Ok(read.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut read = serde_json::Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let entry = entries.next_value_seed(Spelt(&self.0[&key]))?;
            read.insert(key, entry);
        }
        Ok(read.into())
    }
}
