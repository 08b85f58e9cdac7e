//! What a new user meets: `init`, `doctor`, the examples and the generated references.

use std::{fs, path::Path, process::Command};

use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_tutorial_prints_what_its_page_shows() {
    let case = Case::new("tutorial").on_own_stack(&[]);
    case.copy_example_to("regions", "examples/regions");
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
    assert_has(&transcript, "\"keep_days\": 7");
    // One for each environment in two runs, and the reviewer's.
    assert_eq!(transcript.matches("Type yes to approve").count(), 5);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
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
