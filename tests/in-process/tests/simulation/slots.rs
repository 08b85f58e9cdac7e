//! Who gets a slot first. There are two for runners, and one for scheduled work.

use std::time::Duration;

use axum::http::Method;
use plangate_base::{PipelineName, Time};
use plangate_run::records::{
    drift::SCHEDULE,
    intent::{Cause, Intent},
    outbox::{Message, MessageKind},
};
use serde_json::json;

use crate::{
    weather::{Climate, SECOND},
    world::{World, simulate},
};

#[derive(Clone, Copy)]
enum Starter {
    Person,
    Trigger,
    Schedule,
}

/// A name for a team, its pipeline and that one's stage, how many runs there are, and who starts them.
type Batch = (&'static str, u64, Starter);

async fn start(world: &World, pipeline: PipelineName, starter: Starter, number: u64) {
    let (by, cause) = match starter {
        Starter::Person => {
            return world
                .insist(Method::POST, "/runs", &json!({"pipeline": pipeline}))
                .await;
        }
        Starter::Schedule => (SCHEDULE, None),
        Starter::Trigger => {
            let provisioner = "a".parse().unwrap();
            (
                "trigger",
                Some(Cause::Outputs {
                    provisioner,
                    names: Vec::new(),
                    chain: Vec::new(),
                }),
            )
        }
    };
    let intent = Intent::run(pipeline, Default::default(), cause, None);
    let work = MessageKind::Start {
        intent,
        by: by.to_owned(),
    };
    let control = world.deployment.control("api");
    let message = Message::new(&number.to_string(), control.now(), work);
    control.records.replace(message).await.unwrap();
    control.call_dispatcher().await;
}

/// The runs start one after another.
/// Returns each stage's id as its job takes a slot, with how many milliseconds after the last batch began.
fn admitted(batches: &[Batch]) -> Vec<(String, u64)> {
    let mut last_came = Time(jiff::Timestamp::UNIX_EPOCH);
    let records = simulate(0, Climate::Calm, async |world| {
        let teams = Vec::from_iter(batches.iter().map(|(name, ..)| format!("{name}: {{}}")));
        let project = format!("teams: {{{}}}", teams.join(", "));
        world
            .insist(Method::PUT, "/project", &json!({"text": project}))
            .await;
        for (name, ..) in batches {
            let text = format!(
                "name: {name}\nteam: {name}\nstages: [{{id: {name}, steps: [{{script: x}}]}}]"
            );
            world
                .insist(
                    Method::PUT,
                    &format!("/pipelines/{name}"),
                    &json!({"text": text}),
                )
                .await;
        }
        for (name, count, starter) in batches {
            last_came = world.deployment.account.now();
            for number in 0..*count {
                start(world, name.parse().unwrap(), *starter, number).await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    });
    (records.admitted.iter())
        .map(|(key, at)| {
            (
                key.stage.to_string(),
                last_came.until(*at).as_millis() as u64,
            )
        })
        .collect()
}

/// Of the jobs that took a slot once the second batch had come.
fn order(batches: &[Batch]) -> String {
    let admitted = admitted(batches).into_iter();
    admitted
        .filter(|(_, at)| *at > 2 * SECOND)
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn a_person_goes_before_the_triggered_runs_that_wait() {
    let admitted = admitted(&[("t", 12, Starter::Trigger), ("p", 2, Starter::Person)]);
    let order: String = admitted.iter().map(|(name, _)| name.as_str()).collect();
    // The first two have the slots by the time that the person comes.
    assert_eq!(order, "ttpptttttttttt", "{admitted:?}");
}

#[test]
fn a_sweep_of_any_size_makes_no_person_wait() {
    let admitted = admitted(&[("s", 30, Starter::Schedule), ("p", 2, Starter::Person)]);
    let of_people = admitted.iter().filter(|(name, _)| name == "p");
    assert_eq!(
        of_people.filter(|(_, at)| *at < 2 * SECOND).count(),
        2,
        "{admitted:?}"
    );
}

#[test]
fn teams_take_turns_however_many_jobs_one_has_waiting() {
    let order = order(&[("a", 12, Starter::Person), ("b", 2, Starter::Person)]);
    assert!(
        order.rfind('b') < Some(6) && order.ends_with("aaa"),
        "{order}"
    );
    assert_eq!(order.matches('b').count(), 2);
}
