//! Reads the tickets that approvals wait on. The sweeper calls this on every tick.

use rand::seq::SliceRandom;
use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use plangate_base::{Code, Failure, Span, StageKey, StepId, Time, urls::repository_of};
use plangate_run::{
    machine::{event::StageEvent, stage::Stage},
    records::decision::{Channel, Submission},
};
use plangate_runner::download;
use plangate_spec::{
    StageSpec,
    ticket::{Ticket, Tracker, Verdict},
};
use reqwest::{StatusCode, header};
use serde_json::Value;

use super::{jira, servicenow};
use crate::control::{
    Control,
    errors::refusal,
    http::{self, pause},
};

/// How many tickets of one connector are read at once.
const AT_ONCE: usize = 8;
/// Well within the time of one tick.
const MOST_TIME: Duration = Duration::from_secs(30);

/// A ticket that an approval waits on, and that may be read now.
pub struct Awaited {
    stage: StageKey,
    step: StepId,
    tracker: Tracker,
    ticket: Ticket,
}

impl Awaited {
    pub fn by(stage: &Stage, spec: &StageSpec, now: Time) -> Option<Self> {
        let (step, approval) = stage.awaited(spec)?;
        let (tracker, ticket) = approval.ticket.clone()?;
        let is_due = stage
            .current()?
            .approval()?
            .poll_after
            .is_none_or(|after| now >= after);
        is_due.then(|| Self {
            stage: stage.key.clone(),
            step: step.clone(),
            tracker,
            ticket: *ticket,
        })
    }
}

enum Reading {
    /// The server did not answer.
    Silence,
    Fields {
        fields: Value,
        /// What it is known by, however a pipeline names it. `None` if it may approve any number of runs.
        single_use_key: Option<String>,
    },
    /// What went wrong, and how long the server asked to be left alone.
    Later(String, Option<Span>),
}

fn unavailable(ticket: &Ticket, reason: &str) -> Failure {
    let hint = format!(
        "check the ticket, and the URL and credentials of connector `{}`",
        ticket.connector
    );
    Failure::new(
        Code::TicketUnavailable,
        format!("{} cannot be read: {reason}", ticket.ticket),
        hint,
    )
}

/// Connectors are read side by side, and one that does not answer is left until the next tick.
pub async fn poll_all(control: &Control, mut awaited: Vec<Awaited>) {
    // So that the same tickets are not always the ones left.
    awaited.shuffle(&mut rand::rng());
    let mut by_connector = BTreeMap::<String, Vec<Awaited>>::new();
    for one in awaited {
        by_connector
            .entry(one.ticket.connector.clone())
            .or_default()
            .push(one);
    }
    let read_each = |tickets: Vec<Awaited>| {
        stream::iter(tickets)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, async |one| match poll(control, &one).await {
                Ok(has_answered) => has_answered.then_some(()).ok_or(()),
                Err(error) => {
                    tracing::error!("reading ticket {}: {error:#}", one.ticket.ticket);
                    Ok(())
                }
            })
    };
    _ = tokio::time::timeout(
        MOST_TIME,
        join_all(by_connector.into_values().map(read_each)),
    )
    .await;
}

/// Returns whether the server answered.
async fn poll(
    control: &Control,
    Awaited {
        stage,
        step,
        tracker,
        ticket,
    }: &Awaited,
) -> Result<bool> {
    let reading = refusal(read(control, *tracker, ticket).await)?;
    let has_answered = !matches!(reading, Ok(Reading::Silence));
    let waits = |note: String, pause: Option<Span>| StageEvent::TicketRead {
        step: step.clone(),
        note,
        poll_after: pause.map(|pause| control.now() + pause),
    };
    let fails = |failure: Failure| StageEvent::TicketUnusable {
        step: step.clone(),
        failure,
    };
    let again = |reason: &str| format!("{} will be read again: {reason}", ticket.ticket);
    let event = match reading {
        Err(failure) => fails(failure),
        Ok(Reading::Silence) => waits(again("the server did not answer"), None),
        Ok(Reading::Later(reason, pause)) => waits(again(&reason), pause),
        Ok(Reading::Fields {
            fields,
            single_use_key,
        }) => match ticket.judge(&fields, control.now()) {
            Err(awaited) => waits(awaited, None),
            Ok(verdict) => {
                let mut used = Ok(());
                if let Some(key) = single_use_key.filter(|_| verdict == Verdict::Approve) {
                    used = refusal(control.use_ticket(key, &ticket.ticket, &stage.run).await)?;
                }
                let by = format!("ticket {}", ticket.ticket);
                let decision =
                    Submission::unsigned(step, verdict, Channel::Automatic, &by, control.now());
                used.map_or_else(fails, |()| StageEvent::Decided(decision))
            }
        },
    };
    control.tell(stage, event).await.map(|_| has_answered)
}

async fn read(control: &Control, tracker: Tracker, ticket: &Ticket) -> Result<Reading> {
    let configured = control.configured().await?;
    let connector = configured
        .project
        .connectors
        .get(&ticket.connector)
        .ok_or_else(|| unavailable(ticket, "its connector is gone"))?;
    let connection = control.connection(connector).await?;
    let path = if tracker == Tracker::Jira {
        jira::path(ticket)
    } else {
        servicenow::path(ticket)
    };
    let request = http::client(&configured)?
        .get(format!("{}{path}", connector.url.trim_end_matches('/')))
        .header(header::ACCEPT, "application/json");
    let Ok(response) = download::sign_in(request, Some(&connection)).send().await else {
        return Ok(Reading::Silence);
    };
    let status = response.status();
    if status.is_client_error()
        && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
    {
        return Err(unavailable(ticket, &format!("the server answered {status}")).into());
    }
    let pause = pause(&response);
    let body = response
        .bytes()
        .await
        .ok()
        .filter(|_| status.is_success())
        .and_then(|body| serde_json::from_slice::<Value>(&body).ok());
    let Some(body) = body else {
        return Ok(Reading::Later(
            format!("the server answered {status}, with no ticket"),
            pause,
        ));
    };
    let (key, fields) = match tracker {
        Tracker::Jira => (jira::key(&body), jira::fields(body)),
        Tracker::ServiceNow => (None, servicenow::fields(body, ticket)),
    };
    let missing = "the server does not have it, or does not show it to this user";
    let key = key.unwrap_or_else(|| ticket.ticket.to_uppercase());
    let host = repository_of(&connector.url).0.unwrap_or_default();
    Ok(Reading::Fields {
        fields: fields.ok_or_else(|| unavailable(ticket, missing))?,
        single_use_key: (!connector.lets_reuse(&key)).then(|| format!("{host} {key}")),
    })
}
