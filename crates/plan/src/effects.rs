//! What a plan would do, in a form that tells whether another plan of the same files would do the same.
//!
//! Only what a plan changes counts. What a refresh finds elsewhere, such as a database's latest restorable time, does not.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Digest;
use serde_json::Value;

use crate::summary::{Change, PlanJson};

/// By the address of each resource, output or action that the plan changes.
pub struct Effects(BTreeMap<String, Effect>);

struct Effect {
    /// As in "is to be created".
    action: String,
    /// By path.
    values: BTreeMap<String, ValueChange>,
}

#[derive(PartialEq)]
struct ValueChange {
    before: Digest,
    after: Digest,
}

/// One way in which a plan differs from an earlier one. It holds no value.
#[derive(Debug, PartialEq)]
pub struct Difference {
    pub words: String,
    /// Set if only the new value differs, as a clock can cause: the address and path of that value.
    pub new_value_of: Option<String>,
}

impl Effects {
    pub fn of(plan: &PlanJson) -> Self {
        let mut effects = BTreeMap::new();
        for resource in &plan.resource_changes {
            if resource.effect().is_some() {
                let deposed = (resource.deposed.as_ref()).map(|key| format!(" (deposed {key})"));
                let address = format!("{}{}", resource.address, deposed.unwrap_or_default());
                effects.insert(address, Effect::of(&resource.change));
            }
        }
        for (name, change) in plan.changed_outputs() {
            effects.insert(format!("output {name}"), Effect::of(change));
        }
        for action in &plan.action_invocations {
            let trigger = action.lifecycle_action_trigger.as_ref();
            let by = trigger.map_or("", |trigger| &trigger.triggering_resource_address);
            let effect = Effect {
                action: "invoked".to_owned(),
                ..Effect::of(&action.as_change())
            };
            effects.insert(format!("{} of {by}", action.address), effect);
        }
        Self(effects)
    }

    pub fn differences_from(&self, earlier: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        let addresses: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        for address in addresses {
            let words = match (earlier.0.get(address), self.0.get(address)) {
                (Some(was), Some(is)) if was.action == is.action => {
                    found.extend(is.differences_from(was, address));
                    continue;
                }
                (Some(was), Some(is)) => {
                    format!("is now to be {}, not {}", is.action, was.action)
                }
                (Some(was), None) => format!("is no longer to be {}", was.action),
                (None, Some(is)) => format!("is now to be {} too", is.action),
                (None, None) => continue,
            };
            found.push(Difference {
                words: format!("{address} {words}"),
                new_value_of: None,
            });
        }
        found
    }
}

impl Effect {
    fn of(change: &Change) -> Self {
        let action = match (change.does("create"), change.does("delete")) {
            (true, true) => "replaced",
            (true, false) => "created",
            (false, true) => "deleted",
            _ if change.does("forget") => "forgotten",
            _ if change.does("update") => "updated",
            _ if change.importing.is_some() => "imported",
            _ => "moved",
        };
        let mut values = BTreeMap::new();
        // An object is gone after these whatever it held, so only which object it is counts.
        if matches!(action, "deleted" | "forgotten") {
            let id = &change.before["id"];
            collect(
                "id".to_owned(),
                [id, &Value::Null, &Value::Null],
                &mut values,
            );
        } else {
            let sides = [&change.before, &change.after, &change.after_unknown];
            collect(String::new(), sides, &mut values);
        }
        Self {
            action: action.to_owned(),
            values,
        }
    }

    fn differences_from(&self, earlier: &Self, address: &str) -> Vec<Difference> {
        let paths: BTreeSet<&String> = self.values.keys().chain(earlier.values.keys()).collect();
        let difference = |path: &String| {
            let place = format!("{address} {path}").trim_end().to_owned();
            let (words, is_only_new_value) = match (earlier.values.get(path), self.values.get(path))
            {
                (was, is) if was == is => return None,
                (Some(was), Some(is)) if was.before == is.before => {
                    ("is to get another value", true)
                }
                (Some(_), Some(_)) => ("has been changed meanwhile", false),
                (Some(_), None) => ("is no longer to change", false),
                (None, _) => ("is now to change too", false),
            };
            Some(Difference {
                words: format!("{place} {words}"),
                new_value_of: is_only_new_value.then_some(place),
            })
        };
        paths.into_iter().filter_map(difference).collect()
    }
}

/// Adds each value at or under `path` that changes. What the apply will compute does not depend on what is there now.
fn collect(path: String, sides: [&Value; 3], values: &mut BTreeMap<String, ValueChange>) {
    let [before, after, unknown] = sides;
    let change = |before: String, after: String| ValueChange {
        before: Digest::of(before),
        after: Digest::of(after),
    };
    if *unknown == true {
        values.insert(path, change(String::new(), String::new()));
    } else if after.is_object() && (before.is_object() || before.is_null()) {
        let objects = sides.into_iter().filter_map(Value::as_object);
        for key in BTreeSet::from_iter(objects.flat_map(|object| object.keys())) {
            let dot = if path.is_empty() { "" } else { "." };
            collect(
                format!("{path}{dot}{key}"),
                sides.map(|side| &side[key]),
                values,
            );
        }
    } else if after.is_array() && (before.is_array() || before.is_null()) {
        let lengths = sides.into_iter().filter_map(Value::as_array).map(Vec::len);
        for index in 0..lengths.max().unwrap_or(0) {
            collect(
                format!("{path}[{index}]"),
                sides.map(|side| &side[index]),
                values,
            );
        }
    } else if before != after {
        values.insert(path, change(before.to_string(), after.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(actions: &[&str], before: Value, after: Value) -> Effects {
        let change = json!({"actions": actions, "before": before, "after": after, "after_unknown": {"arn": true}});
        let plan = json!({"resource_changes": [{"address": "db.main", "change": change}]});
        Effects::of(&serde_json::from_value(plan).unwrap())
    }

    fn words(earlier: &Effects, later: &Effects) -> Vec<String> {
        let differences = later.differences_from(earlier).into_iter();
        differences.map(|difference| difference.words).collect()
    }

    #[test]
    fn what_a_refresh_finds_beside_the_change_does_not_count() {
        let resize = |time: u32| {
            let before = json!({"size": 1, "restorable": time, "arn": time});
            plan(&["update"], before, json!({"size": 2, "restorable": time}))
        };
        assert!(words(&resize(1), &resize(2)).is_empty());
        let delete = |time: u32| {
            plan(
                &["delete"],
                json!({"id": "a", "restorable": time}),
                Value::Null,
            )
        };
        assert!(words(&delete(1), &delete(2)).is_empty());
    }

    #[test]
    fn a_change_by_hand_is_a_difference_wherever_the_plan_would_overwrite_it() {
        let resize = |size: u32, owner: &str| {
            let before = json!({"size": size, "tags": [{"owner": owner}]});
            plan(
                &["update"],
                before,
                json!({"size": 2, "tags": [{"owner": "a"}]}),
            )
        };
        let approved = resize(1, "a");
        assert_eq!(
            words(&approved, &resize(8, "a")),
            ["db.main size has been changed meanwhile"]
        );
        assert_eq!(
            words(&approved, &resize(1, "b")),
            ["db.main tags[0].owner is now to change too"]
        );
        let gone = plan(&["create"], Value::Null, json!({"size": 2}));
        assert_eq!(
            words(&approved, &gone),
            ["db.main is now to be created, not updated"]
        );
        let idle = plan(&["no-op"], json!({}), json!({}));
        assert_eq!(
            words(&approved, &idle),
            ["db.main is no longer to be updated"]
        );
    }

    #[test]
    fn only_another_new_value_can_be_put_down_to_a_clock() {
        let stamp = |before: u32, after: u32| {
            plan(&["update"], json!({"at": before}), json!({"at": after}))
        };
        let place = |later: Effects| later.differences_from(&stamp(1, 2)).remove(0).new_value_of;
        assert_eq!(place(stamp(1, 3)).unwrap(), "db.main at");
        assert_eq!(place(stamp(0, 3)), None);
    }
}
