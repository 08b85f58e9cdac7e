//! The register of pipelines, and the identifiers that each owns.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId};
use plangate_pipeline::{harness, project::Right, resolve, syntax::Definition};
use plangate_run::provisioner::{Provisioner, Registration};
use plangate_runner::now;
use plangate_spec::{ProvisionerSettings, layout};
use plangate_store::{Attempts, Stored, schema::Key};

use super::{caller::Caller, control::Control, outbox};

pub async fn registration(control: &Control, name: &PipelineName) -> Result<Stored<Registration>> {
    let missing = || {
        Failure::new(
            Code::NotFound,
            format!("no pipeline is registered as `{name}`"),
            "`plangate pipelines` lists them, and `plangate register FILE` adds one",
        )
    };
    Ok(control
        .records
        .get(Key::pipeline(name))
        .await?
        .ok_or_else(missing)?)
}

pub async fn definition(control: &Control, entry: &Registration) -> Result<Definition> {
    control
        .objects
        .get_document(&layout::definition(&entry.name, &entry.definition))
        .await
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Take,
    /// For a preview, which changes nothing.
    OnlyCheck,
}

/// Takes for the pipeline the identifiers that are free, and checks that it may use the others.
pub async fn take_identifiers(
    caller: &Caller,
    pipeline: &Registration,
    provisioners: &BTreeMap<ProvisionerId, ProvisionerSettings>,
    ownership: Ownership,
) -> Result<Vec<Provisioner>> {
    let taken = provisioners
        .iter()
        .map(|(id, settings)| take_identifier(caller, pipeline, id, settings, ownership));
    try_join_all(taken.collect::<Vec<_>>()).await
}

async fn take_identifier(
    caller: &Caller,
    pipeline: &Registration,
    id: &ProvisionerId,
    settings: &ProvisionerSettings,
    ownership: Ownership,
) -> Result<Provisioner> {
    let (control, mut attempts) = (caller.control, Attempts::default());
    loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        let registered = match provisioner
            .owner
            .as_ref()
            .filter(|owner| owner.pipeline != pipeline.name)
        {
            Some(owner) => {
                control
                    .records
                    .get::<Registration>(Key::pipeline(&owner.pipeline))
                    .await?
            }
            None => None,
        };
        let before = Provisioner::clone(&provisioner);
        let team = before.team();
        provisioner.assign_to(pipeline, settings, registered.as_deref())?;
        // A freed identifier keeps its state, which is still its old team's to give away.
        if provisioner.home.is_some() && provisioner.team() != team {
            caller.require(team, Right::Own)?;
        }
        if ownership == Ownership::OnlyCheck {
            return Ok(provisioner.into_inner());
        }
        let mut writes = outbox::writes(provisioner.reschedule(&before, now()))?;
        writes.push(provisioner.write()?);
        if control.records.commit(writes, &mut attempts).await? {
            return Ok(provisioner.into_inner());
        }
    }
}

/// The entry that `definition` would have in the register, and its identifiers. Only the pipeline's owners may ask.
pub async fn as_registered(
    caller: &Caller,
    name: &PipelineName,
    definition: &Definition,
) -> Result<(Registration, BTreeMap<ProvisionerId, ProvisionerSettings>)> {
    let (checked, _) = harness::check(&definition.text, &|path| {
        definition.uploads.contains_key(path)
    })
    .map_err(resolve::invalid)?;
    if checked.pipeline.name != *name {
        let message = format!(
            "the file names the pipeline `{}`, not `{name}`",
            checked.pipeline.name
        );
        return Err(Failure::new(
            Code::InvalidRequest,
            message,
            "use the file's name in the request",
        )
        .into());
    }
    let team = caller.project().team_of(&checked.pipeline);
    caller.project().check_team(team.as_deref())?;
    caller.require(team.as_deref(), Right::Own)?;
    if let Some(standing) = caller
        .control
        .records
        .get::<Registration>(Key::pipeline(name))
        .await?
    {
        caller.require(standing.team.as_deref(), Right::Own)?;
    }
    let entry = Registration {
        name: name.clone(),
        description: checked
            .pipeline
            .description
            .map(|text| plangate_base::text::shorten(&text, 1000)),
        team,
        definition: Digest::of(serde_json::to_vec(definition)?),
        created_at: now(),
        updated_at: now(),
        updated_by: caller.identity.name.clone(),
        triggers: checked.pipeline.triggers,
        provisioners: checked.provisioners.keys().cloned().collect(),
    };
    Ok((entry, checked.provisioners))
}

/// The same, and puts the definition in the bucket under its digest. That alone registers nothing.
pub async fn store(
    caller: &Caller,
    name: &PipelineName,
    definition: &Definition,
) -> Result<(Registration, BTreeMap<ProvisionerId, ProvisionerSettings>)> {
    let (entry, provisioners) = as_registered(caller, name, definition).await?;
    for upload in definition.uploads.values() {
        require_upload(caller.control, &layout::source(&upload.digest)).await?;
    }
    caller
        .control
        .objects
        .put_document(&layout::definition(name, &entry.definition), definition)
        .await?;
    Ok((entry, provisioners))
}

pub async fn require_upload(control: &Control, key: &str) -> Result<()> {
    if control.objects.exists(key).await? {
        return Ok(());
    }
    Err(Failure::new(
        Code::InvalidRequest,
        format!("{key} has not been uploaded"),
        "POST /uploads gives a link to send it to",
    )
    .into())
}
