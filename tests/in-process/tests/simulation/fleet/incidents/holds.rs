//! Changes that meet a hold or a freeze.

use serde_json::json;

use super::{assert_applied, assert_health, assert_says, calm, notices, until_applying};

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
