use serde_json::{Value, json};

use super::*;

fn summarise(changes: Value) -> (Changes, Summary) {
    let plan: PlanJson = serde_json::from_value(json!({"resource_changes": changes})).unwrap();
    (plan.changes(), plan.summary(&plan.sensitive()))
}

#[test]
fn an_import_or_a_move_is_counted_besides_what_else_happens() {
    let (changes, summary) = summarise(json!([
        {"address": "a.imported", "change": {"actions": ["update"], "importing": {"id": "1"}}},
        {"address": "a.moved", "previous_address": "a.old", "change": {"actions": ["delete", "create"]}},
        {"address": "a.renewed", "change": {"actions": ["forget", "create"]}},
        {"address": "data.a.read", "change": {"actions": ["read"]}},
        {"address": "a.same", "change": {"actions": ["no-op"]}},
    ]));
    assert_eq!(
        changes,
        Changes { create: 1, update: 1, replace: 1, delete: 0, import: 1, r#move: 1, forget: 1 }
    );
    assert_eq!(
        summary.resources.iter().map(|resource| resource.address.as_str()).collect::<Vec<_>>(),
        ["a.moved", "a.renewed", "a.imported"]
    );
}

#[test]
fn a_value_is_masked_if_either_side_is_sensitive_at_any_depth() {
    let (_, summary) = summarise(json!([{"address": "a.b", "change": {
        "actions": ["update"],
        "before": {"was": "old", "shape": [{"key": "abc"}], "tags": {"a.b": 1, "same": 2}, "copy": "x long-secret y"},
        "after": {"was": "new", "shape": "flat", "tags": {"a.b": 3, "same": 2}, "token": "long-secret"},
        "before_sensitive": {"was": true, "shape": [{"key": true}]},
        "after_sensitive": {"token": true},
        "after_unknown": {"copy": true},
    }}]));
    let shown = |attribute: &Attribute| {
        format!("{} {:?} {:?}", attribute.path, attribute.before, attribute.after).replace("Some", "")
    };
    let expected = [
        r#"copy ("\"x (sensitive) y\"") ("(known after apply)")"#,
        r#"shape ("(sensitive)") ("(sensitive)")"#,
        r#"tags["a.b"] ("1") ("3")"#,
        r#"token None ("(sensitive)")"#,
        r#"was ("(sensitive)") ("(sensitive)")"#,
    ];
    assert_eq!(summary.resources[0].attributes.iter().map(shown).collect::<Vec<_>>(), expected);
}

#[test]
fn pages_hold_every_resource_once() {
    let changes: Vec<Value> = (0..25)
        .map(|index| json!({"address": format!("a.b[{index}]"), "change": {"actions": ["create"]}}))
        .collect();
    let (_, summary) = summarise(changes.into());
    let (mut resources, mut start, mut pages) = (Vec::new(), Some(0), 0);
    while let Some(from) = start {
        let (page, next) = summary.clone().page(from, 1000);
        resources.extend(page.resources);
        (start, pages) = (next, pages + 1);
    }
    assert!(resources == summary.resources && pages > 1);
}
