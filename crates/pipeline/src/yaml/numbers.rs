//! Numbers as they are written. YAML reads the version `1.10` as the number 1.1, and the commit `1234e56` as a huge one.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

use super::{Place, options, read, without_empty_ending};

/// A document's values, with the digits of each decimal kept.
pub struct Numbers {
    as_numbers: Value,
    /// The same, with text in the place of each number that is not written in plain digits.
    as_text: Value,
}

fn find<'a>(document: &'a Value, place: &Place) -> Option<&'a Value> {
    place.0.iter().try_fold(document, |outer, key| match outer {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        other => other.get(key),
    })
}

impl Numbers {
    /// The first reading finds the numbers, and the others take them as text.
    pub fn of(text: &str) -> Self {
        let shape: Value = read(text).unwrap_or_default();
        let spelt = |odd_as_text: bool| {
            let seed = Spelt {
                shape: &shape,
                odd_as_text,
            };
            serde_saphyr::with_deserializer_from_str_with_options(
                without_empty_ending(text),
                options(),
                |document| seed.deserialize(document),
            )
            .unwrap_or_default()
        };
        Self {
            as_numbers: spelt(false),
            as_text: spelt(true),
        }
    }

    /// No digit of it is lost: a number that is not written plainly is text.
    pub fn document(&self) -> &Value {
        &self.as_text
    }

    /// What is written at `place`, as [`Self::document`] has it.
    pub fn written(&self, place: &Place) -> Option<&Value> {
        find(&self.as_text, place)
    }

    /// The same, only if it holds a number that is not written plainly.
    pub fn odd(&self, place: &Place) -> Option<&Value> {
        self.written(place)
            .filter(|text| find(&self.as_numbers, place) != Some(text))
    }

    /// `value`, which was read at `place`, with its decimals as they are written there.
    pub fn restore(&self, place: &Place, value: &Value) -> Value {
        find(&self.as_numbers, place).unwrap_or(value).clone()
    }
}

#[derive(Clone, Copy)]
struct Spelt<'a> {
    shape: &'a Value,
    odd_as_text: bool,
}

impl<'de> DeserializeSeed<'de> for Spelt<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.shape {
            Value::Number(number) => {
                let text = String::deserialize(deserializer)?;
                let exact = text.parse::<Number>().ok();
                let is_plain = exact.as_ref().is_some_and(|exact| exact.as_str() == text)
                    && !text.contains(['e', 'E']);
                Ok(if self.odd_as_text && !is_plain {
                    text.into()
                } else {
                    exact.unwrap_or(number.clone()).into()
                })
            }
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
        while let Some(item) = items.next_element_seed(Spelt {
            shape: &self.shape[read.len()],
            ..self
        })? {
            read.push(item);
        }
        Ok(read.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut read = serde_json::Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let entry = entries.next_value_seed(Spelt {
                shape: &self.shape[&key],
                ..self
            })?;
            read.insert(key, entry);
        }
        Ok(read.into())
    }
}
