//! The register of pipelines.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, Span, Time};
use plangate_fleet::registry::registration::{PipelineVersion, Registration};
use plangate_pipeline::{
    definition::Definition,
    file,
    project::{Right, find},
};
use plangate_run::records::outbox::{Message, MessageKind};
use plangate_spec::{ProvisionerSettings, layout};
use plangate_store::{
    Listing, Stored,
    schema::{Collection, Key},
};

use super::{
    claims::{Claims, Identifiers},
    definitions::require_upload,
};
use crate::{
    access::caller::Caller,
    control::{Control, random_hex, transaction::Transaction},
    provisioners::records::StoredProvisioners,
};

/// Each may bring two messages, and a commit has 100 items.
const IN_FIRST_COMMIT: usize = 30;
/// Whoever makes a request does the rest of it at once. The dispatcher makes sure of that after this long.
const TIME_FOR_THE_REST: Span = Span::seconds(30);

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

/// The entry that `definition` would have in the register, and its identifiers. Only the pipeline's owners may ask.
pub async fn as_registered(
    caller: &Caller,
    name: &PipelineName,
    definition: &Definition,
) -> Result<(Registration, BTreeMap<ProvisionerId, ProvisionerSettings>)> {
    let checked = file::check_definition(definition)?;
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
    let mut team = caller.project().team_of(&checked.pipeline);
    if let Some(origin) = &definition.origin {
        let own = &find(
            "repository",
            &origin.repository,
            &caller.project().repositories,
        )?
        .team;
        if checked.pipeline.team.is_some() && team != *own {
            let message = format!(
                "the pipeline's `team` is not that of the repository `{}`",
                origin.repository
            );
            return Err(Failure::new(
                Code::Forbidden,
                message,
                "remove `team`: the project file gives it",
            )
            .into());
        }
        team = own.clone();
    }
    caller.project().check_team(team.as_deref())?;
    caller.require(team.as_deref(), Right::Own)?;
    if let Some(existing) = caller
        .control
        .records
        .get::<Registration>(Key::pipeline(name))
        .await?
    {
        caller.require(existing.team.as_deref(), Right::Own)?;
    }
    let entry = Registration {
        name: name.clone(),
        description: checked
            .pipeline
            .description
            .map(|text| plangate_base::text::shorten(&text, 1000)),
        team,
        definition: Digest::of(serde_json::to_vec(definition)?),
        created_at: caller.control.now(),
        updated_at: caller.control.now(),
        updated_by: caller.identity.name.clone(),
        triggers: checked.pipeline.triggers,
        provisioners: checked.provisioners.keys().cloned().collect(),
        origin: definition.origin.clone(),
        commit: None,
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

/// Whether the entry that is `standing` may be replaced or removed, by what is read from `repository` or else by the caller.
pub fn check_replace(
    caller: &Caller,
    existing: &Registration,
    repository: Option<&str>,
) -> Result<(), Failure> {
    caller.require(existing.team.as_deref(), Right::Own)?;
    let (name, repositories) = (&existing.name, &caller.project().repositories);
    match (
        existing
            .origin
            .as_ref()
            .filter(|origin| repositories.contains_key(&origin.repository)),
        repository,
    ) {
        (Some(origin), _) if Some(origin.repository.as_str()) != repository => Err(Failure::new(
            Code::Forbidden,
            format!(
                "pipeline `{name}` is read from {} in the repository `{}`, and can be changed nowhere else",
                origin.file, origin.repository
            ),
            format!(
                "push the change to {}; `plangate run {name}` runs what is there, and `plangate preview` tries an edit",
                origin.branch
            ),
        )),
        (None, Some(repository))
            if existing.team.is_some()
                && repositories
                    .get(repository)
                    .is_some_and(|entry| entry.team != existing.team) =>
        {
            Err(Failure::new(
                Code::Forbidden,
                format!("another team has a pipeline named `{name}`"),
                "choose another `name`",
            ))
        }
        _ => Ok(()),
    }
}

/// The versions that `fresh` adds to its pipeline's history. A pipeline of format 1 has none yet for what is `standing`.
async fn new_versions(
    control: &Control,
    existing: Option<&Registration>,
    fresh: &Registration,
) -> Result<Vec<PipelineVersion>> {
    let listing = Listing {
        collection: Collection::versions(&fresh.name),
        after: None,
        limit: 1,
        newest_first: true,
    };
    let last = control
        .records
        .page::<PipelineVersion>(listing)
        .await?
        .0
        .first()
        .map_or(0, |version| version.number);
    let entries = existing.filter(|_| last == 0).into_iter().chain([fresh]);
    Ok(entries
        .zip(last + 1..)
        .map(|(entry, number)| entry.as_version(number))
        .collect())
}

/// Puts `fresh` in the register. Returns the entry, and the provisioners that it leaves behind.
///
/// One commit decides: it has the entry, its audit entry, the first provisioners, and a message for any more.
pub async fn put(
    caller: &Caller,
    fresh: Registration,
    provisioners: &Identifiers,
) -> Result<(Registration, Vec<ProvisionerId>)> {
    let control = caller.control;
    let renamed = BTreeSet::from_iter(
        provisioners
            .values()
            .flat_map(ProvisionerSettings::earlier_names),
    );
    let mut transaction = control.transaction();
    loop {
        let existing = control
            .records
            .get::<Registration>(Key::pipeline(&fresh.name))
            .await?;
        let before = existing.as_deref().cloned();
        if let Some(before) = &before {
            check_replace(
                caller,
                before,
                fresh
                    .origin
                    .as_ref()
                    .map(|origin| origin.repository.as_str()),
            )?;
        }
        let mut entry = existing.unwrap_or(Stored::new(fresh.clone()));
        if before
            .as_ref()
            .is_none_or(|before| before.definition != fresh.definition || before.team != fresh.team)
        {
            *entry = Registration {
                created_at: entry.created_at,
                ..fresh.clone()
            };
            note_new_version(caller, &mut transaction, before.as_ref(), &entry).await?;
        }
        entry.commit = fresh.commit.clone();
        transaction.save(&mut entry)?;

        let dropped = before
            .map(|before| &before.provisioners - &fresh.provisioners)
            .unwrap_or_default();
        let (claims, records) = Claims::read(caller, &entry, provisioners, &dropped).await?;
        let mut left_behind = Vec::new();
        let mut rest = StoredProvisioners::new();
        let mut room = IN_FIRST_COMMIT;
        for (id, mut record) in records {
            let after = claims.after(&record)?;
            let is_left =
                dropped.contains(&id) && !renamed.contains(&id) && after.was_left_by(&fresh.name);
            left_behind.extend(is_left.then(|| id.clone()));
            if after != *record && room > 0 {
                room -= 1;
                *record = after;
                transaction.save(&mut record)?;
            } else if after != *record {
                rest.insert(id, record);
            }
        }
        if !rest.is_empty() {
            let work = MessageKind::Assign {
                pipeline: fresh.name.clone(),
                dropped,
            };
            transaction.send([Message::new(
                &random_hex(),
                control.now() + TIME_FOR_THE_REST,
                work,
            )]);
        }
        if transaction.commit().await? {
            if let Err(error) = claims.write(rest).await {
                tracing::warn!(
                    "leaving the rest of the provisioners for the dispatcher: {error:#}"
                );
            }
            return Ok((Registration::clone(&entry), left_behind));
        }
    }
}

async fn note_new_version(
    caller: &Caller,
    transaction: &mut Transaction<'_>,
    before: Option<&Registration>,
    entry: &Registration,
) -> Result<()> {
    for version in new_versions(caller.control, before, entry).await? {
        transaction.insert(version)?;
    }
    // A scan goes on by itself to compare what it has registered.
    let follows = |entry: &Registration| entry.follows_branches() && entry.origin.is_none();
    if follows(entry) || before.is_some_and(follows) {
        let work = MessageKind::FollowBranches(Some(entry.name.clone()));
        transaction.send([Message::new(&random_hex(), caller.control.now(), work)]);
    }
    transaction.audit(
        &caller.identity.name,
        "register",
        &entry.name,
        entry.definition,
    )
}

/// Frees its name and its identifiers. Returns the entry that it had, and the provisioners that have a state.
pub async fn unregister(
    caller: &Caller,
    name: &PipelineName,
    repository: Option<&str>,
) -> Result<(Registration, Vec<ProvisionerId>)> {
    let control = caller.control;
    let entry = registration(control, name).await?.into_inner();
    check_replace(caller, &entry, repository)?;
    let work = MessageKind::Unregister {
        pipeline: name.clone(),
        updated_at: entry.updated_at,
    };
    let message = Message::new("unregister", control.now() + TIME_FOR_THE_REST, work);
    let decide = |transaction: &mut Transaction<'_>| {
        transaction.send([message.clone()]);
        transaction.audit(&caller.identity.name, "unregister", name, "")
    };
    control.write(decide).await?;
    let left_behind = remove(control, name, entry.updated_at).await?;
    Ok((entry, left_behind))
}

/// Carries out an unregistration that is on record. The entry goes last, so that another try finds what is left to do.
pub async fn remove(
    control: &Control,
    name: &PipelineName,
    updated_at: Time,
) -> Result<Vec<ProvisionerId>> {
    let mut transaction = control.transaction();
    while let Some(entry) = control
        .records
        .get::<Registration>(Key::pipeline(name))
        .await?
        .filter(|entry| entry.updated_at == updated_at)
    {
        let records = control
            .stored_provisioners(entry.provisioners.clone())
            .await?;
        let written = control
            .change_provisioners(records, &|record| record.leave_behind(name))
            .await?;
        transaction.delete(&entry);
        if transaction.commit().await? {
            if entry.follows_branches() && entry.origin.is_none() {
                let work = MessageKind::FollowBranches(Some(name.clone()));
                control
                    .send(&[Message::new(&random_hex(), control.now(), work)])
                    .await?;
            }
            let left = written
                .into_values()
                .filter(|record| record.was_left_by(name));
            return Ok(left.map(|record| record.id).collect());
        }
    }
    Ok(Vec::new())
}

/// The pipelines that were read from the repository, by their files.
pub async fn registered(
    control: &Control,
    repository: &str,
) -> Result<BTreeMap<String, Registration>> {
    let all: Vec<Registration> = control.records.all(Collection::pipelines()).await?;
    let by_file = |entry: Registration| {
        Some((
            entry
                .origin
                .clone()
                .filter(|origin| origin.repository == repository)?
                .file,
            entry,
        ))
    };
    Ok(all.into_iter().filter_map(by_file).collect())
}
