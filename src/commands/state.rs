//! `state`.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_api::{
    ProvisionerView, PushAllRequest, PushRequest, RestoreRequest, StateVersion, UploadKind,
};
use plangate_base::utf8;
use plangate_base::{Code, Digest, Failure, ProvisionerId};
use plangate_plan::state::StateFile;
use plangate_scan::{Pipeline, configuration::local_state};
use plangate_spec::surgery::Surgery;
use reqwest::Method;

use super::{Session, pipelines, start::start, surgery};
use crate::{
    arguments::{Start, State},
    checkout::Checkout,
    client::Client,
    render::table,
    sources,
    terminal::{self, Exit},
};

pub async fn dispatch(session: &Session, command: State) -> Result<Exit> {
    match command {
        State::Pull { id, version } => {
            terminal::write(surgery::pull(session, &id, version).await?).map(|()| Exit::Succeeded)
        }
        State::List { id } => surgery::list(session, &id).await,
        State::Rm {
            id,
            addresses,
            options,
        } => surgery::operate(session, &id, Surgery::Remove { addresses }, options).await,
        State::Mv {
            id,
            from,
            to,
            into,
            options,
        } => surgery::operate(session, &id, Surgery::Move { from, to, into }, options).await,
        State::Versions { id } => versions(session, &id).await,
        State::Dismiss { id } => {
            let view: ProvisionerView = session
                .client
                .send(
                    Method::DELETE,
                    &format!("/provisioners/{id}/state/unsaved"),
                    &(),
                )
                .await?;
            session.terminal.print(&view, |view| {
                format!(
                    "The next plan of {} goes by the state that its backend has.",
                    view.id
                )
            })
        }
        State::Push {
            all: Some(file),
            start: options,
            ..
        } => push_all(session, &file, &options).await,
        State::Push {
            id,
            file,
            workspace,
            start: options,
            ..
        } => {
            let id = id.context("neither an identifier nor --all")?;
            let request = PushRequest {
                upload: upload(session, file).await?,
                workspace,
            };
            start(
                session,
                &format!("/provisioners/{id}/state/push"),
                &request,
                &options,
            )
            .await
        }
        State::Restore {
            id,
            version,
            start: options,
        } => {
            start(
                session,
                &format!("/provisioners/{id}/state/restore"),
                &RestoreRequest { version },
                &options,
            )
            .await
        }
    }
}

async fn push_all(session: &Session, file: &Path, options: &Start) -> Result<Exit> {
    let (text, home) = (pipelines::read_pipeline(file)?, pipelines::home_of(file)?);
    let pipeline = Pipeline {
        text: &text,
        folder: Some(home.clone()),
    };
    // Git has no local state, so a git source's are looked for in this checkout.
    let checkout = Checkout::of(&home);
    let of_git = |source: &_| checkout.as_ref()?.folder_of(source);
    let mut states = sources::source_scan(&[pipeline], &home, &of_git)?
        .remove(0)
        .local_states;
    states.retain(|_, state| local_state::has_resources(state));
    if states.is_empty() {
        let message = format!(
            "no provisioner of {} has a local state with resources here",
            file.display()
        );
        return Err(Failure::new(
            Code::NotFound,
            message,
            "`plangate state push ID FILE` takes any file",
        )
        .into());
    }
    pipelines::send_text(&session.client, file, text).await?;
    let mut uploads = BTreeMap::new();
    for (id, state) in states {
        uploads.insert(id, upload(session, Some(state)).await?);
    }
    start(
        session,
        "/states/push",
        &PushAllRequest { uploads },
        options,
    )
    .await
}

async fn versions(session: &Session, id: &ProvisionerId) -> Result<Exit> {
    let mut versions: Vec<StateVersion> = session
        .client
        .list(
            &format!("/provisioners/{id}/state/versions"),
            &[],
            usize::MAX,
        )
        .await?;
    versions.sort_by_key(|version| std::cmp::Reverse(version.at));
    let row = |version: &StateVersion| {
        [
            version.version.clone(),
            version.at.to_string(),
            version.bytes.to_string(),
            if version.current { "current" } else { "" }.to_owned(),
        ]
    };
    session.terminal.print(&versions, |versions| {
        table(["VERSION", "AT", "BYTES", "NOTE"], versions.iter().map(row))
    })
}

async fn upload(session: &Session, file: Option<PathBuf>) -> Result<Digest> {
    let mut bytes = Vec::new();
    let read = match file.filter(|file| file != "-") {
        Some(file) => std::fs::File::open(file).and_then(|mut file| file.read_to_end(&mut bytes)),
        None => io::stdin().read_to_end(&mut bytes),
    };
    read.map_err(|error| {
        Failure::new(
            Code::InvalidState,
            format!("the state file cannot be read: {error}"),
            "name a file, or pipe one in",
        )
    })?;
    let text = utf8::decode("the state file", &bytes)
        .map_err(|error| error.failure(Code::InvalidState))?;
    upload_bytes(&session.client, text.as_bytes()).await
}

pub async fn upload_bytes(client: &Client, bytes: &[u8]) -> Result<Digest> {
    StateFile::check(bytes)?;
    let copy = tempfile::NamedTempFile::new()?;
    std::fs::write(&copy, bytes)?;
    client.upload(UploadKind::State, copy.path()).await
}
