//! One commit through several stages, and provisioners that read each other's outputs.

use serde_json::json;

use crate::support::*;

#[test]
fn outputs_order_the_default_stages_and_a_teardown_goes_in_reverse() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-app: {source: {path: ./tf}, vars: {value: 'app on <+provisioner.@ID@-net.value>'}}
  @ID@-net: {source: {path: ./tf}, vars: {value: net}}
  @ID@-dns: {source: {path: ./tf}, vars: {value: dns}}
";
    let case = Case::with("order", pipeline, RECORDER);
    // Approves whatever waits, and returns the stages that have waited together.
    let see_through = |run: Run, sizes: [usize; 2]| {
        let waves = sizes.map(|size| {
            let stages = eventually("the stages to wait", || {
                let view = run.show();
                let waiting = items(&view["approvals"])
                    .iter()
                    .filter(|approval| approval["waiting"] == true);
                Some(
                    waiting
                        .map(|approval| text(&approval["stage"]).to_owned())
                        .collect::<Vec<_>>(),
                )
                .filter(|stages| stages.len() == size)
            });
            stages
                .iter()
                .for_each(|stage| _ = case.json(&["approve", &run.id, "--step", stage]).exits(0));
            stages.join(" ").replace(&case.id, "")
        });
        run.ends("succeeded");
        waves
    };
    assert_eq!(see_through(case.detach(&[]), [2, 1]), ["-net -dns", "-app"]);
    assert!(case.read("applied").ends_with("app on net\n"));
    assert_eq!(
        see_through(case.detach(&["--destroy"]), [2, 1]),
        ["-app -dns", "-net"]
    );

    case.write(
        "pipeline.yaml",
        &pipeline.replace("value: net}", "value: <+provisioner.@ID@-app.value>}"),
    );
    assert_has(
        case.plangate(&["validate", "pipeline.yaml"])
            .exits(2)
            .stderr,
        &case.fill("cycle: @ID@-app, @ID@-net\n"),
    );
}

#[test]
fn a_changed_output_starts_the_pipeline_that_reads_it() {
    let case = Case::with(
        "upstream",
        &unattended(),
        "variable \"value\" {}\noutput \"value\" { value = var.value }",
    );
    case.run("succeeded", &[]);
    case.write("reader.yaml", "name: @ID@-reader\ntriggers: {outputs: run}\nsteps: [{script: 'echo <+provisioner.@ID@.value> >> @DIR@/seen'}]");
    eventually("the first run's news", || {
        stack()
            .events(text(&case.runs_of("@ID@")[0]["id"]), "Run Status Changed")
            .into_iter()
            .find(|event| event["status"] == "succeeded")
    });
    case.json(&["register", "reader.yaml"]).exits(0);
    case.run("succeeded", &[]);
    case.run("succeeded", &["--var", "value=v2"]);
    let run = case.await_run("@ID@-reader", |_| true).ends("succeeded");
    assert_eq!(
        run.view["intent"]["cause"],
        json!({"kind": "outputs", "provisioner": case.id, "names": ["value"], "chain": [case.id]})
    );
    assert_eq!(
        (
            case.read("seen").as_str(),
            case.runs_of("@ID@-reader").len()
        ),
        ("v2\n", 1)
    );
}
