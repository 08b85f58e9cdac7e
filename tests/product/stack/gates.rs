//! Who, and what, can pass an approval.

use serde_json::json;

use crate::{fixtures::gates::ticket_gate, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn fifty_runs_on_a_tracker_that_hangs_keep_no_other_from_being_swept() {
    let keys = "jira: {connector: @ID@, ticket: @ID@, approve: {status: Approved}}";
    let hung = ticket_gate("HUNG", keys);
    // It takes connections, and never reads one.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    stack().amend(json!({"connectors": {&hung.id: {"url": url, "username": "robot", "token": "<+secrets.getValue('tracker')>"}}}));
    let waiting: Vec<Run<'_>> = (0..50).map(|_| hung.detach(&[])).collect();

    let sound = ticket_gate("SOUND", &keys.replacen("@ID@", "tracker", 1));
    outside().ticket(&sound.id, |ticket| {
        ticket.fields = Some(json!({"status": {"name": "Approved"}}))
    });
    sound.detach(&[]).ends("succeeded");
    // Only the sweeper notices that an execution was stopped.
    for run in &waiting {
        stack().aws.call(
            "AWSStepFunctions.StopExecution",
            json!({"executionArn": run.execution()}),
        );
    }
    for run in &waiting {
        run.ends("cancelled");
    }
}
