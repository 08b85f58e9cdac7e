//! Status events, and what people are told.

use serde_json::json;

use crate::support::*;

#[test]
fn notices_are_retried_reach_every_channel_and_keep_others_words_as_text() {
    let case = Case::with(
        "notices",
        "name: @ID@\nteam: @ID@\nsteps: [{approval: 'Go <!channel>?'}, {script: exit 3}]",
        "",
    );
    case.open_channels();
    let (aws, queue) = (
        &stack().aws,
        case.fill("arn:aws:sqs:us-east-1:000000000000:@ID@"),
    );
    let policy = json!({"Statement": [{"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": "*"}]});
    let url = aws.call(
        "AmazonSQS.CreateQueue",
        json!({"QueueName": case.id, "Attributes": {"Policy": policy.to_string()}}),
    )["QueueUrl"]
        .clone();
    aws.query(
        "sns",
        &[
            ("Action", "Subscribe"),
            ("TopicArn", &stack().output("TopicArn")),
            ("Protocol", "sqs"),
            ("Endpoint", &queue),
        ],
    )
    .ok();
    outside().inbox(&case.id, |inbox| inbox.errors = [500].into());
    outside().inbox(&case.fill("@ID@-slack"), |inbox| {
        inbox.errors = [404].into()
    });

    let run = case.run("awaiting_approval", &[]);
    assert_has(
        text(&case.notices("Approval Requested", 1)[0]["text"]),
        &format!("plangate approve {}", run.id),
    );
    let posts = outside().inbox(&case.id, |inbox| inbox.posts.clone());
    assert_eq!(
        (posts[0].answer, &posts[0].headers["webhook-id"]),
        (500, &posts[1].headers["webhook-id"])
    );
    run.approve().ends("failed");
    assert_eq!(
        case.notices("Run Failed", 1)[0]["error"]["code"],
        "script_failed"
    );

    // Slack wants only approvals, and its 404 is final.
    let [slack] = &outside().inbox(&case.fill("@ID@-slack"), |inbox| inbox.posts.clone())[..]
    else {
        panic!("not one post")
    };
    assert_has(&slack.body, "Go &lt;!channel&gt;?");
    let mut heard = String::new();
    eventually("the topic", || {
        let received = aws.call(
            "AmazonSQS.ReceiveMessage",
            json!({"QueueUrl": url, "MaxNumberOfMessages": 10}),
        );
        heard += &received.to_string();
        ["awaits approval", "ended as failed"]
            .iter()
            .all(|news| heard.contains(&format!("{} {news}", case.id)))
            .then_some(())
    });

    let statuses = [
        "queued",
        "running",
        "awaiting_approval",
        "running",
        "failed",
    ];
    let mut events = eventually("every status", || {
        Some(stack().events(&run.id, "Run Status Changed"))
            .filter(|events| events.len() >= statuses.len())
    });
    events.sort_by_key(|event| event["sequence"].as_u64());
    let events = json!(events);
    assert_eq!(column(&events, "status"), statuses, "{events}");
    assert_eq!(
        [&events[4]["version"], &events[4]["previous"]],
        [&json!(1), &json!("running")]
    );
}
