//! The register of pipelines, and the identifiers that each owns.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId};
use plangate_fleet::{
    provisioner::Provisioner,
    registry::registration::{PipelineVersion, Registration},
};
use plangate_pipeline::{
    definition::Definition,
    file,
    project::{Right, find},
};
use plangate_run::records::outbox::{Message, Work};
use plangate_spec::{ProvisionerSettings, layout};
use plangate_store::{
    Listing, Stored,
    schema::{Collection, Key},
};

use crate::{access::caller::Caller, control::Control, provisioners::outputs::AT_ONCE};

/// A pipeline's identifiers, with what it says of each.
pub type Identifiers = BTreeMap<ProvisionerId, ProvisionerSettings>;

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
    let key = layout::definition(&entry.name, &entry.definition);
    if let Some(document) = control.definitions.get(&key) {
        return plangate_store::decode(&document);
    }
    let document: Arc<[u8]> = control.objects.get(&key).await?.into();
    control
        .definitions
        .keep(key, document.clone(), document.len());
    plangate_store::decode(&document)
}

/// Of each entry, in the same order.
pub async fn definitions(control: &Control, entries: &[Registration]) -> Result<Vec<Definition>> {
    let reads: Vec<_> = entries
        .iter()
        .map(|entry| definition(control, entry))
        .collect();
    stream::iter(reads).buffered(AT_ONCE).try_collect().await
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Take,
    /// For a preview, which changes nothing.
    OnlyCheck,
}

/// Takes for the pipeline the identifiers that are free, and checks that it may use the others.
/// All are checked before any is written, so that one that is refused leaves the rest as they were.
pub async fn take_identifiers(
    caller: &Caller,
    pipeline: &Registration,
    provisioners: &BTreeMap<ProvisionerId, ProvisionerSettings>,
    ownership: Ownership,
) -> Result<Vec<Provisioner>> {
    let checks: Vec<_> = provisioners
        .iter()
        .map(|(id, settings)| Claim::check(caller, pipeline, id, settings))
        .collect();
    let claims: Vec<Claim> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
    if ownership == Ownership::OnlyCheck {
        let records = claims.into_iter().map(|claim| claim.after.into_inner());
        return Ok(records.collect());
    }
    let commits: Vec<_> = (claims.into_iter().zip(provisioners.values()))
        .map(|(claim, settings)| claim.commit(caller, pipeline, settings))
        .collect();
    stream::iter(commits).buffered(AT_ONCE).try_collect().await
}

/// A provisioner's record as it is, and as it will be once a pipeline has taken its identifier.
struct Claim {
    before: Provisioner,
    after: Stored<Provisioner>,
}

impl Claim {
    /// Writes nothing. Fails if the pipeline may not use the identifier.
    async fn check(
        caller: &Caller,
        pipeline: &Registration,
        id: &ProvisionerId,
        settings: &ProvisionerSettings,
    ) -> Result<Self> {
        let records = &caller.control.records;
        let mut after = records.get_or(Provisioner::new(id.clone())).await?;
        let before = Provisioner::clone(&after);
        let other_owner = (before.owner.as_ref()).filter(|owner| owner.pipeline != pipeline.name);
        let registered = match other_owner {
            Some(owner) => {
                records
                    .get::<Registration>(Key::pipeline(&owner.pipeline))
                    .await?
            }
            None => None,
        };
        let team = before.team();
        after.assign_to(pipeline, settings, registered.as_deref())?;
        // A freed identifier keeps its state, which is still its old team's to give away.
        if after.home.is_some() && after.team() != team {
            caller.require(team, Right::Own)?;
            if pipeline.origin.is_some() && team.is_some() {
                let message = format!(
                    "provisioner `{id}` has a state of team `{}`",
                    team.unwrap_or_default()
                );
                let hint = "someone in both teams hands it over, by registering a pipeline of the new team that names it";
                return Err(Failure::new(Code::ProvisionerTaken, message, hint).into());
            }
        }
        Ok(Self { before, after })
    }

    /// If the record has changed since it was checked, it is checked again.
    async fn commit(
        mut self,
        caller: &Caller,
        pipeline: &Registration,
        settings: &ProvisionerSettings,
    ) -> Result<Provisioner> {
        let control = caller.control;
        let mut transaction = control.transaction();
        loop {
            let Self { before, mut after } = self;
            after.follow_lifetime(&caller.identity.name, control.now());
            transaction.save(&mut after)?;
            if transaction.commit().await? {
                return Ok(after.into_inner());
            }
            self = Self::check(caller, pipeline, &before.id, settings).await?;
        }
    }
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
    standing: &Registration,
    repository: Option<&str>,
) -> Result<(), Failure> {
    caller.require(standing.team.as_deref(), Right::Own)?;
    let (name, repositories) = (&standing.name, &caller.project().repositories);
    match (
        standing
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
            if standing.team.is_some()
                && repositories
                    .get(repository)
                    .is_some_and(|entry| entry.team != standing.team) =>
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
    standing: Option<&Registration>,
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
    let entries = standing.filter(|_| last == 0).into_iter().chain([fresh]);
    Ok(entries
        .zip(last + 1..)
        .map(|(entry, number)| entry.as_version(number))
        .collect())
}

/// Takes note that `pipeline` has dropped these. Returns those that have a state.
pub async fn leave_behind(
    control: &Control,
    pipeline: &PipelineName,
    dropped: Vec<ProvisionerId>,
) -> Result<Vec<ProvisionerId>> {
    let leave = async |id: ProvisionerId| {
        let key = Key::provisioner(&id);
        control
            .update(key, |record: &mut Provisioner| {
                record.leave_behind(pipeline)
            })
            .await
    };
    let changes: Vec<_> = dropped.into_iter().map(leave).collect();
    let records: Vec<Option<Provisioner>> = stream::iter(changes)
        .buffered(AT_ONCE)
        .try_collect()
        .await?;
    Ok(records
        .into_iter()
        .flatten()
        .filter(|record| record.is_left_behind)
        .map(|record| record.id)
        .collect())
}

/// Puts `fresh` in the register. Returns the entry, and the provisioners that it leaves behind.
pub async fn put(
    caller: &Caller,
    fresh: Registration,
    provisioners: &Identifiers,
) -> Result<(Registration, Vec<ProvisionerId>)> {
    let control = caller.control;
    let mut transaction = control.transaction();
    loop {
        let standing = control
            .records
            .get::<Registration>(Key::pipeline(&fresh.name))
            .await?;
        let before = standing.as_deref().cloned();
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
        let mut entry = standing.unwrap_or(Stored::new(fresh.clone()));
        let is_new = before.as_ref().is_none_or(|before| {
            before.definition != fresh.definition || before.team != fresh.team
        });

        if is_new {
            *entry = Registration {
                created_at: entry.created_at,
                ..fresh.clone()
            };
            for version in new_versions(control, before.as_ref(), &entry).await? {
                transaction.insert(version)?;
            }
            transaction.audit(
                &caller.identity.name,
                "register",
                &entry.name,
                fresh.definition,
            )?;
        }
        entry.commit = fresh.commit.clone();
        // Every push reads its repository's pipelines, and few change any.
        if is_new || fresh.origin.is_none() {
            take_identifiers(caller, &entry, provisioners, Ownership::Take).await?;
        }
        let dropped = before
            .iter()
            .flat_map(|before| before.provisioners.difference(&fresh.provisioners));
        let left_behind = leave_behind(control, &fresh.name, dropped.cloned().collect()).await?;
        // A scan goes on to compare what it has registered.
        let follows = |entry: &Registration| entry.follows_branches() && entry.origin.is_none();
        if is_new && (follows(&entry) || before.as_ref().is_some_and(follows)) {
            let work = Work::FollowBranches(Some(entry.name.clone()));
            transaction.send([Message::new(
                &entry.updated_at.0.to_string(),
                control.now(),
                work,
            )]);
        }
        transaction.save(&mut entry)?;
        if transaction.commit().await? {
            return Ok((entry.into_inner(), left_behind));
        }
    }
}

/// Stores the registered file over other sources, for a preview by someone who need not own it.
///
/// Whoever made `survey` chose what it says, so it gets no outputs of other pipelines that the registered one does not.
pub async fn store_for_preview(
    control: &Control,
    entry: &Registration,
    sources: Definition,
) -> Result<Digest> {
    let registered = definition(control, entry).await?;
    let mut survey = sources.survey;
    let found: Vec<ProvisionerId> = survey
        .found
        .iter()
        .map(|found| found.identifier(entry.name.as_str()))
        .collect();
    for (id, links) in &mut survey.links {
        let had = registered.survey.links.get(id).cloned().unwrap_or_default();
        links.retain(|other| {
            entry.provisioners.contains(other)
                || found.contains(other)
                || had.all().any(|linked| linked == other)
        });
    }
    let new = found
        .into_iter()
        .filter(|id| !entry.provisioners.contains(id))
        .collect();
    for record in control.provisioners(new).await? {
        if record
            .owner
            .as_ref()
            .is_some_and(|owner| owner.pipeline != entry.name)
        {
            let message = format!(
                "a new root module would be the provisioner `{}`, which is another pipeline's",
                record.id
            );
            return Err(Failure::new(
                Code::ProvisionerTaken,
                message,
                "give the folder another name",
            )
            .into());
        }
    }
    for upload in sources.uploads.values() {
        require_upload(control, &layout::source(&upload.digest)).await?;
    }
    let uploads = registered
        .uploads
        .clone()
        .into_iter()
        .chain(sources.uploads)
        .collect();
    let definition = Definition {
        uploads,
        survey,
        ..registered
    };
    let digest = Digest::of(serde_json::to_vec(&definition)?);
    control
        .objects
        .put_document(&layout::definition(&entry.name, &digest), &definition)
        .await?;
    Ok(digest)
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
