//! What really happened, and the promises that the records are held to.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, ProvisionerId, StageKey, StepKey};
use plangate_run::{
    machine::stage::{Stage, StageStatus},
    records::{
        intent::Intent,
        job::JobState,
        outbox::MessageKind,
        queue::Resource,
        run::Turn,
        slots::SlotEntry,
        status::{Status, StepStatus},
    },
    steps::Step,
};
use plangate_spec::{Kind, job::Purpose};
use plangate_store::schema::Record;
use serde_json::Value;

use crate::{records::Records, rollouts, world::SLOTS};

#[derive(Default)]
pub struct Truth {
    /// The steps whose work has been started.
    begun: BTreeSet<String>,
    /// Whether each step's work succeeded, if it came to its end.
    ended: BTreeMap<String, bool>,
    /// The steps whose latest runner has died at its work.
    dead: BTreeSet<String>,
    /// The applies that were cut off so.
    cut_off: BTreeSet<String>,
    /// The steps that have a runner which can write, with its provisioner.
    writing: Vec<(StepKey, Option<ProvisionerId>)>,
}

impl Truth {
    pub fn begin_once(&mut self, key: &StepKey) {
        assert!(
            self.begun.insert(key.to_string()),
            "{key} was carried out twice"
        );
    }

    pub fn has_begun(&self, key: &StepKey) -> bool {
        self.begun.contains(&key.to_string())
    }

    pub fn end(&mut self, key: &StepKey, succeeded: bool) {
        self.ended.insert(key.to_string(), succeeded);
    }

    pub fn stop_writing(&mut self, key: &StepKey) {
        self.writing.retain(|(writer, _)| writer != key);
    }

    pub fn died(&mut self, key: &StepKey, purpose: Purpose) {
        self.dead.insert(key.to_string());
        self.cut_off
            .extend((purpose == Purpose::Apply).then(|| key.to_string()));
    }

    /// Whether it is an apply that is still waited for, though its runner is gone.
    pub fn is_dead(&self, key: &StepKey) -> bool {
        self.dead.contains(&key.to_string())
    }

    /// Whether the step went wrong through the user's own change, or by a person's choice.
    fn is_users_failure(&self, key: &StepKey, step: &Step) -> bool {
        let by_a_person = step
            .error()
            .is_some_and(|error| matches!(error.code, Code::Rejected | Code::ApprovalExpired));
        by_a_person
            || step.error().is_some_and(|error| {
                error.code == Code::WatchFailed && error.message.contains("is ALARM")
            })
            || self.ended.get(&key.to_string()) == Some(&false)
            || self.cut_off.contains(&key.to_string())
    }
}

/// `stage` is as the broker's answer had it.
pub fn at_a_claim(records: &mut Records, stage: &Stage, purpose: Purpose) {
    let step = stage.current().unwrap();
    let key = stage.key.step(&step.id);
    records.truth.dead.remove(&key.to_string());
    let retries = step.active().unwrap().attempt.retries;
    match (purpose, retries) {
        (Purpose::Recover, _) => {}
        (Purpose::Plan, _) if step.recheck().is_some() => {
            records.truth.ended.remove(&key.to_string());
        }
        (Purpose::Plan | Purpose::Script, Some(retries)) => {
            assert_eq!(
                records.truth.ended.remove(&key.to_string()),
                Some(false),
                "{key} is tried again, and had not failed"
            );
            records.truth.begin_once(
                &stage
                    .key
                    .step(&format!("{}-retry{retries}", step.id).parse().unwrap()),
            );
        }
        _ => records.truth.begin_once(&key),
    }
    if step.kind == Kind::Apply && step.id.as_str().starts_with("gated") {
        let gate = match step.id.as_str() {
            "gated" => "gate".to_owned(),
            again => format!("{again}-approval"),
        };
        let gate = stage.step(&gate.parse().unwrap()).unwrap();
        assert_eq!(
            gate.status(),
            StepStatus::Succeeded,
            "a plan was applied with no approval"
        );
    }
    if purpose == Purpose::Apply && !step.on_failure {
        let run = &stage.key.run;
        rollouts::at_an_apply(&records.runs[run], &records.specs[run], stage);
    }
    let clashes = |(other, provisioner): &(StepKey, Option<ProvisionerId>)| {
        // A preview takes no lock.
        other.stage() == stage.key
            || !stage.preview && provisioner.is_some() && *provisioner == step.provisioner
    };
    // An admin's word that a runner is dead may come so late that it reaches the next one.
    let is_any_lock_broken = records.stages.values().any(|stage| stage.lock_broken);
    assert!(
        is_any_lock_broken || !records.truth.writing.iter().any(clashes),
        "{key} began while another could still write"
    );
    if purpose.writes() {
        records.truth.writing.push((key, step.provisioner.clone()));
    }
}

fn slots_are_kept_to(records: &Records) {
    let stages = || records.stages.values();
    let mut places: Vec<_> = stages().filter_map(|stage| stage.place.as_ref()).collect();
    places.sort_by_key(|place| place.key());
    assert_eq!(
        places,
        Vec::from_iter(records.places.values()),
        "a line and a stage disagree"
    );
    let at_work = stages()
        .filter_map(Stage::job)
        .filter(|job| job.is_live() && job.state != JobState::Queued);
    let held = places.iter().filter(|place| !place.waits()).count();
    assert_eq!(
        at_work.count(),
        held,
        "a job runs with no slot, or a slot has no job"
    );
    for SlotEntry { kind, .. } in records.places.values() {
        let held = places
            .iter()
            .filter(|place| place.kind == *kind && !place.waits());
        assert!(
            held.count() <= SLOTS.of(kind),
            "more jobs run than there are slots"
        );
    }
}

pub fn after_a_commit(records: &Records) {
    slots_are_kept_to(records);
    // One that has ended, and stands in no queue, was looked at before that.
    let in_queues: BTreeSet<&StageKey> = records
        .queues
        .values()
        .flat_map(|queue| &queue.entries)
        .map(|entry| &entry.stage)
        .collect();
    let is_open = |stage: &&Stage| {
        !matches!(stage.status, StageStatus::Ended(_)) || in_queues.contains(&stage.key)
    };
    for stage in records.stages.values().filter(is_open) {
        let queues = records.queues.values();
        let stands_in =
            queues.filter(|queue| queue.entries.iter().any(|entry| entry.stage == stage.key));
        let resources: BTreeSet<Resource> = stands_in
            .clone()
            .map(|queue| queue.resource.clone())
            .collect();
        assert_eq!(resources, stage.resources(), "a queue and a stage disagree");
        if stage.status == StageStatus::Running {
            let mut locks =
                stands_in.filter(|queue| matches!(queue.resource, Resource::Provisioner(_)));
            assert!(
                locks.all(|lock| lock.entries[0].stage == stage.key),
                "a stage runs ahead of its turn"
            );
        }
        if stage
            .steps
            .iter()
            .any(|step| step.on_failure && step.started_at().is_some())
        {
            // One that undoes answers for a failure in another stage.
            let is_undo = records.specs[&stage.key.run]
                .stage(&stage.key.stage)
                .unwrap()
                .is_undo();
            let causes = records.stages.values().filter(|other| {
                other.key == stage.key || is_undo && other.key.run == stage.key.run
            });
            let is_cause = |other: &Stage| {
                let failed = other.steps.iter().find(|step| step.fatal_error().is_some());
                failed.is_some_and(|step| {
                    records
                        .truth
                        .is_users_failure(&other.key.step(&step.id), step)
                })
            };
            assert!(
                causes.into_iter().any(is_cause),
                "plangate's own trouble started a rollback: {stage:#?}"
            );
        }
    }
}

/// Whether it is the apply of a plan with no changes, such as a rollback of nothing.
fn had_nothing_to_do(stage: &Stage, step: &Step) -> bool {
    let earlier = stage.steps.iter().take_while(|other| other.id != step.id);
    let of_provisioner = earlier.filter(|other| other.provisioner == step.provisioner);
    let plan = of_provisioner.filter_map(Step::planned).last();
    step.kind == Kind::Apply && plan.is_some_and(|plan| !plan.facts.has_changes)
}

/// `events` are those that the bus has taken.
pub fn at_the_end(records: &Records, events: &[(String, Value)]) {
    assert!(records.queues.is_empty(), "a lock is still held");
    assert!(records.places.is_empty(), "a slot is still held");
    for run in records.runs.values() {
        let spec = &records.specs[&run.id];
        rollouts::at_the_end(run, spec);
        let is_unused_test = |stage: &Stage| {
            let id = &stage.key.stage;
            spec.stage(id).unwrap().follows_batch().is_some()
                && run.line(id).unwrap().turn == Turn::Skip
        };
        let stages = records
            .stages
            .values()
            .filter(|stage| stage.key.run == run.id && !is_unused_test(stage));
        let mut is_all_done = true;
        for (stage, step) in
            stages.flat_map(|stage| stage.steps.iter().map(move |step| (stage, step)))
        {
            let key = stage.key.step(&step.id);
            let has_succeeded = step.status() == StepStatus::Succeeded;
            let is_passed_over = step.error().is_some() && step.fatal_error().is_none();
            if is_passed_over {
                assert!(
                    records.truth.is_users_failure(&key, step),
                    "plangate's own trouble was passed over: {step:#?}"
                );
            }
            is_all_done &= step.on_failure || has_succeeded || step.is_waived() || is_passed_over;
            let has_work = !matches!(step.kind, Kind::Approval | Kind::Watch)
                && !matches!(run.intent, Intent::Rename { .. });
            if has_succeeded && has_work && !had_nothing_to_do(stage, step) {
                assert_eq!(
                    records.truth.ended.get(&key.to_string()),
                    Some(&true),
                    "{key} is said to have succeeded"
                );
            }
            // A person who cancels a run whose apply cannot be recorded gets its end, and is told what that cost.
            let is_given_up = run.cancelled_at.is_some()
                && (step.error()).is_some_and(|error| error.message.contains("is not on record"));
            let is_called_off = stage.lock_broken || is_given_up;
            if step.kind == Kind::Apply && records.truth.has_begun(&key) && !is_called_off {
                assert!(step.applied().is_some(), "the apply {key} is not on record");
            }
            if let Some(error) = step.error().filter(|_| {
                step.kind == Kind::Apply && records.truth.ended.get(&key.to_string()) == Some(&true)
            }) {
                assert!(
                    error.message.contains("The apply had failed") || is_called_off,
                    "the good apply {key} is said to have failed: {step:#?}"
                );
            }
        }
        assert_eq!(run.status() == Status::Succeeded, is_all_done);
        assert_eq!(run.error.is_none(), is_all_done);

        let told = || {
            records
                .outbox
                .iter()
                .map(|message| &message.kind)
                .filter(|work| work.run() == Some(&run.id))
        };
        assert_eq!(
            told()
                .filter(
                    |work| matches!(work, MessageKind::Event { kind, .. } if kind == "Run Ended")
                )
                .count(),
            1
        );
        let is_its_end = |(kind, detail): &(String, Value)| {
            kind == "Run Ended" && detail["run"] == run.id.as_str()
        };
        assert!(events.iter().any(is_its_end), "its end was never delivered");
        let statuses: Vec<(u32, Status)> = told()
            .filter_map(|work| match work {
                MessageKind::Status {
                    sequence, status, ..
                } => Some((*sequence, *status)),
                _ => None,
            })
            .collect();
        assert!(
            statuses
                .iter()
                .map(|(sequence, _)| *sequence)
                .eq(1..=statuses.len() as u32)
        );
        assert_eq!(statuses.last().unwrap().1, run.status());
    }
}
