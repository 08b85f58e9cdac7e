//! `matrix`: a provisioner for each combination of accounts, regions or the like, with no var file for each.

use std::collections::BTreeMap;

use plangate_base::ids::is_name;
use serde_json::Value;

use crate::{
    source_scan::{Found, MOST_PROVISIONERS},
    syntax::Discover,
    yaml::{Fault, Numbers, Place},
};

/// One value of each of a matrix's keys, or of a single key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Combination {
    /// In the order of the keys.
    names: Vec<String>,
    /// By what follows `discover.` in an expression.
    values: BTreeMap<String, String>,
}

impl Combination {
    fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.names.extend(other.names.clone());
        both.values.extend(other.values.clone());
        both
    }

    /// `found`, as the environment that this combination makes of it.
    pub fn of(&self, found: &Found) -> Found {
        let names: Vec<&str> = (found.environment.iter().chain(&self.names))
            .map(String::as_str)
            .collect();
        Found {
            environment: (!names.is_empty()).then(|| names.join("-")),
            matrix: self.values.clone(),
            ..found.clone()
        }
    }
}

/// All that the entry at `index` of `discover` has, in the order written. With no matrix that is one, which is empty.
pub fn combinations(
    index: usize,
    entry: &Discover,
    numbers: &Numbers,
) -> Result<Vec<Combination>, Fault> {
    let matrix = Place::default().at("discover").at(index).at("matrix");
    let mut all = vec![Combination::default()];
    for key in entry.matrix.keys() {
        let place = matrix.at(key);
        let written = numbers.written(&place).unwrap_or(&Value::Null);
        check_key(key, written, entry, &place)?;
        let choices = choices(key, written, &place)?;
        if all.len() * choices.len() > MOST_PROVISIONERS {
            let message = format!("the matrix has more than {MOST_PROVISIONERS} combinations");
            return Err(fault(&place, message, "split the pipeline"));
        }
        all = all
            .iter()
            .flat_map(|so_far| choices.iter().map(|choice| so_far.and(choice)))
            .collect();
    }
    Ok(all)
}

fn fault(place: &Place, message: impl Into<String>, hint: &str) -> Fault {
    Fault {
        place: place.clone(),
        message: message.into(),
        hint: hint.to_owned(),
    }
}

fn check_key(key: &str, written: &Value, entry: &Discover, place: &Place) -> Result<(), Fault> {
    if !is_name(key) {
        let hint = "use letters, digits, `_` and `-`";
        return Err(fault(place, "this cannot be a key of a matrix", hint));
    }
    // A lone list of environments means by the word what `<+discover.environment>` does.
    let is_the_environment =
        entry.matrix.len() == 1 && written.is_array() && entry.environments.is_none();
    if ["folder", "id"].contains(&key) || key == "environment" && !is_the_environment {
        let message = format!("`<+discover.{key}>` already has a meaning");
        return Err(fault(place, message, "give this key another name"));
    }
    Ok(())
}

/// The values of one key.
fn choices(key: &str, written: &Value, place: &Place) -> Result<Vec<Combination>, Fault> {
    let choices: Vec<Combination> = match written {
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| {
                let place = place.at(index);
                choice(key, &text(item, &place)?, item, &place)
            })
            .collect::<Result<_, _>>()?,
        Value::Object(entries) => (entries.iter())
            .map(|(name, value)| choice(key, name, value, &place.at(name)))
            .collect::<Result<_, _>>()?,
        _ => Vec::new(),
    };
    if choices.is_empty() {
        return Err(fault(
            place,
            format!("`{key}` has no list or map of values"),
            "write it like [eu-west-1, us-east-1], or {payments: \"111122223333\"}",
        ));
    }
    Ok(choices)
}

/// `value` is text, or a map of texts.
fn choice(key: &str, name: &str, value: &Value, place: &Place) -> Result<Combination, Fault> {
    if !name.chars().any(char::is_alphanumeric) {
        return Err(fault(
            place,
            "this cannot name an environment",
            "write a map, whose keys are the names",
        ));
    }
    let mut values = BTreeMap::from([(format!("{key}.name"), name.to_owned())]);
    if let Value::Object(fields) = value {
        values.insert(key.to_owned(), name.to_owned());
        for (field, value) in fields {
            values.insert(format!("{key}.{field}"), text(value, &place.at(field))?);
        }
    } else {
        values.insert(key.to_owned(), text(value, place)?);
    }
    Ok(Combination {
        names: vec![name.to_owned()],
        values,
    })
}

fn text(value: &Value, place: &Place) -> Result<String, Fault> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(fault(
            place,
            "a value in a matrix is text",
            "for several settings, write a map of maps: {payments: {id: \"111122223333\", size: large}}",
        )),
    }
}
