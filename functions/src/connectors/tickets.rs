//! Reads the tickets that approvals wait on. The sweeper calls this on every tick.

use anyhow::Result;
use plangate_base::{Code, Failure, Span};
use plangate_run::stage::{Channel, Stage, Submission};
use plangate_runner::{download, now};
use plangate_spec::{
    StageSpec,
    ticket::{Ticket, Tracker},
};
use reqwest::{StatusCode, header};
use serde_json::Value;

use super::{http, jira, pause, servicenow};
use crate::services::{control::Control, errors::refusal};

enum Reading {
    Fields(Value),
    /// What went wrong, and how long the server asked to be left alone.
    Later(String, Option<Span>),
}

fn unavailable(ticket: &Ticket, reason: &str) -> Failure {
    let hint = format!("check the ticket, and the URL and credentials of connector `{}`", ticket.connector);
    Failure::new(Code::TicketUnavailable, format!("{} cannot be read: {reason}", ticket.ticket), hint)
}

pub async fn poll(control: &Control, stage: &Stage, spec: &StageSpec) -> Result<()> {
    let Some((step, (tracker, ticket))) =
        stage.awaited(spec).and_then(|(step, approval)| Some((step, approval.ticket.as_ref()?)))
    else {
        return Ok(());
    };
    if stage.current().and_then(|step| step.approval.as_ref()?.poll_after).is_some_and(|after| now() < after)
    {
        return Ok(());
    }
    let (note, pause) = match refusal(read(control, *tracker, ticket).await)? {
        Err(failure) => {
            let fail = |stage: &mut Stage| {
                stage
                    .awaited(spec)
                    .is_some_and(|(awaited, _)| awaited == step)
                    .then(|| stage.interrupt(failure.clone()))
            };
            return control.update(&stage.key, |stage, _| fail(stage)).await.map(drop);
        }
        Ok(Reading::Later(reason, pause)) => {
            (format!("{} will be read again: {reason}", ticket.ticket), pause)
        }
        Ok(Reading::Fields(fields)) => match ticket.judge(&fields, now()) {
            Err(awaited) => (awaited, None),
            Ok(verdict) => {
                let submission = Submission::unsigned(
                    step,
                    verdict,
                    Channel::Automatic,
                    &format!("ticket {}", ticket.ticket),
                    now(),
                );
                // Someone may have rejected it meanwhile.
                return refusal(control.decide(&stage.key, &submission).await).map(drop);
            }
        },
    };
    let after = pause.map(|pause| now() + pause);
    control.update(&stage.key, |stage, _| stage.await_ticket(step, &note, after)).await.map(drop)
}

async fn read(control: &Control, tracker: Tracker, ticket: &Ticket) -> Result<Reading> {
    let configured = control.configured().await?;
    let connector = configured
        .project
        .connectors
        .get(&ticket.connector)
        .ok_or_else(|| unavailable(ticket, "its connector is gone"))?;
    let connection = control.connection(connector).await?;
    let path = if tracker == Tracker::Jira { jira::path(ticket) } else { servicenow::path(ticket) };
    let request = http(&configured)?
        .get(format!("{}{path}", connector.url.trim_end_matches('/')))
        .header(header::ACCEPT, "application/json");
    let Ok(response) = download::sign_in(request, Some(&connection)).send().await else {
        return Ok(Reading::Later("the server did not answer".to_owned(), None));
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
        return Ok(Reading::Later(format!("the server answered {status}, with no ticket"), pause));
    };
    let fields = if tracker == Tracker::Jira { jira::fields(body) } else { servicenow::fields(body, ticket) };
    Ok(Reading::Fields(fields.ok_or_else(|| {
        unavailable(ticket, "the server does not have it, or does not show it to this user")
    })?))
}
