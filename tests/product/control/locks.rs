use crate::support::*;

#[test]
fn runs_on_different_provisioners_overlap() {
    let pipeline = "
name: @ID@
variables: {value: {allowed: [a, b]}}
provisioners:
  @ID@-<+pipeline.variables.value>: {source: {path: ./tf}, vars: {value: <+pipeline.variables.value>}}
steps: [{apply: @ID@-<+pipeline.variables.value>}]
";
    let case = Case::with("overlap", pipeline, RECORDER);
    case.write("hold", "");
    let runs = ["value=a", "value=b"].map(|value| case.detach(&["--var", value]));
    case.await_file("applied", "a");
    case.await_file("applied", "b");
    assert_eq!(case.locks().len(), 2);
    case.remove("hold");
    runs.iter().for_each(|run| _ = run.ends("succeeded"));
}
