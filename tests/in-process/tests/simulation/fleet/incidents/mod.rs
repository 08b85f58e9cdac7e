//! One thing overtakes another, with nothing else wrong.

mod holds;
mod polls;
mod pull_requests;
mod pushes;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::team::{Team, with_team};
use crate::weather::Climate;

fn calm(history: impl AsyncFnOnce(&Team)) {
    with_team(0, Climate::Calm, async |team| {
        history(team).await;
        assert_eq!(team.world.deployment.account.state().findings, [""; 0]);
    });
}

async fn until(what: &str, is_so: impl Fn() -> bool) {
    for _ in 0..3600 {
        if is_so() {
            return;
        }
        sleep(Duration::from_millis(200)).await;
    }
    panic!("no {what}");
}

async fn until_applying(team: &Team, id: &str) {
    let is_applying = || {
        team.runners
            .applies
            .lock()
            .unwrap()
            .iter()
            .any(|apply| apply.provisioner == id && apply.has_succeeded.is_none())
    };
    until(&format!("apply of {id}"), is_applying).await;
}

fn assert_applied(team: &Team, expected: Value) {
    assert_eq!(json!(team.applied()), expected);
    let applies = team.runners.applies.lock().unwrap();
    assert!(
        applies.iter().all(|apply| apply.has_succeeded.is_some()),
        "{applies:#?}"
    );
}

async fn assert_health(team: &Team, id: &str, status: &str, words: &str) {
    let view = team.view(id).await;
    let reasons = format!("{} {}", view["health"]["reason"], view["behind"]["reason"]);
    assert!(
        view["health"]["status"] == status && reasons.contains(words),
        "{view:#}"
    );
}

fn assert_says(team: &Team, number: usize, words: &str) {
    assert!(
        team.comments(number).contains(words),
        "{}",
        team.comments(number)
    );
}

fn notices(team: &Team, title: &str) -> usize {
    let state = team.world.deployment.account.state();
    state
        .events
        .iter()
        .filter(|(_, detail)| detail["title"] == title)
        .count()
}
