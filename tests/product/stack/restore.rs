//! A rehearsal: the stack is lost, and a new one is filled from a backup of its table and from its bucket.

use serde_json::{Value, json};

use crate::support::*;

/// Deploys the template that `local up` has packaged, under another name.
fn deploy(case: &Case, name: &str, key: &str) {
    let stack = case.stack();
    let template = format!(
        "{}/plangate-code/template.yaml",
        stack.exports["AWS_ENDPOINT_URL"]
    );
    let parameters = [
        ("Admins", "arn:aws:iam::000000000000:user/admin"),
        ("TickSchedule", "rate(5 seconds)"),
        ("ProviderDownloads", "false"),
        ("ExistingKeyArn", key),
    ];
    let names: Vec<[String; 2]> = (1..=parameters.len())
        .map(|number| {
            ["Key", "Value"].map(|part| format!("Parameters.member.{number}.Parameter{part}"))
        })
        .collect();
    let mut fields = vec![
        ("Action", "CreateStack"),
        ("StackName", name),
        ("TemplateURL", &template),
        ("Capabilities.member.1", "CAPABILITY_IAM"),
        ("Capabilities.member.2", "CAPABILITY_AUTO_EXPAND"),
    ];
    for ([key_field, value_field], (key, value)) in names.iter().zip(parameters) {
        fields.extend([(key_field.as_str(), key), (value_field.as_str(), value)]);
    }
    stack.aws.query("cloudformation", &fields).ok();
    await_status(case, name, "<StackStatus>CREATE_COMPLETE");
}

fn await_status(case: &Case, name: &str, words: &str) {
    eventually(&format!("{words} for {name}"), || {
        let fields = [("Action", "DescribeStacks"), ("StackName", name)];
        let answer = case.stack().aws.query("cloudformation", &fields).body;
        String::from_utf8_lossy(&answer)
            .contains(words)
            .then_some(())
    });
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_new_stack_has_the_history_outputs_states_and_gates_of_one_that_was_deleted_and_can_roll_back()
{
    let configuration = format!(
        "{RECORDER}\noutput \"password\" {{\n value = \"secret-of-${{var.value}}\"\n sensitive = true\n}}"
    );
    let case = Case::with("restore", PIPELINE, &configuration).on_own_stack(&[]);
    let old = case.stack();
    case.write("project.yaml", "gates: [{provisioners: ['@ID@']}]");
    case.json(&["configure", "project.yaml"]).exits(0);
    for value in ["value=v1", "value=v2"] {
        case.run("awaiting_approval", &["--var", value])
            .approve_all();
    }
    let waiting = case.run("awaiting_approval", &["--var", "value=v3"]);
    let seen_in = |stack: &str| {
        let read = |arguments: &[&str]| {
            case.json(&[&["--stack", stack], arguments].concat())
                .exits(0)
                .json()
        };
        let versions = read(&["state", "versions", "@ID@"]);
        let sizes: Value = items(&versions)
            .iter()
            .map(|version| version["bytes"].clone())
            .collect();
        assert!(sizes[1].is_u64(), "{versions}");
        [
            read(&["outputs", "@ID@", "--sensitive"]),
            read(&["state", "pull", "@ID@"]),
            read(&["revisions", "@ID@"]),
            read(&["pipelines"]),
            read(&["show", &waiting.id])["plans"][0]["summary"].clone(),
            sizes,
        ]
    };
    let before = seen_in("plangate");
    // A job may write and delete anything beside its own state.
    let [odd, deleted] =
        ["a%2Bb%2520c%3F", "deleted"].map(|name| format!("state/{}/{name}", case.id));
    for (method, key) in [("PUT", &odd), ("PUT", &deleted), ("DELETE", &deleted)] {
        old.aws.s3(method, &old.bucket, key, Vec::new()).ok();
    }

    let key = old.output("KeyArn");
    let backup = json!({"SourceTableName": old.table, "TargetTableName": "backup", "UseLatestRestorableTime": true});
    old.aws
        .call("DynamoDB_20120810.RestoreTableToPointInTime", backup);
    let restore_into = |stack: &str| {
        case.plangate(&[
            "--stack",
            stack,
            "restore",
            "--table",
            "backup",
            "--bucket",
            &old.bucket,
        ])
    };
    assert_has(
        restore_into("plangate").exits(1).stderr,
        "is `plangate`'s own",
    );
    // A user has the stack's policy, as the guide says.
    old.exports_of("bob");
    // While a stack is being deleted, its functions are refused what they ask.
    assert_eq!(old.take_findings(""), [""; 0]);
    old.aws
        .query(
            "cloudformation",
            &[("Action", "DeleteStack"), ("StackName", "plangate")],
        )
        .ok();
    await_status(&case, "plangate", "does not exist");
    old.aws.call(
        "DynamoDB_20120810.DeleteTable",
        json!({"TableName": old.table}),
    );

    deploy(&case, "keyless", "");
    assert_has(restore_into("keyless").exits(1).stderr, "ExistingKeyArn");
    deploy(&case, "restored", &key);
    old.take_findings("");
    assert_has(restore_into("restored").exits(0).stdout, &waiting.id);
    let in_new = |status: &str, arguments: &[&str]| {
        case.expect(status, &[&["--stack", "restored"], arguments].concat())
    };
    in_new("cancelled", &["wait", &waiting.id, "--until-done"]);
    assert_eq!(seen_in("restored"), before);
    let variables = old.aws.variables_of("restored-api");
    let bucket = text(&variables["PLANGATE_BUCKET"]);
    let status_of = |key: String| old.aws.s3("GET", bucket, &key, Vec::new()).status;
    assert_eq!([odd, deleted].map(status_of), [200, 404]);

    let rollback = in_new("awaiting_approval", &["rollback", "@ID@"]);
    case.json(&["--stack", "restored", "approve", &rollback.id])
        .exits(0);
    in_new("succeeded", &["wait", &rollback.id, "--until-done"]);
    assert_eq!(case.read("applied"), "v1\nv2\nv1\n");
    case.json(&["--stack", "restored", "doctor"]).exits(0);
    assert_has(
        restore_into("restored").exits(1).stderr,
        "the stack is in use",
    );
}
