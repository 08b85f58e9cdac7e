//! Pull requests that are applied, overtaken and undone.

use plangate_run::records::status::Status;
use plangate_store::schema::Key;
use serde_json::json;

use super::{assert_applied, assert_health, assert_says, calm, until_applying};
use crate::fleet::truth::record;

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
