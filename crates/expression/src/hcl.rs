//! Expressions inside a var file or a backend's settings, in HCL or JSON. Each value is written as
//! a literal that suits where it stands, so it can neither end its string nor start a template.

use plangate_base::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    names::{Names, Syntax},
    operation::as_text,
    parse,
    tree::{Expression, Secrets},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// Each value, with the text before it.
    slots: Vec<(String, Within, Expression)>,
    end: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Within {
    Code,
    Quotes,
    Heredoc(String),
}

/// An HCL body cannot start with a brace.
pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// The inside of a string that HCL and JSON read alike.
fn escape(text: &str) -> String {
    let one = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() || "$%{".contains(character) => {
            format!("\\u{:04x}", character as u32)
        }
        _ => character.to_string(),
    };
    text.chars().map(one).collect()
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => format!("\"{}\"", escape(text)),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(literal).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, entry)| format!("\"{}\": {}", escape(key), literal(entry)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Moves `stack` past the token that `rest` starts with, and returns the token's length.
fn scan(rest: &str, stack: &mut Vec<Within>, json: bool) -> usize {
    let first = rest.chars().next().map_or(0, char::len_utf8);
    let line = |from: usize| rest[from..].split('\n').next().unwrap_or_default();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| rest.starts_with(prefix));
    match stack.last().unwrap_or(&Within::Code) {
        Within::Code if starts(&["#", "//"]) => return line(0).len(),
        Within::Code if starts(&["/*"]) => {
            return rest[2..].find("*/").map_or(rest.len(), |end| end + 4);
        }
        Within::Code if starts(&["<<"]) && !line(0).contains("<+") => {
            stack.push(Within::Heredoc(
                line(2).trim_start_matches('-').trim().to_owned(),
            ));
            return line(0).len();
        }
        Within::Code if starts(&["\""]) => stack.push(Within::Quotes),
        Within::Code if starts(&["{"]) => stack.push(Within::Code),
        Within::Code if starts(&["}"]) => _ = stack.pop(),
        Within::Code => {}
        Within::Quotes if starts(&["\\"]) => {
            return 1 + rest[1..].chars().next().map_or(0, char::len_utf8);
        }
        Within::Quotes if starts(&["\""]) => _ = stack.pop(),
        Within::Heredoc(delimiter) if starts(&["\n"]) && line(1).trim() == delimiter => {
            _ = stack.pop()
        }
        _ if starts(&["$${", "%%{"]) => return 3,
        _ if starts(&["${", "%{"]) && !json => {
            stack.push(Within::Code);
            return 2;
        }
        _ => {}
    }
    first
}

impl Template {
    pub fn parse(text: &str, names: &dyn Names) -> Result<Self, Syntax> {
        let (mut slots, mut before, mut stack, mut rest) =
            (Vec::new(), String::new(), Vec::new(), text);
        let json = is_json(text);
        while !rest.is_empty() {
            if rest.starts_with("<+") {
                let (expression, after) = parse::take(rest, names)?;
                slots.push((
                    std::mem::take(&mut before),
                    stack.last().cloned().unwrap_or(Within::Code),
                    expression,
                ));
                rest = after;
            } else {
                let (token, after) = rest.split_at(scan(rest, &mut stack, json));
                before.push_str(token);
                rest = after;
            }
        }
        Ok(Self { slots, end: before })
    }

    /// One value, and no text of its own.
    pub fn of(value: Expression) -> Self {
        Self {
            slots: vec![(String::new(), Within::Code, value)],
            end: String::new(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.slots.iter().map(|(.., expression)| expression)
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expression> {
        self.slots.iter_mut().map(|(.., expression)| expression)
    }

    pub fn render(&self, secrets: &Secrets) -> Result<String, Failure> {
        let mut text = String::new();
        for (before, within, expression) in &self.slots {
            let value = expression.value(secrets)?;
            text.push_str(before);
            let written = match within {
                // Text that is a list or a map in JSON stands for that, since a command line gives only text.
                Within::Code => {
                    let parsed = value
                        .as_str()
                        .and_then(|text| serde_json::from_str::<Value>(text).ok());
                    literal(
                        &parsed
                            .filter(|parsed| parsed.is_array() || parsed.is_object())
                            .unwrap_or(value),
                    )
                }
                Within::Quotes => escape(&as_text(&value)),
                Within::Heredoc(_) => {
                    // The author's own `$` would escape the interpolation.
                    let kept = text.trim_end_matches('$').len();
                    format!(
                        "${{\"{}\"}}",
                        escape(&(text.split_off(kept) + &as_text(&value)))
                    )
                }
            };
            text.push_str(&written);
        }
        Ok(text + &self.end)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rendered(text: &str, value: Value) -> String {
        let template = Template::parse(
            &text.replace('V', "<+pipeline.variables.v>"),
            &json!({"v": value}),
        );
        template.unwrap().render(&Secrets::new()).unwrap()
    }

    #[test]
    fn a_value_is_a_literal_wherever_it_stands() {
        let (sly, safe) = (json!("\"\n${x}"), r#"\"\u000a\u0024\u007bx}"#);
        for (text, expected) in [
            ("a = V\nb = \"x\\\"V\"", "a = \"S\"\nb = \"x\\\"S\""),
            (
                "# it\"s <+unknown>\n/* \" */ a = {b = V}",
                "# it\"s <+unknown>\n/* \" */ a = {b = \"S\"}",
            ),
            ("a = \"${V} $${V}\"", "a = \"${\"S\"} $${S}\""),
            (
                "a = <<-END\n \"V\n END\nb = V",
                "a = <<-END\n \"${\"S\"}\n END\nb = \"S\"",
            ),
            (
                "{\"a\": \"${V\", \"b\": V}",
                "{\"a\": \"${S\", \"b\": \"S\"}",
            ),
        ] {
            assert_eq!(rendered(text, sly.clone()), expected.replace('S', safe));
        }
        assert_eq!(
            rendered("a = V", json!(r#"[1, {"k": null}]"#)),
            r#"a = [1, {"k": null}]"#
        );
        assert_eq!(
            rendered("a = <<E\n$V\nE", json!(5)),
            "a = <<E\n${\"\\u00245\"}\nE"
        );
    }
}
