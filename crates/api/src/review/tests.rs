use plangate_plan::summary::{Attribute, Changes, PlanJson, Summary};
use serde_json::{Value, json};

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
        Changes {
            create: 1,
            update: 1,
            replace: 1,
            delete: 0,
            import: 1,
            r#move: 1,
            forget: 1,
            ..Changes::default()
        }
    );
    assert_eq!(
        summary
            .resources
            .iter()
            .map(|resource| resource.address.as_str())
            .collect::<Vec<_>>(),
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
        format!(
            "{} {:?} {:?}",
            attribute.path, attribute.before, attribute.after
        )
        .replace("Some", "")
    };
    let expected = [
        r#"copy ("\"x (sensitive) y\"") ("(known after apply)")"#,
        r#"shape ("(sensitive)") ("(sensitive)")"#,
        r#"tags["a.b"] ("1") ("3")"#,
        r#"token None ("(sensitive)")"#,
        r#"was ("(sensitive)") ("(sensitive)")"#,
    ];
    assert_eq!(
        summary.resources[0]
            .attributes
            .iter()
            .map(shown)
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn pages_hold_every_resource_once() {
    let changes: Vec<Value> = (0..25)
        .map(|index| json!({"address": format!("a.b[{index}]"), "change": {"actions": ["create"]}}))
        .collect();
    let (_, summary) = summarise(changes.into());
    let (mut resources, mut start, mut pages) = (Vec::new(), Some(0), 0);
    while let Some(from) = start {
        let (page, next) = summary.page(from, 1000);
        resources.extend(page.resources);
        (start, pages) = (next, pages + 1);
    }
    assert!(resources == summary.resources && pages > 1);
}

/// The lines of a review for one attribute, with their signs.
fn lines_for(change: Value) -> Vec<String> {
    let (_, summary) = summarise(json!([{"address": "a.b", "change": change}]));
    let details = crate::review::blocks(&summary).flat_map(|block| block.details);
    details
        .map(|detail| {
            format!("{} {}", detail.sign(), detail.text)
                .trim()
                .to_owned()
        })
        .collect()
}

fn diff(before: Value, after: Value) -> Vec<String> {
    lines_for(json!({"actions": ["update"], "before": {"v": before}, "after": {"v": after}}))
}

#[test]
fn a_list_is_lined_up_by_what_it_keeps() {
    assert_eq!(
        diff(json!([1, 2, 3]), json!([0, 1, 3])),
        ["+ v[0]: 0", "- v[1]: 2"]
    );
    assert_eq!(diff(json!([1]), json!([null, 1])), ["+ v[0]: null"]);
    let rule = |name: &str, port: u16| json!({"name": name, "port": port});
    assert_eq!(
        diff(
            json!([rule("old", 1), rule("web", 80)]),
            json!([rule("web", 81)])
        ),
        [
            r#"- v[0].name: "old""#,
            "- v[0].port: 1",
            r#"v[0].port: 80 -> 81  # in name "web""#
        ]
    );
}

#[test]
fn a_change_with_nothing_to_see_is_spelt_out() {
    assert_eq!(diff(json!({}), json!({"k": null})), ["+ v.k: null"]);
    assert_eq!(diff(json!([]), json!({})), ["v: [] -> {}"]);
    assert_eq!(
        diff(json!("a\nb"), json!("a\r\nb\n"))[1..],
        [
            "- a",
            "- b",
            r"+ a\r",
            "+ b",
            "~ (it now ends with a line break)"
        ]
    );
    let marked = json!({"actions": ["update"], "before": {"v": 1}, "after": {"v": 1}, "after_sensitive": {"v": true}});
    assert_eq!(
        lines_for(marked),
        ["v: (sensitive) -> (sensitive)  # the same value, now sensitive"]
    );
}

#[test]
fn json_is_compared_as_text_where_its_structure_would_hide_a_change() {
    assert_eq!(
        diff(json!(r#"{"a":1,"b":2}"#), json!(r#"{"b": 2, "a": null}"#)),
        ["v:  # JSON", "~ a: 1 -> null"]
    );
    assert_eq!(
        diff(json!("[1]"), json!("[ 1 ]")),
        [r#"v: "[1]" -> "[ 1 ]""#]
    );
    let twice = diff(json!(r#"{"a":1,"b":2}"#), json!(r#"{"a":9,"a":1,"b":3}"#));
    assert!(twice[0].contains('9'), "{twice:?}");
}

#[test]
fn a_secret_of_many_lines_or_values_is_hidden_in_a_text_or_document_that_holds_it() {
    for (secret, copy) in [
        ("k=q1\nl=q2\nm=q3", "top\nk=q1\nl=q2\nm=q3\nend"),
        (r#"{"k":"q1","l":"q2"}"#, r#"[{"k":"q1","l":"q2"}]"#),
    ] {
        let after = json!({"secret": secret, "copy": copy});
        let lines = lines_for(
            json!({"actions": ["create"], "after": after, "after_sensitive": {"secret": true}}),
        );
        assert!(
            lines.len() > 1 && !lines.concat().contains('q'),
            "{lines:?}"
        );
    }
}

#[test]
fn pages_hold_all_the_other_lists_too_and_none_is_too_large() {
    let long: String = (0..40_000)
        .map(|number| format!("line {number}\n"))
        .collect();
    let change = json!({"actions": ["update"], "before": {"v": ""}, "after": {"v": long, "w": "x".repeat(900_000)}});
    let resource = json!({"address": "a.b", "change": change});
    let plan = json!({"resource_changes": [resource], "resource_drift": [resource], "output_changes": {"o": change}});
    let plan: PlanJson = serde_json::from_value(plan).unwrap();
    let (summary, mut whole, mut start) =
        (plan.summary(&plan.sensitive()), Summary::default(), Some(0));
    while let Some(from) = start {
        let page;
        (page, start) = summary.page(from, 1 << 20);
        assert!(serde_json::to_vec(&page).unwrap().len() < 2 << 20);
        whole.append(page);
    }
    assert!(summary.resources.len() > 1);
    assert_eq!(
        [
            whole.resources.len(),
            whole.outputs.len(),
            whole.drift.len()
        ],
        [1; 3]
    );
    let lines = |summary: &Summary| {
        let blocks = crate::review::blocks(summary)
            .chain(summary.drift.iter().map(crate::review::of_resource));
        blocks
            .flat_map(|block| block.details)
            .map(|detail| detail.text)
            .collect::<Vec<_>>()
    };
    assert!(lines(&whole) == lines(&summary));
}
