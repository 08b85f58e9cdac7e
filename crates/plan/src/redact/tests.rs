use plangate_base::Secret;
use plangate_expression::Outputs;
use serde_json::{Value, json};

use super::*;

fn declaring(value: Value) -> Sensitive {
    let mut sensitive = Sensitive::default();
    sensitive.declare(&value);
    sensitive
}

/// The names of the `outputs` that become sensitive.
fn promoted(sensitive: &Sensitive, outputs: Value) -> Vec<String> {
    let wrap = |(name, value): (&String, &Value)| (name.clone(), json!({"value": value}));
    let mut outputs: Outputs =
        serde_json::from_value(outputs.as_object().unwrap().iter().map(wrap).collect()).unwrap();
    sensitive.promote(&mut outputs);
    outputs
        .into_iter()
        .filter(|(_, output)| output.sensitive)
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn a_value_is_masked_raw_escaped_overlapping_and_line_by_line() {
    let redactor = declaring(json!([
        "pa\"ss",
        "abcdef",
        "defghi",
        "first line\nsecond line",
        "no"
    ]))
    .redactor();
    assert_eq!(
        redactor.redact(r#"pa"ss and "pa\"ss""#),
        r#"(sensitive) and "(sensitive)""#
    );
    assert_eq!(redactor.redact("[abcdefghi] no"), "[(sensitive)] no");
    assert_eq!(redactor.redact("> second line"), "> (sensitive)");
}

#[test]
fn a_value_is_masked_under_any_layers_of_escapes() {
    let redactor = declaring(json!("a&b <é>'%41${😀}")).redactor();
    for escaped in [
        r"a\u0026b \u003cé\u003e'%41${😀}",
        r"a\\\\u0026b \\\\u003cé\\\\u003e'%41${😀}",
        r"a&b <\u00e9>'%41${\ud83d\ude00}",
        "a%26b+%3C%C3%A9%3E%27%2541%24%7B%F0%9F%98%80%7D",
        "a%5Cu0026b%20%3Cé%3E'%2541${😀}",
        "a&amp;b &lt;é&gt;&#39;%41${😀}",
        r"a\u0026amp;b <é>''%41$${😀}",
    ] {
        assert_eq!(
            redactor.redact(&format!(r"é\n[{escaped}]%20")),
            r"é\n[(sensitive)]%20",
            "{escaped}"
        );
    }
    let redactor = declaring(json!("hunter2-hunter2")).redactor();
    for encoded in [
        "aHVudGVyMi1odW50ZXIy",
        "Omh1bnRlcjItaHVudGVyMgo=",
        "dTpodW50ZXIyLWh1bnRlcjJA",
    ] {
        assert!(
            redactor.redact(encoded).len() <= MASK.len() + 5,
            "{encoded}"
        );
    }
}

#[test]
fn all_of_a_long_value_is_masked() {
    let long: String = (0..30_000).map(|number| format!("{number}é")).collect();
    assert_eq!(
        declaring(json!(long))
            .redactor()
            .redact(&format!("<{long}>")),
        "<(sensitive)>"
    );
}

#[test]
fn only_a_declared_value_makes_an_output_sensitive() {
    let mut sensitive = declaring(json!("hunter2"));
    sensitive.mark(&json!({"value": "ami-0123456789"}), &json!({"value": true}));
    assert_eq!(
        promoted(
            &sensitive,
            json!({"url": ["db://u:hunter2@h"], "ami": "ami-0123456789"})
        ),
        ["url"]
    );
}

#[test]
fn of_a_secret_with_fields_the_secret_ones_count_and_ordinary_words_do_not() {
    let fields = json!({
        "username": "admin", "port": 5432, "engine": "postgres", "role": "owner",
        "db_password": "letmein", "pins": [4711], "license": "k3y-9", "signing": {"material": "correcthorse"},
    });
    let outputs = json!({
        "a": "letmein", "b": 4711, "c": "k3y-9", "d": ["x correcthorse"],
        "url": "postgres://admin@db:5432", "port": 5432, "team": "owner",
    });
    let mut from_secret = Sensitive::default();
    from_secret.declare_secret(&Secret::new(fields.to_string()));
    for sensitive in [declaring(fields), from_secret] {
        assert_eq!(promoted(&sensitive, outputs.clone()), ["a", "b", "c", "d"]);
    }
}

#[test]
fn an_address_is_never_masked_and_what_only_looks_like_one_is() {
    let mut sensitive = declaring(json!("admin"));
    sensitive.spare("db_user", "admin");
    let redactor = sensitive.redactor();
    for text in [
        r#"module.admin["admin"].db_user.admin["admin"]: Creating..."#,
        r#"in resource "db_user" "admin":"#,
    ] {
        assert_eq!(redactor.redact(text), text);
    }
    assert_eq!(
        redactor.redact("db_user.admin.admin, my_db.admin"),
        "db_user.admin.(sensitive), my_db.(sensitive)"
    );
}

#[test]
fn the_value_that_a_secret_replaces_is_masked_too() {
    let mut sensitive = declaring(json!(["new-user-key", "new-password"]));
    let before = json!({"whole": "marmot", "env": ["PORT=80\nKEY=walrus\nPASSWORD=quince\nDEBUG=no"], "plain": "small"});
    let after = json!({"whole": "new-password", "env": ["PORT=80\nKEY=new-user-key\nPASSWORD=new-password\nLOG=all"], "plain": "large"});
    sensitive.mark_rotated([(&before, &after)].into_iter());
    let expected = r#"{"env":["PORT=80\nKEY=(sensitive)\nPASSWORD=(sensitive)\nDEBUG=no"],"plain":"small","whole":"(sensitive)"}"#;
    assert_eq!(sensitive.redactor().redact(&before.to_string()), expected);
}

#[test]
fn what_changes_beside_a_secret_that_stays_is_not_taken_for_one() {
    let mut sensitive = declaring(json!("the-password"));
    sensitive.mark_rotated(
        [(
            &json!("serve -p the-password --secure"),
            &json!("serve -p the-password"),
        )]
        .into_iter(),
    );
    assert_eq!(
        sensitive
            .redactor()
            .redact("serve -p the-password --secure"),
        "serve -p (sensitive) --secure"
    );
}
