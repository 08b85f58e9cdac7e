//! Finds the tasks of a run that keep failing.
//!
//! A function that crashes, is throttled or may not write cannot put that on record. The execution's history has it.

use std::{collections::BTreeMap, fmt};

use plangate_base::{Span, StageId, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stage::{Stage, StageStatus};
use crate::records::{
    directive::{STEP_FAILED, describe_trouble},
    run::Run,
};

/// A fault that passes sooner than this, and in fewer tries, is not worth telling.
const PASSING_TIME: Span = Span::seconds(20);
const PASSING_TRIES: u32 = 10;
/// The function that the machine calls between any two tasks.
const NEXT: &str = "next";

/// An event of a task, from the execution's history.
pub struct TaskEvent {
    pub id: i64,
    /// The event before it in the same branch.
    pub previous: i64,
    pub at: Time,
    pub kind: TaskEventKind,
}

pub enum TaskEventKind {
    Scheduled(Call),
    Started,
    /// Its function has returned, and the machine waits for its token.
    Submitted,
    Succeeded,
    Failed(String),
}

#[derive(Clone)]
pub struct Call {
    /// Its name, without the stack's.
    pub function: String,
    /// `None` for the task that ends the run.
    pub stage: Option<StageId>,
}

/// A task of plangate's own that keeps failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stuck {
    /// Null for the task that ends the run.
    pub stage: Option<StageId>,
    pub since: Time,
    pub cause: String,
}

impl fmt::Display for Stuck {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stage {
            Some(stage) => write!(formatter, "Stage {stage}")?,
            None => write!(formatter, "The run")?,
        }
        write!(
            formatter,
            " is stuck: {}. plangate keeps trying, and `plangate cancel` ends the run",
            self.cause
        )
    }
}

/// One function's failures in a row.
struct Failures<'a> {
    function: &'a str,
    error: &'a str,
    since: Time,
    count: u32,
    /// Its last try has got through, and has not yet been answered.
    is_submitted: bool,
}

/// Whether the history is worth reading: a run whose stages all wait for a lock, a runner or a person is not stuck.
pub fn may_be_stuck(run: &Run, stages: &[Stage], now: Time) -> bool {
    let is_active = |stage: &&Stage| {
        matches!(
            stage.status,
            StageStatus::Queued { .. } | StageStatus::Running
        )
    };
    let active: Vec<&Stage> = stages.iter().filter(is_active).collect();
    let all_wait = !active.is_empty() && active.iter().all(|stage| stage.is_waiting(run, now));
    run.ended_at.is_none() && !all_wait
}

/// `events` are the oldest first, and may start anywhere in the history.
pub fn find(events: &[TaskEvent], now: Time) -> Vec<Stuck> {
    let mut calls: BTreeMap<i64, &Call> = BTreeMap::new();
    let mut failing: BTreeMap<&Option<StageId>, Failures<'_>> = BTreeMap::new();
    for event in events {
        let call = match (&event.kind, calls.get(&event.previous)) {
            (TaskEventKind::Scheduled(call), _) | (_, Some(&call)) => call,
            (_, None) => continue,
        };
        calls.insert(event.id, call);
        let earlier = failing.remove(&call.stage);
        if let Some(failures) = after(earlier, call, event) {
            failing.insert(&call.stage, failures);
        }
    }
    failing.retain(|_, failures| {
        let has_lasted = failures.count > 1 && now >= failures.since + PASSING_TIME;
        !failures.is_submitted && (has_lasted || failures.count > PASSING_TRIES)
    });
    let stuck = |(stage, failures): (&Option<StageId>, Failures<'_>)| Stuck {
        stage: stage.clone(),
        since: failures.since,
        cause: describe_trouble(failures.function, failures.error),
    };
    failing.into_iter().map(stuck).collect()
}

/// A stage's failures once `event` has happened to `call`.
fn after<'a>(
    earlier: Option<Failures<'a>>,
    call: &'a Call,
    event: &'a TaskEvent,
) -> Option<Failures<'a>> {
    let is_same = |failures: &Failures<'_>| failures.function == call.function;
    match &event.kind {
        TaskEventKind::Failed(error) if error != STEP_FAILED => {
            let earlier = earlier.filter(is_same);
            Some(Failures {
                function: &call.function,
                error,
                since: earlier.as_ref().map_or(event.at, |failures| failures.since),
                count: earlier.map_or(0, |failures| failures.count) + 1,
                is_submitted: false,
            })
        }
        // Between two rounds of retries the machine asks what is next, which mends nothing.
        TaskEventKind::Succeeded | TaskEventKind::Failed(_) => {
            earlier.filter(|failures| call.function == NEXT && !is_same(failures))
        }
        TaskEventKind::Submitted => earlier.map(|failures| Failures {
            is_submitted: true,
            ..failures
        }),
        TaskEventKind::Scheduled(_) | TaskEventKind::Started => earlier,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENIED: &str = "Plangate.DynamoDB.AccessDeniedException";

    /// Each try is a stage, a function and how it ended. All begin before any ends, as the branches of a Map may.
    fn causes(rounds: &[&[(&str, &str, &str)]]) -> Vec<String> {
        let mut at = Time("2030-01-01T00:00:00Z".parse().unwrap());
        let mut events = Vec::new();
        for round in rounds {
            let first = events.len() as i64;
            let scheduled = round.iter().map(|(stage, function, _)| {
                let call = Call {
                    function: function.to_string(),
                    stage: stage.parse().ok(),
                };
                (-1, TaskEventKind::Scheduled(call))
            });
            let ended = round.iter().zip(first..).map(|((.., end), id)| match *end {
                "ok" => (id, TaskEventKind::Succeeded),
                "waits" => (id, TaskEventKind::Submitted),
                error => (id, TaskEventKind::Failed(error.to_owned())),
            });
            for ((previous, kind), id) in scheduled.chain(ended).zip(first..) {
                events.push(TaskEvent {
                    id,
                    previous,
                    at,
                    kind,
                });
            }
            at = at + Span::seconds(8);
        }
        let words = |stuck: Stuck| format!("{}: {}", stuck.stage.unwrap(), stuck.cause);
        find(&events, at).into_iter().map(words).collect()
    }

    #[test]
    fn a_task_that_keeps_failing_is_found_in_its_own_stage() {
        assert_eq!(
            causes(&[
                &[("a", "publish", DENIED), ("b", "plan", "Lambda.Unknown")],
                &[("a", "next", "ok"), ("b", "plan", "ok")],
                &[("a", "publish", DENIED), ("b", "next", "ok")],
            ]),
            ["a: the publish task failed, because DynamoDB failed with AccessDeniedException"]
        );
    }

    #[test]
    fn a_task_that_got_through_or_failed_only_just_now_is_not_stuck() {
        let failed: &[_] = &[("a", "plan", DENIED)];
        assert!(causes(&[failed, failed]).is_empty());
        assert_eq!(causes(&[failed, failed, failed]).len(), 1);
        for end in ["ok", "waits", STEP_FAILED] {
            assert!(causes(&[failed, failed, failed, &[("a", "plan", end)]]).is_empty());
        }
    }
}
