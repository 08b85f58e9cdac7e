//! Reads the declarations of a pipeline's variables, and of an approval's inputs.

use std::collections::BTreeMap;

use plangate_base::{Failure, ids::is_name, text::suggest};
use plangate_expression::as_text;
use plangate_spec::variables::{Type, Variable, Variables, compile};
use serde::Deserialize;
use serde_json::Value;

use super::scope::{Binding, Scope};
use crate::yaml::Place;

const KEYS: [&str; 6] = [
    "default",
    "allowed",
    "pattern",
    "type",
    "description",
    "value",
];

fn variable(declaration: &Value, place: &Place, scope: &Scope<'_>) -> Variable {
    let keys = match declaration {
        Value::Object(keys) => keys,
        Value::Null => return Variable::default(),
        short => {
            return Variable {
                default: Some(short.clone()),
                kind: Type::of(short),
                ..Variable::default()
            };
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
        if keys
            .keys()
            .any(|key| key != "value" && key != "description")
        {
            scope.fault(
                place,
                "a variable with `value` is fixed, and takes only `description`",
                "use `default` instead",
            );
        }
        return Variable {
            default: Some(value.clone()),
            computed: true,
            ..Variable::default()
        };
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
    let mut variable = Variable {
        allowed,
        kind,
        pattern,
        description: keys
            .get("description")
            .filter(|text| !text.is_null())
            .map(as_text),
        ..Variable::default()
    };
    variable.default = default.map(|default| {
        variable.accept(&default).unwrap_or_else(|reason| {
            scope.fault(
                &place.at("default"),
                format!("the default {reason}"),
                "correct the default",
            );
            default
        })
    });
    variable
}

pub(super) fn read<'a>(
    written: impl IntoIterator<Item = (&'a String, &'a Value)>,
    place: &Place,
    scope: &Scope<'_>,
) -> Variables {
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
        // `+4412345` is a telephone number, unless the file says that it is a number.
        let declaration = match scope.numbers.odd(&place) {
            Some(as_text) if declaration["type"] != "number" => as_text.clone(),
            _ => scope.numbers.restore(&place, declaration),
        };
        (name.clone(), variable(&declaration, &place, scope))
    };
    Variables(written.into_iter().map(read).collect())
}

/// Values to check the file with.
pub(super) fn samples(variables: Variables) -> BTreeMap<String, Binding> {
    let sample = |(name, variable): (String, Variable)| {
        let (free, computed) = (variable.allowed.is_empty(), variable.computed);
        let binding = match variable.default.or(variable.allowed.into_iter().next()) {
            Some(value) => Binding {
                guess: value == "",
                value,
                free,
                computed,
            },
            None => Binding {
                value: name.clone().into(),
                guess: true,
                free,
                computed,
            },
        };
        (name, binding)
    };
    variables.0.into_iter().map(sample).collect()
}

/// Values for what holds in every run: each that a run can give is [`ANY`](super::ANY).
pub(super) fn unknown(variables: Variables) -> BTreeMap<String, Binding> {
    let bind = |(name, variable): (String, Variable)| {
        let computed = variable.computed;
        let value = variable
            .default
            .filter(|_| computed)
            .unwrap_or(super::ANY.into());
        (
            name,
            Binding {
                value,
                guess: !computed,
                free: false,
                computed,
            },
        )
    };
    variables.0.into_iter().map(bind).collect()
}

pub(super) fn with(
    variables: Variables,
    given: &BTreeMap<String, Value>,
) -> Result<BTreeMap<String, Binding>, Failure> {
    let bind = |(name, value): (String, Value)| {
        let Variable {
            allowed, computed, ..
        } = &variables.0[&name];
        (
            name,
            Binding {
                value,
                guess: false,
                free: allowed.is_empty(),
                computed: *computed,
            },
        )
    };
    Ok(variables
        .values(given, "variable", "--var")?
        .into_iter()
        .map(bind)
        .collect())
}
