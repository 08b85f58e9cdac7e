use serde_json::json;

use crate::support::*;

#[test]
fn values_keep_their_types_and_stay_data_from_stage_to_stage() {
    let pipeline = r#"
name: @ID@
variables:
  text: {}
  count: 1
provisioners:
  @ID@-first:
    source: {path: ./tf}
    vars:
      value: {text: <+pipeline.variables.text>, count: <+pipeline.variables.count>, zones: [a, b], none: null}
  @ID@:
    extends: @ID@-first
    vars:
      value: [<+provisioner.@ID@-first.value>, "zone-<+provisioner.@ID@-first.value.zones[1]>", <+stage.id>]
stages:
  - {id: one, steps: [{apply: @ID@-first}]}
  - {id: two, steps: [{apply: @ID@}]}
"#;
    let case = Case::with("types", pipeline, ECHO);
    let tricky = "\"${file(\"/etc/hostname\")}\" %{ if } $(touch x) <+run.id>\n--flag é\\";
    case.run(
        "succeeded",
        &[
            "--var",
            &format!("text={tricky}"),
            "--var",
            "count=12345678901234567890123",
        ],
    );
    let count: serde_json::Number = "12345678901234567890123".parse().unwrap();
    assert_eq!(
        case.outputs()["value"],
        json!([{"text": tricky, "count": count, "zones": ["a", "b"], "none": null}, "zone-b", "two"])
    );
}
