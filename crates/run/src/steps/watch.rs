//! A step that waits while alarms and `check` blocks stay good. It looks now and then, and holds no runner in between.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Code, Failure, ProvisionerId, Span, Time,
    text::{list, shorten},
};
use plangate_spec::{
    Action,
    watch::{AlarmQuery, WatchSpec},
};
use serde::{Deserialize, Serialize};

use super::{Active, Attempt, Context, Current, Ending, Next, Progress, Rules, Step};
use crate::records::{directive::MachineState, drift::DriftCheck};

/// A shorter watch looks ten times.
const LONGEST_PAUSE: Span = Span::minutes(1);
const SHORTEST_PAUSE: Span = Span::seconds(1);
/// A round of checks is a plan of each provisioner.
const BETWEEN_ROUNDS: Span = Span::minutes(5);
/// Of those in each state, in the step's note.
const NAMED_ALARMS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchStep {
    /// When the last round of checks was asked for.
    pub round_began: Option<Time>,
}

/// As CloudWatch has it.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Alarm {
    pub alarm_name: String,
    /// `OK`, `ALARM` or `INSUFFICIENT_DATA`.
    pub state_value: String,
    #[serde(default)]
    pub state_reason: String,
}

/// What was read for one look.
pub struct Readings<'a> {
    /// Before anything was read.
    pub at: Time,
    /// The alarms that fit each query, or the error with which its role was refused.
    pub alarms: Vec<(AlarmQuery, Result<Vec<Alarm>, String>)>,
    /// Each provisioner's last drift check, which evaluates its `check` blocks.
    pub checks: Vec<(&'a ProvisionerId, Option<&'a DriftCheck>)>,
}

/// What one look comes to.
#[derive(Clone, Debug, PartialEq)]
pub enum Look {
    Passed,
    Failed(Failure),
    GoesOn {
        note: String,
        /// Set if a round of checks is to begin.
        new_round: Option<Time>,
    },
}

fn failed(message: String, hint: &str) -> Look {
    Look::Failed(Failure::new(
        Code::WatchFailed,
        shorten(&message, 1000),
        hint,
    ))
}

impl Readings<'_> {
    /// An alarm that has no data may get some, until the watch `is_over`.
    fn bad_alarm(&self, is_over: bool) -> Option<Look> {
        self.alarms.iter().find_map(|(query, alarms)| {
            let AlarmQuery { role, region, pattern } = query;
            let place = format!("in {}, as {role}", region.as_deref().unwrap_or("the stack's region"));
            match alarms.as_deref() {
                Err(cause) => Some(failed(
                    format!("the alarms `{pattern}` cannot be read {place}: {cause}"),
                    "the plan role needs cloudwatch:DescribeAlarms, and must trust the stack's BrokerRoleArn",
                )),
                Ok([]) => Some(failed(
                    format!("no alarm fits `{pattern}` {place}"),
                    "check the name, or give the watch a `region`",
                )),
                Ok(alarms) => {
                    let is_bad = |alarm: &&Alarm| alarm.state_value == "ALARM" || is_over && alarm.state_value != "OK";
                    let Alarm { alarm_name, state_value, state_reason } = alarms.iter().find(is_bad)?;
                    Some(failed(
                        format!("alarm `{alarm_name}` is {state_value} {place}: {state_reason}"),
                        "mend the cause, then start a new run",
                    ))
                }
            }
        })
    }

    /// Such as `; OK: a, b; INSUFFICIENT_DATA: c`.
    fn alarms_in_words(&self) -> String {
        let mut by_state: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for alarm in self.alarms.iter().flat_map(|(_, found)| found).flatten() {
            let names = by_state.entry(&alarm.state_value).or_default();
            names.insert(&alarm.alarm_name);
        }
        let part = |(state, names): (&str, BTreeSet<&str>)| {
            let named = names.iter().take(NAMED_ALARMS);
            let named = list(named.map(|name| shorten(name, 60)));
            match names.len().saturating_sub(NAMED_ALARMS) {
                0 => format!("; {state}: {named}"),
                more => format!("; {state}: {named} and {more} more"),
            }
        };
        by_state.into_iter().map(part).collect()
    }

    fn bad_check(&self, since: Time) -> Option<Look> {
        self.checks.iter().find_map(|(id, check)| {
            let check = check.filter(|check| check.at >= since)?;
            let hint = format!("`plangate drift check {id}` evaluates them again");
            match (check.failed_checks.first(), &check.error) {
                (Some(first), _) => Some(failed(format!("in `{id}`, {first}"), &hint)),
                (_, Some(error)) if !error.is_own_trouble() => Some(failed(
                    format!("the checks of `{id}` cannot be evaluated: {error}"),
                    &hint,
                )),
                _ => None,
            }
        })
    }
}

impl Step {
    /// For a watch in progress. It passes on a reading of everything that was begun after its time was up.
    pub fn judge_look(&self, spec: &WatchSpec, readings: &Readings<'_>) -> Option<Look> {
        let Active {
            attempt,
            progress: Progress::Watch(step),
        } = self.active()?
        else {
            return None;
        };
        let (now, end) = (readings.at, attempt.started_at + spec.duration);
        if let Some(bad) = readings
            .bad_alarm(now >= end)
            .or(readings.bad_check(attempt.started_at))
        {
            return Some(bad);
        }
        let checks = || readings.checks.iter().map(|(_, check)| *check);
        let ended_round = (step.round_began)
            .filter(|began| checks().all(|check| check.is_some_and(|check| check.at >= *began)));
        let is_whole = checks().flatten().all(|check| check.error.is_none());
        if now >= end && (!spec.checks || ended_round >= Some(end) && is_whole) {
            return Some(Look::Passed);
        }
        let is_round_due = match ended_round {
            Some(began) if is_whole => now >= end.min(began + BETWEEN_ROUNDS),
            Some(began) => now >= began + LONGEST_PAUSE,
            None => spec.checks && step.round_began.is_none(),
        };
        Some(Look::GoesOn {
            note: match now < end {
                true => format!(
                    "all is well so far, and it watches until {end}{}",
                    readings.alarms_in_words()
                ),
                false => "waits for its last round of checks".to_owned(),
            },
            new_round: is_round_due.then_some(now),
        })
    }
}

impl Rules for WatchStep {
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        if attempt.stop.is_some() {
            return Next::End(attempt.stop.clone().into());
        }
        if attempt.is_overdue(context.now) {
            let cause = attempt
                .trouble
                .as_ref()
                .map_or("its checks did not end", |trouble| &trouble.message);
            let message = format!(
                "plangate could not finish the watch within {}: {cause}",
                attempt.timeout
            );
            return Next::End(Some(Failure::internal(message)).into());
        }
        Next::Run(MachineState::Watch)
    }

    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Current<'_> {
    pub fn take_look(&mut self, look: &Look) {
        let Context { spec, now, .. } = self.context;
        let (
            Action::Watch(spec),
            Some(Active {
                attempt,
                progress: Progress::Watch(step),
            }),
        ) = (&spec.action, self.step.active_mut())
        else {
            return;
        };
        match look {
            Look::Passed => {
                let note = Some(format!("all was well for {}", spec.duration));
                self.step.end(
                    Ending {
                        note,
                        ..Ending::default()
                    },
                    now,
                );
            }
            Look::Failed(failure) => self.step.end(Some(failure.clone()).into(), now),
            Look::GoesOn { note, new_round } => {
                let tenth = Span::seconds(spec.duration.duration().as_secs() / 10);
                let next = now + tenth.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                let end = attempt.started_at + spec.duration;
                attempt.paused_until = Some(if now < end { next.min(end) } else { next });
                attempt.note = Some(note.clone());
                step.round_began = new_round.or(step.round_began);
            }
        }
    }
}
