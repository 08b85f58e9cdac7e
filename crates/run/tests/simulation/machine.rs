//! The run's state machine, as `statemachines/run.asl.json` has it, and the sweeper.

use std::collections::btree_map::Entry;
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use plangate_base::StageKey;
use plangate_run::{
    commit::{Backend, handle},
    event::{Event, RunEvent, StageEvent},
    machine::{Answer, Directive, MachineState, STEP_FAILED, Task},
    run::Run,
    transition::Reply,
};

use crate::{
    cloud::{Cloud, Down, Service},
    functions,
    scheduler::{MINUTE, Process, SECOND},
};

pub async fn start(cloud: &Cloud, run: &Run) -> Result<(), Down> {
    cloud.reach(Service::StepFunctions).await?;
    launch(cloud, run);
    Ok(())
}

fn launch(cloud: &Cloud, run: &Run) {
    if let Entry::Vacant(entry) = cloud.state().executions.entry(run.execution_name()) {
        entry.insert(None);
        cloud.spawn(execute(cloud.clone(), run.clone()));
    }
}

fn has_ended(cloud: &Cloud, execution: &str) -> bool {
    cloud.state().executions[execution].is_some()
}

/// Boxed, since an execution's commit may start an execution.
fn execute(cloud: Cloud, run: Run) -> Process {
    Box::pin(run_waves(cloud, run))
}

async fn run_waves(cloud: Cloud, run: Run) {
    let execution = run.execution_name();
    for wave in run.waves() {
        let left = Arc::new(AtomicUsize::new(wave.len()));
        let parent = cloud.scheduler().current();
        for stage in wave {
            let task = Task {
                stage: StageKey {
                    run: run.id.clone(),
                    stage: stage.clone(),
                },
                execution: execution.clone(),
                turn: 0,
                token: None,
                error: None,
            };
            let (branch, left) = (cloud.clone(), left.clone());
            cloud.spawn(async move {
                drive(&branch, task).await;
                left.fetch_sub(1, Ordering::Relaxed);
                branch.scheduler().wake(parent);
            });
        }
        while left.load(Ordering::Relaxed) > 0 {
            cloud.sleep(600 * MINUTE).await;
        }
    }
    let mut status = "FAILED";
    for tries in 0..10 {
        if has_ended(&cloud, &execution)
            || handle(
                &cloud,
                Event::Run(run.id.clone(), RunEvent::Finished { drift: None }),
            )
            .await
            .is_ok()
        {
            status = "SUCCEEDED";
            break;
        }
        pause(&cloud, tries).await;
    }
    cloud
        .state()
        .executions
        .get_mut(&execution)
        .unwrap()
        .get_or_insert(status);
}

async fn pause(cloud: &Cloud, tries: u32) {
    cloud
        .sleep(cloud.below((SECOND << tries.min(6)).min(MINUTE)))
        .await;
}

async fn drive(cloud: &Cloud, mut task: Task) {
    let mut tries = 0;
    while !has_ended(cloud, &task.execution) {
        let Ok(directive) = ask(cloud, &task).await else {
            pause(cloud, tries).await;
            tries += 1;
            continue;
        };
        if directive.state == MachineState::Leave {
            return;
        }
        tries = 0;
        task.turn = directive.turn;
        task.error = enter(
            cloud,
            &directive,
            Task {
                error: None,
                ..task.clone()
            },
        )
        .await
        .err();
        if directive.state == MachineState::Unlock && task.error.is_none() {
            return;
        }
    }
}

async fn ask(cloud: &Cloud, task: &Task) -> Result<Directive, Down> {
    cloud.reach(Service::Next).await?;
    let event = Event::of_stage(
        &task.stage,
        StageEvent::Asked {
            task: task.clone(),
            known: Default::default(),
        },
    );
    if cloud.mishap(40) {
        let (late, event) = (cloud.clone(), event.clone());
        cloud.spawn(async move {
            late.sleep(late.below(MINUTE)).await;
            _ = handle(&late, event).await;
        });
    }
    let Reply::Directive(directive) = handle(cloud, event).await?.reply else {
        panic!("no directive")
    };
    Ok(directive)
}

/// A task with its retries. The error is the one that the machine catches.
async fn enter(cloud: &Cloud, directive: &Directive, mut task: Task) -> Result<(), String> {
    let state = directive.state;
    let mut error = String::new();
    for tries in 0..7 {
        let end = cloud.scheduler().now() + directive.timeout * SECOND;
        task.token = (!matches!(state, MachineState::Publish | MachineState::Unlock))
            .then(|| cloud.unique());
        if cloud.mishap(40) {
            let (late, task) = (cloud.clone(), task.clone());
            cloud.spawn(async move {
                late.sleep(late.below(MINUTE)).await;
                _ = functions::serve(&late, state, &task).await;
            });
        }
        match (functions::serve(cloud, state, &task).await, &task.token) {
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(token)) => return await_answer(cloud, &task.execution, token, end).await,
            (Err(Down(service)), _) => error = format!("Plangate.{service:?}.Down"),
        }
        pause(cloud, tries).await;
    }
    Err(error)
}

async fn await_answer(cloud: &Cloud, execution: &str, token: &str, end: u64) -> Result<(), String> {
    // Someone answers the token directly.
    if cloud.mishap(50) {
        return Ok(());
    }
    loop {
        let answer = cloud.state().answers.remove(token);
        let left = end.saturating_sub(cloud.scheduler().now());
        match answer {
            Some(false) => return Ok(()),
            Some(true) => return Err(STEP_FAILED.to_owned()),
            None if left == 0 || has_ended(cloud, execution) => {
                return Err("States.Timeout".to_owned());
            }
            None => {}
        }
        cloud
            .state()
            .waiting
            .insert(token.to_owned(), cloud.scheduler().current());
        cloud.sleep(left.min(10 * MINUTE)).await;
        cloud.state().waiting.remove(token);
    }
}

pub async fn take_answer(cloud: Cloud, answer: Answer) {
    for token in answer.tokens {
        let waiter = cloud.state().waiting.remove(&token);
        cloud
            .state()
            .answers
            .entry(token)
            .or_insert(answer.failure.is_some());
        waiter
            .into_iter()
            .for_each(|process| cloud.scheduler().wake(process));
    }
}

pub async fn sweep(cloud: Cloud) {
    loop {
        cloud.sleep(MINUTE).await;
        if cloud.state().watchers == 0 {
            return;
        }
        let runs: Vec<Run> = cloud
            .state()
            .runs
            .values()
            .map(|run| run.value.clone())
            .filter(|run| run.ended_at.is_none())
            .collect();
        for run in runs {
            _ = sweep_run(&cloud, run).await;
        }
    }
}

async fn sweep_run(cloud: &Cloud, mut run: Run) -> Result<(), Down> {
    cloud.reach(Service::Sweeper).await?;
    if let Some(stages) = run.winding_down(cloud.now()) {
        for key in &stages {
            handle(cloud, Event::of_stage(key, StageEvent::WindDown)).await?;
        }
        let finished = RunEvent::Finished { drift: None };
        run = handle(cloud, Event::Run(run.id, finished)).await?.run;
        if run.ended_at.is_some() {
            return Ok(());
        }
    }
    cloud.reach(Service::StepFunctions).await?;
    let status = cloud.state().executions.get(&run.execution_name()).copied();
    match status {
        None => start(cloud, &run).await?,
        Some(None) => {}
        Some(Some(status)) => {
            let ended = RunEvent::ExecutionEnded {
                execution: run.execution,
                status: status.to_owned(),
            };
            return handle(cloud, Event::Run(run.id, ended)).await.map(drop);
        }
    }
    if run.has_shared_wave() {
        run = handle(cloud, Event::Run(run.id, RunEvent::StagesMoved))
            .await?
            .run;
    }
    for stage in run.active() {
        let key = StageKey {
            run: run.id.clone(),
            stage: stage.clone(),
        };
        handle(cloud, Event::of_stage(&key, StageEvent::Tick)).await?;
    }
    Ok(())
}
