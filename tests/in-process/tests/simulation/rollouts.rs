//! Rollouts that meet each other, failures, people and a flapping alarm.

use plangate_in_process::{REGION, arn};
use plangate_run::{
    machine::stage::Stage,
    records::{
        run::{Run, StageLine, Turn},
        status::{Outcome, Status},
    },
};
use plangate_spec::{RunSpec, rollout::Undo};

use crate::{
    people,
    records::Records,
    weather::{Climate, MINUTE},
    world::{World, each_seed, simulate},
};

const FIRST_PHASES: [&str; 3] = [
    "approval: none",
    "then: [{script: x}]",
    "approval: none, undo: nothing",
];
const LAST_PHASES: [&str; 4] = [
    "batches: [1, 2], then: [{watch: {alarms: [errors], for: 3m}}], undo: phase",
    "approval: none, batches: [1], then: [{script: x}]",
    "approval: none, batches: [50%], then: [{watch: {alarms: [errors], for: 1m}}, {script: x}], undo: run",
    "approval: none, batches: [2]",
];

fn role(name: &str) -> String {
    arn("iam", &format!("role/{name}")).replace(REGION, "")
}

async fn start(world: &World) {
    let any = |all: &[&'static str]| all[world.weather.below(all.len() as u64) as usize];
    let text = format!("
name: p
provisioners:
  a: {{source: {{git: /r}}, environment: dev, recheck_after: 5m, roles: {{plan: '{}', apply: '{}'}}}}
  b: {{extends: a, environment: prod}}
  c: {{extends: b, depends_on: [b]}}
  d: {{extends: b}}
rollout: [{{environments: [dev], {}}}, {{environments: [prod], {}}}]", role("plan"), role("apply"), any(&FIRST_PHASES), any(&LAST_PHASES));
    people::register_and_run(world, &text).await;
}

fn history(seed: u64) -> Records {
    let climate = if seed.is_multiple_of(2) {
        Climate::Stormy
    } else {
        Climate::Calm
    };
    simulate(seed, climate, async |world| {
        let (account, weather) = (&world.deployment.account, &world.weather);
        account.state().roles.extend(["plan", "apply"].map(role));
        let flap = async {
            for state in ["OK", "ALARM", "OK"] {
                account
                    .state()
                    .alarms
                    .insert((REGION.to_owned(), "errors".to_owned()), state);
                weather.sleep_below(20 * MINUTE).await;
            }
        };
        let starts = (0..weather.below(2) + 1).map(async |_| {
            weather.sleep_below(10 * MINUTE).await;
            start(world).await;
        });
        tokio::join!(
            flap,
            weather.cause_outages(),
            futures::future::join_all(starts)
        );
    })
}

fn has_passed(line: &StageLine) -> bool {
    line.phase.outcome() == Some(Outcome::Succeeded) || line.turn == Turn::Skip
}

/// `stage` is about to apply its change.
pub fn at_an_apply(run: &Run, spec: &RunSpec, stage: &Stage) {
    let Some(phase) = spec.stage(&stage.key.stage).unwrap().applies_in_phase() else {
        return;
    };
    let own = run.line(&stage.key.stage).unwrap();
    let batch = own.batch.expect("it applies with no place in a batch");
    let mut applied_with_it = 0;
    for line in run.stages.iter().filter(|line| !line.is_undo) {
        let other = spec.stage(&line.id).unwrap();
        if line.wave < own.wave
            || other
                .follows_batch()
                .is_some_and(|place| place < (phase, batch))
        {
            assert!(
                has_passed(line),
                "{:?} applies, though {line:?} has not passed",
                stage.key
            );
        } else if line.wave == own.wave && line.batch.is_some_and(|other| other < batch) {
            assert!(
                line.has_ended(),
                "{:?} applies before {line:?} has ended",
                stage.key
            );
        }
        let is_beside = line.wave == own.wave && line.batch == own.batch && line.id != own.id;
        applied_with_it += usize::from(is_beside && !line.applied.is_empty());
    }
    let members = spec
        .stages()
        .filter(|other| other.applies_in_phase() == Some(phase));
    assert!(
        applied_with_it < spec.rollout[phase].sizes(members.count())[batch],
        "a batch is too large"
    );
}

/// A test that finds fault with a batch has all of it undone, unless the run was stopped.
pub fn at_the_end(run: &Run, spec: &RunSpec) {
    for test in run
        .stages
        .iter()
        .filter(|line| line.blames_the_change && run.stop.is_none())
    {
        let Some((phase, batch)) = spec.stage(&test.id).unwrap().follows_batch() else {
            continue;
        };
        let members = run
            .stages
            .iter()
            .filter(|line| line.wave == test.wave && line.batch == Some(batch));
        for member in members.filter(|line| has_passed(line) && !line.applied.is_empty()) {
            let is_undone = run
                .line(&format!("undo-{}", member.id).parse().unwrap())
                .is_some();
            assert_eq!(
                is_undone,
                spec.rollout[phase].undo != Undo::Nothing,
                "{member:?}"
            );
        }
    }
}

/// `PLANGATE_ROLLOUTS` says how many histories.
#[test]
fn every_promise_holds_in_any_history_of_rollouts() {
    let endings = each_seed("PLANGATE_ROLLOUTS", 60, |seed| {
        let records = history(seed);
        let undid = |run: &Run| run.stages.iter().any(|line| line.is_undo);
        Vec::from_iter(records.runs.values().map(|run| (run.status(), undid(run))))
    });
    let (count, endings) = (endings.len(), endings.concat());
    for ending in [(Status::Succeeded, false), (Status::RolledBack, true)] {
        let times = endings.iter().filter(|other| **other == ending).count();
        println!("{ending:?}: {times} of {}", endings.len());
        assert!(times > 0 || count < 60, "no run ended as {ending:?}");
    }
}
