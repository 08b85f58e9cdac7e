//! Four weeks of a team's work, in bursts in which one thing overtakes another.

use std::time::Duration;

use plangate_run::records::status::Status;
use serde_json::json;

use super::{
    git::folder_of,
    team::{FOLDERS, Team, with_team},
    truth::{Truth, record},
};
use crate::{
    people,
    weather::{Climate, MINUTE, SECOND},
    world::each_seed,
};

const BURSTS: u64 = 7;
const DAY: u64 = 24 * 60 * MINUTE;

/// One thing that somebody does. Every value is new, so that no two changes look alike.
async fn act(team: &Team, truth: &mut Truth, value: u64) {
    let pick = |count: usize| team.world.weather.below(count as u64) as usize;
    let provisioners = team.provisioners();
    let held: Vec<&String> = provisioners
        .iter()
        .filter(|id| record(team, id).hold.is_some())
        .collect();
    // People attend to what they have held.
    let id = match held.get(pick(2 * held.len().max(1))) {
        Some(id) => id,
        None => &provisioners[pick(provisioners.len())],
    };
    let folder = FOLDERS[pick(FOLDERS.len())];
    let open: Vec<usize> = {
        let repository = team.github.repository();
        (1..=repository.pulls.len())
            .filter(|number| repository.pulls[number - 1].is_open)
            .collect()
    };
    let number = open.get(pick(open.len().max(1))).copied();
    match (pick(24), number) {
        (0..=2, _) => team.push(folder, value).await,
        (3, _) => push_a_mistake(team, value).await,
        (4 | 5, _) => {
            team.push(["modules", folder][pick(2)], value).await;
            truth.note_main(team);
            team.world.weather.sleep_below(90 * SECOND).await;
            team.revert(pick(3) == 0).await;
        }
        (6, _) => team.revert(false).await,
        (7, _) => team.revert(true).await,
        (8, _) => _ = team.hold(id).await,
        (9, _) => {
            team.hold(id).await;
            let its_folder = FOLDERS.into_iter().find(|folder| *folder == folder_of(id));
            team.push(its_folder.unwrap(), value).await;
        }
        (10 | 11, _) => {
            truth.note_release(team, id);
            team.release(id).await;
        }
        (12, _) => _ = team.roll_back(id).await,
        (13, _) => {
            let (pipeline, folder) = [
                ("app", "staging"),
                ("net", "net"),
                ("dns", "dns"),
                ("cache", "cache"),
            ][pick(4)];
            truth.note_change_by_hand(team, folder);
            team.register(pipeline, &format!("lock_timeout: {value}s"))
                .await;
        }
        (14, _) => rename(team, truth, value).await,
        (15, Some(number)) => team.amend(number, value).await,
        (16 | 17, Some(number)) => team.merge(number).await,
        (18, Some(number)) => team.close(number).await,
        (19, Some(number)) => {
            let folder = team.github.repository().pulls[number - 1].folder;
            truth.note_change_by_hand(team, folder);
            team.says(number, "plangate unlock").await;
        }
        (20 | 21, Some(number)) => team.says(number, "plangate apply").await,
        _ => {
            let number = team.open(folder, value).await;
            team.pass(4).await;
            team.says(number, "plangate apply").await;
        }
    }
    truth.note_main(team);
}

/// Every apply of it fails.
async fn push_a_mistake(team: &Team, value: u64) {
    team.push("staging", value).await;
    let repository = team.github.repository();
    let made = repository.value(repository.head(), "staging");
    team.runners.broken.lock().unwrap().push(made.into());
}

/// Whoever renames it sees that through, and then writes the new name in the pipeline.
async fn rename(team: &Team, truth: &mut Truth, value: u64) {
    let (old, new) = (team.cache.borrow().clone(), format!("cache-{value}"));
    truth.note_change_by_hand(team, "cache");
    team.post(&format!("/provisioners/{old}/rename"), json!({"to": new}))
        .await;
    let is_renaming = || {
        team.runs()
            .iter()
            .any(|run| json!(run.intent)["command"] == "rename" && run.ended_at.is_none())
    };
    while is_renaming() {
        team.pass(2).await;
        answer_approvals(team).await;
    }
    if record(team, &old).renamed_to.is_some() {
        team.cache.replace(new);
        team.register("cache", "").await;
    }
}

async fn answer_approvals(team: &Team) {
    for run in team.runs().iter().filter(|run| run.ended_at.is_none()) {
        people::act_on(&team.world, run).await;
    }
}

/// Returns how each of its runs ended.
fn month(seed: u64) -> Vec<Status> {
    // With nothing wrong but lost webhooks, more can be asked of plangate.
    let climate = if seed.is_multiple_of(3) {
        Climate::Calm
    } else {
        Climate::Stormy
    };
    with_team(seed, climate, async |team| {
        let (weather, mut truth) = (&team.world.weather, Truth::new(team, climate));
        team.lost_webhooks.set(weather.below(2) * weather.below(60));
        let mut values = 1..;
        for _ in 0..BURSTS {
            let work = async {
                for value in values.by_ref().take(1 + weather.below(5) as usize) {
                    act(team, &mut truth, value).await;
                    weather
                        .sleep_below([2, 40, 300][weather.below(3) as usize] * 1000)
                        .await;
                }
            };
            let answer = async {
                for _ in 0..8 {
                    team.pass(2).await;
                    answer_approvals(team).await;
                }
            };
            let outages = async {
                if weather.one_in(3) {
                    weather.cause_outages().await;
                }
            };
            tokio::join!(work, answer, outages);
            // Otherwise what waits for a person, or is owed, is left as it is for days.
            if weather.below(4) > 0 {
                truth.check_at_rest(team).await;
            }
            tokio::time::sleep(Duration::from_millis(3 * DAY + weather.below(2 * DAY))).await;
        }
        truth.check_at_the_end(team).await;
        team.runs().iter().map(|run| run.status()).collect()
    })
}

/// Unless `PLANGATE_MONTHS` says how many.
const MONTHS: u64 = 12;

#[test]
fn after_a_month_each_provisioner_is_live_as_wanted_or_has_a_true_reason() {
    let months = each_seed("PLANGATE_MONTHS", MONTHS, month);
    let endings = months.concat();
    // A model in which nothing much happens would prove nothing.
    for status in [
        Status::Succeeded,
        Status::Failed,
        Status::RolledBack,
        Status::Cancelled,
    ] {
        let times = endings.iter().filter(|ending| **ending == status).count();
        println!("{status}: {times}");
        assert!(
            times > 0 || months.len() < MONTHS as usize,
            "no run ended as {status}"
        );
    }
}
