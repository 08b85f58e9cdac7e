//! The one function that moves a run: records, spec and an event in, new records and effects out.

use plangate_base::{Failure, Span, StageKey, Time};
use plangate_spec::{RunSpec, job::Intervals, protocol::Launch};

use super::{
    event::{Event, StageEvent},
    stage::Stage,
};
use crate::records::{
    audit::AuditEntry,
    directive::{Directive, TaskAnswer},
    job::Job,
    outbox::{Message, MessageKind},
    queue::{Queue, Resource},
    run::{Run, StageReport},
    slots::{Line, SlotEntry, SlotKind, Slots},
};

mod audit;
mod of_run;
mod of_runner;
mod of_slots;
mod of_stage;

/// What the deployment sets.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub intervals: Intervals,
    /// How long a runner's function may last.
    pub runner_timeout: Span,
    /// How long a job's credentials last.
    pub session: Span,
    pub slots: Slots,
}

/// What has been read for an event.
#[derive(Clone, Debug)]
pub struct Records {
    pub run: Run,
    /// For an event of a stage.
    pub stage: Option<Stage>,
    /// For an event of the run: the reports of the stages that share their wave, read after the run.
    pub reports: Vec<StageReport>,
    pub queues: Vec<Queue>,
    pub line: Option<Line>,
}

/// What an event comes to. The writes go in one commit, and the rest follows only if that succeeds.
#[derive(Debug, Default)]
pub struct Change {
    pub writes: Vec<Write>,
    /// To be taken before the effects.
    pub first: Vec<Event>,
    pub effects: Vec<Effect>,
    /// What this change means for others. The sweeper makes up for any that is lost.
    pub afterwards: Vec<Event>,
    /// The lines in which a job's turn may have come. The sweeper makes up for these too.
    pub lines_to_move: Vec<SlotKind>,
    pub reply: Reply,
}

#[derive(Clone, Debug)]
pub enum Write {
    Run(Box<Run>),
    Stage(Box<Stage>),
    Report(StageReport),
    Queue(Queue),
    /// No item may have its key yet.
    Slot(SlotEntry),
    /// Deletes it. The stage is written too, and its version shows that the place is still its own.
    LeftSlot(SlotEntry),
    Message(Box<Message>),
    Audit(AuditEntry),
}

/// Each is safe to lose and to repeat. Whatever goes outside plangate is not an effect, but a message in the outbox.
#[derive(Clone, Debug)]
pub enum Effect {
    Answer(TaskAnswer),
    CallDispatcher,
    /// For this part of the run.
    StartExecution(Box<Run>, usize),
    StartRunner(Box<RunnerStart>),
}

#[derive(Clone, Debug)]
pub struct RunnerStart {
    pub launch: Launch,
    pub job: Job,
    /// The step's.
    pub timeout: Span,
    pub tenant: String,
}

/// What whoever brought the event is told.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reply {
    #[default]
    Taken,
    /// It came too late, or from someone who has no say. It says no more, because the caller may be users' code.
    Ignored,
    Refused(Failure),
    Directive(Directive),
}

impl Reply {
    fn taken_if(condition: bool) -> Self {
        if condition {
            Self::Taken
        } else {
            Self::Ignored
        }
    }
}

/// What the event turns out to touch. Read it, and call again.
#[derive(Debug)]
pub enum Unread {
    Queues(Vec<Resource>),
    /// Its `first` places, or else all.
    Line {
        kind: SlotKind,
        first: Option<usize>,
    },
}

pub fn transition(
    records: &Records,
    spec: &RunSpec,
    event: &Event,
    limits: &Limits,
    now: Time,
) -> Result<Change, Unread> {
    let mut change = match event {
        Event::Run(_, event) => of_run::change(records, spec, event, now),
        Event::Stage(_, event) => of_stage::change(records, spec, event, limits, now)?,
    };
    if change
        .writes
        .iter()
        .any(|write| matches!(write, Write::Message(message) if message.at <= now))
    {
        change.effects.push(Effect::CallDispatcher);
    }
    Ok(change)
}

impl Change {
    fn send(&mut self, messages: impl IntoIterator<Item = Message>) {
        self.writes.extend(
            messages
                .into_iter()
                .map(|message| Write::Message(Box::new(message))),
        );
    }

    /// Writes the run if it is not as it was `before`, with all that follows from how its stages stand now.
    fn write_run(&mut self, mut run: Run, before: &Run, spec: &RunSpec, now: Time) {
        run.give_turns(spec);
        let woken = run.stages_to_wake(before).map(|stage| StageKey {
            run: run.id.clone(),
            stage: stage.clone(),
        });
        self.afterwards
            .extend(woken.map(|key| Event::of_stage(&key, StageEvent::Tick)));
        // Only the dispatcher and the sweeper may start an execution.
        if run.parts_begun() > before.parts_begun() {
            let cause = run.parts_begun().to_string();
            self.send([Message::new(
                &cause,
                now,
                MessageKind::Continue(run.id.clone()),
            )]);
        }
        self.send(run.news(now));
        if run != *before {
            self.writes.push(Write::Run(Box::new(run)));
        }
    }
}
