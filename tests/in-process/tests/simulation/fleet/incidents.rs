//! One thing overtakes another, with nothing else wrong.

use std::time::Duration;

use axum::http::Method;
use plangate_run::records::status::Status;
use plangate_store::schema::Key;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    team::{Team, with_team},
    truth::record,
};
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

#[test]
fn a_revert_during_an_apply_lets_it_finish_undoes_it_and_spares_production() {
    for force in [false, true] {
        calm(async |team| {
            team.push("modules", 1).await;
            until_applying(team, "staging").await;
            team.revert(force).await;
            team.settle().await;
            assert_applied(team, json!({"staging": ["0.1", "0.0"]}));
            assert_health(team, "prod", "well", "").await;
        });
    }
}

#[test]
fn a_merge_during_a_hold_says_so_everywhere_and_goes_live_on_the_release() {
    calm(async |team| {
        let number = team.open("modules", 1).await;
        team.hold("staging").await.unwrap();
        team.settle().await;
        team.merge(number).await;
        team.settle().await;
        team.push("docs", 1).await;
        team.settle().await;
        assert_health(team, "staging", "behind", "is held by").await;
        assert_health(team, "prod", "behind", "waits for `staging`").await;
        assert_says(team, number, "Its merge is held back");
        assert_eq!(notices(team, "A change to app is held back"), 1);

        team.release("staging").await.unwrap();
        team.settle().await;
        assert_applied(team, json!({"staging": ["0.1"], "prod": ["0.1"]}));
        assert_says(team, number, "no longer held back");
        assert_says(team, number, "After the merge, `app`: applied");
    });
}

#[test]
fn a_push_during_a_freeze_goes_live_when_that_ends_or_is_lifted() {
    for is_lifted in [false, true] {
        calm(async |team| {
            team.configure("freezes: {launch: {from: '1970-01-01T00:00', for: 3h}}")
                .await;
            team.push("cache", 1).await;
            team.settle().await;
            assert!(!team.view("cache").await["frozen"].is_null());
            assert_applied(team, json!({}));
            match is_lifted {
                true => team.configure("").await,
                false => team.pass(180).await,
            }
            team.settle().await;
            assert_applied(team, json!({"cache": ["1"]}));
        });
    }
}

#[test]
fn with_no_webhook_at_all_pushes_pull_requests_and_closes_are_found() {
    calm(async |team| {
        let held = team.open("cache", 1).await;
        team.settle().await;
        team.says(held, "plangate apply").await;
        team.pass(12).await;
        team.settle().await;
        team.lost_webhooks.set(100);
        team.close(held).await;
        team.push("staging", 2).await;
        let opened = team.open("net", 3).await;
        team.pass(12).await;
        team.settle().await;
        assert_applied(team, json!({"cache": ["1", "0"], "staging": ["2.0"]}));
        assert_says(team, opened, "`net`");
        assert!(
            team.runs()
                .iter()
                .any(|run| run.pipeline.as_str() == "app" && run.starter == "github:author")
        );
    });
}

#[test]
fn the_rest_of_a_burst_is_found_soon_after_the_one_webhook_that_got_through() {
    calm(async |team| {
        team.lost_webhooks.set(100);
        for value in 1..30 {
            team.open("docs", value).await;
        }
        team.lost_webhooks.set(0);
        team.open("docs", 30).await;
        team.pass(4).await;
        let state = team.world.deployment.account.state();
        assert_eq!(
            state
                .data
                .items
                .keys()
                .filter(|key| key.partition == "thread")
                .count(),
            30
        );
    });
}

#[test]
fn a_change_is_tried_once_until_it_changes_or_a_person_says_so() {
    calm(async |team| {
        team.runners.broken.lock().unwrap().push("1".into());
        team.push("cache", 1).await;
        team.settle().await;
        team.push("docs", 1).await;
        team.pass(30).await;
        team.settle().await;
        assert_applied(team, json!({"cache": ["1"]}));
        assert_health(
            team,
            "cache",
            "half_applied",
            "`plangate release cache` tries it again",
        )
        .await;

        team.release("cache").await.unwrap();
        team.settle().await;
        team.push("cache", 2).await;
        team.settle().await;
        assert_applied(team, json!({"cache": ["1", "1", "2"]}));
        assert_health(team, "cache", "well", "").await;
    });
}

#[test]
fn a_reader_in_another_pipeline_goes_after_what_it_reads_and_only_once() {
    calm(async |team| {
        team.hold("net").await.unwrap();
        team.push("net", 1).await;
        team.push("dns", 2).await;
        team.settle().await;
        assert_health(team, "dns", "behind", "waits for `net` of another pipeline").await;
        team.release("net").await.unwrap();
        team.settle().await;
        assert_applied(team, json!({"net": ["1"], "dns": ["2 on 1"]}));

        team.hold("dns").await.unwrap();
        team.push("net", 3).await;
        team.settle().await;
        assert_health(team, "dns", "behind", "a new output of `net` waits, since").await;
        team.release("dns").await.unwrap();
        team.settle().await;
        assert_eq!(team.live("dns"), "2 on 3");
    });
}

#[test]
fn a_push_to_one_root_leaves_the_approval_that_another_waits_for() {
    calm(async |team| {
        team.push("prod", 1).await;
        team.pass(4).await;
        let waiting = team.runs().pop().unwrap();
        team.push("docs", 2).await;
        team.push("cache", 3).await;
        team.pass(4).await;
        assert!(team.runs().contains(&waiting) && waiting.status() == Status::AwaitingApproval);
        assert_health(team, "prod", "waiting", "").await;
    });
}

#[test]
fn an_approval_under_a_hold_says_so_and_its_apply_waits_for_the_release() {
    calm(async |team| {
        team.push("prod", 1).await;
        team.pass(4).await;
        let run = team.runs().pop().unwrap().id;
        team.hold("prod").await.unwrap();
        let approved = team
            .post(&format!("/runs/{run}/approve"), json!({}))
            .await
            .unwrap();
        assert!(
            approved["approvals"]
                .to_string()
                .contains("prod is held by"),
            "{approved:#}"
        );
        team.pass(300).await;
        assert_applied(team, json!({}));

        team.release("prod").await.unwrap();
        until_applying(team, "prod").await;
        assert_eq!(team.runners.applies.lock().unwrap()[0].run, run);
    });
}

#[test]
fn under_a_hold_rollbacks_go_first_and_further_back_and_the_hold_stays() {
    calm(async |team| {
        for value in [1, 2] {
            team.push("prod", value).await;
            team.settle().await;
        }
        team.push("prod", 3).await;
        team.pass(4).await;
        team.post("/runs", json!({"pipeline": "app"}))
            .await
            .unwrap();
        team.pass(4).await;
        team.hold("prod").await.unwrap();
        for _ in 0..2 {
            let run = team.roll_back("prod").await.unwrap()["id"].clone();
            team.pass(4).await;
            team.post(
                &format!("/runs/{}/approve", run.as_str().unwrap()),
                json!({}),
            )
            .await
            .unwrap();
            team.pass(4).await;
        }
        assert_applied(team, json!({"prod": ["1.0", "2.0", "1.0", "0.0"]}));

        let released = team.release("prod").await.unwrap();
        assert!(
            released["released"].to_string().contains("an incident"),
            "{released:#}"
        );
        team.push("docs", 4).await;
        team.settle().await;
        assert_eq!(team.live("prod"), "0.0");
        assert_health(
            team,
            "prod",
            "rolled_back",
            "waits for `plangate release prod`",
        )
        .await;
        team.release("prod").await.unwrap();
        team.settle().await;
        assert_eq!(team.live("prod"), "3.0");
    });
}

#[test]
fn a_merge_a_close_or_a_new_commit_lets_an_apply_finish() {
    for (ending, expected) in [
        ("merge", json!(["1"])),
        ("close", json!(["1", "0"])),
        ("amend", json!(["1"])),
    ] {
        calm(async |team| {
            let number = team.open("cache", 1).await;
            team.settle().await;
            team.says(number, "plangate apply").await;
            until_applying(team, "cache").await;
            match ending {
                "merge" => team.merge(number).await,
                "close" => team.close(number).await,
                _ => team.amend(number, 2).await,
            }
            team.settle().await;
            assert_applied(team, json!({"cache": expected}));
            assert_eq!(record(team, "cache").held_by.is_some(), ending == "amend");
        });
    }
}

#[test]
fn of_two_pull_requests_that_are_applied_at_once_the_second_is_refused_and_blocks_no_rollback() {
    calm(async |team| {
        let numbers = [team.open("prod", 1).await, team.open("prod", 2).await];
        team.settle().await;
        tokio::join!(
            team.says(numbers[0], "plangate apply"),
            team.says(numbers[1], "plangate apply")
        );
        team.pass(4).await;
        let first = team
            .runs()
            .into_iter()
            .find(|run| run.status() == Status::AwaitingApproval)
            .unwrap();
        team.post(&format!("/runs/{}/approve", first.id), json!({}))
            .await
            .unwrap();
        team.pass(6).await;
        team.close(record(team, "prod").held_by.unwrap().pull_request.number as usize)
            .await;
        team.pass(6).await;
        assert!(team.runs().iter().all(|run| run.status() != Status::Queued));
        team.settle().await;
        assert_eq!(
            (team.live("prod"), record(team, "prod").held_by),
            ("0.0".into(), None)
        );
    });
}

#[test]
fn a_pull_request_says_when_a_run_has_put_its_preview_out_of_date() {
    calm(async |team| {
        let [touched, other] = [team.open("cache", 1).await, team.open("staging", 2).await];
        team.settle().await;
        team.push("cache", 3).await;
        team.settle().await;
        assert_says(team, touched, "out of date, since a run has changed cache");
        assert!(!team.comments(other).contains("out of date"));
        team.amend(touched, 4).await;
        team.settle().await;
        assert!(!team.comments(touched).contains("out of date"));
    });
}

#[test]
fn what_an_earlier_release_left_behind_is_shown_and_not_applied_unasked() {
    calm(async |team| {
        team.lost_webhooks.set(100);
        team.push("cache", 1).await;
        {
            // As format 3 has them.
            let items = &mut team.world.deployment.account.state().data.items;
            items.retain(|key, _| !["followed", "tick"].contains(&key.partition.as_str()));
            for (_, item) in items
                .iter_mut()
                .filter(|(key, _)| key.partition == "provisioner")
            {
                let mut body: Value = serde_json::from_str(&item.body).unwrap();
                body["value"]["baseline"]
                    .as_object_mut()
                    .unwrap()
                    .remove("since")
                    .unwrap();
                item.body = body.to_string();
            }
        }
        team.pass(30).await;
        team.lost_webhooks.set(0);
        team.push("docs", 2).await;
        team.settle().await;
        assert_health(
            team,
            "cache",
            "behind",
            "waits for `plangate release cache`",
        )
        .await;
        assert_health(team, "net", "well", "").await;
        assert_applied(team, json!({}));
        team.release("cache").await.unwrap();
        team.settle().await;
        assert_applied(team, json!({"cache": ["1"]}));
    });
}

#[test]
fn keys_that_are_changed_by_hand_are_shown_as_behind_and_wait_for_the_next_push() {
    calm(async |team| {
        let before = team.runs().len();
        team.register("cache", "lock_timeout: 1m").await;
        team.settle().await;
        assert_health(team, "cache", "behind", "waits for the next push").await;
        assert_eq!(team.runs().len(), before);
        team.push("docs", 1).await;
        team.settle().await;
        assert_health(team, "cache", "well", "").await;
    });
}

#[test]
fn the_polls_end_with_the_last_pipeline_that_follows_the_branch() {
    calm(async |team| {
        for name in ["app", "cache", "dns", "net"] {
            team.world
                .insist(Method::DELETE, &format!("/pipelines/{name}"), &Value::Null)
                .await;
        }
        team.pass(30).await;
        let state = team.world.deployment.account.state();
        assert!(
            state
                .data
                .items
                .keys()
                .all(|key| !key.partition.starts_with("agenda") && key.partition != "followed")
        );
    });
}

#[test]
fn a_rename_whose_commit_is_repeated_hands_on_all_that_the_old_name_had() {
    calm(async |team| {
        let before = record(team, "cache");
        *team.world.weather.unacknowledged.lock().unwrap() = Some("renamed_to");
        team.post("/provisioners/cache/rename", json!({"to": "cache-1"}))
            .await
            .unwrap();
        team.settle().await;
        assert_eq!(*team.world.weather.unacknowledged.lock().unwrap(), None);
        let after = record(team, "cache-1");
        assert_eq!(
            (after.renamed_to, after.live, after.home),
            (None, before.live, before.home)
        );
        assert_eq!(team.live("cache-1"), "0");
    });
}

#[test]
fn what_was_rolled_back_is_so_again_once_a_pull_request_to_it_has_been_undone() {
    calm(async |team| {
        team.push("cache", 1).await;
        team.settle().await;
        team.roll_back("cache").await.unwrap();
        let number = team.open("cache", 2).await;
        team.settle().await;
        team.says(number, "plangate apply").await;
        team.settle().await;
        team.close(number).await;
        team.settle().await;
        assert_applied(team, json!({"cache": ["1", "0", "2", "0"]}));
        assert_health(team, "cache", "rolled_back", "").await;
    });
}

#[test]
fn an_output_that_only_a_pull_request_took_up_is_wanted_again_once_that_has_been_undone() {
    calm(async |team| {
        let number = team.open("dns", 2).await;
        team.settle().await;
        team.says(number, "plangate apply").await;
        team.settle().await;
        team.push("net", 3).await;
        team.settle().await;
        team.amend(number, 2).await;
        team.settle().await;
        team.says(number, "plangate apply").await;
        team.settle().await;
        assert_eq!(team.live("dns"), "2 on 3");
        team.close(number).await;
        team.settle().await;
        assert_eq!(team.live("dns"), "0 on 3");
    });
}

#[test]
fn with_no_host_to_ask_a_runner_finds_a_push_within_about_an_hour() {
    calm(async |team| {
        team.put_project("teams: {platform: {connectors: [hub]}}\nconnectors: {hub: {url: 'https://git.test/acme'}}").await;
        team.lost_webhooks.set(100);
        team.settle().await;
        team.push("cache", 1).await;
        team.pass(30).await;
        assert_applied(team, json!({}));
        team.pass(40).await;
        assert_applied(team, json!({"cache": ["1"]}));
        assert_eq!(team.runs().last().unwrap().starter, "plangate:poll");
    });
}

#[test]
fn a_pull_request_whose_record_outgrows_an_item_is_still_applied_and_undone() {
    calm(async |team| {
        let number = team.open("cache", 1).await;
        team.settle().await;
        let control = team.world.deployment.control("dispatcher");
        let key = team
            .runs()
            .last()
            .unwrap()
            .intent
            .pull_request()
            .unwrap()
            .clone();
        let mut kept = control.pull_request_state(&key).await.unwrap().unwrap();
        kept.answered
            .push("more than DynamoDB takes ".repeat(20_000));
        control.save_pull_request_state(&kept).await.unwrap();

        team.says(number, "plangate apply").await;
        team.settle().await;
        team.close(number).await;
        team.settle().await;
        assert_applied(team, json!({"cache": ["1", "0"]}));

        assert_eq!(
            control
                .pull_request_state(&key)
                .await
                .unwrap()
                .unwrap()
                .answered[0],
            kept.answered[0]
        );
        let state = team.world.deployment.account.state();
        assert!(state.data.items[&Key::pull_request_state(&key)].body.len() < 1000);
    });
}
