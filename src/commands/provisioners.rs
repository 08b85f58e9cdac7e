//! `locks`, `outputs` and `extend`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use plangate_api::{ExtendRequest, LockEntry, LockView, OutputsView, ProvisionerView};
use plangate_base::{
    Code, Failure, ProvisionerId,
    text::{list, suggest},
    visible::visible,
};
use reqwest::Method;
use serde_json::{Map, Value};

use super::Session;
use crate::{
    arguments::Outputs,
    client::Client,
    render::{or_blank, table},
    terminal::{self, Exit, progress},
};

pub async fn locks(session: &Session) -> Result<Exit> {
    let locks: Vec<LockView> = session.client.list("/locks", &[], usize::MAX).await?;
    let rows = |lock: &LockView| {
        let row = |(place, entry): (usize, &LockEntry)| {
            let place = if place == 0 {
                "holds".to_owned()
            } else {
                format!("waits ({place})")
            };
            [
                lock.provisioner.to_string(),
                place,
                entry.run.to_string(),
                entry.stage.to_string(),
                entry.since.to_string(),
            ]
        };
        [&lock.holder]
            .into_iter()
            .chain(&lock.queue)
            .enumerate()
            .map(row)
            .collect::<Vec<_>>()
    };
    session.terminal.print(&locks, |locks| {
        table(
            ["PROVISIONER", "PLACE", "RUN", "STAGE", "QUEUED AT"],
            locks.iter().flat_map(rows),
        )
    })
}

/// A sensitive output is left out unless asked for: a script could take a mask for the value.
pub async fn read_outputs(client: &Client, options: &Outputs) -> Result<Map<String, Value>> {
    let query = [
        ("run", options.run.as_ref().map(ToString::to_string)),
        ("sensitive", Some(options.sensitive.to_string())),
    ];
    let mut view: OutputsView = client
        .get(&format!("/provisioners/{}/outputs", options.id), &query)
        .await?;
    if let Some(name) = &options.name {
        require_shown(&view, name, options.sensitive)?;
        view.outputs.retain(|other, _| other == name);
    }
    let (mut values, mut withheld) = (Map::new(), Vec::new());
    for (name, output) in view.outputs {
        match output.link {
            _ if output.sensitive && !options.sensitive => withheld.push(name),
            Some(link) => {
                _ = values.insert(
                    name,
                    serde_json::from_slice(&client.download(&link).await?)?,
                )
            }
            None => _ = values.insert(name, output.value),
        }
    }
    if !withheld.is_empty() {
        progress(visible(&format!(
            "Sensitive, and shown only with --sensitive: {}",
            list(withheld)
        )));
    }
    Ok(values)
}

fn require_shown(view: &OutputsView, name: &str, with_sensitive: bool) -> Result<(), Failure> {
    let id = &view.provisioner;
    match view.outputs.get(name) {
        None => Err(Failure::new(
            Code::NotFound,
            format!("`{id}` has no output `{name}`"),
            suggest(name, "outputs", view.outputs.keys()),
        )),
        Some(output) if output.sensitive && !with_sensitive => Err(Failure::new(
            Code::Forbidden,
            format!("the output `{name}` of `{id}` is sensitive"),
            "ask for it with --sensitive",
        )),
        Some(_) => Ok(()),
    }
}

pub async fn outputs(session: &Session, options: &Outputs) -> Result<Exit> {
    let values = read_outputs(&session.client, options).await?;
    match options.name.as_ref().and_then(|name| values.get(name)) {
        // A script gets every byte of it.
        Some(Value::String(text)) if !session.terminal.json => match io::stdout().is_terminal() {
            true => terminal::write(visible(text) + "\n")?,
            false => terminal::write(format!("{text}\n"))?,
        },
        Some(value) => terminal::write_json(value)?,
        None => terminal::write_json(&values)?,
    }
    Ok(Exit::Succeeded)
}

pub async fn extend(session: &Session, id: &ProvisionerId, by: Option<String>) -> Result<Exit> {
    let path = format!("/provisioners/{id}/extend");
    let view: ProvisionerView = session
        .client
        .send(Method::POST, &path, &ExtendRequest { by })
        .await?;
    session.terminal.print(&view, |view| {
        format!("{id} now expires at {}", or_blank(&view.expires_at))
    })
}
