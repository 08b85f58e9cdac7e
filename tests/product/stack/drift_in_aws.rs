//! Drift with the real aws provider, and who CloudTrail says has caused it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    fixtures::drift::{classes, listed},
    support::*,
};

const ROLES: &str = "roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}";
const ANYTHING: &str = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}"#;

fn in_aws(name: &str, pipeline: &str, configuration: &str) -> Case {
    let case = Case::with(name, pipeline, configuration);
    let services = ["ssm", "sqs", "logs", "iam", "dynamodb"];
    let reads = services
        .map(|service| ["Get", "Describe", "List"].map(|verb| format!("{service}:{verb}*")));
    let reads = [
        reads.concat(),
        vec![
            "cloudtrail:LookupEvents".to_owned(),
            "kms:Decrypt".to_owned(),
        ],
    ]
    .concat();
    stack().role_that_may(&case.fill("@ID@-read"), json!(reads));
    stack().role_that_may(&case.fill("@ID@-write"), json!("*"));
    let mirror = install("terraform-provider-aws", "6.46.0").join("plugins");
    case.json(&["toolchain", "push", "--mirror", mirror.to_str().unwrap()])
        .exits(0);
    case
}

/// Someone at the console.
struct Hand<'a> {
    case: &'a Case,
    aws: Aws,
}

impl<'a> Hand<'a> {
    fn new(case: &'a Case) -> Self {
        let role = stack().role_that_may(&case.fill("@ID@-ops"), json!("*"));
        let session = stack().assume(&[("RoleArn", &role), ("RoleSessionName", "ada")]);
        let aws = stack().aws.with(Keys::of(&session));
        Self { case, aws }
    }

    fn call(&self, target: &str, body: Value) -> Value {
        let body: Value = serde_json::from_str(&self.case.fill(&body.to_string())).unwrap();
        // Parameter Store takes three writes a second, from all the tests together.
        eventually(target, || {
            Some(self.aws.try_call(target, body.clone())).filter(|reply| reply.status == 200)
        })
        .json()
    }

    fn put(&self, name: &str, kind: &str, value: &str) {
        let body = json!({"Name": format!("/@ID@/{name}"), "Type": kind, "Value": value, "Overwrite": true});
        self.call("AmazonSSM.PutParameter", body);
    }

    fn queue(&self, operation: &str, name: &str, mut body: Value) {
        let found = self.call(
            "AmazonSQS.GetQueueUrl",
            json!({"QueueName": format!("@ID@-{name}")}),
        );
        body["QueueUrl"] = found["QueueUrl"].clone();
        self.call(&format!("AmazonSQS.{operation}"), body);
    }

    fn retain(&self, name: &str) {
        let body = json!({"logGroupName": format!("@ID@-{name}"), "retentionInDays": 1});
        self.call("Logs_20140328.PutRetentionPolicy", body);
    }

    fn role(&self, action: &str, name: &str, document: &str) {
        let role = self.case.fill(&format!("@ID@-{name}"));
        let mut fields = vec![
            ("Action", action),
            ("RoleName", &role),
            ("PolicyDocument", document),
        ];
        fields.extend((action == "PutRolePolicy").then_some(("PolicyName", "own")));
        self.aws.query("iam", &fields).ok();
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn ten_noisy_differences_raise_nothing() {
    let keys = format!(
        "source: {{path: ./tf}}\n{ROLES}\ndrift: {{ignore: [aws_sqs_queue.tuned.visibility_timeout_seconds]}}"
    );
    let case = in_aws(
        "noisy",
        &applying(&keys),
        include_str!("../fixtures/noisy.tf"),
    );
    case.run("succeeded", &[]);
    let waiver = [
        "drift",
        "ignore",
        "@ID@",
        "aws_cloudwatch_log_group.waived",
        "--for",
        "30d",
        "--comment",
        "costs",
    ];
    case.json(&waiver).exits(0);

    let hand = Hand::new(&case);
    hand.put("scaled", "String", "7");
    hand.put("rewritten", "String", "same");
    hand.queue(
        "TagQueue",
        "scanned",
        json!({"Tags": {"scanner:seen": "today"}}),
    );
    hand.queue(
        "SetQueueAttributes",
        "tuned",
        json!({"Attributes": {"VisibilityTimeout": "90"}}),
    );
    hand.retain("waived");
    let respelt = r#"{"Statement": [{"Principal": {"Service": ["ec2.amazonaws.com"]}, "Action": ["sts:AssumeRole"], "Effect": "Allow"}], "Version": "2012-10-17"}"#;
    hand.role("UpdateAssumeRolePolicy", "respelt", respelt);
    hand.role("PutRolePolicy", "extended", ANYTHING);

    case.plangate(&["drift", "check", "@ID@"]).exits(0);
    // The provider itself hides the tag and the new spelling.
    assert_eq!(
        classes(&listed(&case)),
        [
            "waived aws_cloudwatch_log_group.waived",
            "ignored aws_sqs_queue.tuned",
            "perpetual aws_cloudwatch_log_group.unkept",
            "perpetual aws_iam_role.planned",
            "perpetual aws_ssm_parameter.creator",
            "perpetual aws_cloudwatch_log_group.stamped",
            "harmless aws_iam_role.extended",
            "harmless aws_ssm_parameter.rewritten",
            "harmless aws_ssm_parameter.scaled",
        ]
    );
    case.json(&["status", "--pipeline", "@ID@"]).exits(0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn ten_real_differences_are_all_caught_and_put_down_to_whoever_made_them() {
    let pipeline = applying(&format!("source: {{path: ./tf}}\n{ROLES}"));
    let case = in_aws("real", &pipeline, include_str!("../fixtures/real.tf"));
    let hand = Hand::new(&case);
    hand.put("image", "String", "one");
    case.run("succeeded", &[]);

    hand.put("changed", "String", "by hand");
    hand.call(
        "AmazonSSM.DeleteParameter",
        json!({"Name": "/@ID@/deleted"}),
    );
    hand.put("secret", "SecureString", "the-other-password");
    hand.put("image", "String", "two");
    hand.retain("retention");
    hand.queue("TagQueue", "tagged", json!({"Tags": {"Owner": "ada"}}));
    hand.queue(
        "SetQueueAttributes",
        "partly",
        json!({"Attributes": {"VisibilityTimeout": "90", "DelaySeconds": "9"}}),
    );
    let anyone = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]}"#;
    hand.role("UpdateAssumeRolePolicy", "opened", anyone);
    hand.role("PutRolePolicy", "opened", ANYTHING);
    hand.call(
        "DynamoDB_20120810.UpdateTable",
        json!({"TableName": "@ID@-table", "DeletionProtectionEnabled": false}),
    );

    let said = case.plangate(&["drift", "check", "@ID@"]).exits(4).stderr;
    let found = listed(&case);
    let each = |one: &Value| {
        let who = one["changed_by"]["calls"]
            .as_array()
            .map(|calls| Value::from(calls.clone()));
        let calls = who.map_or("-".to_owned(), |calls| {
            // They were made within a second.
            Vec::from_iter(BTreeSet::from_iter(column(&calls, "call"))).join(" ")
        });
        format!("{} {} {calls}", text(&one["address"]), one["paths"])
    };
    // The first has not been touched, and no event names an inline policy.
    let expected = [
        r#"aws_cloudwatch_log_group.replaced ["name"] -"#,
        r#"aws_cloudwatch_log_group.retention ["retention_in_days"] logs:PutRetentionPolicy"#,
        r#"aws_dynamodb_table.unprotected ["deletion_protection_enabled"] dynamodb:UpdateTable"#,
        r#"aws_iam_role.opened ["assume_role_policy"] iam:PutRolePolicy iam:UpdateAssumeRolePolicy"#,
        r#"aws_iam_role_policy.widened ["policy"] "#,
        r#"aws_sqs_queue.partly_ignored ["delay_seconds"] sqs:SetQueueAttributes"#,
        r#"aws_sqs_queue.tagged ["tags.Owner","tags_all.Owner"] sqs:TagQueue"#,
        r#"aws_ssm_parameter.changed ["insecure_value"] ssm:PutParameter"#,
        r#"aws_ssm_parameter.deleted [] ssm:DeleteParameter"#,
        r#"aws_ssm_parameter.secret ["value"] ssm:PutParameter"#,
    ];
    assert_eq!(
        Vec::from_iter(items(&found["differences"]).iter().map(each)),
        expected
    );
    assert_eq!(found["drifted"]["count"], 10);
    assert_has(&said, &case.fill("changed by arn:aws:sts::000000000000:assumed-role/@ID@-ops/ada (logs:PutRetentionPolicy at 20"));
    assert!(!format!("{said}{found}").contains("-password"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn two_provisioners_that_manage_one_object_are_named() {
    let configuration = r#"
        variable "value" {}
        provider "aws" { skip_credentials_validation = true }
        resource "aws_ssm_parameter" "shared" {
          name           = "/@ID@/shared"
          type           = "String"
          insecure_value = var.value
          overwrite      = true
        }
    "#;
    let pipeline = format!(
        "name: @ID@\nteam: trusted\nsteps: [{{apply: @ID@}}, {{apply: @ID@-rival}}]\nprovisioners:
  @ID@: {{source: {{path: ./tf}}, vars: {{value: mine}}, {ROLES}}}
  @ID@-rival: {{extends: @ID@, vars: {{value: theirs}}}}"
    );
    let case = in_aws("fight", &pipeline, configuration);
    let run = case.run("succeeded", &[]);
    let said = case.plangate(&["drift", "check", "@ID@"]).exits(4).stderr;
    assert_has(
        said,
        &case.fill("Two provisioners manage one object: @ID@, and @ID@-rival"),
    );
    let call = &listed(&case)["differences"][0]["changed_by"]["calls"][0];
    assert_eq!(
        (&call["run"], &call["provisioners"]),
        (&json!(run.id), &json!([case.fill("@ID@-rival")]))
    );
}
