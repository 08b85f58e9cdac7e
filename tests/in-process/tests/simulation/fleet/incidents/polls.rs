//! Changes of which no webhook tells.

use axum::http::Method;
use serde_json::{Value, json};

use super::{assert_applied, assert_says, calm};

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
