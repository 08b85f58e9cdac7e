//! What a formula can do with values. The methods are those of Java's strings, which are what Harness has.

use std::ops::Range;

use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Of a text that an operation makes longer.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// `a ? b : c`
    Choose,
    Or,
    And,
    Not,
    Plus,
    Index,
    Concat,
    Contains,
    EndsWith,
    Equals,
    EqualsIgnoreCase,
    IndexOf,
    IsEmpty,
    LastIndexOf,
    Length,
    Matches,
    Replace,
    ReplaceAll,
    Split,
    StartsWith,
    Substring,
    ToLowerCase,
    ToString,
    ToUpperCase,
    Trim,
}

/// Each with the numbers of arguments that it takes.
pub const METHODS: [(&str, Operation, &[usize]); 19] = [
    ("concat", Operation::Concat, &[1]),
    ("contains", Operation::Contains, &[1]),
    ("endsWith", Operation::EndsWith, &[1]),
    ("equals", Operation::Equals, &[1]),
    ("equalsIgnoreCase", Operation::EqualsIgnoreCase, &[1]),
    ("indexOf", Operation::IndexOf, &[1]),
    ("isEmpty", Operation::IsEmpty, &[0]),
    ("lastIndexOf", Operation::LastIndexOf, &[1]),
    ("length", Operation::Length, &[0]),
    ("matches", Operation::Matches, &[1]),
    ("replace", Operation::Replace, &[2]),
    ("replaceAll", Operation::ReplaceAll, &[2]),
    ("split", Operation::Split, &[1]),
    ("startsWith", Operation::StartsWith, &[1]),
    ("substring", Operation::Substring, &[1, 2]),
    ("toLowerCase", Operation::ToLowerCase, &[0]),
    ("toString", Operation::ToString, &[0]),
    ("toUpperCase", Operation::ToUpperCase, &[0]),
    ("trim", Operation::Trim, &[0]),
];

/// Why an operation has no result. It never quotes a value, which may be sensitive.
pub type Refusal = &'static str;

const TOO_LONG: Refusal = "a formula makes a text of over 1 MiB";

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn truth(value: &Value) -> Result<bool, Refusal> {
    let refusal = "a formula's condition is neither true nor false";
    as_text(value).parse().map_err(|_| refusal)
}

fn position(value: &Value) -> Result<usize, Refusal> {
    let refusal = "a formula's position is not a whole number from 0 on";
    as_text(value).parse().map_err(|_| refusal)
}

fn pattern(text: &str) -> Result<Regex, Refusal> {
    Regex::new(text).map_err(|_| "a formula's regular expression cannot be used")
}

impl Operation {
    /// For an operation that need not read all its operands: which one gives its result, now that the first is known.
    pub fn deciding_operand(self, first: &Value) -> Option<Result<usize, Refusal>> {
        let (if_true, if_false) = match self {
            Self::Choose => (1, 2),
            Self::Or => (0, 1),
            Self::And => (1, 0),
            _ => return None,
        };
        Some(truth(first).map(|holds| if holds { if_true } else { if_false }))
    }

    /// `values` are the receiver and then the arguments.
    pub fn apply(self, values: &[Value]) -> Result<Value, Refusal> {
        let texts: Vec<String> = values.iter().map(as_text).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        Ok(match (self, values, texts.as_slice()) {
            (Self::Not, [only], _) => (!truth(only)?).into(),
            (Self::Plus, [Value::Number(left), Value::Number(right)], _) => {
                let whole = left.as_i64().zip(right.as_i64());
                let sum = whole.and_then(|(left, right)| left.checked_add(right));
                sum.ok_or("a formula adds only whole numbers")?.into()
            }
            (Self::Index, [Value::Array(items), index], _) => {
                let item = items.get(position(index)?);
                item.ok_or("a formula's index is past the end of its list")?
                    .clone()
            }
            (Self::Index, [Value::Object(entries), _], [_, key]) => {
                let entry = entries.get(*key);
                entry.ok_or("a formula's key is not in its map")?.clone()
            }
            (Self::Contains, [Value::Array(items), _], [_, wanted]) => {
                items.iter().any(|item| as_text(item) == *wanted).into()
            }
            (Self::IsEmpty, [Value::Array(items)], _) => items.is_empty().into(),
            (Self::Length, [Value::Array(items)], _) => items.len().into(),
            (Self::Substring, [_, bounds @ ..], [text, ..]) => substring(text, bounds)?.into(),
            (_, _, texts) => self.apply_to_texts(texts)?,
        })
    }

    fn apply_to_texts(self, texts: &[&str]) -> Result<Value, Refusal> {
        let index = |text: &str, found: Option<usize>| match found {
            Some(start) => Value::from(text[..start].chars().count()),
            None => Value::from(-1),
        };
        Ok(match (self, texts) {
            (Self::Plus | Self::Concat, [left, right]) if left.len() + right.len() > MOST_BYTES => {
                return Err(TOO_LONG);
            }
            (Self::Plus | Self::Concat, [left, right]) => format!("{left}{right}").into(),
            (Self::Contains, [text, part]) => text.contains(part).into(),
            (Self::EndsWith, [text, end]) => text.ends_with(end).into(),
            (Self::Equals, [left, right]) => (left == right).into(),
            (Self::EqualsIgnoreCase, [left, right]) => {
                (left.to_lowercase() == right.to_lowercase()).into()
            }
            (Self::IndexOf, [text, part]) => index(text, text.find(part)),
            (Self::IsEmpty, [text]) => text.is_empty().into(),
            (Self::LastIndexOf, [text, part]) => index(text, text.rfind(part)),
            (Self::Length, [text]) => text.chars().count().into(),
            (Self::Matches, [text, wanted]) => {
                pattern(&format!("^(?:{wanted})$"))?.is_match(text).into()
            }
            (Self::Replace, [text, old, new])
                if text.matches(old).count() * new.len() > MOST_BYTES =>
            {
                return Err(TOO_LONG);
            }
            (Self::Replace, [text, old, new]) => text.replace(old, new).into(),
            (Self::ReplaceAll, [text, old, new]) => replace_all(text, &pattern(old)?, new)?.into(),
            (Self::Split, [text, separator]) => split(text, &pattern(separator)?).into(),
            (Self::StartsWith, [text, start]) => text.starts_with(start).into(),
            (Self::ToLowerCase, [text]) => text.to_lowercase().into(),
            (Self::ToString, [text]) => (*text).into(),
            (Self::ToUpperCase, [text]) => text.to_uppercase().into(),
            (Self::Trim, [text]) => text.trim_matches(|letter| letter <= ' ').into(),
            _ => return Err("a formula takes an item of what is neither a list nor a map"),
        })
    }
}

fn substring(text: &str, bounds: &[Value]) -> Result<String, Refusal> {
    let letters: Vec<char> = text.chars().collect();
    let start = bounds.first().map_or(Ok(0), position)?;
    let end = bounds.get(1).map_or(Ok(letters.len()), position)?;
    let part = letters.get(start..end);
    Ok(part
        .ok_or("`substring` reaches outside its text")?
        .iter()
        .collect())
}

/// Each match with its range. Java, unlike the library, also finds an empty match right after another.
fn matches<'a>(
    pattern: &Regex,
    text: &'a str,
) -> impl Iterator<Item = (Range<usize>, Captures<'a>)> {
    let mut start = Some(0);
    std::iter::from_fn(move || {
        let groups = pattern.captures_at(text, start?)?;
        let range = groups.get(0)?.range();
        start = match range.is_empty() {
            true => text[range.end..]
                .chars()
                .next()
                .map(|next| range.end + next.len_utf8()),
            false => Some(range.end),
        };
        Some((range, groups))
    })
}

/// In `new`, `$1` is a group, and a backslash makes the next character plain.
fn replace_all(text: &str, old: &Regex, new: &str) -> Result<String, Refusal> {
    let unusable = "`replaceAll` has a `$` that names no group, or a backslash at its end";
    let (mut replaced, mut done) = (String::new(), 0);
    for (range, groups) in matches(old, text) {
        replaced.push_str(&text[done..range.start]);
        done = range.end;
        let mut letters = new.chars();
        while let Some(letter) = letters.next() {
            match letter {
                '\\' => replaced.push(letters.next().ok_or(unusable)?),
                '$' => {
                    let number = letters.next().and_then(|digit| digit.to_digit(10));
                    let number = number.map(|number| number as usize);
                    let number = number
                        .filter(|number| *number < groups.len())
                        .ok_or(unusable)?;
                    replaced.push_str(groups.get(number).map_or("", |group| group.as_str()));
                }
                _ => replaced.push(letter),
            }
            if replaced.len() > MOST_BYTES {
                return Err(TOO_LONG);
            }
        }
    }
    Ok(replaced + &text[done..])
}

/// As in Java, empty pieces at the end are dropped, and so is one before a separator of no width at the start.
fn split<'a>(text: &'a str, separator: &Regex) -> Vec<&'a str> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (range, _) in matches(separator, text).filter(|(range, _)| range.end > 0) {
        pieces.push(&text[done..range.start]);
        done = range.end;
    }
    if pieces.is_empty() {
        return vec![text];
    }
    pieces.push(&text[done..]);
    while pieces.pop_if(|last| last.is_empty()).is_some() {}
    pieces
}
