//! Variables, formulas and conditions.

use super::*;

#[test]
fn any_text_comes_through_the_conversion_as_it_was() {
    let texts = [
        "1.10",
        "true",
        "no",
        "~",
        "012",
        " a\n\tb  \n\n",
        "\n  indented\nnot",
        "a: #b",
        "é\r\n✓",
        "- [x]",
        "'\"",
        &"word ".repeat(60),
    ];
    for text in texts {
        assert_eq!(
            converted(&with_steps(&[&script("a", text, "")]))["stages"][0]["steps"][0]["script"],
            text
        );
    }
}

#[test]
fn methods_and_choices_give_what_they_do_in_harness() {
    for (expression, value) in [
        (r#"<+pipeline.variables.v.toUpperCase()>"#, "A-B,C"),
        (r#"<+<+pipeline.variables.v>.split(",")[1]>"#, "c"),
        (
            r#"<+pipeline.variables["v"].replace("-", '_').substring(0,3)>"#,
            "a_b",
        ),
        (
            r#"<+<+stage.identifier> == "s" ? <+pipeline.variables.v> : "other">"#,
            "a-b,c",
        ),
        (
            r#"<+"<+pipeline.variables.v>".contains("z")?"yes":stage.identifier + "!">"#,
            "s!",
        ),
        (
            r#"<+secrets.getValue("key_" + <+stage.identifier>.toUpperCase())>"#,
            "secret key_S",
        ),
    ] {
        let text = with_steps(&[&script("a", &format!("echo {expression}"), "")]);
        let spec = spec_of(&text, json!({"v": "a-b,c"})).unwrap();
        assert_eq!(
            values_in(&spec.waves[0][0].steps[0].action),
            [value],
            "{expression}"
        );
    }
    let text = with_steps(&[&script(
        "a",
        "echo <+pipeline.variables.v.toUpercase()>",
        "",
    )]);
    assert_eq!(refusals(&text), ["9: there is no method `toUpercase`"]);
}

#[test]
fn a_formula_is_checked_without_the_runs_values_and_what_it_makes_of_them_is_kept() {
    let step = script(
        "a",
        r#"echo <+pipeline.variables.v.split("/")[1].toUpperCase()>"#,
        "",
    );
    let text = with_steps(&[&step]).replace(".default(1.10)", "");
    converted(&text);
    let spec = spec_of(&text, json!({"v": "ada/hunter2"})).unwrap();
    assert!(
        spec.forms_of_variables()
            .any(|(name, form)| name == "v" && form == "HUNTER2")
    );
    assert!(
        spec_of(&text, json!({"v": "ada"}))
            .unwrap_err()
            .message
            .contains("past the end")
    );
}

#[test]
fn conditions_mean_what_they_do_in_jexl() {
    for (condition, holds) in [
        (
            r#"<+pipeline.variables.v> == "1.10" and <+stage.identifier> ne 't'"#,
            true,
        ),
        (r#"<+<+pipeline.variables.v> == "1.1">"#, false),
        (
            r#"<+pipeline.variables.v>.startsWith("1.") and not <+stage.identifier>.isEmpty()"#,
            true,
        ),
        (r#"<+pipeline.variables.v.length()> > 4"#, false),
        (r#"<+pipeline.variables.v != "x" && !false>"#, true),
        (
            r#""<+pipeline.variables.v>" =~ ["a", "1.10"] && 2 gt 1"#,
            true,
        ),
        (
            r#"<+pipeline.variables["v"]> !~ ["1.10"] || (false)"#,
            false,
        ),
    ] {
        let when = format!(
            "when: {{stageStatus: Success, condition: {}}},",
            json!(condition)
        );
        let spec = spec_of(&with_steps(&[&script("a", "true", &when)]), json!({})).unwrap();
        assert_eq!(
            spec.waves[0][0].steps[0]
                .when
                .as_ref()
                .unwrap()
                .holds(&Known::new()),
            Ok(holds),
            "{condition}"
        );
    }
}

#[test]
fn variables_that_refer_to_each_other_are_refused() {
    let step = script("a", "echo <+pipeline.variables.v>", "");
    let text = with_steps(&[&step]).replace("<+input>.default(1.10)", "x<+pipeline.variables.v>");
    assert_eq!(refusals(&text), ["9: a variable's value refers to itself"]);
}
