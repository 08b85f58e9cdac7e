//! Whatever a run holds, each of its items fits DynamoDB's 400 KB.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Code, Digest, Failure, ProvisionerId, RunId, StageKey, StepKey, Time,
    person::Person,
    sealed::{Protects, Scope, Sealed, WrappedKey},
};
use plangate_pipeline::{
    definition::Definition,
    git_host::{PullRequestKey, Repository},
    project::{Identity, Project},
    resolve::{self, Start},
};
use plangate_run::{
    machine::stage::{Stage, item::StageItem},
    records::{
        directive::{Cursor, Directive, MachineState},
        intent::{Cause, Intent},
        job::Job,
        queue::{Queue, Resource},
        run::{Run, StageReport},
        status::{Outcome, Phase},
    },
    steps::{Ended, Progress, StepState, script::ScriptStep},
};
use plangate_spec::{
    RunSpec,
    adjust::Options,
    job::{Grant, Purpose},
};

const LIMIT: usize = 400_000;
const START: Time = Time(jiff::Timestamp::UNIX_EPOCH);

/// A run of a pipeline with these `stages`, and the provisioners `a` and `b`.
fn new_run(id: &RunId, stages: &str, now: Time) -> (Run, RunSpec) {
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

fn job(step: StepKey, provisioner: Option<ProvisionerId>, purpose: Purpose) -> Job {
    let key = WrappedKey {
        wrapped: String::new(),
        scope: Scope {
            protects: Protects::Job,
            step,
            provisioner,
        },
    };
    let grant = Grant {
        job_spec: Sealed {
            object: String::new(),
            digest: Digest::of(""),
            key: key.clone(),
        },
        input: None,
        upload: None,
        more_uploads: Default::default(),
        reads_exports: false,
        key,
        permissions: Default::default(),
        apply_permissions: Default::default(),
    };
    Job::new(purpose, grant)
}

fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_string(value).unwrap().len()
}

/// JSON spells each of its characters with six.
fn longest_failure() -> Failure {
    Failure::new(
        Code::ScriptFailed,
        "\u{1}".repeat(1 << 20),
        "\u{1}".repeat(1 << 20),
    )
    .bounded()
}

fn longest_name<T: std::str::FromStr>(number: usize) -> T {
    (1..=100)
        .rev()
        .find_map(|length| format!("{number:0length$}").parse().ok())
        .unwrap()
}

#[test]
fn a_stage_fits_however_much_its_steps_hold_and_opens_whole() {
    let (run, mut spec) = new_run(&longest_name(0), "[{id: one, steps: [{script: x}]}]", START);
    let spec = &mut spec.waves[0][0];
    // A pipeline has at most 600 steps, and the project's gates add at most one approval for each.
    spec.steps = vec![spec.steps[0].clone(); 1200];
    let mut stage = Stage::new(&run.id, spec);
    for (index, step) in stage.steps.iter_mut().enumerate() {
        let job = job(stage.key.step(&step.id), None, Purpose::Script);
        let length = if index % 100 == 0 { 500_000 } else { index };
        step.state = StepState::Ended(Box::new(Ended {
            started_at: START,
            ended_at: START,
            error: None,
            own_trouble: false,
            note: Some("x".repeat(length)),
            progress: Progress::Script(Box::new(ScriptStep {
                job: Some(job),
                outputs: None,
            })),
        }));
    }
    let directive = Directive {
        state: MachineState::Script,
        shown_as: None,
        step: Some(longest_name(0)),
        timeout: u64::MAX,
        turn: u32::MAX,
        review: None,
    };
    stage.cursor = Some(Cursor {
        execution: "x".repeat(80),
        directive,
        tokens: vec!["x".repeat(2048); 4],
    });
    stage.failure = Some(longest_failure());

    let (item, overflow) = StageItem::of(&stage).unwrap();
    assert!(size(&item) < LIMIT * 2 / 3, "{}", size(&item));
    let stored: StageItem = serde_json::from_str(&serde_json::to_string(&item).unwrap()).unwrap();
    assert!(stored.open(spec, &overflow).unwrap() == stage);
}

fn longest_repository() -> Repository {
    Repository {
        connector: "x".repeat(256),
        path: "x".repeat(1000),
        default_branch: "x".repeat(256),
        id: Some("x".repeat(64)),
        former_paths: vec!["x".repeat(1000); 5],
    }
}

#[test]
fn a_run_fits_with_the_most_stages_provisioners_groups_and_options() {
    let cause = Cause::PullRequest {
        pull_request: PullRequestKey {
            repository: longest_repository(),
            number: u64::MAX,
        },
        base: "x".repeat(256),
        commit: "x".repeat(40),
        provisioners: (0..2000).map(longest_name).collect(),
        merged_with: Some("x".repeat(40)),
        fork: true,
    };
    let options = Options {
        stages: (0..100).map(longest_name).collect(),
        targets: vec!["\"".repeat(500); 100],
        r#ref: Some("\"".repeat(250)),
        ..Options::default()
    };
    assert_fits(Intent::run(longest_name(0), options, Some(cause), None));
}

#[test]
fn a_run_fits_with_all_that_a_push_can_call_for() {
    let cause = Cause::Push {
        repository: longest_repository(),
        commit: "x".repeat(40),
        merged: None,
        branch: Some("x".repeat(256)),
        pinned: true,
        headline: Some(plangate_pipeline::source_scan::Headline::new(
            &"x".repeat(999),
            &"x".repeat(999),
        )),
    };
    let stages = (0..2000).map(longest_name).collect();
    assert_fits(Intent::run(
        longest_name(0),
        Options::default(),
        Some(cause),
        Some(stages),
    ));
}

fn assert_fits(intent: Intent) {
    let stages: Vec<String> = (0..100)
        .map(|number| format!("{{id: '{number:064}', steps: [{{script: x}}]}}"))
        .collect();
    let (mut run, _) = new_run(&longest_name(0), &format!("[{}]", stages.join(", ")), START);
    let provisioners: Vec<ProvisionerId> = (0..600).map(longest_name).collect();
    run.intent = intent;
    run.stop = Some(longest_failure());
    run.supersede(&"\u{1}".repeat(1 << 20));
    for (number, applied) in provisioners.chunks(6).enumerate() {
        run.note(&[StageReport {
            key: StageKey {
                run: run.id.clone(),
                stage: longest_name(number),
            },
            phase: Phase::Ended(Outcome::RollbackFailed),
            applied: applied.iter().cloned().collect(),
            approvers: (0..100)
                .map(|group| format!("{number}-{group:0100}"))
                .collect::<BTreeSet<_>>(),
            failure: Some(longest_failure()),
            is_untested: true,
            blames_the_change: true,
        }]);
    }
    assert!(size(&run) < LIMIT, "{}", size(&run));
}

#[test]
fn a_queue_refuses_a_stage_before_it_is_too_long_to_fit() {
    let mut queue = Queue::new(Resource::Provisioner(longest_name(0)));
    let keys = (0..5000).map(|number| StageKey {
        run: longest_name(number),
        stage: longest_name(number),
    });
    for key in keys {
        if queue.admits(&key).is_err() {
            return assert!(size(&queue) < LIMIT, "{}", size(&queue));
        }
        queue.join(&key, false, START);
    }
    panic!("the queue has no end");
}
