//! The real handlers, machines and sweeper, with seeded people, runners and faults. Every call can fail, be repeated
//! or come late, and any service can stay down for longer than all retries.

#![allow(clippy::unwrap_used)]

mod fleet;
mod many_roots;
mod people;
mod promises;
mod records;
mod rollouts;
mod slots;
mod weather;
mod world;

use plangate_run::records::status::Status;

use self::{
    weather::Climate,
    world::{each_seed, simulate},
};

const STAGES: [&str; 7] = [
    "[{id: one, steps: [{plan: a, retry_after: [10s]}, {approval: Go, id: gate, timeout: 10m}, {apply: a, id: gated, retry_after: [1m, 5s], on_error: ask, ask_timeout: 10m}], on_failure: [{rollback: a}]}]",
    "[{id: one, steps: [{apply: b, retry_after: [1s]}, {script: x, retry_after: [1m, 1m], on_error: continue}, {script: y, retry_after: [30s]}], on_failure: [{rollback: b}]}]",
    "[{id: one, steps: [{plan: a}, {approval: Go, id: gate, timeout: 10m}, {apply: a, id: gated}], on_failure: [{rollback: a}]}]",
    "[{id: one, steps: [{apply: b}, {apply: a, timeout: 5m}, {script: x, timeout: 5m}], on_failure: [{rollback: a}, {rollback: b}, {script: y}]}]",
    "[{id: one, steps: [{apply: a}]}, {id: two, needs: [], steps: [{apply: b}]}, {id: last, needs: [one, two], steps: [{apply: a}, {apply: b}]}]",
    "[{id: one, steps: [{apply: a}, {script: x}], on_failure: [{rollback: a}]}, {id: two, needs: [], steps: [{approval: Go, timeout: 10m}]}]",
    "[{id: one, steps: [{apply: b}, {id: deploy, deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:f'}, input: {run: <+run.id>}, timeout: 5m}], on_failure: [{rollback: b}]}]",
];

/// Returns how each of its runs ended.
fn history(seed: u64) -> Vec<Status> {
    let records = simulate(seed, Climate::Stormy, async |world| {
        let outages = world.weather.cause_outages();
        let starts = (0..world.weather.below(3) + 1).map(async |_| {
            let stages = STAGES[world.weather.below(STAGES.len() as u64) as usize];
            world.weather.sleep_below(weather::MINUTE).await;
            people::start(world, stages).await;
        });
        tokio::join!(outages, futures::future::join_all(starts));
    });
    records.statuses()
}

#[test]
fn a_seed_gives_the_same_history_again() {
    let commits = |seed: u64| {
        let records = simulate(seed, Climate::Stormy, async |world| {
            people::start(world, STAGES[3]).await
        });
        (
            records.commits,
            records
                .runs
                .into_values()
                .map(|run| (run.id, run.ended_at))
                .collect::<Vec<_>>(),
        )
    };
    for seed in 0..3 {
        assert_eq!(commits(seed), commits(seed));
    }
}

/// `PLANGATE_HISTORIES` says how many, and `PLANGATE_FIRST_SEED` where they begin.
#[test]
fn every_promise_holds_after_each_step_of_any_history() {
    let histories = each_seed("PLANGATE_HISTORIES", 100, history);
    let endings = histories.concat();
    // A model in which nothing much happens would prove nothing.
    for status in [
        Status::Succeeded,
        Status::Failed,
        Status::RolledBack,
        Status::Cancelled,
        Status::Rejected,
    ] {
        let times = endings.iter().filter(|ending| **ending == status).count();
        println!("{status}: {times}");
        assert!(
            times > 0 || histories.len() < 100,
            "no run ended as {status}"
        );
    }
}

#[test]
fn the_writes_that_a_wave_tries_grow_in_step_with_its_width() {
    for width in [10, 100] {
        let stage = |number| {
            format!(
                "{{id: s{number}, needs: [], steps: [{{approval: Go, approve_at: '1970-01-01T00:00:00Z'}}]}}"
            )
        };
        let stages: Vec<String> = (0..width).map(stage).collect();
        let stages = format!("[{}]", stages.join(", "));
        let records = simulate(0, Climate::Calm, async |world| {
            people::start(world, &stages).await
        });
        assert_eq!(records.statuses(), [Status::Succeeded]);
        // A stage makes 8 writes of its own, and needs at most 3 tries to pass each of its 5 changes on to the run.
        let tries = records.tries;
        assert!(tries <= 23 * width, "{tries} tries for {width} stages");
    }
}
