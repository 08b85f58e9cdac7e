//! What people do, and what goes wrong for long.

use std::{collections::BTreeMap, sync::Arc};

use plangate_base::{Code, Failure, RunId, StageKey, Time, person::Person};
use plangate_pipeline::{
    definition::Definition,
    project::{Identity, Project},
    resolve::{self, Start},
};
use plangate_run::{
    commit::{Backend, Versioned, handle},
    decision::{Channel, Submission},
    event::{Event, RunEvent, StageEvent},
    intent::Intent,
    run::Run,
};
use plangate_spec::{RunSpec, ticket::Verdict};

use crate::{
    cloud::{Cloud, Service},
    machine,
    scheduler::{MINUTE, SECOND},
};

/// A run of a pipeline with these `stages`, and the provisioners `a` and `b`.
pub fn new_run(id: &RunId, stages: &str, now: Time) -> (Run, RunSpec) {
    let text = format!(
        "name: p\nprovisioners: {{a: {{source: {{git: /r}}}}, b: {{extends: a}}}}\nstages: {stages}"
    );
    let start = Start {
        run: id,
        starter: "starter",
        automatic: false,
        now,
        variables: &BTreeMap::new(),
        project: &Project::default(),
    };
    let spec = resolve::resolve(
        &Definition {
            text,
            ..Definition::default()
        },
        &start,
        &resolve::invalid,
    )
    .unwrap();
    let starter = Identity {
        name: "starter".to_owned(),
        person: Person::unlisted("starter", "starter".to_owned()),
        groups: Default::default(),
        is_admin: false,
    };
    let intent = Intent::Run {
        pipeline: spec.pipeline.clone(),
        options: Default::default(),
        cause: None,
        definition: None,
        working_tree: None,
        only: None,
    };
    (Run::new(id.clone(), &spec, intent, &starter, now), spec)
}

pub async fn start_and_watch(cloud: Cloud, stages: String) {
    let delay = cloud.below(MINUTE);
    start_after(cloud, delay, stages, |_| {}).await;
}

/// `adjust` makes it another's run than a person's of no team.
pub async fn start_after(cloud: Cloud, delay: u64, stages: String, adjust: impl FnOnce(&mut Run)) {
    cloud.state().watchers += 1;
    cloud.sleep(delay).await;
    let id: RunId = cloud.unique().parse().unwrap();
    let (mut run, spec) = new_run(&id, &stages, cloud.now());
    adjust(&mut run);
    let queued = run.news(cloud.now());
    cloud.state().outbox.extend(queued);
    cloud.state().specs.insert(id.clone(), Arc::new(spec));
    cloud.state().runs.insert(
        id.clone(),
        Versioned {
            value: run.clone(),
            version: Some(id.to_string() + " at its start"),
        },
    );
    let first = StageKey {
        run: id.clone(),
        stage: run.stages[0].id.clone(),
    };
    if handle(&cloud, Event::of_stage(&first, StageEvent::RunStarted))
        .await
        .is_ok()
    {
        _ = machine::start(&cloud, &run).await;
    }
    while run.ended_at.is_none() {
        cloud.sleep(cloud.below(90 * SECOND)).await;
        run = cloud.state().runs[&id].value.clone();
        if let Some(event) = choose(&cloud, &run) {
            _ = handle(&cloud, event).await;
        }
    }
    cloud.state().watchers -= 1;
}

fn choose(cloud: &Cloud, run: &Run) -> Option<Event> {
    let mut state = cloud.state();
    if let Some(status) = state
        .executions
        .get_mut(&run.execution_name())
        .filter(|_| cloud.mishap(40))
    {
        status.get_or_insert(["ABORTED", "TIMED_OUT", "FAILED"][cloud.below(3) as usize]);
    }
    if cloud.mishap(80) {
        let cancelled = [RunEvent::Cancelled, RunEvent::CancelledByHand][cloud.below(2) as usize];
        let reason = Failure::new(Code::Cancelled, "", "");
        return Some(Event::Run(run.id.clone(), cancelled(reason)));
    }
    let stages = || {
        state
            .stages
            .values()
            .map(|stage| &stage.value)
            .filter(|stage| stage.key.run == run.id)
    };
    // An admin breaks a lock only of a runner that is really dead.
    let is_dead = |stage: &&plangate_run::stage::Stage| {
        stage
            .current()
            .is_some_and(|step| state.truth.is_dead(&stage.key.step(&step.id)))
    };
    if let Some(stage) = stages().find(is_dead).filter(|_| cloud.mishap(20)) {
        return Some(Event::of_stage(
            &stage.key,
            StageEvent::LockBroken(Failure::new(Code::LockBroken, "", "")),
        ));
    }
    let (stage, step) = stages().find_map(|stage| {
        Some((
            stage,
            stage.current().filter(|step| step.awaits_approval())?,
        ))
    })?;
    let verdict = if cloud.mishap(5) {
        Verdict::Reject
    } else {
        Verdict::Approve
    };
    let submission =
        Submission::unsigned(&step.id, verdict, Channel::Console, "console", cloud.now());
    Some(Event::of_stage(&stage.key, StageEvent::Decided(submission)))
}

/// Each may outlast all retries, every lease, a runner's life and a step's timeout, and they may overlap.
pub async fn cause_outages(cloud: Cloud) {
    for _ in 0..cloud.below(4) {
        cloud.sleep(cloud.below(3 * MINUTE)).await;
        let service = Service::ALL[cloud.below(Service::ALL.len() as u64) as usize];
        let outage = cloud.clone();
        cloud.spawn(async move {
            outage.state().down.insert(service);
            outage.sleep(outage.below(25 * MINUTE)).await;
            outage.state().down.remove(&service);
        });
    }
}
