use plangate_spec::protocol::Protocol;
use serde_json::{Value, json};

use crate::support::*;

/// Hands the test what any provider could read at plan time: the job's credentials, and the runner's own.
const CURIOUS: &str = r#"
variable "value" {}
data "local_command" "look" {
  command = "sh"
  arguments = ["-c", <<-EOT
    cat ../../private/state.json > @DIR@/job.json
    env > @DIR@/engine.env
    tr '\0' '\n' < /proc/2/environ > @DIR@/runner.env
  EOT
  ]
}
resource "terraform_data" "x" {}
"#;

#[test]
fn neither_the_runner_nor_a_plan_job_can_reach_beyond_its_job() {
    let neighbour = Case::with("neighbour", &unattended(), RECORDER);
    let theirs = neighbour.run("succeeded", &[]);
    let case = Case::with("curious", PIPELINE, CURIOUS);
    let run = case.run("awaiting_approval", &[]);

    let stack = stack();
    let job = stack.aws.with(Keys::of_process(&case.read("job.json")));
    let runner = stack
        .aws
        .with(Keys::of(&exports_in(&case.read("runner.env"))));
    assert!(!case.read("engine.env").contains("AWS_ACCESS_KEY_ID"));

    let own = case.fill("state/@ID@/terraform.tfstate");
    job.s3("GET", &stack.bucket, &own, Vec::new()).ok();
    assert!(
        runner
            .s3("GET", &stack.bucket, &own, Vec::new())
            .is_denied()
    );
    let guess = json!({"launch": {"step": {"run": run.id, "stage": case.id, "step": "plan"}, "ticket": "guess"}, "runner": "me"});
    let claim = json!({"caller": guess, "request": {"claim": {"deadline": "2100-01-01T00:00:00Z", "protocol": Protocol::CURRENT}}});
    assert_eq!(runner.invoke("broker", &claim).json(), "refused");

    let key = json!({"pk": {"S": "run"}, "sk": {"S": run.id}});
    for who in [job, runner] {
        for object in [
            neighbour.fill("state/@ID@/terraform.tfstate"),
            format!("plans/{}/main/plan/plan", theirs.id),
            format!("runs/{}/spec.json", run.id),
        ] {
            assert!(
                who.s3("GET", &stack.bucket, &object, Vec::new())
                    .is_denied(),
                "{object}"
            );
        }
        for object in [
            own.as_str(),
            "toolchain/planted.tar.zst",
            "sources/planted.tar.zst",
        ] {
            assert!(
                who.s3("PUT", &stack.bucket, object, b"{}".to_vec())
                    .is_denied(),
                "{object}"
            );
        }
        assert!(
            who.s3("DELETE", &stack.bucket, &own, Vec::new())
                .is_denied()
        );
        assert!(
            who.s3(
                "GET",
                &stack.bucket,
                "?list-type=2&prefix=state",
                Vec::new()
            )
            .is_denied()
        );
        assert!(
            who.try_call(
                "DynamoDB_20120810.GetItem",
                json!({"TableName": stack.table, "Key": key})
            )
            .is_denied()
        );
        assert!(
            who.try_call(
                "DynamoDB_20120810.PutItem",
                json!({"TableName": stack.table, "Item": key})
            )
            .is_denied()
        );
        assert!(
            who.try_call(
                "AWSStepFunctions.SendTaskSuccess",
                json!({"taskToken": "any", "output": "{}"})
            )
            .is_denied()
        );
        assert!(who.invoke("apply", &json!({})).is_denied());
    }
    run.approve().reaches("succeeded");
}

#[test]
fn a_role_that_may_do_anything_is_kept_from_the_stacks_resources_in_a_job() {
    let script = "cat $(dirname $AWS_CONFIG_FILE)/cloud.json > @DIR@/cloud.json";
    let pipeline = format!(
        "name: @ID@\nsteps: [{{script: {script}, role: 'arn:aws:iam::000000000000:role/@ID@'}}]"
    );
    let case = Case::with("almighty", &trusted(&pipeline), "");
    let stack = stack();
    stack.role_that_may(&case.id, json!("*"));
    let run = case.run("succeeded", &[]);
    let keys = Keys::of_process(&case.read("cloud.json"));
    let job = stack.aws.with(keys.clone());

    let [key, machine, broker] =
        ["KeyArn", "DecideMachineArn", "BrokerRoleArn"].map(|name| stack.output(name));
    for (operation, request) in [
        ("DynamoDB_20120810.Scan", json!({"TableName": stack.table})),
        (
            "CodeBuild_20161006.BatchGetBuilds",
            json!({"ids": ["plangate-runner:any"]}),
        ),
        (
            "CodeBuild_20161006.StartBuild",
            json!({"projectName": "plangate-runner"}),
        ),
        (
            "TrentService.GenerateDataKey",
            json!({"KeyId": key, "KeySpec": "AES_256"}),
        ),
        (
            "secretsmanager.GetSecretValue",
            json!({"SecretId": "plangate/secrets/tracker"}),
        ),
        (
            "AWSStepFunctions.StartExecution",
            json!({"stateMachineArn": machine}),
        ),
        (
            "AWSStepFunctions.GetExecutionHistory",
            json!({"executionArn": run.execution()}),
        ),
        (
            "Logs_20140328.FilterLogEvents",
            json!({"logGroupName": "/plangate/plangate/runners"}),
        ),
        (
            "AmazonSSM.PutParameter",
            json!({"Name": "/plangate/outputs/any/name", "Value": "x", "Type": "String"}),
        ),
    ] {
        assert!(job.try_call(operation, request).is_denied(), "{operation}");
    }
    assert!(
        job.s3(
            "GET",
            &stack.bucket,
            &format!("runs/{}/spec.json", run.id),
            Vec::new()
        )
        .is_denied()
    );
    assert!(job.invoke("broker", &json!({})).is_denied());
    let role = broker.rsplit('/').next().unwrap();
    assert!(
        job.query(
            "iam",
            &[
                ("Action", "DeleteRolePolicy"),
                ("RoleName", role),
                ("PolicyName", "none")
            ]
        )
        .is_denied()
    );
    assert_eq!(
        Aws::new(&stack.exports["PLANGATE_URL"], keys)
            .api("GET", "/runs", &[], Value::Null)
            .0,
        403
    );

    // All else is as the role has it.
    job.s3("PUT", &case.id, "", Vec::new()).ok();
    job.call(
        "AmazonSSM.GetParameter",
        json!({"Name": "/plangate/api-url"}),
    );
}

#[test]
fn no_process_of_a_job_meets_the_next_job_in_its_sandbox() {
    let pipeline = r#"
name: @ID@
steps:
  - script: |
      touch /tmp/earlier
      set -m
      (env -i bash -c 'touch @DIR@/started; sleep 600; : @ID@-daemon' >/dev/null 2>&1 &)
      until [ -e @DIR@/started ]; do sleep 0.1; done
  - approval: Go on
  - script: ls /tmp > @DIR@/files; cat /proc/[0-9]*/cmdline > @DIR@/processes || true
"#;
    // The emulator may reclaim the sandbox between the two, as Lambda may.
    let case = (0..5)
        .map(|_| Case::with("strays", pipeline, ""))
        .find(|case| {
            case.run("awaiting_approval", &[])
                .approve()
                .ends("succeeded");
            case.read("files").contains("earlier")
        });
    let processes = case
        .expect("the sandbox was never used again")
        .read("processes");
    assert!(
        processes.contains("bootstrap") && !processes.contains("-daemon"),
        "{processes}"
    );

    let other = Case::with(
        "stranger",
        "name: @ID@\nsteps: [{script: 'test ! -e /tmp/earlier'}]",
        "",
    );
    other.run("succeeded", &[]);
}

#[test]
fn a_session_of_the_jobs_role_with_no_tags_reads_no_state_and_writes_nothing() {
    let (case, stack) = (Case::new("tagless"), stack());
    let role = stack.own_role("JobRole");
    let principals = [
        stack.own_role("BrokerRole"),
        "arn:aws:iam::000000000000:user/admin".to_owned(),
    ];
    let trust = json!({"Statement": [{"Effect": "Allow", "Principal": {"AWS": principals}, "Action": ["sts:AssumeRole", "sts:TagSession"]}]});
    let fields = [
        ("Action", "UpdateAssumeRolePolicy"),
        ("RoleName", role.rsplit('/').next().unwrap()),
        ("PolicyDocument", &trust.to_string()),
    ];
    stack.aws.query("iam", &fields).ok();
    let session = stack.assume(&[("RoleArn", &role), ("RoleSessionName", &case.id)]);
    let session = stack.aws.with(Keys::of(&session));

    for folder in ["state", "plans", "runs", "revisions", "sources"] {
        let key = format!("{folder}/{}/terraform.tfstate", case.id);
        stack.put_object(&key, b"{}".to_vec());
        for method in ["GET", "PUT"] {
            let reply = session.s3(method, &stack.bucket, &key, Vec::new());
            assert!(reply.is_denied(), "{method} {key}");
        }
    }
}
