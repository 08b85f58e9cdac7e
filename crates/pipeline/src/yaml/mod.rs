//! Reads YAML files, and says where in them a problem lies.

mod numbers;
pub(crate) mod tree;

use std::{borrow::Cow, fmt, marker::PhantomData};

use plangate_base::text::{shorten, suggest};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_saphyr::{Error, Location, MessageFormatter, Spanned, UserMessageFormatter};

pub use self::numbers::Numbers;
/// The largest file, in bytes.
pub const SIZE_LIMIT: usize = 1 << 20;
const DEEPEST: usize = 64;
/// With each alias counted as what it stands for.
const MOST_VALUES: usize = 250_000;

/// The way from the top of a document to one of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Vec<String>);

impl Place {
    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub fn at(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub line: u64,
    pub column: u64,
    /// The top, for a file that could not be read.
    pub place: Place,
    pub message: String,
    pub hint: String,
}

/// A problem whose line is not yet looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub place: Place,
    pub message: String,
    pub hint: String,
}

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    if text.len() > SIZE_LIMIT {
        let (message, hint) = (
            "the file is larger than 1 MiB".to_owned(),
            "split it in two".to_owned(),
        );
        return Err(Problem {
            line: 1,
            column: 1,
            place: Place::default(),
            message,
            hint,
        });
    }
    serde_saphyr::from_str_with_options(without_empty_ending(text), options())
        .map_err(|error| explain(&error, text))
}

/// A `---` with nothing after it begins a second document, which is empty.
fn without_empty_ending(text: &str) -> &str {
    let (mut end, mut start) = (text.len(), text.len());
    for line in text.split_inclusive('\n').rev() {
        start -= line.len();
        match line.split('#').next().unwrap_or_default().trim_end() {
            "---" => end = start,
            "" | "..." => {}
            _ => break,
        }
    }
    &text[..end]
}

/// For a key that may stand with nothing under it.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// One text, or a list of them.
#[derive(Clone, Debug, Default)]
pub struct OneOrMore(pub Vec<String>);

impl JsonSchema for OneOrMore {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMore".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]})
    }
}

impl<'de> Deserialize<'de> for OneOrMore {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for OneOrMore {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text or a list of texts")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    /// `true` and `false` are commands too.
    fn visit_bool<E>(self, word: bool) -> Result<Self, E> {
        Ok(Self(vec![word.to_string()]))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![text.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push(item);
        }
        Ok(self)
    }
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // `no` is a country and 012345678901 is an account.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            // One anchor for a hundred stages is honest use.
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// A map of `T`'s keys, or text that is short for one.
#[derive(Clone, Debug)]
pub struct TextOr<T>(pub T);

impl<T: JsonSchema> JsonSchema for TextOr<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("TextOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("text or a map")
            }

            fn visit_str<E>(self, text: &str) -> Result<T, E> {
                Ok(text.to_owned().into())
            }

            fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(entries))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

fn explain(error: &Error, text: &str) -> Problem {
    let (line, column) = error
        .location()
        .map_or((1, 1), |location| (location.line(), location.column()));
    let (message, hint) = match error.original_error() {
        Error::SerdeUnknownField {
            field, expected, ..
        } => (
            format!("unknown key `{field}`"),
            suggest(field, "keys here", expected),
        ),
        Error::SerdeMissingField { field, .. } => {
            (format!("`{field}` is missing"), format!("add `{field}:`"))
        }
        Error::InvalidScalar { ty, .. } => {
            let wanted = match *ty {
                "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0 on",
                "i8" | "i16" | "i32" | "i64" => "a whole number",
                "f32" | "f64" | "floating point" => "a number",
                "bool" | "boolean" => "true or false",
                other => other,
            };
            let line = text
                .lines()
                .nth(line.max(1) as usize - 1)
                .unwrap_or_default();
            let rest: String = line.chars().skip(column.max(1) as usize - 1).collect();
            let written = rest.split([',', '}', ']', '#']).next().unwrap_or_default();
            (
                format!(
                    "this takes {wanted}, and `{}` is not that",
                    shorten(written.trim(), 40)
                ),
                match written.starts_with(['"', '\'']) {
                    true => "quotes make it text: remove them".to_owned(),
                    false => "correct the value".to_owned(),
                },
            )
        }
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => (
            format!(
                "the file nests deeper than {DEEPEST}, or with its aliases holds over {MOST_VALUES} values or 64 MiB"
            ),
            "look for aliases of aliases, or split the file".to_owned(),
        ),
        other => (
            UserMessageFormatter.format_message(other).into_owned(),
            "check the indentation, quotes and shape of the value here".to_owned(),
        ),
    };
    // What a copy from a web page or a chat leaves behind cannot be seen in an editor.
    let before = || text.lines().take(line as usize);
    let hint = match before().position(|line| {
        line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}')
    }) {
        Some(index) => format!(
            "line {} has a no-break space where YAML needs a plain one",
            index + 1
        ),
        None if before().any(|line| line.starts_with("```")) => {
            "remove the Markdown fence".to_owned()
        }
        None if text.trim().is_empty() => "the file is empty".to_owned(),
        None => hint,
    };
    Problem {
        line: line.max(1),
        column: column.max(1),
        place: Place::default(),
        message,
        hint,
    }
}

/// Gives each fault its line in `text`, and puts them in the file's order.
pub fn locate(text: &str, faults: Vec<Fault>) -> Vec<Problem> {
    let positions = Positions::of(text);
    in_order(
        faults
            .into_iter()
            .map(|fault| positions.locate(fault))
            .collect(),
    )
}

/// Where in a document each of its values is.
pub struct Positions(Outline);

impl Positions {
    pub fn of(text: &str) -> Self {
        Self(read(text).unwrap_or_default())
    }

    /// The line and column of the deepest part of the way that exists.
    pub fn find(&self, keys: &[String]) -> (u64, u64) {
        self.0
            .find(keys)
            .map_or((1, 1), |at| (at.line(), at.column()))
    }

    pub fn locate(
        &self,
        Fault {
            place,
            message,
            hint,
        }: Fault,
    ) -> Problem {
        let (line, column) = self.find(place.keys());
        Problem {
            line,
            column,
            place,
            message,
            hint,
        }
    }
}

/// By line, with none twice.
pub fn in_order(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort_by_key(|problem| (problem.line, problem.column));
    problems.dedup_by(|one, other| (one.line, &one.message) == (other.line, &other.message));
    problems
}

/// The keys and indexes of a document, each with its position.
#[derive(Default)]
struct Outline(std::collections::BTreeMap<String, (Location, Outline)>);

impl Outline {
    /// The position of the deepest part of `path` that exists.
    fn find(&self, path: &[String]) -> Option<Location> {
        let (first, rest) = path.split_first()?;
        let (location, inner) = self.0.get(first)?;
        inner.find(rest).or(Some(*location))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! leaves {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("YAML")
    }

    leaves!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0
                .insert(self.0.len().to_string(), (item.referenced, item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.0.entry(key.value).or_insert((key.referenced, inner));
        }
        Ok(self)
    }
}
