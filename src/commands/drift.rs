//! `drift`.

use anyhow::Result;
use plangate_api::{ProvisionerView, RemedyRequest};
use plangate_base::text::list;
use plangate_spec::drift::Remedy;
use serde_json::json;

use super::{Session, start::start};
use crate::{
    arguments::{Drift, OfProvisioner},
    render::{or_blank, table},
    terminal::Exit,
};

pub async fn dispatch(session: &Session, command: Drift) -> Result<Exit> {
    let (OfProvisioner { id, start: options }, remedy) = match command {
        Drift::List => return fleet(session).await,
        Drift::Check(OfProvisioner { id, start: options }) => {
            return start(
                session,
                &format!("/provisioners/{id}/drift/check"),
                &json!({}),
                &options,
            )
            .await;
        }
        Drift::Revert(options) => (options, Remedy::Revert),
        Drift::Accept(options) => (options, Remedy::Accept),
    };
    start(
        session,
        &format!("/provisioners/{id}/drift/remedy"),
        &RemedyRequest { remedy },
        &options,
    )
    .await
}

async fn fleet(session: &Session) -> Result<Exit> {
    let provisioners: Vec<ProvisionerView> = session
        .client
        .list("/provisioners", &[], usize::MAX)
        .await?;
    let row = |ProvisionerView {
                   id, watch, drift, ..
               }: &ProvisionerView| {
        let found = drift.as_ref().and_then(|check| {
            check
                .drifted
                .as_ref()
                .map(|drifted| list(&drifted.addresses))
                .or(check.error.as_ref().map(|error| error.code.to_string()))
        });
        [
            id.to_string(),
            drift
                .as_ref()
                .map_or("unchecked".to_owned(), |check| check.status.to_string()),
            or_blank(&drift.as_ref().map(|check| check.at)),
            or_blank(&watch.as_ref().map(|watch| &watch.schedule)),
            or_blank(&found),
        ]
    };
    session.terminal.print(&provisioners, |all| {
        table(
            ["PROVISIONER", "DRIFT", "CHECKED AT", "SCHEDULE", "FOUND"],
            all.iter().map(row),
        )
    })
}
