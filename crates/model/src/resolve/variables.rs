//! A pipeline's variables: their declarations, and the values that a run gives.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::{Binding, Scope};
use crate::{
    Code, Failure,
    expression::as_text,
    ids::is_name,
    text::{list, suggest},
    yaml::Place,
};

const KEYS: [&str; 6] = ["default", "allowed", "pattern", "type", "description", "value"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    String,
    Number,
    #[serde(alias = "bool")]
    Boolean,
    List,
    Map,
}

impl Type {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Bool(_) => Some(Self::Boolean),
            Value::Number(_) => Some(Self::Number),
            Value::String(_) => Some(Self::String),
            Value::Array(_) => Some(Self::List),
            Value::Object(_) => Some(Self::Map),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Variable {
    default: Option<Value>,
    allowed: Vec<Value>,
    kind: Option<Type>,
    pattern: Option<String>,
    /// The default is the only value, and may hold expressions.
    #[serde(default)]
    computed: bool,
}

/// It must match the whole text.
fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

impl Variable {
    fn read(declaration: &Value, place: &Place, scope: &Scope<'_>) -> Self {
        let keys = match declaration {
            Value::Object(keys) => keys,
            Value::Null => return Self::default(),
            short => {
                return Self { default: Some(short.clone()), kind: Type::of(short), ..Self::default() };
            }
        };
        for key in keys.keys().filter(|key| !KEYS.contains(&key.as_str())) {
            let hint = format!(
                "{} (a default that is a map goes under `default:`)",
                suggest(key, "keys here", KEYS)
            );
            scope.fault(&place.at(key), format!("unknown key `{key}`"), hint);
        }
        if let Some(value) = keys.get("value") {
            if keys.keys().any(|key| key != "value" && key != "description") {
                scope.fault(
                    place,
                    "a variable with `value` is fixed, and takes only `description`",
                    "use `default` instead",
                );
            }
            return Self { default: Some(value.clone()), computed: true, ..Self::default() };
        }
        let pattern = keys.get("pattern").map(as_text);
        if let Some(Err(error)) = pattern.as_deref().map(compile) {
            scope.fault(
                &place.at("pattern"),
                format!("the pattern cannot be used: {error}"),
                "look-around and back-references are not supported",
            );
        }
        let allowed = match keys.get("allowed") {
            None => Vec::new(),
            Some(Value::Array(values)) if !values.is_empty() => values.clone(),
            Some(_) => {
                scope.fault(
                    &place.at("allowed"),
                    "`allowed` must list at least one value",
                    "write `allowed: [a, b]`",
                );
                Vec::new()
            }
        };
        let stated = keys.get("type").and_then(|name| {
            let hint = "use string, number, boolean, list or map";
            Type::deserialize(name)
                .map_err(|_| scope.fault(&place.at("type"), format!("unknown type {name}"), hint))
                .ok()
        });
        let default = keys.get("default").cloned();
        let kind = stated.or_else(|| default.iter().chain(&allowed).find_map(Type::of));
        let mut variable = Self { allowed, kind, pattern, ..Self::default() };
        variable.default = default.map(|default| {
            variable.accept(&default).unwrap_or_else(|reason| {
                scope.fault(&place.at("default"), format!("the default {reason}"), "correct the default");
                default
            })
        });
        variable
    }

    /// Command lines carry only text, so text is read as JSON for a variable of another type.
    fn accept(&self, given: &Value) -> Result<Value, String> {
        if self.computed {
            return Err("is fixed by the pipeline".to_owned());
        }
        let fails = |pattern: &&String| compile(pattern).is_ok_and(|regex| !regex.is_match(&as_text(given)));
        if let Some(pattern) = self.pattern.as_ref().filter(fails) {
            return Err(format!("must match {pattern}"));
        }
        if !self.allowed.is_empty() {
            let found = self.allowed.iter().find(|allowed| as_text(allowed) == as_text(given));
            return found
                .cloned()
                .ok_or_else(|| format!("must be one of: {}", list(self.allowed.iter().map(as_text))));
        }
        let Some(kind) = self.kind.filter(|_| !given.is_null()) else { return Ok(given.clone()) };
        let value = match (kind, given) {
            (Type::String, Value::Number(_) | Value::Bool(_)) => as_text(given).into(),
            (kind, Value::String(text)) if kind != Type::String => {
                serde_json::from_str(text).unwrap_or_default()
            }
            _ => given.clone(),
        };
        if Type::of(&value) == Some(kind) {
            return Ok(value);
        }
        Err(format!("must be a {}, written as JSON", format!("{kind:?}").to_lowercase()))
    }
}

/// Declarations: of a pipeline's variables, or of an approval's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables(BTreeMap<String, Variable>);

impl Variables {
    pub(super) fn read<'a>(
        written: impl IntoIterator<Item = (&'a String, &'a Value)>,
        place: &Place,
        scope: &Scope<'_>,
    ) -> Self {
        let read = |(name, declaration): (&String, &Value)| {
            let place = place.at(name);
            if !is_name(name) {
                scope.fault(
                    &place,
                    format!("{name:?} is not a valid variable name"),
                    "use letters, digits, `_` and `-`",
                );
            }
            if declaration.get("value").is_none() && declaration.to_string().contains("<+") {
                let hint = "a default is plain data; a fixed `value` may hold expressions";
                scope.fault(&place, "a variable cannot hold an expression", hint);
            }
            (name.clone(), Variable::read(&scope.numbers.restore(&place, declaration), &place, scope))
        };
        Self(written.into_iter().map(read).collect())
    }

    /// Values to check the file with.
    pub(super) fn samples(self) -> BTreeMap<String, Binding> {
        let sample = |(name, variable): (String, Variable)| {
            let (free, computed) = (variable.allowed.is_empty(), variable.computed);
            let binding = match variable.default.or(variable.allowed.into_iter().next()) {
                Some(value) => Binding { guess: value == "", value, free, computed },
                None => Binding { value: name.clone().into(), guess: true, free, computed },
            };
            (name, binding)
        };
        self.0.into_iter().map(sample).collect()
    }

    pub(super) fn with(self, given: &BTreeMap<String, Value>) -> Result<BTreeMap<String, Binding>, Failure> {
        let bind = |(name, value): (String, Value)| {
            let Variable { allowed, computed, .. } = &self.0[&name];
            (name, Binding { value, guess: false, free: allowed.is_empty(), computed: *computed })
        };
        Ok(self.values(given, "variable", "--var")?.into_iter().map(bind).collect())
    }

    pub fn defaults(&self) -> impl Iterator<Item = (String, Value)> {
        self.0.iter().filter_map(|(name, variable)| Some((name.clone(), variable.default.clone()?)))
    }

    pub(super) fn is_computed(&self) -> bool {
        self.0.values().any(|variable| variable.computed)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// A value for each, from `given` or its default. `what` and `flag` are for the messages.
    pub fn values(
        &self,
        given: &BTreeMap<String, Value>,
        what: &str,
        flag: &str,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let refuse = |message: String, hint: String| Failure::new(Code::InvalidVariable, message, hint);
        if let Some(name) = given.keys().find(|name| !self.0.contains_key(*name)) {
            return Err(refuse(
                format!("there is no {what} `{name}`"),
                suggest(name, &format!("{what}s"), self.0.keys()),
            ));
        }
        let value = |(name, variable): (&String, &Variable)| {
            let value = match given.get(name) {
                Some(value) => variable.accept(value),
                None => variable
                    .default
                    .clone()
                    .ok_or_else(|| "has no default, and was given no value".to_owned()),
            };
            Ok((
                name.clone(),
                value.map_err(|reason| {
                    refuse(format!("{what} `{name}` {reason}"), format!("pass {flag} {name}=VALUE"))
                })?,
            ))
        };
        self.0.iter().map(value).collect()
    }
}
