//! A message that cannot be delivered is seen, is tried again, and holds up no other.

use std::{net::TcpListener, time::Duration};

use plangate_base::Span;
use plangate_run::records::outbox::{Message, MessageKind};
use serde_json::{Value, json};

use crate::{
    fixtures::outages::{failure, refusal},
    support::*,
};

/// Leaves a message for the tick. Its `id` is all that a fault can tell it by.
fn owe(id: &str, work: Value) {
    let (id, work): (String, MessageKind) = (id.to_owned(), serde_json::from_value(work).unwrap());
    let own = stack().in_process();
    let control = own.deployment.control("dispatcher");
    own.run(async move {
        // The same moment for all, so that they go in the order of their ids.
        let at = plangate_base::Time(jiff::Timestamp::UNIX_EPOCH) + Span::days(20_000);
        let message = Message {
            id,
            ..Message::new("test", at, work)
        };
        control.records.replace(message).await.unwrap()
    });
}

fn event(name: &str) -> Value {
    json!({"event": {"run": null, "kind": "Run Ended", "detail": {"run": name}}})
}

#[test]
fn a_message_that_cannot_be_taken_holds_up_no_other() {
    let case = Case::new("apart");
    let no_dispatcher = case.inject(failure("dispatcher", &[]));
    let names = Vec::from_iter((0..20).map(|number| format!("later-{number}")));
    for name in names.iter().map(String::as_str).chain(["first"]) {
        owe(name, event(name));
    }
    let fault = case.inject(refusal("dynamodb", &["#first"]));
    drop(no_dispatcher);
    stack().pass(Duration::from_secs(20));
    let is_sent = |name: &str| !stack().events(name, "Run Ended").is_empty();
    assert!(names.iter().all(|name| is_sent(name)));
    assert!(!is_sent("first"));

    drop(fault);
    stack().pass(Duration::from_secs(20));
    assert!(is_sent("first"));
}

#[test]
fn doctor_sees_a_message_whose_dispatcher_keeps_dying() {
    let case = Case::new("deadly");
    case.open_channels();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    stack().edit_project(|project| project["notifications"][&case.id]["webhook"] = url.into());
    let notice = json!({"topic": "run", "title": "A notice", "text": "", "more": {}});
    let short_life =
        json!({"function": "dispatcher", "fault": "hurry", "timeout": 1, "holding": []});

    let _first = case.inject(short_life.clone());
    owe(
        "deadly",
        json!({"send": {"channel": case.id, "notice": notice}}),
    );
    stack().pass(Duration::from_secs(60));
    let _second = case.inject(short_life);
    stack().pass(Duration::from_secs(270));
    assert_has(
        case.plangate(&["doctor"]).stdout,
        &case.fill("a notice to channel `@ID@`: its dispatcher died"),
    );
}

#[test]
fn a_push_waits_for_the_end_of_a_freeze_that_two_pipelines_share() {
    let case = Case::new("thaw");
    let git_host = GitHost::start(&case, "github");
    git_host.commit(&[("main.tf", "")]);
    let pipeline = |name: &str, more: &str| {
        format!(
            "name: {name}\nteam: trusted\ntriggers: {{push: run}}\nsteps: [{{apply: @ID@}}]\n\
             provisioners: {{@ID@: {{source: {{git: infra, connector: @ID@}}, {more}}}}}"
        )
    };
    case.write("owner.yaml", &pipeline("@ID@", "shared_with: [@ID@-guest]"));
    case.write("guest.yaml", &pipeline("@ID@-guest", ""));
    case.json(&["register", "owner.yaml"]).exits(0);
    case.json(&["register", "guest.yaml"]).exits(0);
    let from = jiff::Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M")
        .to_string();
    let freeze = json!({"provisioners": [case.id], "from": from, "for": "3m"});
    stack().amend(json!({"freezes": {&case.id: freeze}}));

    git_host.tell_of_push();
    stack().pass(Duration::from_secs(30));
    assert_eq!(case.runs_of("@ID@").len(), 0);
    stack().pass(Duration::from_secs(170));
    case.await_run("@ID@", |_| true);
}
