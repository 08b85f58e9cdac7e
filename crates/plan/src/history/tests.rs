use std::collections::BTreeSet;

use super::*;
use crate::{
    changes::{Creation, Progress},
    summary::Effect::{self, *},
};

/// `address` is `to`, or `from>to` for a move.
fn change(effect: Effect, address: &str) -> PlannedChange {
    let (moved_from, address) = address
        .split_once('>')
        .map_or((None, address), |(from, to)| (Some(from.to_owned()), to));
    let creates = matches!(effect, Create | Replace);
    PlannedChange {
        address: address.to_owned(),
        shown: address.to_owned(),
        moved_from,
        effect,
        imported: effect == Import,
        deposed: false,
        creates,
        id: Some("old".to_owned()),
    }
}

fn planned_changes(changes: &[(Effect, &str)]) -> PlannedChanges {
    PlannedChanges {
        changes: changes
            .iter()
            .map(|(effect, address)| change(*effect, address))
            .collect(),
        ..PlannedChanges::default()
    }
}

#[test]
fn an_undo_is_safe_only_if_it_destroys_nothing_older_than_the_run() {
    let cases = [
        ((Create, "a.x"), (Delete, "a.x"), true),
        ((Replace, "a.x"), (Replace, "a.x"), true),
        ((Update, "a.x"), (Update, "a.x"), true),
        ((Delete, "a.x"), (Create, "a.x"), true),
        ((Delete, "a.x>a.y"), (Create, "a.x"), true),
        ((Move, "a.x>a.y"), (Move, "a.y>a.x"), true),
        ((Replace, "a.x>a.y"), (Replace, "a.y>a.x"), true),
        ((Import, "a.x"), (Forget, "a.x"), true),
        ((Update, "a.x"), (Replace, "a.x"), false),
        ((Import, "a.x"), (Delete, "a.x"), false),
        ((Move, "a.x>a.y"), (Delete, "a.y"), false),
        ((Forget, "a.x"), (Create, "a.x"), false),
        ((Create, "a.x"), (Forget, "a.x"), false),
        ((Create, "a.x"), (Update, "a.other"), false),
    ];
    for (forward, back, safe) in cases {
        assert_eq!(
            ChangeHistory::of([&planned_changes(&[forward])])
                .hazards(&planned_changes(&[back]))
                .is_empty(),
            safe,
            "{forward:?} then {back:?}"
        );
    }
}

#[test]
fn a_deposed_or_protected_object_is_never_destroyed_unattended() {
    let mut back = planned_changes(&[(Delete, "module.m[\"a]\"].a.x[0]")]);
    let mut forward = planned_changes(&[(Replace, "module.m[\"a]\"].a.x[0]")]);
    back.changes[0].deposed = true;
    assert_eq!(ChangeHistory::of([&forward]).hazards(&back).len(), 1);
    back.changes[0].deposed = false;
    forward.protected.insert("module.m.a.x".to_owned());
    assert!(ChangeHistory::of([&forward]).hazards(&back)[0].ends_with("has prevent_destroy"));
}

#[test]
fn hints_reverse_a_chain_of_moves_and_forget_what_was_imported() {
    let first = planned_changes(&[
        (Move, "a.x>a.y"),
        (Import, "a.in[0]"),
        (Import, "a.kept[1]"),
        (Create, "a.new"),
    ]);
    let second = planned_changes(&[(Move, "a.y>a.z"), (Move, "a.new>a.newer")]);
    let hints = ChangeHistory::of([&first, &second]).hints(&BTreeSet::from(["a.kept".to_owned()]));
    let words: Vec<&str> = hints.split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        "moved { from = a.z to = a.x } removed { from = a.in lifecycle { destroy = false } }"
    );
}

#[test]
fn a_failed_apply_lists_the_creates_that_the_state_lacks() {
    let mut forward = planned_changes(&[
        (Create, "a.saved"),
        (Create, "a.done"),
        (Create, "a.busy"),
        (Replace, "a.waiting"),
        (Replace, "a.swapped"),
    ]);
    let id = |text: &str| Some(text.to_owned());
    let inventory = [("a.saved", "1"), ("a.waiting", "old"), ("a.swapped", "2")]
        .map(|(address, found)| (address.to_owned(), id(found)))
        .into();
    let event = |address: &str, finished, id| Progress {
        address: address.to_owned(),
        finished,
        id,
    };
    let progress = [
        event("a.done", false, None),
        event("a.busy", false, None),
        event("a.done", true, id("${x}\"")),
    ];
    let unrecorded = forward.reconcile(&inventory, &progress);
    let found: Vec<_> = unrecorded
        .iter()
        .map(|missing| (missing.address.as_str(), missing.creation))
        .collect();
    assert_eq!(
        found,
        [
            ("a.done", Creation::Finished),
            ("a.busy", Creation::Started),
            ("a.waiting", Creation::Unknown)
        ]
    );
    assert_eq!(
        unrecorded[0].import_block.as_deref(),
        Some("import {\n  to = a.done\n  id = \"$${x}\\\"\"\n}")
    );

    let hazards = ChangeHistory::of([&forward]).hazards(&planned_changes(&[
        (Replace, "a.waiting"),
        (Replace, "a.swapped"),
    ]));
    assert_eq!(
        hazards,
        ["a.waiting would be destroyed, and was there before"]
    );
}
