use serde_json::{Value, json};

use super::*;
use crate::summary::{OwnFacts, PlanJson};

const ENVIRONMENTS: [&str; 3] = ["dev", "staging", "prod"];

/// The forms of a plan of `environment`, whose live revision had the same variables but for `release`.
fn forms(environment: &str, plan: &Value) -> Vec<Form> {
    let plan: PlanJson = serde_json::from_str(&plan.to_string()).unwrap();
    let mut own = OwnFacts {
        declared: [("environment".to_owned(), environment.to_owned())].into(),
        live_variables: plan.variable_digests(),
    };
    own.live_variables.remove("release");
    let sensitive = plan.sensitive();
    let summary = plan.summary(&sensitive);
    let forms = plan.forms(&own, &sensitive).into_iter();
    forms.map(|form| form.with_remarks(&summary)).collect()
}

fn groups_of(plan: impl Fn(&str) -> Value) -> Vec<Group> {
    groups(&ENVIRONMENTS.map(|environment| forms(environment, &plan(environment))))
}

/// How many groups the three environments make with one resource. The variables `size` and `release` differ in each.
fn count(change: impl Fn(&str) -> Value) -> usize {
    let plan = |environment: &str| {
        let variable = |name: &str| json!({"value": format!("{name}{environment}")});
        json!({
            "resource_changes": [{"address": "a.b", "change": change(environment)}],
            "variables": {"size": variable("size"), "release": variable("release")},
        })
    };
    groups_of(plan).len()
}

/// The same for an update. `@` stands for the environment.
fn count_updates(before: Value, after: Value) -> usize {
    count_filled(json!({"actions": ["update"], "before": before, "after": after}))
}

fn count_filled(change: Value) -> usize {
    count(|environment| {
        serde_json::from_str(&change.to_string().replace('@', environment)).unwrap()
    })
}

#[test]
fn plans_that_differ_only_in_their_own_facts_are_one_group_which_says_in_which() {
    let plan = |environment: &str| {
        let after = json!({"name": format!("queue-{environment}"), "shards": environment.len()});
        json!({
            "resource_changes": [{"address": "a.b", "change": {"actions": ["create"], "after": after}}],
            "variables": {"sizes": {"value": {"shards": environment.len()}}, "unused": {"value": "x"}},
        })
    };
    let [group] = &groups_of(plan)[..] else {
        panic!("several groups")
    };
    assert_eq!(
        json!(group[&2]),
        json!({"environment": "prod", "var.sizes.shards": "4"})
    );
}

#[test]
fn a_value_may_differ_by_a_fact_only_if_it_did_before() {
    assert_eq!(count_updates(json!({"v": "@-1"}), json!({"v": "@-2"})), 1);
    assert_eq!(
        count_updates(json!({"v": "size@"}), json!({"v": "same"})),
        1
    );
    assert_eq!(count_updates(json!({"v": "same"}), json!({"v": "@"})), 3);
    assert_eq!(count_updates(json!({"v": "@"}), json!({"v": "size@"})), 3);
    assert_eq!(count_updates(json!({}), json!({"tag": "@"})), 1);
    assert_eq!(count_updates(json!({}), json!({"tag": "size@"})), 3);
}

#[test]
fn a_variable_that_the_change_sets_is_no_fact() {
    let creating =
        |value: &str| count_filled(json!({"actions": ["create"], "after": {"v": value}}));
    assert_eq!([creating("size@"), creating("release@")], [1, 3]);
}

#[test]
fn a_value_that_equals_a_fact_by_chance_splits_nothing() {
    let plan = |environment: &str| {
        let after = json!({"name": environment, "team": "developers", "least": 3});
        json!({
            "resource_changes": [{"address": "a.b", "change": {"actions": ["create"], "after": after}}],
            "variables": {"replicas": {"value": environment.len()}},
        })
    };
    assert_eq!(groups_of(plan).len(), 1);
}

#[test]
fn a_sensitive_value_must_be_the_very_same() {
    let masked = |before: &str, after: &str| {
        count_filled(json!({
            "actions": ["update"], "before": {"key": before}, "after": {"key": after}, "after_sensitive": {"key": true},
        }))
    };
    assert_eq!(masked("old", "new"), 1);
    assert_eq!([masked("@-1", "@-2"), masked("@", "new")], [3, 3]);

    // The engine does not mark this one, and a review hides it all the same.
    let plan = |environment: &str| {
        let secret = format!("hunter-{environment}");
        json!({
            "resource_changes": [{"address": "a.b", "change": {"actions": ["create"], "after": {"url": secret}}}],
            "variables": {"password": {"value": secret}},
            "configuration": {"root_module": {"variables": {"password": {"sensitive": true}}}},
        })
    };
    assert_eq!(groups_of(plan).len(), 3);
}

#[test]
fn ids_may_differ_but_not_which_object_is_destroyed() {
    let deleting = |name: &str| {
        count_filled(json!({"actions": ["delete"], "before": {"id": "i@1", "name": name}}))
    };
    assert_eq!([deleting("logs-@"), deleting("other@")], [1, 3]);
    let replacing = |name: &str| {
        count_filled(json!({
            "actions": ["delete", "create"], "before": {"id": "i@1", "name": name, "v": 1},
            "after": {"name": name, "v": 2}, "after_unknown": {"id": true},
        }))
    };
    assert_eq!([replacing("logs-@"), replacing("other@")], [1, 3]);
}

/// One of most things that a plan can hold.
fn rich_plan(environment: &str) -> Value {
    let plan = json!({
        "resource_changes": [
            {"address": "a.new", "change": {
                "actions": ["create"], "after": {"name": "q-@", "size": "size@", "ports": [80, 443], "open": false},
                "after_unknown": {"id": true},
            }},
            {"address": "a.changed", "previous_address": "a.old", "change": {
                "actions": ["update"], "before": {"image": "@/app:1", "key": "first secret"},
                "after": {"image": "@/app:2", "key": "second secret"}, "after_sensitive": {"key": true},
            }},
            {"address": "a.replaced", "action_reason": "replace_because_cannot_update", "change": {
                "actions": ["delete", "create"], "before": {"name": "db-@", "zone": "a"},
                "after": {"name": "db-@", "zone": "b"}, "replace_paths": [["zone"]],
            }},
            {"address": "a.gone", "change": {"actions": ["delete"], "before": {"name": "logs-@", "days": 30}}},
            {"address": "a.imported", "change": {"actions": ["no-op"], "importing": {"id": "bucket-@"}}},
            {"address": "data.a.late", "change": {"actions": ["read"], "after": {"filter": "x"}}},
        ],
        "resource_drift": [{"address": "a.edited", "change": {"actions": ["update"], "before": {"n": 1}, "after": {"n": 2}}}],
        "output_changes": {"url": {"actions": ["update"], "before": "http://@", "after": "https://@"}},
        "action_invocations": [{"address": "action.a.notify", "config_values": {"to": "team"}}],
        "checks": [{"instances": [{"address": {"to_display": "check.up"}, "status": "fail", "problems": [{"message": "down"}]}]}],
    });
    let mut plan: Value =
        serde_json::from_str(&plan.to_string().replace('@', environment)).unwrap();
    plan["variables"] = json!({"size": {"value": format!("size{environment}")}});
    plan
}

/// The JSON pointers of all that `value` holds.
fn places(value: &Value, path: &str, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(entries) => entries
            .iter()
            .map(|(key, child)| (key.clone(), child))
            .collect(),
        Value::Array(items) => (0..)
            .map(|index: usize| index.to_string())
            .zip(items)
            .collect(),
        _ => Vec::new(),
    };
    for (key, child) in children {
        found.push(format!("{path}/{key}"));
        places(child, &format!("{path}/{key}"), found);
    }
}

/// Changes or removes one thing that the plan does. `others` are the environments of the other plans.
fn change_one_thing(
    plan: &mut Value,
    own: &str,
    others: &[&String],
    random: &mut fastrand::Rng,
) -> String {
    let mut all = Vec::new();
    places(plan, "", &mut all);
    all.retain(|place| !place.starts_with("/variables"));
    loop {
        let place = random.choice(&all).unwrap();
        let other = random.choice(others).unwrap();
        match plan.pointer_mut(place).unwrap() {
            Value::String(text) => {
                let changed = match random.u8(..4) {
                    0 => format!("{text}x"),
                    1 => format!("{text}-{own}"),
                    2 => text.replace(own, other),
                    _ => own.to_owned(),
                };
                if std::mem::replace(text, changed) == *text {
                    continue;
                }
            }
            Value::Bool(flag) => *flag = !*flag,
            number @ Value::Number(_) => *number = random.u32(1000..2000).into(),
            Value::Array(items) => _ = items.remove(random.usize(..items.len())),
            _ => continue,
        }
        return place.clone();
    }
}

#[test]
fn a_plan_in_which_one_thing_is_changed_always_leaves_its_group() {
    let environments: Vec<String> = (0..12).map(|number| format!("env{number}")).collect();
    let alike: Vec<Vec<Form>> = (environments.iter())
        .map(|environment| forms(environment, &rich_plan(environment)))
        .collect();
    assert_eq!(groups(&alike).len(), 1);

    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let odd = random.usize(..environments.len());
        let own = &environments[odd];
        let others: Vec<&String> = environments.iter().filter(|other| *other != own).collect();
        let mut plan = rich_plan(own);
        let place = change_one_thing(&mut plan, own, &others, &mut random);

        let mut plans = alike.clone();
        plans[odd] = forms(own, &plan);
        let groups = groups(&plans);
        assert!(
            groups.len() == 2 && groups[0].keys().eq([&odd]),
            "seed {seed}: {place} is now {:?}",
            plan.pointer(&place)
        );
    }
}
