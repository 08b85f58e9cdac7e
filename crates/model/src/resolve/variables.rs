//! A pipeline's variables: their declarations, and the values that a run gives.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::scope::{Binding, Scope};
use crate::{
    Code, Failure,
    expression::as_text,
    ids::is_name,
    pipeline::Pipeline,
    text::{list, suggest},
    yaml::Place,
};

const KEYS: [&str; 4] = ["default", "allowed", "type", "description"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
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

#[derive(Default)]
struct Variable {
    default: Option<Value>,
    allowed: Vec<Value>,
    kind: Option<Type>,
}

impl Variable {
    fn read(declaration: &Value, place: &Place, scope: &Scope<'_>) -> Self {
        let keys = match declaration {
            Value::Object(keys) => keys,
            Value::Null => return Self::default(),
            short => {
                return Self { default: Some(short.clone()), allowed: Vec::new(), kind: Type::of(short) };
            }
        };
        for key in keys.keys().filter(|key| !KEYS.contains(&key.as_str())) {
            let hint = format!(
                "{} (a default that is a map goes under `default:`)",
                suggest(key, "keys here", KEYS)
            );
            scope.fault(&place.at(key), format!("unknown key `{key}`"), hint);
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
        let mut variable = Self { default: None, allowed, kind };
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

pub struct Variables(BTreeMap<String, Variable>);

impl Variables {
    pub fn read(pipeline: &Pipeline, scope: &Scope<'_>) -> Self {
        let read = |(name, declaration): (&String, &Value)| {
            let place = Place::default().at("variables").at(name);
            if !is_name(name) {
                scope.fault(
                    &place,
                    format!("{name:?} is not a valid variable name"),
                    "use letters, digits, `_` and `-`",
                );
            }
            if declaration.to_string().contains("<+") {
                let hint = "a variable's value is plain data; write the expression where the value is used";
                scope.fault(&place, "a variable cannot hold an expression", hint);
            }
            (name.clone(), Variable::read(declaration, &place, scope))
        };
        Self(pipeline.variables.iter().map(read).collect())
    }

    /// Values to check the file with.
    pub fn samples(self) -> BTreeMap<String, Binding> {
        let sample = |(name, variable): (String, Variable)| {
            let binding = match variable.default.or(variable.allowed.into_iter().next()) {
                Some(value) => Binding { guess: value == "", value },
                None => Binding { value: name.clone().into(), guess: true },
            };
            (name, binding)
        };
        self.0.into_iter().map(sample).collect()
    }

    pub fn with(self, given: &BTreeMap<String, Value>) -> Result<BTreeMap<String, Binding>, Failure> {
        let refuse = |message: String, hint: String| Failure::new(Code::InvalidVariable, message, hint);
        if let Some(name) = given.keys().find(|name| !self.0.contains_key(*name)) {
            return Err(refuse(
                format!("the pipeline has no variable `{name}`"),
                suggest(name, "variables", self.0.keys()),
            ));
        }
        let bind = |(name, variable): (String, Variable)| {
            let value = match given.get(&name) {
                Some(value) => variable.accept(value),
                None => {
                    variable.default.ok_or_else(|| "has no default, and the run gave no value".to_owned())
                }
            };
            let value = value.map_err(|reason| {
                refuse(format!("variable `{name}` {reason}"), format!("pass --var {name}=VALUE"))
            })?;
            Ok((name, Binding { value, guess: false }))
        };
        self.0.into_iter().map(bind).collect()
    }
}
