use crate::support::*;

#[test]
fn the_stages_of_a_wave_run_side_by_side_and_a_failure_stops_only_later_waves() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-a: {source: {path: ./tf}, vars: {value: a}}
  @ID@-b: {source: {path: ./tf}, vars: {value: b}}
  @ID@-c: {source: {path: ./tf}, vars: {value: c}}
stages:
  - {id: a, steps: [{plan: @ID@-a}, {approval: A}, {apply: @ID@-a}]}
  - {id: b, needs: [], steps: [{plan: @ID@-b}, {approval: B}, {apply: @ID@-b}]}
  - {id: c, needs: [a, b], steps: [{apply: @ID@-c}]}
";
    let case = Case::with("waves", pipeline, RECORDER);
    let run = case.detach(&[]);
    eventually("both approvals", || {
        (items(&run.show()["approvals"]).len() == 2).then_some(())
    });
    let refused = case.json(&["approve", &run.id]).exits(1);
    assert_has(
        &refused.stderr,
        "name one with --step: a/approval, b/approval",
    );
    case.json(&["reject", &run.id, "--step", "a/approval"])
        .exits(0);
    eventually("stage a to unlock", || {
        (case.locks().len() == 1).then_some(())
    });
    let run = run.approve().ends("rejected");
    assert_eq!(case.read("applied"), "b\n");
    assert_eq!(run.steps()[6..], ["plan:skipped", "apply:skipped"]);
    assert!(case.locks().is_empty());
}

#[test]
fn an_identifier_belongs_to_its_pipeline_until_it_is_shared_or_freed() {
    let case = Case::with("owner", &unattended(), ECHO);
    case.run("succeeded", &[]);
    case.write(
        "other.yaml",
        &unattended().replace("name: @ID@", "name: @ID@-other"),
    );
    let refused = case.json(&["register", "other.yaml"]).exits(1);
    assert_has(
        &refused.stderr,
        &case.fill("provisioner `@ID@` belongs to pipeline `@ID@`"),
    );

    case.write(
        "pipeline.yaml",
        &unattended().replace("    vars:", "    shared_with: [@ID@-other]\n    vars:"),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    case.json(&["register", "other.yaml"]).exits(0);
    case.json(&["unregister", "@ID@"]).exits(0);
    assert_eq!(case.json(&["run", "@ID@"]).exits(1).refusal(), "not_found");
    assert_eq!(
        case.expect("succeeded", &["run", "@ID@-other"]).view["plans"][0]["has_changes"],
        false,
        "the state was kept"
    );
    assert_eq!(
        case.json(&["register", "pipeline.yaml"]).exits(1).refusal(),
        "provisioner_taken"
    );
}
