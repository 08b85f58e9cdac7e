//! The lock and run rules under random interleavings: of machines, runners, people and the clock,
//! with events that are repeated or lost and runners that die.

use plangate_spec::ticket::Verdict;
use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Code, Digest, ProvisionerId, Secret, Span, StepKey,
    person::Person,
    sealed::{Protects, Scope, Sealed, WrappedKey},
};
use plangate_pipeline::{
    project::{Identity, Project},
    resolve::{Start, resolve},
    syntax::Definition,
};
use plangate_spec::{
    RunSpec,
    job::{Grant, Purpose},
    protocol::{Caller, Launch},
    report::{Artefact, PlanFacts, Report},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::*;
use crate::{
    intent::Intent,
    job::{Job, Shortage},
    queue::{Queue, Resource},
    run::Run,
    status::Status,
};

const LEASE: Span = Span::seconds(60);
const LIFE: Span = Span::seconds(300);
const STAGES: [&str; 3] = [
    "[{id: one, steps: [{plan: a}, {approval: Go}, {apply: a}], on_failure: [{rollback: a}]}]",
    "[{id: one, steps: [{apply: b}, {apply: a}, {script: x}], on_failure: [{rollback: a}, {rollback: b}]}]",
    "[{id: one, steps: [{apply: a}]}, {id: two, needs: [], steps: [{apply: b}]}, {id: last, needs: [one, two], steps: [{apply: a}, {apply: b}]}]",
];

/// What the state machine is doing for one stage.
enum Machine {
    Asks(Task),
    Calls(Task, MachineState),
    Waits(Task, Time),
    Done,
}

struct Runner {
    caller: Caller,
    /// What it works on, and when the platform kills it.
    claimed: Option<(Purpose, Option<ProvisionerId>, Time)>,
    /// It no longer calls the broker, but may still be writing.
    silent: bool,
}

struct World {
    now: Time,
    runs: BTreeMap<RunId, (Run, RunSpec)>,
    stages: BTreeMap<StageKey, Stage>,
    machines: BTreeMap<StageKey, Machine>,
    queues: BTreeMap<Resource, Queue>,
    runners: Vec<Runner>,
    /// Every task ever sent, to be delivered again.
    sent: Vec<(Task, Option<MachineState>)>,
    applied: BTreeSet<String>,
    /// The stages that have joined each lock's queue and not yet begun, in order.
    arrivals: BTreeMap<Resource, Vec<StageKey>>,
    count: usize,
}

impl World {
    fn new() -> Self {
        let (runs, stages, machines, queues, arrivals) = Default::default();
        Self {
            now: Time(jiff::Timestamp::UNIX_EPOCH),
            runs,
            stages,
            machines,
            queues,
            runners: Vec::new(),
            sent: Vec::new(),
            applied: BTreeSet::new(),
            arrivals,
            count: 0,
        }
    }

    fn unique(&mut self) -> String {
        self.count += 1;
        format!("{:06}", self.count)
    }

    fn start(&mut self, shape: usize) {
        let text = format!(
            "name: p\nprovisioners: {{a: {{source: {{git: /r}}}}, b: {{extends: a}}}}\nstages: {}",
            STAGES[shape % STAGES.len()]
        );
        let (spec, id): (RunSpec, RunId) =
            (spec_of(&text, json!({})).unwrap(), self.unique().parse().unwrap());
        self.stages.extend(
            spec.stages().map(|stage| Stage::new(&id, stage)).map(|stage| (stage.key.clone(), stage)),
        );
        let starter = Identity {
            name: "starter".to_owned(),
            person: Person::unlisted("starter", "starter".to_owned()),
            groups: BTreeSet::new(),
            is_admin: false,
        };
        let intent = Intent::Run {
            pipeline: spec.pipeline.clone(),
            options: Default::default(),
            cause: None,
            definition: None,
        };
        self.runs.insert(id.clone(), (Run::new(id.clone(), &spec, intent, &starter, self.now), spec));
        self.execute(&id);
    }

    fn execute(&mut self, id: &RunId) {
        for key in self.stages.keys().filter(|key| key.run == *id) {
            let task = Task {
                stage: key.clone(),
                execution: self.runs[id].0.execution_name(),
                turn: 0,
                token: None,
                error: None,
            };
            self.machines.insert(key.clone(), Machine::Asks(task));
        }
    }

    /// One commit, as the control functions make it. With `answer` false, the caller dies before it wakes anyone.
    fn update<T>(
        &mut self,
        key: &StageKey,
        answer: bool,
        rule: impl FnOnce(&mut Stage, &Situation<'_>) -> T,
    ) -> T {
        let (stage, (run, spec)) = (self.stages.get_mut(key).unwrap(), self.runs.get_mut(&key.run).unwrap());
        let before = stage.clone();
        run.stop.iter().for_each(|reason| stage.stop(reason));
        let result = rule(
            stage,
            &Situation { run, spec: spec.stage(&key.stage).unwrap(), known: &BTreeMap::new(), now: self.now },
        );
        let resources = stage.queues_to_update(&before);
        for resource in &resources {
            self.queues
                .entry(resource.clone())
                .or_insert(Queue::new(resource.clone()))
                .resize(crate::queue::Slots { runners: 2, checks: 1, builds: 1 });
        }
        let mut queues: Vec<&mut Queue> =
            self.queues.values_mut().filter(|queue| resources.contains(&queue.resource)).collect();
        let admitted = stage.update_queues(&mut queues, self.now);
        run.note(stage);

        for resource in
            stage.resources().union(&before.resources()).filter(|resource| **resource != Resource::Runners)
        {
            let line = self.arrivals.entry(resource.clone()).or_default();
            line.extend((before.status == StageStatus::Pending).then(|| key.clone()));
            if stage.status == StageStatus::Running {
                assert_eq!(
                    line.first(),
                    Some(key),
                    "a stage runs while an earlier one has not left the queue"
                );
            }
            line.retain(|waiting| waiting != key || !matches!(stage.status, StageStatus::Ended(_)));
        }
        if let Some(Machine::Waits(task, _)) = self.machines.get(key).filter(|_| answer)
            && stage.wake(self.now).iter().any(|token| Some(token) == task.token.as_ref())
        {
            self.machines.insert(key.clone(), Machine::Asks(Task { token: None, ..task.clone() }));
        }
        admitted.iter().filter(|_| answer).for_each(|waiter| self.sweep(waiter));
        result
    }

    fn sweep(&mut self, key: &StageKey) {
        self.update(key, true, |_, _| ());
    }

    fn job(step: StepKey, provisioner: Option<ProvisionerId>, state: MachineState) -> Job {
        let key = WrappedKey {
            wrapped: String::new(),
            scope: Scope { protects: Protects::Job, step, provisioner },
        };
        let job_spec = Sealed { object: String::new(), digest: Digest::of(""), key: key.clone() };
        let purpose = match state {
            MachineState::Apply => Purpose::Apply,
            MachineState::Script => Purpose::Script,
            _ => Purpose::Plan,
        };
        Job::new(
            purpose,
            Grant {
                job_spec,
                input: None,
                upload: None,
                more_uploads: Default::default(),
                reads_exports: false,
                key,
                permissions: Default::default(),
                apply_permissions: Default::default(),
            },
        )
    }

    fn call(&mut self, task: &Task, state: MachineState, answer: bool) {
        self.update(&task.stage, answer, |stage, at| {
            let launches = matches!(
                state,
                MachineState::Plan | MachineState::Rollback | MachineState::Apply | MachineState::Script
            );
            if launches && stage.expects(task, &[state]) && stage.needs_job() {
                let (step, action) = stage.action(at.spec).unwrap();
                stage.open_job(Self::job(step, action.provisioner().cloned(), state));
            }
        });
        let launch_token = Secret::new(self.unique());
        let no_room = self.count.is_multiple_of(7);
        let launch = self.update(&task.stage, answer, |stage, at| {
            stage.expects(task, &[state]).then(|| stage.park(task))?;
            match state {
                MachineState::Approval => stage.ask(at.spec, &Default::default()),
                MachineState::Publish => {
                    stage.published(Published { revision: Some(1), ..Published::default() }, at.now)
                }
                MachineState::CheckPolicy => stage.judged(Ok(Vec::new()), at.now),
                MachineState::Unlock => stage.end(),
                MachineState::Lock | MachineState::Settle => {}
                _ if !stage.issue(&launch_token, at.now + LEASE) => {}
                _ if no_room => {
                    stage.postpone(&launch_token, Shortage::BuildQuota, Span::seconds(10), at.now)
                }
                _ => return Some(stage.action(at.spec).unwrap().0),
            }
            None
        });
        // A launch is delivered twice.
        for step in [launch.clone(), launch].into_iter().flatten().filter(|_| answer) {
            let caller = Caller {
                launch: Launch { step, launch_token: launch_token.clone() },
                runner: Secret::new(self.unique()),
            };
            self.runners.push(Runner { caller, claimed: None, silent: false });
        }
    }

    fn step_machine(&mut self, key: &StageKey, answer: bool) {
        match self.machines.remove(key).unwrap() {
            Machine::Asks(task) if self.runs[&key.run].0.lets(&task.execution, &key.stage) => {
                self.sent.push((task.clone(), None));
                let Directive { state, turn, .. } = self.update(key, true, |stage, at| stage.next(&task, at));
                let task = Task { turn, token: Some(self.unique()), ..task };
                self.machines.insert(
                    key.clone(),
                    if state == MachineState::Leave { Machine::Done } else { Machine::Calls(task, state) },
                );
            }
            Machine::Calls(task, state) => {
                let timeout = self.stages[key].cursor.as_ref().unwrap().directive.timeout;
                self.machines
                    .insert(key.clone(), Machine::Waits(task.clone(), self.now + Span::seconds(timeout)));
                self.sent.push((task.clone(), Some(state)));
                self.call(&task, state, answer);
            }
            Machine::Waits(task, until) if self.now >= until => {
                _ = self.machines.insert(key.clone(), Machine::Asks(task))
            }
            unchanged => _ = self.machines.insert(key.clone(), unchanged),
        }
    }

    fn step_runner(&mut self, index: usize, choice: usize) {
        let Runner { caller, claimed, .. } = &self.runners[index];
        let (caller, step, now) = (caller.clone(), caller.launch.step.clone(), self.now);
        let Some((purpose, ..)) = claimed.clone() else {
            if self
                .update(&step.stage(), true, |stage, at| {
                    stage.claim(&caller, at.spec, now + LEASE, now + LIFE)
                })
                .is_err()
            {
                return drop(self.runners.remove(index));
            }
            let stage = &self.stages[&step.stage()];
            let (purpose, provisioner) =
                (stage.job().unwrap().purpose, stage.current().unwrap().provisioner.clone());
            if purpose == Purpose::Apply {
                assert!(self.applied.insert(step.to_string()), "a plan was applied twice");
                let gate = stage.step(&"approval".parse().unwrap()).filter(|_| step.step.as_str() == "apply");
                assert!(
                    gate.is_none_or(|gate| gate.status == StepStatus::Succeeded),
                    "a plan was applied with no approval"
                );
            }
            let clashes = |other: &Runner| {
                let same_work = |(_, theirs, _): &(_, Option<ProvisionerId>, _)| {
                    theirs.is_some() && *theirs == provisioner
                        || other.caller.launch.step.stage() == step.stage()
                };
                other.claimed.as_ref().is_some_and(|claim| claim.0.writes() && same_work(claim))
            };
            assert!(!self.runners.iter().any(clashes), "a job began while another could still write");
            return self.runners[index].claimed = Some((purpose, provisioner, now + LIFE));
        };
        let Ok(stop) = self.update(&step.stage(), true, |stage, _| stage.heartbeat(&caller, now + LEASE))
        else {
            return drop(self.runners.remove(index));
        };
        let code =
            if stop { Some(Code::Interrupted) } else { (choice % 5 == 1).then_some(Code::ApplyFailed) };
        let report = Report {
            took: None,
            failure: code.map(|code| Failure::new(code, "", "")),
            artefacts: [Artefact::Plan, Artefact::Summary]
                .map(|artefact| (artefact, Digest::of(step.to_string())))
                .into(),
            plan: Some(PlanFacts {
                has_changes: true,
                hazards: vec![String::new(); choice % 2],
                ..PlanFacts::default()
            }),
            applied: matches!(purpose, Purpose::Apply | Purpose::Recover),
            state_incomplete: false,
        };
        if choice % 5 != 2 {
            self.update(&step.stage(), choice % 7 != 3, |stage, _| stage.finish(&caller, report)).unwrap();
            self.runners.remove(index);
        }
    }

    fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        let now = self.now;
        self.runners.retain(|runner| runner.claimed.as_ref().is_none_or(|(.., killed)| now < *killed));
    }

    fn decide(&mut self, key: &StageKey, verdict: Verdict) {
        self.update(key, true, |stage, at| {
            let id = stage.current()?.id.clone();
            stage
                .decide(
                    &Submission::unsigned(&id, verdict, Channel::Console, "console", at.now),
                    at.spec,
                    &at.run.started_by(),
                )
                .ok()
        });
    }

    fn act(&mut self, action: u8, which: usize, choice: usize) {
        let key = self.stages.keys().nth(which % self.stages.len()).unwrap().clone();
        let runner = which.checked_rem(self.runners.len()).filter(|index| !self.runners[*index].silent);
        let cancelled = Failure::new(Code::Cancelled, "", "");
        match (action, runner) {
            (0..=54, _) => self.step_machine(&key, choice % 10 != 3),
            (55..=79, Some(index)) => self.step_runner(index, choice),
            (80, Some(index)) => self.runners[index].silent = self.runners[index].claimed.is_some(),
            (81..=85, _) => {
                self.decide(&key, if choice % 4 == 1 { Verdict::Reject } else { Verdict::Approve })
            }
            (86..=89, _) if !self.sent.is_empty() => match self.sent[choice % self.sent.len()].clone() {
                (task, Some(state)) => self.call(&task, state, true),
                (task, None) => _ = self.update(&task.stage, true, |stage, at| stage.next(&task, at)),
            },
            // Someone answers the token directly.
            (90, _) if let Machine::Waits(task, _) = &self.machines[&key] => {
                _ = self.machines.insert(key, Machine::Asks(task.clone()))
            }
            (91..=93, _) => self.sweep(&key),
            (94..=95, _) => self.pass(Span::seconds(choice as u64 % 70)),
            (96, _) if choice % 4 == 1 => _ = self.runs.get_mut(&key.run).unwrap().0.cancel(&cancelled),
            (97, _) if choice % 4 == 1 => {
                let run = &mut self.runs.get_mut(&key.run).unwrap().0;
                run.take_over(run.execution, &cancelled);
                self.execute(&key.run);
            }
            // The execution's history is full.
            (97, _) if choice % 4 == 2 => {
                let run = &mut self.runs.get_mut(&key.run).unwrap().0;
                assert!(run.carry_on(run.execution));
                self.execute(&key.run);
            }
            (98.., _) if self.runs.len() < 5 => self.start(choice),
            _ => {}
        }
    }

    /// With no further faults, the sweeper and the passing of time must bring every run to its end.
    fn drain(&mut self) {
        for _ in 0..1000 {
            for key in self.stages.keys().cloned().collect::<Vec<_>>() {
                self.sweep(&key);
                self.decide(&key, Verdict::Approve);
                self.step_machine(&key, true);
            }
            if let Some(index) = self.runners.iter().position(|runner| !runner.silent) {
                self.step_runner(index, 0);
            }
            self.pass(Span::seconds(5));
            if self.runs.values().all(|(run, _)| run.verdict().is_some()) {
                return;
            }
        }
        panic!(
            "a run never ended: {:#?}",
            self.stages.values().filter(|stage| stage.phase().outcome().is_none()).collect::<Vec<_>>()
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn every_run_ends_truly_with_one_writer_at_a_time_and_its_locks_free(actions in prop::collection::vec((0..100u8, 0..1000usize, 0..1000usize), 100..700)) {
        let mut world = World::new();
        (0..2).for_each(|index| world.start(actions[index].2));
        actions.into_iter().for_each(|(action, which, choice)| world.act(action, which, choice));
        world.drain();
        prop_assert!(world.queues.values().all(|queue| queue.entries.is_empty()));
        for (run, _) in world.runs.values() {
            let mut steps = world.stages.values().filter(|stage| stage.key.run == run.id).flat_map(|stage| &stage.steps);
            let all_done = steps.all(|step| step.on_failure || step.status == StepStatus::Succeeded);
            prop_assert_eq!(run.verdict() == Some(Status::Succeeded), all_done);
            prop_assert_eq!(run.error.is_none(), all_done);
        }
    }
}

pub fn spec_of(text: &str, variables: serde_json::Value) -> Result<RunSpec, Failure> {
    let definition = Definition { text: text.to_owned(), uploads: BTreeMap::new() };
    let (run, variables) = (&"run1".parse().unwrap(), &serde_json::from_value(variables).unwrap());
    resolve(
        &definition,
        &Start {
            run,
            starter: "alice",
            automatic: false,
            now: plangate_base::Time(jiff::Timestamp::UNIX_EPOCH),
            variables,
            project: &Project::default(),
        },
        &plangate_pipeline::resolve::invalid,
    )
}
