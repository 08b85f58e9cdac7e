//! What a new user meets: `init`, `doctor`, the examples and the generated references.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::*;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn init_finds_the_root_modules_and_writes_a_pipeline_that_runs() {
    let case = Case::new("init");
    case.write(
        &case.fill("@ID@/net work/main.tf"),
        "variable \"size\" {}\nmodule \"m\" { source = \"../shared\" }\noutput \"size\" { value = var.size }",
    );
    for (name, content) in [
        ("shared/main.tf", ""),
        (
            "app/main.tf",
            "variable \"tier\" {}\noutput \"tier\" { value = var.tier }",
        ),
        ("app/prod.tfvars", "tier = 1"),
    ] {
        case.write(&format!("{}/{name}", case.id), content);
    }
    assert_eq!(
        case.json(&["init", "@ID@"]).exits(0).json()["provisioners"],
        json!([case.fill("@ID@-app"), case.fill("@ID@-net-work")])
    );
    assert_has(case.plangate(&["init", "@ID@"]).exits(2).stderr, "exists");
    let run = case
        .expect(
            "succeeded",
            &[
                "run",
                "@ID@/pipeline.yaml",
                "--preview",
                "--var",
                "size=big",
            ],
        )
        .show();
    assert_eq!(
        [0, 1].map(|plan| run["plans"][plan]["summary"]["outputs"][0]["after"].clone()),
        ["1", "\"big\""]
    );
}

#[test]
fn init_gives_every_provisioner_the_roles_that_it_is_told() {
    let case = Case::new("init-roles");
    case.write("infra/app/main.tf", "");
    case.write("infra/net/main.tf", "");
    let [plan, apply] =
        ["read", "write"].map(|name| format!("arn:aws:iam::111122223333:role/{name}"));
    case.plangate(&["init", "infra", "--plan-role", &plan])
        .exits(2);
    case.plangate(&[
        "init",
        "infra",
        "--plan-role",
        &plan,
        "--apply-role",
        &apply,
    ])
    .exits(0);
    case.plangate(&["validate", "infra/pipeline.yaml"]).exits(0);
    let written = case.read("infra/pipeline.yaml");
    assert_eq!(
        [plan, apply].map(|role| written.matches(&role).count()),
        [2, 2],
        "{written}"
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_tutorial_prints_what_its_page_shows() {
    let case = Case::new("tutorial").on_own_stack(&[]);
    case.copy_example_to("monorepo", "examples/monorepo");
    let folder_of_program = Path::new(PROGRAM).parent().unwrap().display();
    let mut reader = Command::new("python3");
    reader
        .args(["tests/tutorial.py", "docs/tutorial.md"].map(|file| format!("{TOP}/{file}")))
        .current_dir(case.path(""))
        .env_clear()
        .env("PLANGATE_HOME", &case.stack().home)
        .env("HOME", case.path(""))
        .env(
            "PATH",
            format!("{folder_of_program}:{}", std::env::var("PATH").unwrap()),
        );
    let transcript = case.finish(reader).exits(0).stdout;
    assert_has(transcript, "\"zone\": \"www.example.com\"");
}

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
fn doctor_names_a_role_until_the_roles_template_makes_it() {
    let roles = "roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-plan', apply: 'arn:aws:iam::000000000000:role/@ID@-apply'}";
    let case = Case::with(
        "doctor",
        &applying(&format!("source: {{path: ./tf}}\n{roles}")),
        "",
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let report = case.plangate(&["doctor"]).exits(1).stdout;
    [
        "credentials",
        "versions",
        "key",
        "toolchain",
        "quotas",
        "tick",
    ]
    .iter()
    .for_each(|check| assert_has(&report, &format!("ok     {check}")));
    assert_has(&report, &case.fill("role/@ID@-plan"));

    let (template, broker) = (
        fs::read_to_string(format!("{TOP}/infra/roles.yaml")).unwrap(),
        stack().output("BrokerRoleArn"),
    );
    let fields = [
        ("Action", "CreateStack"),
        ("StackName", &case.id),
        ("TemplateBody", &template),
        ("Capabilities.member.1", "CAPABILITY_NAMED_IAM"),
        ("Parameters.member.1.ParameterKey", "BrokerRoleArn"),
        ("Parameters.member.1.ParameterValue", &broker),
        ("Parameters.member.2.ParameterKey", "ApplyPolicyArns"),
        (
            "Parameters.member.2.ParameterValue",
            "arn:aws:iam::aws:policy/PowerUserAccess",
        ),
    ];
    stack().aws.query("cloudformation", &fields).ok();
    eventually("the roles", || {
        Some(case.plangate(&["doctor"]).stdout)
            .filter(|report| report.contains("tried") && !report.contains(&case.id))
    });
    assert_has(
        case.finish(case.command(&Default::default(), &["doctor"]))
            .exits(1)
            .stdout,
        "FAULT  credentials: no deployment is chosen",
    );
}

#[test]
fn the_promotion_example_waits_before_prod() {
    let case = Case::new("example");
    case.copy_example("promotion");
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    assert_eq!(
        case.plangate(&["outputs", "site-prod"]).json()["release"],
        "v1"
    );
    case.json(&["unregister", "promotion"]).exits(0);
}

#[test]
fn the_policy_example_denies_a_public_bucket() {
    let case = Case::new("example");
    case.copy_example("policy");
    case.write("plan.json", "{}");
    case.json(&["policy", "check", "plan.json", "--project", "project.yaml"])
        .exits(0);
    fs::copy(
        case.path("policy/buckets.rego"),
        stack().home.join("stack/policy/buckets.rego"),
    )
    .unwrap();
    stack().amend(json!({}));
    assert_has(
        case.run("failed", &["--var", "acl=public-read"]).message(),
        "terraform_data.bucket would be public",
    );
    case.run("succeeded", &[]);
}

#[test]
fn the_deploy_example_hands_its_outputs_to_a_function() {
    let case = Case::new("example");
    case.copy_example("deploy");
    case.create_function();
    case.write(
        "pipeline.yaml",
        &(case.read("pipeline.yaml") + "team: trusted\n"),
    );
    case.run(
        "succeeded",
        &[
            "--var",
            "function=arn:aws:lambda:us-east-1:000000000000:function:@ID@",
        ],
    );
    let cluster = &case.plangate(&["outputs", "shop-cluster"]).json()["name"];
    assert_eq!(
        serde_json::from_str::<Value>(&case.read("deployed")).unwrap(),
        json!({"release": "v1", "cluster": cluster, "zones": ["a", "b"]})
    );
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
        let mut python = Command::new(stack().python());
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
