//! The one way that a run changes: read, [`transition`], write if nothing has changed since, and only then act.
//!
//! A commit is all or nothing. Whatever follows it may be lost with the process, and the sweeper makes up for that.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use futures::future::join_all;
use plangate_run::{
    machine::{
        event::{Event, RunEvent, StageEvent},
        stage::Stage,
        transition::{Change, Records, Reply, Unread, Write, transition},
    },
    records::{
        queue::Resource,
        run::Run,
        slots::{Line, SlotKind},
    },
};
use plangate_store::{RecordVersion, Versioned};

use crate::control::Control;

const AT_ONCE: usize = 16;

/// The reply to an event, and the records as it left them.
pub struct Committed {
    pub reply: Reply,
    pub run: Run,
    /// For an event of a stage.
    pub stage: Option<Stage>,
}

/// Takes an event, and all that follows from it.
pub async fn handle(control: &Control, event: Event) -> Result<Committed> {
    // The machine goes on to the next wave as soon as it is answered, and its tasks are tried again if they fail.
    let is_of_machine = matches!(&event, Event::Stage(_, event) if matches!(**event, StageEvent::Asked { .. } | StageEvent::Task(..)));
    let (committed, change) = commit(control, &event).await?;
    let mut afterwards = VecDeque::from(change.afterwards);
    for event in change.first {
        match commit_and_act(control, &event).await {
            Ok(more) => afterwards.extend(more),
            Err(error) if is_of_machine => return Err(error),
            Err(error) => leave_for_sweeper(error),
        }
    }
    for effect in change.effects {
        afterwards.extend(control.perform(effect).await?);
    }
    afterwards.extend(call_up(control, change.lines_to_move).await);
    while let Some(event) = afterwards.pop_front() {
        // One update of a run takes in the reports of all its stages.
        let is_update = |other: &Event| matches!(other, Event::Run(run, RunEvent::StagesMoved) if run == event.run());
        if is_update(&event) && afterwards.iter().any(is_update) {
            continue;
        }
        // A batch of a rollout may wake hundreds of stages.
        let mut events = vec![event];
        while events.len() < AT_ONCE
            && events.iter().all(is_tick)
            && let Some(next) =
                afterwards.pop_front_if(|next| is_tick(next) && next.run() == events[0].run())
        {
            events.push(next);
        }
        let commits: Vec<_> = events
            .iter()
            .map(|event| commit_and_act(control, event))
            .collect();
        for outcome in join_all(commits).await {
            match outcome {
                Ok(more) => afterwards.extend(more),
                Err(error) => leave_for_sweeper(error),
            }
        }
    }
    Ok(committed)
}

fn is_tick(event: &Event) -> bool {
    matches!(event, Event::Stage(_, event) if matches!(**event, StageEvent::Tick))
}

/// For an event that follows from another. Returns those that follow from it in turn.
async fn commit_and_act(control: &Control, event: &Event) -> Result<Vec<Event>> {
    let (_, change) = commit(control, event).await?;
    let mut events = change.afterwards;
    for effect in change.effects {
        events.extend(control.perform(effect).await?);
    }
    events.extend(call_up(control, change.lines_to_move).await);
    events.extend(change.first);
    Ok(events)
}

/// An event for each job that waits in one of these lines, and whose turn has come.
async fn call_up(control: &Control, lines: Vec<SlotKind>) -> Vec<Event> {
    let mut events = Vec::new();
    for kind in lines {
        let slots = control.limits().slots.of(&kind);
        if slots == 0 {
            continue;
        }
        match control.read_line(&kind, Some(slots)).await {
            Ok(front) => {
                let called = front.iter().filter(|place| place.waits());
                events.extend(called.map(|place| Event::of_stage(&place.stage, StageEvent::Tick)));
            }
            Err(error) => leave_for_sweeper(error),
        }
    }
    events
}

async fn commit(control: &Control, event: &Event) -> Result<(Committed, Change)> {
    let mut transaction = control.transaction();
    loop {
        let (mut records, mut versions) = read(control, event).await?;
        let spec = control.spec(event.run()).await?;
        let mut change = loop {
            match transition(&records, &spec, event, &control.limits(), control.now()) {
                Ok(change) => break change,
                Err(Unread::Line { kind, first }) => {
                    let places = control.read_line(&kind, first).await?;
                    records.line = Some(Line { kind, places });
                }
                Err(Unread::Queues(resources)) => {
                    for Versioned { value, version } in control.read_queues(resources).await? {
                        versions.queues.insert(value.resource.clone(), version);
                        records.queues.push(value);
                    }
                }
            }
        };
        let mut writes = Vec::new();
        for write in std::mem::take(&mut change.writes) {
            let version = match &write {
                Write::Run(run) => {
                    records.run = Run::clone(run);
                    versions.run.clone()
                }
                Write::Stage(stage) => {
                    records.stage = Some(Stage::clone(stage));
                    versions.stage.clone()
                }
                Write::Queue(queue) => versions.queues.remove(&queue.resource).flatten(),
                Write::Slot(_)
                | Write::LeftSlot(_)
                | Write::Report(_)
                | Write::Message(_)
                | Write::Audit(_) => None,
            };
            writes.push(Versioned {
                value: write,
                version,
            });
        }
        if writes.is_empty() || control.commit_run(&mut transaction, writes).await? {
            let committed = Committed {
                reply: change.reply.clone(),
                run: records.run,
                stage: records.stage,
            };
            return Ok((committed, change));
        }
    }
}

#[derive(Default)]
struct Versions {
    run: RecordVersion,
    stage: RecordVersion,
    queues: BTreeMap<Resource, RecordVersion>,
}

/// The run comes first, so that what is read after it is no older than what it says of its stages.
async fn read(control: &Control, event: &Event) -> Result<(Records, Versions)> {
    let run = control.read_run(event.run()).await?;
    let mut versions = Versions {
        run: run.version,
        ..Versions::default()
    };
    let mut records = Records {
        run: run.value,
        stage: None,
        reports: Vec::new(),
        queues: Vec::new(),
        line: None,
    };
    match event {
        Event::Stage(key, _) => {
            let stage = control.read_stage(key).await?;
            records.stage = Some(stage.value);
            versions.stage = stage.version;
        }
        Event::Run(id, _) if records.run.has_shared_wave() => {
            records.reports = control.read_reports(id).await?
        }
        Event::Run(..) => {}
    }
    Ok((records, versions))
}

/// Takes an error in something that the sweeper will do again.
fn leave_for_sweeper(error: anyhow::Error) {
    tracing::warn!("leaving it for the sweeper: {error:#}");
}
