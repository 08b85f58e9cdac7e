//! `drift`.

use anyhow::Result;
use plangate_api::{ProvisionerDetail, ProvisionerView, RemedyRequest, WaiverRequest};
use plangate_base::{ProvisionerId, text::list, visible::visible};
use plangate_plan::drift::{DriftClass, DriftDifference, Ignored};
use plangate_run::records::drift::DriftCheck;
use plangate_spec::drift::Remedy;
use reqwest::Method;
use serde_json::json;

use super::{
    Session,
    start::{go_along, start},
};
use crate::{
    arguments::{Drift, OfProvisioner},
    render::{or_blank, table},
    terminal::{Exit, progress},
};

pub async fn dispatch(session: &Session, command: Drift) -> Result<Exit> {
    match command {
        Drift::List => fleet(session).await,
        Drift::Show { id } => {
            let view = read(session, &id).await?;
            session.terminal.print(&view, describe)
        }
        Drift::Check(options) => check(session, options).await,
        Drift::Revert(options) => remedy(session, options, Remedy::Revert).await,
        Drift::Accept(options) => remedy(session, options, Remedy::Accept).await,
        Drift::Ignore {
            id,
            address,
            length,
            comment,
        } => {
            let seconds = length.duration().as_secs();
            waive(
                session,
                &id,
                WaiverRequest {
                    address,
                    seconds,
                    comment,
                },
            )
            .await
        }
        Drift::Unignore { id, address } => {
            let path = format!("/provisioners/{id}/drift/waiver");
            let query = [("address", Some(address.clone()))];
            let view: ProvisionerView = session.client.ask(Method::DELETE, &path, &query).await?;
            (session.terminal).print(&view, |_| {
                visible(&format!(
                    "{address} counts again for {id}, and a check follows"
                ))
            })
        }
    }
}

async fn read(session: &Session, id: &ProvisionerId) -> Result<ProvisionerView> {
    let detail: ProvisionerDetail = session
        .client
        .get(&format!("/provisioners/{id}"), &[])
        .await?;
    Ok(detail.view)
}

async fn check(session: &Session, OfProvisioner { id, start }: OfProvisioner) -> Result<Exit> {
    let path = format!("/provisioners/{id}/drift/check");
    let run = session.client.start(&path, &json!({}), &start).await?;
    let own = Some(run.line.id.clone());
    let exit = go_along(session, run, &start).await?;
    // The plan knows only the run that a session was of. The provisioner's record knows what that run was applying.
    if exit == Exit::Differs
        && let Some(check) = read(session, &id)
            .await?
            .drift
            .filter(|check| check.run == own)
    {
        for rivals in check
            .findings
            .calls()
            .map(|call| &call.provisioners)
            .filter(|ids| !ids.is_empty())
        {
            progress(format!(
                "Two provisioners manage one object: {id}, and {}. Take it out of one of them.",
                Vec::from_iter(rivals.iter().map(ToString::to_string)).join(" or ")
            ));
        }
    }
    Ok(exit)
}

async fn remedy(session: &Session, options: OfProvisioner, remedy: Remedy) -> Result<Exit> {
    let path = format!("/provisioners/{}/drift/remedy", options.id);
    start(session, &path, &RemedyRequest { remedy }, &options.start).await
}

async fn waive(session: &Session, id: &ProvisionerId, request: WaiverRequest) -> Result<Exit> {
    let path = format!("/provisioners/{id}/drift/waiver");
    let view: ProvisionerView = session.client.send(Method::PUT, &path, &request).await?;
    let pattern = Ignored::new(&request.address, DriftClass::Waived);
    let mut known = view
        .drift
        .iter()
        .flat_map(|check| &check.findings.differences);
    if !known.any(|one| pattern.covers_any_of(one)) {
        progress(format!(
            "warning: it covers nothing that the last check lists; `plangate drift show {id}` has that"
        ));
    }
    session.terminal.print(&view, |view| {
        let until = or_blank(&view.waivers.last().map(|waiver| waiver.until));
        visible(&format!(
            "{} is no drift for {id} until {until}",
            request.address
        ))
    })
}

fn describe(view: &ProvisionerView) -> String {
    let mut parts = vec![match &view.drift {
        Some(DriftCheck {
            status, at, run, ..
        }) => format!("{}: {status}, at {at}, by run {}", view.id, or_blank(run)),
        None => format!("{}: unchecked", view.id),
    }];
    if let Some(check) = &view.drift {
        let mut lines = Vec::from_iter(
            check
                .findings
                .differences
                .iter()
                .map(DriftDifference::in_words),
        );
        let more = check.findings.more_differences;
        lines.extend((more > 0).then(|| {
            format!(
                "and {more} more, which `plangate show {}` lists",
                or_blank(&check.run)
            )
        }));
        lines.extend(check.failed_checks.clone());
        lines.extend(check.error.iter().map(ToString::to_string));
        parts[0].extend(lines.iter().map(|line| format!("\n  {}", visible(line))));
    }
    if !view.waivers.is_empty() {
        let rows = (view.waivers.iter()).map(|one| {
            [
                one.address.clone(),
                one.until.to_string(),
                one.by.clone(),
                one.comment.clone(),
            ]
        });
        parts.push(table(["WAIVED", "UNTIL", "BY", "WHY"], rows));
    }
    parts.join("\n\n")
}

/// In a few words.
fn found(check: &DriftCheck) -> String {
    let findings = &check.findings;
    let mut parts = Vec::from_iter(findings.drifted.iter().map(|drifted| drifted.names()));
    if findings.drifted.is_some() {
        parts.extend(findings.calls().next().map(|call| format!("by {call}")));
    }
    parts.extend(check.failed_checks.first().cloned());
    parts.extend(check.error.iter().map(|error| error.code.to_string()));
    if parts.is_empty() {
        let listed = findings.differences.iter().take(3);
        let mut words =
            Vec::from_iter(listed.map(|one| format!("{} ({})", one.address, one.class)));
        let more = findings.differences.len() - words.len() + findings.more_differences as usize;
        words.extend((more > 0).then(|| format!("{more} more")));
        parts.extend((!words.is_empty()).then(|| list(words)));
    }
    parts.join("; ")
}

async fn fleet(session: &Session) -> Result<Exit> {
    let provisioners: Vec<ProvisionerView> = session
        .client
        .list("/provisioners", &[], usize::MAX)
        .await?;
    let row = |view: &ProvisionerView| {
        let check = view.drift.as_ref();
        [
            view.id.to_string(),
            check.map_or("unchecked".to_owned(), |check| check.status.to_string()),
            or_blank(&check.map(|check| check.at)),
            or_blank(
                &view
                    .watch
                    .as_ref()
                    .and_then(|watch| watch.schedule.as_ref()),
            ),
            or_blank(&check.map(found)),
        ]
    };
    session.terminal.print(&provisioners, |all| {
        table(
            ["PROVISIONER", "DRIFT", "CHECKED AT", "SCHEDULE", "FOUND"],
            all.iter().map(row),
        )
    })
}
