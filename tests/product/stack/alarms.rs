//! Each of the template's alarms, from its real cause to the stack's topic.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// A queue that is subscribed to the topic.
struct Pager<'a> {
    case: &'a Case,
    queue: Value,
    /// The metrics of the alarms that have fired.
    heard: BTreeSet<String>,
}

impl<'a> Pager<'a> {
    fn subscribe(case: &'a Case) -> Self {
        let stack = case.stack();
        let policy = json!({"Statement": [{"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": "*"}]});
        let queue = json!({"QueueName": "pager", "Attributes": {"Policy": policy.to_string()}});
        let queue = stack.aws.call("AmazonSQS.CreateQueue", queue)["QueueUrl"].clone();
        let subscription = [
            ("Action", "Subscribe"),
            ("TopicArn", &stack.output("TopicArn")),
            ("Protocol", "sqs"),
            ("Endpoint", "arn:aws:sqs:us-east-1:000000000000:pager"),
        ];
        stack.aws.query("sns", &subscription).ok();
        Self {
            case,
            queue,
            heard: BTreeSet::new(),
        }
    }

    /// Waits for the alarms on these metrics, and for no other.
    #[track_caller]
    fn expect(&mut self, metrics: &[&str]) {
        let wanted: BTreeSet<String> = metrics.iter().map(ToString::to_string).collect();
        let mut fired = BTreeSet::new();
        eventually(&format!("alarms on {metrics:?}"), || {
            let request = json!({"QueueUrl": self.queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 43200});
            let received = self
                .case
                .stack()
                .aws
                .call("AmazonSQS.ReceiveMessage", request);
            for message in received["Messages"].as_array().into_iter().flatten() {
                let parse = |json: &Value| serde_json::from_str::<Value>(text(json)).unwrap();
                let alarm = parse(&parse(&message["Body"])["Message"]);
                fired.extend(alarm["Trigger"]["MetricName"].as_str().map(str::to_owned));
            }
            fired.is_superset(&wanted).then_some(())
        });
        assert_eq!(fired, wanted);
        self.heard.extend(fired);
    }
}

/// Puts a message in the outbox as it would be after waiting since `minutes` ago.
fn put_overdue(case: &Case, minutes: i64, work: impl Fn(String) -> Value) {
    let at = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
    let message =
        json!({"id": "overdue", "at": at.to_string(), "tries": 0, "work": work(at.to_string())});
    let message: plangate_run::records::outbox::Message = serde_json::from_value(message).unwrap();
    let key = plangate_store::schema::Record::key(&message).into_cursor();
    let body = plangate_store::encode(&message).unwrap();
    let item = json!({"pk": {"S": "agenda"}, "sk": {"S": key}, "version": {"S": "1"}, "body": {"S": body}});
    let request = json!({"TableName": case.stack().table, "Item": item});
    case.stack().aws.call("DynamoDB_20120810.PutItem", request);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn every_alarm_fires_for_its_cause_and_none_while_all_is_well() {
    let case = Case::with("alarms", PIPELINE, RECORDER).on_own_stack(&[]);
    let _quicker = case
        .inject(json!({"service": "cloudwatch", "fault": "hasten", "seconds": 12, "holding": []}));
    let await_calm = || {
        eventually("every alarm to be OK", || {
            let query = [("Action", "DescribeAlarms")];
            let alarms =
                String::from_utf8(case.stack().aws.query("monitoring", &query).ok()).unwrap();
            (alarms.matches("<StateValue>OK").count() == alarms.matches("<StateValue>").count())
                .then_some(())
        })
    };
    await_calm();
    let mut pager = Pager::subscribe(&case);
    for value in ["value=v1", "value=v2"] {
        case.run("awaiting_approval", &["--var", value])
            .approve_all();
    }
    pager.expect(&[]);

    // The way back would destroy a protected resource, so it asks, and is rejected.
    let protected =
        "resource \"terraform_data\" \"database\" {\n lifecycle { prevent_destroy = true }\n}";
    case.write("tf/database.tf", protected);
    let failing = "steps: [{apply: @ID@}, {script: 'false'}]\non_failure: [{rollback: @ID@}]\n";
    case.write("pipeline.yaml", &format!("{PIPELINE}{failing}"));
    let run = case.run("awaiting_approval", &[]);
    case.json(&["reject", &run.id]).exits(0);
    run.reaches("rollback_failed");
    pager.expect(&["RollbacksFailed"]);

    let notice = json!({"topic": "run", "title": "A notice", "text": "", "more": {}});
    put_overdue(
        &case,
        0,
        |_| json!({"send": {"channel": "gone", "notice": notice}}),
    );
    pager.expect(&["MessagesAbandoned"]);

    // The outbox falls behind while no dispatcher runs. The check in it is late once one does.
    let outage = case
        .inject(json!({"function": "dispatcher", "fault": "fail", "always": true, "holding": []}));
    put_overdue(
        &case,
        121,
        |due| json!({"check": {"provisioner": case.id, "generation": null, "due": due}}),
    );
    pager.expect(&["OutboxDelay"]);
    drop(outage);
    pager.expect(&["DriftCheckDelay"]);
    await_calm();

    // A tick that cannot read the table fails, and measures nothing.
    let refusal = json!({"service": "dynamodb", "fault": "refuse", "error": "ResourceNotFoundException", "status": 400, "holding": []});
    let _outage = case.inject(refusal);
    pager.expect(&["OutboxDelay", "Errors"]);

    let template = include_str!("../../../infra/template.yaml");
    let watched = template
        .lines()
        .filter_map(|line| line.trim().strip_prefix("MetricName: "));
    assert_eq!(pager.heard, watched.map(str::to_owned).collect());
}
