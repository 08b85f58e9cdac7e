//! What must hold once all is quiet. It goes by the repository, the states and what people did, not by plangate's own notes.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Span, Time};
use plangate_fleet::provisioner::Provisioner;
use plangate_run::records::{
    intent::{Cause, Intent},
    run::Run,
    status::Status,
};
use plangate_store::{decode, schema::Key};
use serde_json::Value;

use super::{
    git::{folder_of, reads},
    runners::Apply,
    team::Team,
};
use crate::{promises, weather::Climate};

pub fn record(team: &Team, id: &str) -> Provisioner {
    let state = team.world.deployment.account.state();
    decode(
        state.data.items[&Key::provisioner(&id.parse().unwrap())]
            .body
            .as_bytes(),
    )
    .unwrap()
}

/// What main has for it, with the output that it reads.
fn wanted(team: &Team, id: &str) -> Value {
    let own = {
        let repository = team.github.repository();
        repository.value(repository.head(), folder_of(id))
    };
    if id != "dns" {
        return own.into();
    }
    let state = team
        .world
        .deployment
        .account
        .object("state/net/terraform.tfstate")
        .unwrap();
    let output = &serde_json::from_slice::<Value>(&state).unwrap()["outputs"]["value"]["value"];
    format!("{own} on {}", output.as_str().unwrap()).into()
}

/// Nobody reads the outputs of an apply whose runner died before it could report them.
fn is_live_as_wanted(team: &Team, id: &str) -> bool {
    let (live, wanted) = (team.live(id), wanted(team, id));
    let own = |value: &Value| Some(value.as_str()?.split(" on ").next()?.to_owned());
    let is_unreported = record(team, "net").history.open_half_apply().is_some();
    live == wanted || id == "dns" && is_unreported && own(&live) == own(&wanted)
}

/// How long plangate may take to stop a run that a push has overtaken, if the webhook is not lost.
const TO_HEAR: Span = Span::minutes(2);
/// The same, if it is.
const TO_POLL: Span = Span::minutes(15);

pub struct Truth {
    climate: Climate,
    /// When something asked anew for a folder's root module, or with `None` may have for any.
    asks: Vec<(Option<String>, Time)>,
    /// Each head that main has had, and since when.
    heads: Vec<(String, Time)>,
    /// When a person changed a folder's pipeline, or let a pull request's changes to it stand.
    changes_by_hand: Vec<(String, Time)>,
    /// When each folder's provisioner was last seen to be live as wanted. Nothing before that excuses it.
    well_at: BTreeMap<String, Time>,
}

impl Truth {
    pub fn new(team: &Team, climate: Climate) -> Self {
        let folders = team.provisioners().map(|id| (id, team.now()));
        Self {
            climate,
            asks: Vec::new(),
            heads: vec![(team.github.repository().head().clone(), team.now())],
            changes_by_hand: Vec::new(),
            well_at: BTreeMap::from(folders),
        }
    }

    pub fn note_main(&mut self, team: &Team) {
        let repository = team.github.repository();
        let (before, _) = self.heads.last().unwrap().clone();
        let head = repository.head();
        if before == *head {
            return;
        }
        self.heads.push((head.clone(), team.now()));
        for id in team.provisioners() {
            let folder = folder_of(&id);
            // What a commit that is gone had cannot be told any more.
            let is_forced = repository.lost.contains(&before);
            if is_forced || repository.value(&before, folder) != repository.value(head, folder) {
                self.asks.push((Some(folder.to_owned()), team.now()));
            }
        }
    }

    pub fn note_release(&mut self, team: &Team, id: &str) {
        self.asks.push((Some(folder_of(id).to_owned()), team.now()));
    }

    /// To the root modules that read `folder`.
    pub fn note_change_by_hand(&mut self, team: &Team, folder: &str) {
        self.asks.push((None, team.now()));
        self.changes_by_hand.push((folder.to_owned(), team.now()));
    }

    /// Lets all come to rest in calm weather, with no help from people but their approvals.
    pub async fn check_at_rest(&mut self, team: &Team) {
        let lost_webhooks = team.lost_webhooks.replace(0);
        team.world.weather.change_climate(Climate::Calm);
        come_to_rest(team).await;
        for id in team.provisioners() {
            self.has_a_true_reason(team, &id).await;
            no_hold_outlives_its_pull_request(team, &id);
        }
        for id in team.provisioners() {
            let is_well = team.view(&id).await["health"]["status"] == "well";
            if is_well {
                self.well_at.insert(folder_of(&id).to_owned(), team.now());
            }
        }
        team.world.weather.change_climate(self.climate);
        team.lost_webhooks.set(lost_webhooks);
    }

    pub async fn check_at_the_end(&mut self, team: &Team) {
        self.check_at_rest(team).await;
        self.nothing_was_applied_twice_or_unasked(team);
        if self.climate == Climate::Calm {
            self.nothing_that_was_overtaken_went_on(team);
            let applies = team.runners.applies.lock().unwrap();
            assert!(
                applies.iter().all(|apply| apply.has_succeeded.is_some()),
                "an apply was interrupted: {applies:#?}"
            );
        }
        all_goes_live_once_people_let_it(team).await;
        let state = team.world.deployment.account.state();
        assert_eq!(state.findings, [""; 0]);
        promises::at_the_end(&team.world.weather.records(), &state.events);
    }

    /// A push's run begins an apply only of what main has, or had a moment ago.
    fn nothing_that_was_overtaken_went_on(&self, team: &Team) {
        let (runs, repository) = (team.runs(), team.github.repository());
        let grace = if team.lost_webhooks.get() == 0 {
            TO_HEAR
        } else {
            TO_POLL
        };
        for apply in team.runners.applies.lock().unwrap().iter() {
            let run = runs.iter().find(|run| run.id == apply.run).unwrap();
            let (Some(commit), false) = (pushed_commit(run), apply.undoes) else {
                continue;
            };
            let folder = folder_of(&apply.provisioner);
            let heads_until =
                |at: Time| self.heads.iter().filter(|(_, since)| *since <= at).count();
            let first = self
                .heads
                .iter()
                .filter(|(_, since)| *since + grace <= apply.began_at)
                .count();
            let recent = &self.heads[first.saturating_sub(1)..heads_until(apply.began_at)];
            assert!(
                recent
                    .iter()
                    .any(|(head, _)| repository.value(head, folder)
                        == repository.value(commit, folder)),
                "{apply:?} began after main had moved on: {recent:?}"
            );
        }
    }

    /// Whether anything but a push has made the provisioner differ from main, since it was last well.
    fn has_changed_without_a_push(&self, team: &Team, id: &str) -> bool {
        let since = self.well_at[folder_of(id)];
        let is_by_hand = self
            .changes_by_hand
            .iter()
            .any(|(folder, at)| reads(folder_of(id)).contains(&folder.as_str()) && *at >= since);
        let is_of_no_push = |apply: &Apply| {
            let run = team
                .runs()
                .into_iter()
                .find(|run| run.id == apply.run)
                .unwrap();
            run.intent.is_before_merge() || pushed_commit(&run).is_none() && run.error.is_some()
        };
        let has_lost_its_commit = record(team, id)
            .baseline()
            .and_then(|baseline| baseline.commit)
            .is_some_and(|commit| team.github.repository().lost.contains(&commit));
        is_by_hand
            || has_lost_its_commit
            || self.has_been_undone(team, id)
            || self.applies_since_well(team, id).iter().any(is_of_no_push)
    }

    fn applies_since_well(&self, team: &Team, id: &str) -> Vec<Apply> {
        let (folder, mut applies) = (folder_of(id), team.runners.applies.lock().unwrap().clone());
        applies.retain(|apply| {
            folder_of(&apply.provisioner) == folder && apply.began_at >= self.well_at[folder]
        });
        applies
    }

    fn runs_since_well(&self, team: &Team, id: &str) -> Vec<Run> {
        let mut runs = team.runs();
        runs.retain(|run| {
            run.ended_at
                .is_none_or(|at| at >= self.well_at[folder_of(id)])
        });
        runs
    }

    fn has_been_undone(&self, team: &Team, id: &str) -> bool {
        let is_its_rollback = |run: &Run| matches!(&run.intent, Intent::Rollback { provisioner, .. } if folder_of(provisioner.as_str()) == folder_of(id));
        let (applies, runs) = (
            self.applies_since_well(team, id),
            self.runs_since_well(team, id),
        );
        // A rollback that finds nothing to change has no apply.
        let has_undone_it = |run: &Run| {
            matches!(run.status(), Status::RolledBack | Status::RollbackFailed)
                && applies.iter().any(|apply| apply.run == run.id)
        };
        applies.iter().any(|apply| apply.undoes)
            || runs
                .iter()
                .any(|run| is_its_rollback(run) || has_undone_it(run))
    }

    fn was_undone_or_has_failed(&self, team: &Team, id: &str, status: &str) -> bool {
        match status {
            "rolled_back" => self.has_been_undone(team, id),
            "failing" | "half_applied" => self
                .runs_since_well(team, id)
                .iter()
                .any(|run| run.error.is_some()),
            _ => false,
        }
    }

    async fn has_a_true_reason(&self, team: &Team, id: &str) {
        let view = team.view(id).await;
        let (status, reason) = (
            view["health"]["status"].as_str().unwrap(),
            view["behind"]["reason"].as_str().unwrap_or_default(),
        );
        let says = |words: &str| reason.contains(words);
        let is_named = |run: &&Run| says(&format!("run {}", run.id.short()));
        let named = team.runs().iter().find(is_named).map(Run::status);
        let is_held =
            |id: &str| record(team, id).hold.is_some() || record(team, id).held_by.is_some();
        let first = team
            .provisioners()
            .into_iter()
            .find(|other| says(&format!("waits for `{other}`")));
        let is_true = match first {
            _ if reason.is_empty() => {
                is_live_as_wanted(team, id)
                    || record(team, id).held_by.is_some()
                    || self.was_undone_or_has_failed(team, id, status)
            }
            Some(first) => team.view(&first).await["health"]["status"] != "well",
            None if says("is held by") => is_held(id),
            None if says("was tried by") || says("was not reached by") => {
                named.is_some_and(|status| status.has_ended() && status != Status::Succeeded)
            }
            None if says("is on its way") || says("waits for run") => {
                named.is_some_and(|status| !status.has_ended())
                    && team.provisioners().iter().any(|id| is_held(id))
            }
            None if says("waits for `plangate release") => self.has_been_undone(team, id),
            None if says("waits for the next push") => self.has_changed_without_a_push(team, id),
            None => says("a new output") && says("waits for `plangate run"),
        };
        assert!(
            is_true,
            "{id} has {} and not {}: {view:#}",
            team.live(id),
            wanted(team, id)
        );
        assert!(
            status != "well" || is_live_as_wanted(team, id),
            "{id} is said to be well: {view:#}"
        );
    }

    /// A push's run may apply what one has tried before only if something has asked for that since.
    fn nothing_was_applied_twice_or_unasked(&self, team: &Team) {
        let (runs, applies) = (team.runs(), team.runners.applies.lock().unwrap());
        let run_of = |index: usize| {
            runs.iter()
                .find(|run| run.id == applies[index].run)
                .unwrap()
        };
        let is_of_push =
            |index: &usize| !applies[*index].undoes && pushed_commit(run_of(*index)).is_some();
        for later in (0..applies.len()).filter(is_of_push) {
            let (apply, folder) = (&applies[later], folder_of(&applies[later].provisioner));
            let is_same = |index: &usize| {
                applies[*index].provisioner == apply.provisioner
                    && applies[*index].value == apply.value
            };
            let Some(earlier) = (0..later).rev().filter(is_of_push).find(is_same) else {
                continue;
            };
            // plangate may have heard late of what was asked before the first one's commit was scanned.
            let previous_ask = self.asks.iter().filter(|(asked, at)| {
                asked.as_deref() == Some(folder) && *at <= run_of(earlier).created_at
            });
            let since = previous_ask
                .map(|(_, at)| *at)
                .max()
                .filter(|_| pushed_commit(run_of(later)) != pushed_commit(run_of(earlier)));
            let asks = self
                .asks
                .iter()
                .filter(|(asked, _)| asked.as_deref().is_none_or(|asked| asked == folder));
            let is_asked = asks
                .clone()
                .any(|(_, at)| *at >= run_of(earlier).created_at)
                || since.is_some_and(|since| asks.filter(|(_, at)| *at <= since).count() > 1);
            // Whatever else has been applied meanwhile, but for a rollback, is for the branch to put right.
            let mut between = (earlier + 1..later)
                .filter(|index| applies[*index].provisioner == apply.provisioner);
            let is_displaced = between.any(|index| {
                !applies[index].undoes || run_of(index).intent.pull_request().is_some()
            });
            assert!(
                is_asked || is_displaced,
                "{apply:?} was applied again unasked, after {:?}",
                applies[earlier]
            );
        }
    }
}

fn pushed_commit(run: &Run) -> Option<&String> {
    match run.intent.cause() {
        Some(Cause::Push { commit, .. }) => Some(commit),
        _ => None,
    }
}

/// One that is closed keeps a hold only while its rollback has failed or cannot start, and then its comment says so.
fn no_hold_outlives_its_pull_request(team: &Team, id: &str) {
    let Some(hold) = record(team, id).held_by else {
        return;
    };
    let number = hold.pull_request.number as usize;
    let pull = team.github.repository().pulls[number - 1].clone();
    let is_its = |run: &&Run| {
        run.intent
            .pull_request()
            .is_some_and(|key| key.number == hold.pull_request.number)
            && !run.intent.only_looks()
    };
    let runs = team.runs();
    let is_stopped = |run: &Run| {
        run.ended_at.is_none()
            || matches!(run.intent, Intent::Rollback { .. }) && run.status() != Status::Succeeded
    };
    let is_explained = team
        .comments(number)
        .contains("Its rollback could not start")
        || runs.iter().filter(is_its).any(is_stopped);
    assert!(
        pull.is_open || pull.merge.is_none() && is_explained,
        "pull request {number} still holds {id}: {}",
        team.comments(number)
    );
}

/// Long enough for the slowest retry, and for a poll.
async fn come_to_rest(team: &Team) {
    for _ in 0..3 {
        tokio::time::sleep(std::time::Duration::from_secs(75 * 60)).await;
        team.settle().await;
    }
}

/// People close what is open, release what waits, and push something that no root module reads.
async fn all_goes_live_once_people_let_it(team: &Team) {
    team.world.weather.change_climate(Climate::Calm);
    team.lost_webhooks.set(0);
    team.runners.broken.lock().unwrap().clear();
    let count = team.github.repository().pulls.len();
    let open: BTreeSet<usize> = (1..=count)
        .filter(|number| team.github.repository().pulls[number - 1].is_open)
        .collect();
    for number in open {
        team.close(number).await;
    }
    for round in 0..3 {
        team.settle().await;
        for id in team.provisioners() {
            team.release(&id).await;
        }
        team.push("docs", 1_000_000 + round).await;
    }
    team.settle().await;
    for id in team.provisioners() {
        let view = team.view(&id).await;
        assert_eq!(team.live(&id), wanted(team, &id), "{view:#}");
        assert!(view["behind"].is_null(), "{view:#}");
    }
}
