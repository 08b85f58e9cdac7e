use crate::support::*;

#[test]
fn run_shows_the_engines_log_while_the_apply_is_still_going() {
    let case = Case::with("live", &unattended(), RECORDER);
    case.write("hold", "");
    let mut command = case.command(&stack().exports, &["run", "pipeline.yaml"]);
    let child = command
        .stderr(std::fs::File::create(case.path("progress")).unwrap())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    case.await_file("progress", "main | terraform_data.recorder: Creating...");
    assert_has(case.read("progress"), "+ create  terraform_data.recorder");
    case.remove("hold");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.ends_with(b": succeeded\n"));
}
