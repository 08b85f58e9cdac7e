//! A pipeline's variables: their declarations, and the values that a run gives.

use std::{collections::BTreeMap, fmt};

use plangate_base::{
    Code, Failure,
    text::{list, suggest},
};
use plangate_expression::as_text;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    String,
    Number,
    #[serde(alias = "bool")]
    Boolean,
    List,
    Map,
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Type {
    pub fn of(value: &Value) -> Option<Self> {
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
pub struct Variable {
    pub default: Option<Value>,
    pub allowed: Vec<Value>,
    pub kind: Option<Type>,
    pub pattern: Option<String>,
    /// The default is the only value, and may hold expressions.
    #[serde(default)]
    pub computed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// It must match the whole text.
pub fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

impl Variable {
    /// Command lines carry only text, so text is read as JSON for a variable of another type.
    pub fn accept(&self, given: &Value) -> Result<Value, String> {
        if self.computed {
            return Err("is fixed by the pipeline".to_owned());
        }
        let fails = |pattern: &&String| {
            compile(pattern).is_ok_and(|regex| !regex.is_match(&as_text(given)))
        };
        if let Some(pattern) = self.pattern.as_ref().filter(fails) {
            return Err(format!("must match {pattern}"));
        }
        if !self.allowed.is_empty() {
            let found = self
                .allowed
                .iter()
                .find(|allowed| as_text(allowed) == as_text(given));
            return found.cloned().ok_or_else(|| {
                format!("must be one of: {}", list(self.allowed.iter().map(as_text)))
            });
        }
        let Some(kind) = self.kind.filter(|_| !given.is_null()) else {
            return Ok(given.clone());
        };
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
        Err(format!("must be a {kind}, written as JSON"))
    }
}

/// Declarations: of a pipeline's variables, or of an approval's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables(pub BTreeMap<String, Variable>);

impl Variables {
    pub fn defaults(&self) -> impl Iterator<Item = (String, Value)> {
        self.0
            .iter()
            .filter_map(|(name, variable)| Some((name.clone(), variable.default.clone()?)))
    }

    pub fn is_computed(&self) -> bool {
        self.0.values().any(|variable| variable.computed)
    }

    /// Whether a value is required, and this one is at most spaces.
    pub fn is_left_blank(&self, name: &str, value: &Value) -> bool {
        let is_required =
            |variable: &Variable| variable.default.is_none() && variable.allowed.is_empty();
        self.0.get(name).is_some_and(is_required) && as_text(value).trim().is_empty()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// A value for each, from `given` or its default. The error has a line for each that is wrong,
    /// and `what` and `flag` are for its words.
    pub fn values(
        &self,
        given: &BTreeMap<String, Value>,
        what: &str,
        flag: &str,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let refuse =
            |message: String, hint: String| Failure::new(Code::InvalidVariable, message, hint);
        if let Some(name) = given.keys().find(|name| !self.0.contains_key(*name)) {
            return Err(refuse(
                format!("there is no {what} `{name}`"),
                suggest(name, &format!("{what}s"), self.0.keys()),
            ));
        }
        let (mut values, mut problems, mut flags) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name, variable) in &self.0 {
            let value = match given.get(name) {
                Some(value) => variable.accept(value),
                None => (variable.default.clone())
                    .ok_or_else(|| "has no default, and was given no value".to_owned()),
            };
            match value {
                Ok(value) => _ = values.insert(name.clone(), value),
                Err(reason) => {
                    problems.push(format!("{what} `{name}` {reason}"));
                    flags.push(format!("{flag} {name}=VALUE"));
                }
            }
        }
        if problems.is_empty() {
            return Ok(values);
        }
        Err(refuse(
            problems.join("\n"),
            format!("pass {}", flags.join(" ")),
        ))
    }
}
