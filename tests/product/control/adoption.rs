//! What a new user meets: `init`, `doctor`, the examples and the generated references.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::*;

#[test]
fn the_commands_that_a_waiting_run_prints_work_while_several_approvals_wait() {
    let pipeline = "
name: @ID@
stages:
  - {id: one, steps: [{approval: First}]}
  - {id: two, needs: [], steps: [{approval: Second}]}
";
    let case = Case::with("several", pipeline, "");
    let run = case.run("awaiting_approval", &[]);
    let said = eventually("both approvals", || {
        let said = case.plangate(&["wait", &run.id]).exits(3).stderr;
        (said.matches("plangate reject").count() == 2).then_some(said)
    });
    for (verb, question) in [("reject", "Second"), ("approve", "First")] {
        let (_, below) = said.split_once(question).unwrap();
        let command = below.lines().find(|line| line.contains(verb)).unwrap();
        case.plangate(&Vec::from_iter(command.split_whitespace().skip(1)))
            .exits(0);
    }
    run.ends("rejected");
}

#[test]
fn ctrl_c_detaches_and_a_short_id_comes_back() {
    let case = Case::with("detach", &unattended(), RECORDER);
    case.write("hold", "");
    let command = case.background(case.command(&stack().exports, &["run", "pipeline.yaml"]));
    case.await_file("applied", "v1");
    assert_eq!(command.signal("-INT"), Some(130));
    case.remove("hold");
    let said = case.read("stderr");
    let short = &said.split_once("`plangate wait ").unwrap().1[..12];
    assert!(
        case.expect("succeeded", &["wait", short])
            .id
            .starts_with(short)
    );
    assert_eq!(case.json(&["show", "00"]).refusal(), "not_found");
}

#[test]
fn the_generated_references_are_current_and_the_schema_takes_the_examples_but_no_misspelt_key() {
    let case = Case::new("generated");
    for (command, file) in [
        ("reference", "reference.md"),
        ("schema", "pipeline.schema.json"),
        ("schema project", "project.schema.json"),
    ] {
        assert!(
            case.plangate(&Vec::from_iter(command.split(' ')))
                .exits(0)
                .stdout
                == fs::read_to_string(format!("{TOP}/docs/{file}")).unwrap(),
            "run: plangate {command} > docs/{file}"
        );
    }
    let fits = |file: &str| {
        let kind = if file.ends_with("project.yaml") {
            "project"
        } else {
            "pipeline"
        };
        let script = "import json, sys, jsonschema, yaml; jsonschema.validate(yaml.safe_load(open(sys.argv[2])), json.load(open(sys.argv[1])))";
        let mut python = Command::new(python());
        python.args([
            "-c",
            script,
            &format!("{TOP}/docs/{kind}.schema.json"),
            file,
        ]);
        case.finish(python)
    };
    for example in ["first-run", "promotion", "policy", "deploy"] {
        fits(&format!("{TOP}/examples/{example}/pipeline.yaml")).exits(0);
    }
    for example in ["harness", "policy"] {
        fits(&format!("{TOP}/examples/{example}/project.yaml")).exits(0);
    }
    case.write("project.yaml", "gates: [{minimun: 2}]");
    assert_has(
        fits(&case.fill("@DIR@/project.yaml")).exits(1).stderr,
        "'minimun' was unexpected",
    );
    case.write(
        "wrong.yaml",
        "name: web\nsteps: [{script: true, env: {PORT: 80}, timeot: 1m}]",
    );
    assert_has(
        fits(&case.fill("@DIR@/wrong.yaml")).exits(1).stderr,
        "'timeot' was unexpected",
    );

    case.write(
        "completions",
        &case.plangate(&["completions", "bash"]).exits(0).stdout,
    );
    let mut bash = Command::new("bash");
    bash.args(["-c", &case.fill(". @DIR@/completions; COMP_WORDS=(plangate doc); COMP_CWORD=1; _plangate plangate doc plangate; echo $COMPREPLY")]);
    assert_eq!(case.finish(bash).stdout, "doctor\n");
}

#[test]
fn the_manual_lists_every_error_code_and_every_key_of_the_project_file() {
    let read = |file: &str| fs::read_to_string(format!("{TOP}/docs/{file}")).unwrap();
    let document = |file: &str| serde_json::from_str::<Value>(&read(file)).unwrap();

    let codes = document("openapi.json")["components"]["schemas"]["Code"]["enum"].clone();
    let errors = read("errors.md");
    assert!(items(&codes).len() > 40);
    for code in items(&codes) {
        assert_has(&errors, &format!("| `{}` |", text(code)));
    }

    let (schema, reference) = (document("project.schema.json"), read("project-file.md"));
    for part in schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema])
    {
        for key in part["properties"]
            .as_object()
            .into_iter()
            .flat_map(|keys| keys.keys())
        {
            assert_has(&reference, &format!("`{key}`"));
        }
    }
}
