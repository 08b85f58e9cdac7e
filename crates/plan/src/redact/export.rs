//! A plan as the engine prints it, less what is sensitive.

use plangate_mask::{MASK, Redactor};
use serde_json::{Value, json};

use super::sensitive::{COPYING_TYPE, Sensitive, mask_copy};

/// Takes the sensitive values out of `show -json`, by the engine's masks and by value.
pub fn mask_plan(plan: &mut Value, sensitive: &Sensitive) {
    let declared = plan
        .pointer("/configuration/root_module/variables")
        .and_then(Value::as_object);
    let secret = declared
        .into_iter()
        .flatten()
        .filter(|(_, variable)| variable["sensitive"] == true);
    for name in secret.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        if let Some(value) = plan.pointer_mut(&format!("/variables/{name}/value")) {
            *value = MASK.into();
        }
    }
    walk(plan, &sensitive.redactor(), &sensitive.declared_redactor());
}

/// Leaves in `show -json` only what changes, for a state that must not be stored in the clear.
pub fn remove_state(plan: &mut Value) {
    if let Some(parts) = plan.as_object_mut() {
        parts.retain(|name, _| name != "prior_state" && name != "planned_values");
    }
    let changes_something = |resource: &Value| {
        resource["change"]["actions"] != json!(["no-op"])
            || !resource["previous_address"].is_null()
            || !resource["change"]["importing"].is_null()
    };
    if let Some(Value::Array(resources)) = plan.get_mut("resource_changes") {
        resources.retain(changes_something);
    }
}

/// The same as [`mask_plan`] for the text of `show`. The engine does not know that `sensitive_outputs` makes all outputs sensitive.
pub fn mask_text(text: &str, sensitive: &Sensitive, sensitive_outputs: bool) -> String {
    const OUTPUTS: &str = "\nChanges to Outputs:\n";
    let redactor = sensitive.strict_redactor();
    match text.split_once(OUTPUTS).filter(|_| sensitive_outputs) {
        Some((resources, _)) => format!("{}{OUTPUTS}  {MASK}\n", redactor.redact(resources)),
        None => redactor.redact(text),
    }
}

fn walk(value: &mut Value, values: &Redactor, keys: &Redactor) {
    const MASKED_BY: [(&str, &str); 6] = [
        ("before", "before_sensitive"),
        ("after", "after_sensitive"),
        ("values", "sensitive_values"),
        ("value", "sensitive"),
        ("default", "sensitive"),
        ("expression", "sensitive"),
    ];
    const ADDRESS_PARTS: [&str; 6] = [
        "address",
        "previous_address",
        "module_address",
        "type",
        "name",
        "index",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, values, keys)),
        Value::Object(entries) => {
            if entries.get("type").is_some_and(|kind| kind == COPYING_TYPE) {
                entries
                    .get_mut("sensitive_values")
                    .into_iter()
                    .for_each(mask_copy);
                for name in ["before_sensitive", "after_sensitive"] {
                    entries
                        .get_mut("change")
                        .and_then(|change| change.get_mut(name))
                        .into_iter()
                        .for_each(mask_copy);
                }
            }
            for (name, mask) in MASKED_BY {
                if let (Some(mask), Some(value)) =
                    (entries.get(mask).cloned(), entries.get_mut(name))
                {
                    cover(value, &mask);
                }
            }
            let is_resource = ["address", "mode", "type"]
                .iter()
                .all(|key| entries.contains_key(*key));
            for (key, entry) in entries.iter_mut() {
                if !(is_resource && ADDRESS_PARTS.contains(&key.as_str())) {
                    walk(entry, values, keys);
                }
            }
            if entries.keys().any(|key| keys.finds(key)) {
                *entries = std::mem::take(entries)
                    .into_iter()
                    .map(|(key, entry)| (keys.redact(&key), entry))
                    .collect();
            }
        }
        Value::String(text) if values.finds(text) => *text = values.redact(text),
        Value::Number(number) if values.finds(number.as_str()) => *value = MASK.into(),
        _ => {}
    }
}

fn cover(value: &mut Value, mask: &Value) {
    match value {
        Value::Null => {}
        _ if *mask == true => *value = MASK.into(),
        Value::Array(items) if mask.is_array() => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| cover(item, &mask[index]));
        }
        Value::Object(entries) if mask.is_object() => {
            entries
                .iter_mut()
                .for_each(|(key, entry)| cover(entry, &mask[key]));
        }
        _ => {}
    }
}
