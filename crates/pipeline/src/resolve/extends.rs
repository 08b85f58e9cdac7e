//! Follows `extends`, once for each provisioner however many extend it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::scope::{Chain, Scope};
use crate::yaml::Place;

/// A longer chain leaves out the provisioners that it takes nothing from, or it would cost the square of its length.
const LONGEST_WHOLE: usize = 32;
/// The keys whose maps merge entry by entry.
const MERGED: [&str; 7] = [
    "vars",
    "backend_config",
    "env",
    "plan_env",
    "apply_env",
    "hooks",
    "remote_state",
];

pub fn place_of(name: &str) -> Place {
    Place::default().at("provisioners").at(name)
}

/// `from` is where `name` is written.
pub fn chain(name: &str, mut from: Place, scope: &Scope<'_>) -> Chain {
    let provisioners = &scope.pipeline.provisioners;
    let mut chains = scope.chains.borrow_mut();
    let mut unknown: Vec<&str> = Vec::new();
    let mut seen = BTreeSet::new();
    let mut next = Some(name);
    while let Some(name) = next.filter(|name| !chains.contains_key(*name)) {
        let Some(keys) = provisioners.get(name) else {
            let hint = scope.suggest_provisioner(name, provisioners.keys());
            scope.fault(
                &from,
                format!("there is no provisioner `{name}` to extend"),
                hint,
            );
            break;
        };
        if !seen.insert(name) {
            scope.fault(
                &from,
                format!("`{name}` extends itself"),
                "remove one `extends` of the cycle",
            );
            break;
        }
        unknown.push(name);
        from = place_of(name).at("extends");
        next = keys.extends.as_deref();
    }
    let mut chain = next
        .and_then(|name| chains.get(name))
        .cloned()
        .unwrap_or_default();
    for name in unknown.into_iter().rev() {
        let mut names: Vec<String> = [name.to_owned()]
            .into_iter()
            .chain(chain.iter().cloned())
            .collect();
        if names.len() > LONGEST_WHOLE {
            let mut given = BTreeSet::new();
            names.retain(|other| adds_keys(other, &mut given, scope) || other == name);
        }
        chain = names.into();
        chains.insert(name.to_owned(), chain.clone());
    }
    chain
}

/// Adds the provisioner's keys to those that nearer ones have `given`. Returns whether any is new.
fn adds_keys<'a>(
    name: &str,
    given: &mut BTreeSet<(&'a str, Option<&'a str>)>,
    scope: &'a Scope<'_>,
) -> bool {
    let before = given.len();
    let keys = scope
        .numbers
        .written(&place_of(name))
        .and_then(Value::as_object);
    for (key, value) in keys
        .into_iter()
        .flatten()
        .filter(|(key, value)| *key != "extends" && !value.is_null())
    {
        given.insert((key, None));
        let entries = value.as_object().filter(|_| MERGED.contains(&key.as_str()));
        given.extend(
            entries
                .into_iter()
                .flatten()
                .map(|(entry, _)| (key.as_str(), Some(entry.as_str()))),
        );
    }
    given.len() > before
}
