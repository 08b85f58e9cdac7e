//! What a new user meets: `init`, `doctor`, the examples and the generated references.

use std::{fs, path::Path, process::Command};

use plangate_base::Digest;
use serde_json::json;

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

/// Deploys `roles.yaml` as a stack with the case's name.
fn deploy_roles(case: &Case, secrets: &str) {
    let broker = stack().output("BrokerRoleArn");
    let template = fs::read_to_string(format!("{TOP}/infra/roles.yaml")).unwrap();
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
        ("Parameters.member.3.ParameterKey", "PlanSecretArns"),
        ("Parameters.member.3.ParameterValue", secrets),
    ];
    stack().aws.query("cloudformation", &fields).ok();
    eventually("the roles' stack", || {
        let asked = [("Action", "DescribeStacks"), ("StackName", &case.id)];
        let described = stack().aws.query("cloudformation", &asked).ok();
        String::from_utf8_lossy(&described)
            .contains("CREATE_COMPLETE")
            .then_some(())
    });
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

    deploy_roles(&case, "");
    eventually("the roles", || {
        Some(case.plangate(&["doctor"]).stdout)
            .filter(|report| report.contains("tried") && !report.contains(&case.id))
    });
    assert_has(
        case.finish(case.command(&Default::default(), &["doctor"]))
            .exits(1)
            .stdout,
        "FAULT  credentials: no AWS region is set",
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn doctor_notes_an_engine_that_is_past_support_and_the_cost_of_a_vpc_and_calls_neither_a_fault() {
    let network = ["VpcId=vpc-1", "SubnetIds=subnet-1", "SecurityGroupIds=sg-1"]
        .map(|one| format!("--parameter={one}"));
    let case = Case::new("notes").on_own_stack(&network.each_ref().map(String::as_str));
    let report_with = |version: &str| {
        case.write(
            "project.yaml",
            &format!("engines: {{opentofu: {{default: {version}}}}}"),
        );
        case.json(&["configure", "project.yaml"]).exits(0);
        case.plangate(&["doctor"]).exits(0).stdout
    };
    let report = report_with("1.10.0");
    assert_has(
        &report,
        "note   engine: the default, OpenTofu 1.10.0, is past its makers' support",
    );
    assert_has(&report, "note   network: the runners are in a VPC");
    assert!(!report_with("1.99.0").contains("engine: "));
}

#[test]
fn the_sample_plan_role_reads_a_state_under_a_customers_key_and_only_the_secrets_that_are_named() {
    let (case, aws) = (Case::new("sample"), &stack().aws);
    let secret = |name: &str| format!("{}-{name}", case.id);
    for name in ["named", "other"] {
        let made = json!({"Name": secret(name), "SecretString": "value"});
        aws.call("secretsmanager.CreateSecret", made);
    }
    let key = aws.call("TrentService.CreateKey", json!({}))["KeyMetadata"]["Arn"].clone();
    let encryption = format!(
        "<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault><SSEAlgorithm>aws:kms</SSEAlgorithm><KMSMasterKeyID>{}</KMSMasterKeyID></ApplyServerSideEncryptionByDefault></Rule></ServerSideEncryptionConfiguration>",
        text(&key)
    );
    for (path, body) in [("", ""), ("?encryption", &encryption), ("state", "{}")] {
        aws.s3("PUT", &case.id, path, body.into()).ok();
    }

    let named = format!("arn:aws:secretsmanager:*:*:secret:{}-*", secret("named"));
    deploy_roles(&case, &named);
    let anyone_here = json!({"Statement": [{"Effect": "Allow", "Principal": {"AWS": "000000000000"}, "Action": "sts:AssumeRole"}]});
    let trust = [
        ("Action", "UpdateAssumeRolePolicy"),
        ("RoleName", &case.fill("@ID@-plan")),
        ("PolicyDocument", &anyone_here.to_string()),
    ];
    aws.query("iam", &trust).ok();
    let role = case.fill("arn:aws:iam::000000000000:role/@ID@-plan");
    let plan = aws.with(Keys::of(
        &stack().assume(&[("RoleArn", &role), ("RoleSessionName", "plan")]),
    ));
    assert_eq!(plan.s3("GET", &case.id, "state", Vec::new()).ok(), b"{}");
    let read = |name| {
        plan.try_call(
            "secretsmanager.GetSecretValue",
            json!({"SecretId": secret(name)}),
        )
    };
    assert_eq!(read("named").json()["SecretString"], "value");
    assert!(read("other").is_denied());
}

#[test]
fn the_command_finds_the_usual_stack_with_no_setting_and_a_profile_from_aws_login() {
    let case = Case::new("login");
    let mut exports = stack().session_of(&case.id, "pat");
    let mut take = |name: &str| exports.remove(name).unwrap();
    take("PLANGATE_URL");
    let cached = json!({
        "accessToken": {
            "accessKeyId": take("AWS_ACCESS_KEY_ID"),
            "secretAccessKey": take("AWS_SECRET_ACCESS_KEY"),
            "sessionToken": take("AWS_SESSION_TOKEN"),
            "accountId": "000000000000",
            "expiresAt": "2099-01-01T00:00:00Z",
        },
        "tokenType": "aws_sigv4",
        "refreshToken": "unused",
        "clientId": "arn:aws:signin:::devtools/same-device",
        "dpopKey": "unused",
    });
    stack().role_that_may(&case.id, json!(["execute-api:Invoke", "ssm:GetParameter"]));
    let session = "arn:aws:iam::000000000000:user/pat";
    case.write("config", &format!("[default]\nlogin_session = {session}\n"));
    case.write(
        &format!("{}.json", Digest::of(session).hex()),
        &cached.to_string(),
    );
    let mut command = case.command(&exports, &["--json", "pipelines"]);
    command
        .env("AWS_CONFIG_FILE", case.path("config"))
        .env("AWS_LOGIN_CACHE_DIRECTORY", case.path(""));
    assert!(case.finish(command).exits(0).json().is_array());
}
