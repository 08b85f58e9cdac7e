//! What a push starts, in which order, and how often.

use plangate_run::records::status::Status;
use serde_json::{Value, json};

use super::{assert_applied, assert_health, calm, until_applying};
use crate::fleet::truth::record;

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
