use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::{
    redact::Sensitive,
    state::StateFile,
    summary::{PlanJson, places::only_undoes_drift},
};

fn resource(address: &str, actions: &[&str], before: Value, mut after: Value) -> Value {
    let mut unknown = json!({});
    if let Some(attributes) = after.as_object_mut() {
        attributes.retain(|name, value| {
            unknown[name] = (*value == "?").into();
            *value != "?"
        });
    }
    let change =
        json!({"actions": actions, "before": before, "after": after, "after_unknown": unknown});
    json!({"address": address, "type": address.split('.').next(), "change": change})
}

fn update(before: Value, after: Value) -> Value {
    resource("asg.web", &["update"], before, after)
}

fn plan(outside: &[Value], changes: &[Value]) -> PlanJson {
    serde_json::from_value(json!({"resource_drift": outside, "resource_changes": changes})).unwrap()
}

/// In which `dns.web` depends on `asg.web`.
fn state(serial: u32) -> StateFile {
    let dns = json!({"mode": "managed", "type": "dns", "name": "web", "instances": [{"dependencies": ["asg.web"]}]});
    serde_json::from_value(
        json!({"version": 4, "lineage": "l", "serial": serial, "resources": [dns]}),
    )
    .unwrap()
}

/// What is known once `applied` has been, and has left the state with serial 2.
fn after(earlier: &Evidence, applied: &PlanJson, scope: Scope) -> Evidence {
    Evidence {
        state: Some(state(2).fingerprint()),
        ..earlier.followed_by(applied, scope, state(2).fingerprint())
    }
}

fn classified(plan: &PlanJson, evidence: &Evidence, patterns: &[&str], serial: u32) -> Classified {
    let ignored = patterns
        .iter()
        .map(|pattern| Ignored::new(pattern, DriftClass::Ignored));
    let classifier = Classifier {
        plan,
        state: &state(serial),
        evidence,
        ignored: &Vec::from_iter(ignored),
        clocks: &BTreeSet::new(),
        redactor: &Sensitive::default().redactor(),
    };
    classifier.classify()
}

fn classes(plan: &PlanJson, evidence: &Evidence, patterns: &[&str]) -> Vec<String> {
    let differences = classified(plan, evidence, patterns, 2).differences;
    (differences
        .iter()
        .map(|one| format!("{:?} {}", one.class, one.place())))
    .collect()
}

fn resized(size: u32) -> PlanJson {
    let (wanted, found) = (
        json!({"size": 2, "version": 1}),
        json!({"size": size, "version": 2}),
    );
    let planned = update(found.clone(), json!({"size": 2, "version": "?"}));
    let follower = resource(
        "dns.web",
        &["update"],
        json!({"to": "a"}),
        json!({"to": "?"}),
    );
    plan(&[update(wanted, found)], &[planned, follower])
}

#[test]
fn only_what_an_apply_would_change_has_drifted() {
    let none = Evidence::default();
    let left_alone = plan(&[update(json!({"size": 2}), json!({"size": 7}))], &[]);
    assert_eq!(
        classes(&left_alone, &none, &[]),
        ["Harmless asg.web (size)"]
    );
    let new_image = plan(&[], &[update(json!({"image": 1}), json!({"image": 2}))]);
    assert_eq!(classes(&new_image, &none, &[]), ["Drifted asg.web (image)"]);
    assert_eq!(
        classes(&resized(7), &none, &[]),
        ["Drifted asg.web (size)", "Drifted dns.web (to)"]
    );
}

#[test]
fn what_follows_from_an_ignored_change_is_ignored_and_another_attribute_is_not() {
    let none = Evidence::default();
    assert_eq!(
        classes(&resized(7), &none, &["asg.web.size"]),
        ["Ignored asg.web (size)", "Ignored dns.web (to)"]
    );
    let (wanted, found) = (
        json!({"size": 2, "tags": null}),
        json!({"size": 7, "tags": {"a": "b"}}),
    );
    let both = plan(
        &[update(wanted.clone(), found.clone())],
        &[update(found, wanted)],
    );
    assert_eq!(
        classes(&both, &none, &["asg.web.size"]),
        ["Drifted asg.web (tags.a)", "Ignored asg.web (size)"]
    );
}

#[test]
fn a_value_that_the_last_apply_failed_to_set_is_perpetual_until_anything_about_it_changes() {
    let created = resource(
        "asg.web",
        &["create"],
        Value::Null,
        json!({"name": "Web", "id": "?"}),
    );
    let evidence = after(&Evidence::default(), &plan(&[], &[created]), Scope::Whole);
    let rename = |name: &str, to: &str| update(json!({"name": name}), json!({"name": to}));
    let again = plan(&[], &[rename("web", "Web")]);
    assert_eq!(
        classes(&again, &evidence, &[]),
        ["Perpetual asg.web (name)"]
    );

    let new_input = plan(&[], &[rename("web", "Shop")]);
    let by_hand = plan(&[rename("web", "x")], &[rename("x", "Web")]);
    for changed in [new_input, by_hand] {
        assert_eq!(
            classes(&changed, &evidence, &[]),
            ["Drifted asg.web (name)"]
        );
    }
    // Another configuration may have been applied to that state.
    assert_eq!(
        classified(&again, &evidence, &[], 3).differences[0].class,
        DriftClass::Drifted
    );

    let elsewhere = plan(
        &[],
        &[resource("dns.web", &["create"], Value::Null, json!({}))],
    );
    assert_eq!(
        classes(&again, &after(&evidence, &elsewhere, Scope::Targets), &[]),
        ["Perpetual asg.web (name)"]
    );
    assert_eq!(
        classes(&again, &after(&evidence, &elsewhere, Scope::Whole), &[]),
        ["Drifted asg.web (name)"]
    );
}

#[test]
fn what_came_back_after_a_revert_is_perpetual_through_later_applies_and_another_value_is_not() {
    let reverted = Evidence {
        came_back: Evidence::differences_of(&resized(7)),
        ..Evidence::default()
    };
    let later = after(&reverted, &resized(7), Scope::Whole);
    assert_eq!(
        classes(&resized(7), &later, &[])[0],
        "Perpetual asg.web (size)"
    );
    assert_eq!(
        classes(&resized(8), &later, &[])[0],
        "Drifted asg.web (size)"
    );
    let mended = after(&later, &plan(&[], &[]), Scope::Whole);
    assert_eq!(
        classes(&resized(7), &mended, &[])[0],
        "Drifted asg.web (size)"
    );
}

#[test]
fn what_was_accepted_stays_so_until_it_moves_again() {
    let size = |from: u32, to: u32| update(json!({"size": from}), json!({"size": to}));
    let evidence = after(
        &Evidence::default(),
        &plan(&[size(2, 7)], &[]),
        Scope::Refresh,
    );
    assert_eq!(
        classes(&plan(&[], &[size(7, 2)]), &evidence, &[]),
        ["Accepted asg.web (size)"]
    );
    assert_eq!(
        classes(&plan(&[size(7, 8)], &[size(8, 2)]), &evidence, &[]),
        ["Drifted asg.web (size)"]
    );
}

#[test]
fn the_name_of_a_runs_session_is_no_drift() {
    let creator =
        |run: &str| json!({"creator": format!("assumed-role/plan/plangate-{}", run.repeat(26))});
    let planned = plan(&[], &[update(creator("a"), creator("b"))]);
    assert_eq!(
        classes(&planned, &Evidence::default(), &[]),
        ["Perpetual asg.web (creator)"]
    );
}

#[test]
fn a_sensitive_value_is_one_place_and_no_part_of_its_cause() {
    let found = |secret: &str| {
        let mut change = update(json!({"map": {secret: secret}}), json!({"map": {}}));
        change["change"]["before_sensitive"] = json!({"map": true});
        classified(
            &plan(&[change.clone()], &[change]),
            &Evidence::default(),
            &[],
            2,
        )
    };
    assert_eq!(found("hunter2").differences[0].paths, ["map"]);
    assert_eq!(found("hunter2").cause(), found("other").cause());
    let cause = |size| classified(&resized(size), &Evidence::default(), &[], 2).cause();
    assert_ne!(cause(7), cause(8));
}

#[test]
fn a_change_only_undoes_drift_if_all_of_it_goes_back_to_the_state() {
    assert_eq!(Vec::from_iter(only_undoes_drift(&resized(7))), ["asg.web"]);
    let outside = [update(
        json!({"size": 2, "zone": "a"}),
        json!({"size": 7, "zone": "a"}),
    )];
    for wanted in [
        json!({"size": 3, "zone": "a"}),
        json!({"size": 2, "zone": "b"}),
    ] {
        let planned = plan(&outside, &[update(json!({"size": 7, "zone": "a"}), wanted)]);
        assert!(only_undoes_drift(&planned).is_empty());
    }
}
