//! `import`, `state rm`, `state mv`, `hold` and `release`, and the reading of a state from any backend.

use anyhow::Result;
use plangate_api::{HoldRequest, Link, ProvisionerView, ReleaseView, SurgeryRequest};
use plangate_base::{Code, Failure, ProvisionerId, RunId, visible::visible};
use plangate_plan::state::StateFile;
use plangate_run::records::status::Status;
use plangate_spec::surgery::Surgery;
use reqwest::Method;

use super::{Session, start};
use crate::{
    arguments::SurgeryOptions,
    follow::{AtApproval, Detail, Follower},
    terminal::Exit,
};

pub async fn operate(
    session: &Session,
    id: &ProvisionerId,
    surgery: Surgery,
    options: SurgeryOptions,
) -> Result<Exit> {
    let request = SurgeryRequest {
        surgery,
        variables: start::values(options.variables),
    };
    start::start(
        session,
        &format!("/provisioners/{id}/state/surgery"),
        &request,
        &options.start,
    )
    .await
}

/// Has a runner fetch the state, since only it has the backend's credentials.
async fn read_by_run(session: &Session, id: &ProvisionerId) -> Result<RunId> {
    let request = SurgeryRequest {
        surgery: Surgery::Read,
        variables: Default::default(),
    };
    let run = session
        .client
        .start(
            &format!("/provisioners/{id}/state/surgery"),
            &request,
            &Default::default(),
        )
        .await?;
    let line = Follower::new(&session.client, AtApproval::Wait, Detail::Progress)
        .follow(run)
        .await?
        .line;
    match line.error.filter(|_| line.status != Status::Succeeded) {
        Some(failure) => Err(failure.into()),
        None => Ok(line.id),
    }
}

async fn download(
    session: &Session,
    id: &ProvisionerId,
    query: &[(&str, Option<String>)],
) -> Result<Vec<u8>> {
    let link: Link = session
        .client
        .get(&format!("/provisioners/{id}/state"), query)
        .await?;
    session.client.download(&link).await
}

pub async fn pull(
    session: &Session,
    id: &ProvisionerId,
    version: Option<String>,
) -> Result<Vec<u8>> {
    // That is how the API says that the backend is the configuration's own.
    let is_elsewhere = |error: &anyhow::Error| {
        error
            .downcast_ref()
            .is_some_and(|failure: &Failure| failure.code == Code::Conflict)
    };
    match download(session, id, &[("version", version.clone())]).await {
        Err(error) if version.is_none() && is_elsewhere(&error) => {
            let run = read_by_run(session, id).await?;
            download(session, id, &[("run", Some(run.to_string()))]).await
        }
        pulled => pulled,
    }
}

pub async fn list(session: &Session, id: &ProvisionerId) -> Result<Exit> {
    // A run is the slow way. It works with any backend, with encryption, and with no right to the state's secrets.
    let state = download(session, id, &[])
        .await
        .ok()
        .and_then(|bytes| StateFile::parse(&bytes).ok());
    let addresses: Vec<String> = match state {
        Some(state) => state.addresses(),
        None => {
            let query = [
                ("run", Some(read_by_run(session, id).await?.to_string())),
                ("addresses", Some("true".to_owned())),
            ];
            serde_json::from_slice(&download(session, id, &query).await?)?
        }
    };
    session
        .terminal
        .print(&addresses, |addresses| addresses.join("\n"))
}

pub async fn hold(session: &Session, id: &ProvisionerId, comment: String) -> Result<Exit> {
    let view: ProvisionerView = session
        .client
        .send(
            Method::PUT,
            &format!("/provisioners/{id}/hold"),
            &HoldRequest { comment },
        )
        .await?;
    session.terminal.print(&view, |_| {
        format!("No run can change {id} until `plangate release {id}`, but for its owners' `rollback` and `drift revert`.")
    })
}

pub async fn release(session: &Session, id: &ProvisionerId) -> Result<Exit> {
    let view: ReleaseView = session
        .client
        .send(Method::DELETE, &format!("/provisioners/{id}/hold"), &())
        .await?;
    session.terminal.print(&view, |view| {
        let ended = view.released.iter().map(|what| format!("Ended {what}"));
        let mut lines: Vec<String> = ended.collect();
        lines.push(match view.left.is_empty() {
            true => format!("Runs and pushes can change {id}, and what has waited goes on."),
            false => format!(
                "Another `plangate release {id}` would end {}",
                view.left.join(", and ")
            ),
        });
        visible(&lines.join("\n"))
    })
}
