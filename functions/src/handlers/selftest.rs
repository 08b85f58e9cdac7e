//! The deployment's part in `plangate selftest`: it hears the test's events, reads its parameter, and erases it.
//!
//! It is a function of its own so that no other role can delete state.

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, Span};
use plangate_fleet::{
    contents::Contents,
    provisioner::{Provisioner, revision::Revision},
};
use plangate_spec::{
    layout,
    selftest::{Delivered, OUTPUT, Selftest},
};
use plangate_store::schema::{Collection, Heard, Key, Record};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::control::Control;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Request {
    /// From the event bus.
    Event {
        detail: Published,
    },
    Look {
        look_at: ProvisionerId,
    },
    Erase {
        erase: ProvisionerId,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Published {
    provisioner: ProvisionerId,
    outputs: Value,
}

pub async fn ask<T: DeserializeOwned>(control: &Control, request: &Request) -> Result<T> {
    control.ask("selftest", request).await
}

pub async fn handle(control: &Control, request: Request) -> Result<Option<Delivered>> {
    match request {
        Request::Event { detail } => hear(control, detail).await.map(|()| None),
        Request::Look { look_at } => look(control, &look_at).await.map(Some),
        Request::Erase { erase: id } => erase(control, &id).await.map(|()| None),
    }
}

async fn hear(
    control: &Control,
    Published {
        provisioner,
        outputs,
    }: Published,
) -> Result<()> {
    let heard = Heard {
        provisioner,
        output: outputs[OUTPUT].clone(),
        expires: control.now() + Span::days(1),
    };
    control
        .write(|transaction| transaction.overwrite(&heard))
        .await
}

fn parameter(control: &Control, id: &ProvisionerId) -> Option<String> {
    control
        .settings
        .has_parameters(id)
        .then(|| layout::parameter(&control.settings.stack, id, OUTPUT))
}

async fn look(control: &Control, id: &ProvisionerId) -> Result<Delivered> {
    let event = control
        .records
        .get::<Heard>(Key::heard(id))
        .await?
        .map(|heard| heard.into_inner().output);
    let Some(name) = parameter(control, id) else {
        return Ok(Delivered {
            has_parameters: false,
            parameter: None,
            event,
        });
    };
    let parameter = control.ports.parameters.get(&name).await;
    let parameter = parameter.context("reading the parameter")?;
    Ok(Delivered {
        has_parameters: true,
        parameter,
        event,
    })
}

/// Its runs stay, as history. The provisioner's record goes last, so that what is left can be seen.
async fn erase(control: &Control, id: &ProvisionerId) -> Result<()> {
    Selftest::require(id)?;
    if let Some(name) = parameter(control, id) {
        let deleted = control.ports.parameters.delete(&[name]).await;
        deleted.context("deleting the parameter")?;
    }
    for folder in [layout::states(id), layout::revisions(id)] {
        control.objects.erase(&folder).await?;
    }
    for revision in control
        .records
        .all::<Revision>(Collection::revisions(id))
        .await?
    {
        control.erase::<Revision>(revision.key()).await?;
    }
    control.erase::<Contents>(Key::contents(id)).await?;
    control.erase::<Heard>(Key::heard(id)).await?;
    control.erase::<Provisioner>(Key::provisioner(id)).await
}
