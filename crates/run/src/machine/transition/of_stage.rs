//! The events of one stage, and what each change of a stage means for its queues, its run and the outbox.

use plangate_base::{Digest, Failure, Secret, Time};
use plangate_expression::Known;
use plangate_spec::{RunSpec, protocol::Launch};

use super::{
    Change, Effect, Limits, Records, Reply, RunnerStart, Unread, Write, audit, of_runner, of_slots,
};
use crate::{
    machine::{
        event::{Event, RunEvent, StageEvent, TaskResult},
        stage::{Situation, Stage},
    },
    records::{
        decision::Submission,
        directive::{MachineState, Task, TaskAnswer},
        notice::Notice,
        outbox::{Message, MessageKind},
        queue::{Queue, Resource},
        run::Run,
    },
    steps::{Step, approval::closed},
};

static NO_OUTPUTS: Known = Known::new();

pub(super) fn change(
    records: &Records,
    spec: &RunSpec,
    event: &StageEvent,
    limits: &Limits,
    now: Time,
) -> Result<Change, Unread> {
    let mut change = Change::default();
    let Some((before, stage_spec)) = records
        .stage
        .as_ref()
        .and_then(|stage| Some((stage, spec.stage(&stage.key.stage)?)))
    else {
        return Ok(Change {
            reply: Reply::Ignored,
            ..change
        });
    };
    // The run's record may lag behind a stage that shares its wave.
    let mut run = records.run.clone();
    run.note(&[before.report()]);
    let situation = Situation {
        run: &run,
        spec: stage_spec,
        known: &NO_OUTPUTS,
        now,
    };

    let mut stage = before.clone();
    stage.heed(situation);
    change.reply = take(&mut stage, event, situation, spec, limits);
    update_queues(&mut stage, before, records, spec, now, &mut change)?;
    of_slots::update_place(&mut stage, records, &limits.slots, now, &mut change)?;
    match event {
        // If anything waits on this token, it will ask what to do and be told.
        StageEvent::Task(task, result) if !is_expected(before, task, result) => {
            let answer = TaskAnswer {
                run: run.id.clone(),
                tokens: Vec::from_iter(task.token.clone()),
                failure: None,
            };
            change.effects.push(Effect::Answer(answer));
        }
        // Its turn may have come after the run was read, and before its token was there to be answered.
        StageEvent::Task(task, TaskResult::Locks)
            if stage.expects(task, &[MachineState::AwaitTurn]) =>
        {
            change
                .afterwards
                .push(Event::of_stage(&stage.key, StageEvent::Tick));
        }
        StageEvent::Task(_, TaskResult::Launch { token, .. }) => change
            .effects
            .extend(launch(&mut stage, token, &run, limits, now)),
        _ => {}
    }
    change
        .effects
        .extend(stage.wake(&run, now).map(Effect::Answer));

    let notice = Notice::approval(&run, stage_spec, &stage, before);
    change.send(notice.map(|notice| Message::new("approval", now, MessageKind::Announce(notice))));
    audit::record(&stage, before, &run, stage_spec, now, &mut change);
    tell_run(&stage, before, &records.run, spec, now, &mut change);
    // The queues were read after the stage, which may have ended and left them in between.
    if stage != *before
        || change
            .writes
            .iter()
            .any(|write| matches!(write, Write::Queue(_)))
    {
        change.writes.push(Write::Stage(Box::new(stage)));
    }
    Ok(change)
}

fn is_expected(stage: &Stage, task: &Task, result: &TaskResult) -> bool {
    let existing = stage.cursor.as_ref().map(|cursor| cursor.directive.state);
    existing.is_some_and(|state| result.comes_from(state) && stage.expects(task, &[state]))
}

fn take(
    stage: &mut Stage,
    event: &StageEvent,
    situation: Situation<'_>,
    spec: &RunSpec,
    limits: &Limits,
) -> Reply {
    let now = situation.now;
    match event {
        StageEvent::Tick => {}
        StageEvent::RunStarted => stage.enqueue(situation.run, now),
        StageEvent::Asked { task, known } => {
            return Reply::Directive(stage.next(task, Situation { known, ..situation }));
        }
        StageEvent::Task(task, result) if is_expected(stage, task, result) => {
            stage.cursor.iter_mut().for_each(|cursor| cursor.park(task));
            return take_task_result(stage, task, result, situation, spec);
        }
        StageEvent::Task(..) => return Reply::Ignored,
        StageEvent::Runner(call) => {
            return Reply::taken_if(
                of_runner::take(stage, situation.spec, call, limits, now).is_some(),
            );
        }
        StageEvent::Launched { token, outcome } => {
            with_current(stage, |step| {
                step.launched(*token, outcome, limits.intervals.heartbeat, now)
            });
        }
        StageEvent::DeployWithdrawn(deployment) => {
            with_current(stage, |step| step.withdraw_deployment(deployment))
        }
        StageEvent::DeployEnded {
            deployment,
            failure,
            at,
        } => with_current(stage, |step| {
            step.end_deployment(deployment, failure.clone(), *at)
        }),
        StageEvent::Decided(submission) => {
            return decide(stage, submission, situation)
                .map_or_else(Reply::Refused, |()| Reply::Taken);
        }
        StageEvent::TicketRead {
            step,
            note,
            poll_after,
        } => stage
            .step_mut(step)
            .into_iter()
            .for_each(|step| step.await_ticket(note, *poll_after)),
        StageEvent::TicketUnusable { step, failure } => stage
            .step_mut(step)
            .into_iter()
            .for_each(|step| step.interrupt(failure.clone())),
        // A run that is at work is left to finish, or to come to a wait.
        StageEvent::Superseded(reason) if stage.only_waits() => stage.stop(reason),
        StageEvent::Superseded(_) => return Reply::Ignored,
        StageEvent::NewerRun(newer) => stage
            .in_progress(situation)
            .into_iter()
            .for_each(|mut current| current.give_way(newer)),
        StageEvent::LockBroken(reason) => stage.break_lock(reason),
        StageEvent::HoldEnded => with_current(stage, |step| step.resume(now)),
        StageEvent::WindDown => stage.wind_down(situation),
    }
    Reply::Taken
}

fn take_task_result(
    stage: &mut Stage,
    task: &Task,
    result: &TaskResult,
    situation: Situation<'_>,
    spec: &RunSpec,
) -> Reply {
    let now = situation.now;
    match result {
        TaskResult::Locks if stage.expects(task, &[MachineState::Unlock]) => stage.end(),
        TaskResult::Waits | TaskResult::Locks | TaskResult::Launch { job: None, .. } => {}
        TaskResult::Launch { job: Some(job), .. } => with_current(stage, |step| {
            step.resume(now);
            step.open_job(job.clone().map(|job| *job));
        }),
        TaskResult::AskApproval { known } => {
            if let Some(mut current) = stage.in_progress(Situation { known, ..situation }) {
                current.ask();
                spec.previewed
                    .iter()
                    .for_each(|previewed| current.count_reviews(previewed));
            }
        }
        TaskResult::SetBack(setback) => stage.go_back(setback, situation),
        TaskResult::PlanJudged(verdict) => stage.judge_plan(verdict, situation),
        TaskResult::InputJudged(verdict) => {
            with_current(stage, |step| step.judge_input(verdict, now))
        }
        TaskResult::ApplyRecorded { applied, note } => {
            with_current(stage, |step| step.record_apply(applied, note.clone(), now))
        }
        TaskResult::ScriptRecorded(outputs) => {
            with_current(stage, |step| step.record_script(outputs, now))
        }
        TaskResult::StateHandled(result) => {
            with_current(stage, |step| step.record_state(result, now))
        }
        TaskResult::Looked(look) => {
            if let Some(mut current) = stage.in_progress(situation) {
                current.take_look(look);
            }
        }
        TaskResult::DeployPaused(awaited) => {
            with_current(stage, |step| step.pause_deployment(awaited, now))
        }
        TaskResult::DeployRefused(failure) => {
            with_current(stage, |step| step.refuse_deployment(failure))
        }
        TaskResult::DeployBegun(deployment) => {
            return Reply::taken_if(
                stage
                    .current_mut()
                    .is_some_and(|step| step.begin_deployment(deployment, now)),
            );
        }
    }
    Reply::Taken
}

fn with_current(stage: &mut Stage, change: impl FnOnce(&mut Step)) {
    if let Some(step) = stage.current_mut() {
        change(step);
    }
}

fn decide(
    stage: &mut Stage,
    submission: &Submission,
    situation: Situation<'_>,
) -> Result<(), Failure> {
    // The same write, repeated because its answer was lost.
    if stage
        .step(&submission.step)
        .and_then(Step::approval)
        .is_some_and(|approval| approval.decisions.contains(&submission.decision))
    {
        return Ok(());
    }
    stage
        .in_progress(situation)
        .ok_or_else(|| closed(&submission.step))?
        .decide(submission)
}

/// A stage's place in queues follows from its record, and is written with it.
fn update_queues(
    stage: &mut Stage,
    before: &Stage,
    records: &Records,
    spec: &RunSpec,
    now: Time,
    change: &mut Change,
) -> Result<(), Unread> {
    let read = |resource: &Resource| {
        records
            .queues
            .iter()
            .find(|queue| queue.resource == *resource)
    };
    let resources = stage.queues_to_update(before);
    let unread: Vec<Resource> = resources
        .iter()
        .filter(|resource| read(resource).is_none())
        .cloned()
        .collect();
    if !unread.is_empty() {
        return Err(Unread::Queues(unread));
    }
    let mut queues: Vec<Queue> = resources.iter().filter_map(read).cloned().collect();
    let admitted = stage.update_queues(&mut queues, !spec.under_holds.is_empty(), now);
    change.afterwards.extend(
        admitted
            .iter()
            .map(|key| Event::of_stage(key, StageEvent::Tick)),
    );
    change.writes.extend(
        queues
            .into_iter()
            .filter(|queue| read(&queue.resource) != Some(queue))
            .map(Write::Queue),
    );
    Ok(())
}

/// Starts a runner with the token, if the job is ready for one.
fn launch(
    stage: &mut Stage,
    token: &Secret,
    run: &Run,
    limits: &Limits,
    now: Time,
) -> Option<Effect> {
    let step = stage.current_mut()?;
    if !step.issue(Digest::of(token.expose()), now + limits.intervals.lease) {
        return None;
    }
    let job = step.job()?.clone();
    Some(Effect::StartRunner(Box::new(RunnerStart {
        launch: Launch {
            step: job.grant.key.scope.step.clone(),
            launch_token: token.clone(),
        },
        timeout: step.active()?.attempt.timeout,
        tenant: job.tenant(&run.pipeline, run.team.as_deref()),
        job,
    })))
}

/// A stage that has its wave to itself writes the run's record with its own. The others would all contend for that
/// record, so each writes a report, and whoever updates the run next takes in all the reports at once.
fn tell_run(
    stage: &Stage,
    before: &Stage,
    stored: &Run,
    spec: &RunSpec,
    now: Time,
    change: &mut Change,
) {
    let report = stage.report();
    let mut run = stored.clone();
    run.note(std::slice::from_ref(&report));
    if run.is_alone_in_its_wave(&stage.key.stage) {
        return change.write_run(run, stored, spec, now);
    }
    if run != *stored {
        change.first.push(Event::Run(run.id, RunEvent::StagesMoved));
    }
    if report != before.report() {
        change.writes.push(Write::Report(report));
    }
}
