use crate::support::*;

#[test]
fn a_bad_pipeline_gets_file_line_cause_and_hint_before_anything_starts() {
    let case = Case::with(
        "bad",
        &format!("{PIPELINE}steps:\n  - plan: @ID@\n  - aproval: Sure?\n"),
        RECORDER,
    );
    for command in ["validate", "register", "run"] {
        let ran = case.plangate(&[command, "pipeline.yaml"]).exits(2);
        assert_eq!(
            ran.stderr,
            "error: pipeline.yaml:10:5: unknown key `aproval`\nhint: did you mean `approval`?\n"
        );
    }
    case.write(
        "pipeline.yaml",
        &PIPELINE
            .replace("./tf", "./gone")
            .replace("variables.value", "variables.valeu"),
    );
    let ran = case.plangate(&["run", "pipeline.yaml"]).exits(2);
    let expected = "error: pipeline.yaml:6:14: there is no folder `./gone`\nhint: `path` is relative to the pipeline file\n\
                    error: pipeline.yaml:7:12: the pipeline has no variable `valeu`\nhint: did you mean `value`?\n";
    assert_eq!(ran.stderr, expected);

    case.write("pipeline.yaml", PIPELINE);
    assert_eq!(
        case.json(&["run", "pipeline.yaml", "--var", "size=1"])
            .exits(2)
            .refusal(),
        "invalid_variable"
    );
    assert!(items(&case.json(&["runs", "--pipeline", "@ID@"]).exits(0).json()).is_empty());
}

#[test]
fn on_a_terminal_run_asks_for_the_approval() {
    let case = Case::with("terminal", PIPELINE, RECORDER);
    let typing = |answer: &str| case.at_terminal(&[answer], &["run", "pipeline.yaml"]);
    assert_has(typing("no").exits(1).stdout, ": rejected");
    assert_eq!(case.read("applied"), "");
    assert_has(typing("yes").exits(0).stdout, ": succeeded");
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn validate_takes_pipelines_and_project_files_together_and_reports_on_all() {
    let case = Case::with("validate", PIPELINE, RECORDER);
    case.write(
        "project.yaml",
        "groups: {ops: ['arn:aws:iam::*:user/ada']}\n",
    );
    let both = case
        .json(&["validate", "pipeline.yaml", "project.yaml"])
        .exits(0)
        .json();
    assert_eq!(column(&both["files"], "kind"), ["pipeline", "project"]);
    assert_eq!(
        case.json(&["validate", "pipeline.yaml"]).json()["name"],
        case.id
    );

    case.write("project.yaml", "grops: {}\n");
    case.write("other.yaml", "steps: []\n");
    assert_eq!(
        case.plangate(&["validate", "project.yaml", "pipeline.yaml", "other.yaml"])
            .exits(2)
            .stderr,
        "error: project.yaml:1:1: unknown key `grops`\nhint: did you mean `groups`?\nerror: other.yaml:1:1: `name` is missing\nhint: add `name:`\n"
    );
}
