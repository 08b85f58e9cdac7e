//! The real transition and commit, driven by a seeded model of all that is around them. Every call can fail, be
//! repeated or come late, and any service can stay down for longer than all retries.

#![allow(clippy::unwrap_used)]

mod bounds;
mod cloud;
mod functions;
mod machine;
mod people;
mod promises;
mod runner;
mod scheduler;
mod slots;

use plangate_run::status::Status;

use self::cloud::{Cloud, Weather};

const STAGES: [&str; 7] = [
    "[{id: one, steps: [{plan: a, retry_after: [10s]}, {approval: Go, id: gate, timeout: 10m}, {apply: a, id: gated, retry_after: [1m, 5s], on_error: ask, ask_timeout: 10m}], on_failure: [{rollback: a}]}]",
    "[{id: one, steps: [{apply: b, retry_after: [1s]}, {script: x, retry_after: [1m, 1m], on_error: continue}, {script: y, retry_after: [30s]}], on_failure: [{rollback: b}]}]",
    "[{id: one, steps: [{plan: a}, {approval: Go, id: gate, timeout: 10m}, {apply: a, id: gated}], on_failure: [{rollback: a}]}]",
    "[{id: one, steps: [{apply: b}, {apply: a, timeout: 5m}, {script: x, timeout: 5m}], on_failure: [{rollback: a}, {rollback: b}, {script: y}]}]",
    "[{id: one, steps: [{apply: a}]}, {id: two, needs: [], steps: [{apply: b}]}, {id: last, needs: [one, two], steps: [{apply: a}, {apply: b}]}]",
    "[{id: one, steps: [{apply: a}, {script: x}], on_failure: [{rollback: a}]}, {id: two, needs: [], steps: [{approval: Go, timeout: 10m}]}]",
    "[{id: one, steps: [{apply: b}, {deploy: {function: 'arn:aws:lambda:us-east-1:1:function:f'}, timeout: 5m}], on_failure: [{rollback: b}]}]",
];

/// Returns how each of its runs ended.
fn history(seed: u64) -> Vec<Status> {
    let cloud = Cloud::new(seed, Weather::Stormy);
    for _ in 0..cloud.below(3) + 1 {
        let stages = STAGES[cloud.below(STAGES.len() as u64) as usize];
        cloud.spawn(people::start_and_watch(cloud.clone(), stages.to_owned()));
    }
    cloud.spawn(people::cause_outages(cloud.clone()));
    cloud.run_to_the_end()
}

/// `PLANGATE_HISTORIES` says how many, and `PLANGATE_FIRST_SEED` where they begin.
#[test]
fn every_promise_holds_after_each_step_of_any_history() {
    let setting =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = setting("PLANGATE_FIRST_SEED", 0);
    let count = setting("PLANGATE_HISTORIES", 150);
    let threads = std::thread::available_parallelism().unwrap().get();
    let endings: Vec<Status> = std::thread::scope(|scope| {
        let seeds = |thread: usize| (first..first + count).skip(thread).step_by(threads);
        let workers: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || seeds(thread).flat_map(history).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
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
        assert!(times > 0 || count < 100, "no run ended as {status}");
    }
}

#[test]
fn the_writes_that_a_wave_tries_grow_in_step_with_its_width() {
    for width in [10, 100] {
        let cloud = Cloud::new(0, Weather::Calm);
        let stage = |number| {
            format!(
                "{{id: s{number}, needs: [], steps: [{{approval: Go, approve_at: '1970-01-01T00:00:00Z'}}]}}"
            )
        };
        let stages: Vec<String> = (0..width).map(stage).collect();
        cloud.spawn(people::start_and_watch(
            cloud.clone(),
            format!("[{}]", stages.join(", ")),
        ));
        assert_eq!(cloud.run_to_the_end(), [Status::Succeeded]);
        // A stage makes 8 writes of its own, and needs at most 3 tries to pass each of its 5 changes on to the run.
        let tries = cloud.state().tries;
        assert!(tries <= 23 * width, "{tries} tries for {width} stages");
    }
}
