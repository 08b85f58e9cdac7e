//! Starts the pipelines that follow a branch, when it is pushed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::ProvisionerId;
use plangate_pipeline::{branch::Branch, git_host::Push, triggers::Triggers};
use plangate_run::{
    intent::{Cause, Intent, Merged},
    outbox::Work,
    provisioner::Registration,
};
use plangate_spec::{RunSpec, adjust::Options};
use plangate_store::schema::Collection;

use crate::{
    connectors::git_host::GitHost,
    services::{caller::Caller, control::Control, errors::refusal, specs},
};

/// A pipeline that reads a branch.
pub struct Follower {
    pub entry: Registration,
    spec: RunSpec,
    /// What each provisioner's live revision reaches.
    reached: BTreeMap<ProvisionerId, Vec<String>>,
}

impl Follower {
    pub fn touched(
        &self,
        branch: &Branch<'_>,
        changed: Option<&BTreeSet<String>>,
    ) -> BTreeSet<ProvisionerId> {
        branch
            .touched(&self.spec, &self.reached, changed)
            .into_iter()
            .filter_map(|(id, touched)| touched.then_some(id))
            .collect()
    }
}

/// A pipeline's plans are posted with the connector's token, so its team must be granted that connector.
pub async fn followers(
    caller: &Caller,
    branch: &Branch<'_>,
    wanted: fn(&Triggers) -> bool,
) -> Result<Vec<Follower>> {
    let mut found = Vec::new();
    for entry in caller
        .control
        .records
        .all::<Registration>(Collection::triggered())
        .await?
    {
        if !wanted(&entry.triggers)
            || branch
                .project
                .granted_connector(entry.team.as_deref(), &branch.repository.connector)
                .is_err()
        {
            continue;
        }
        let spec = match refusal(specs::with_defaults(caller, &entry).await)? {
            Ok(spec) => spec,
            Err(failure) => {
                tracing::warn!("pipeline {} cannot be triggered: {failure}", entry.name);
                continue;
            }
        };
        let (ids, mut reached) = (
            branch.touched(&spec, &BTreeMap::new(), None),
            BTreeMap::new(),
        );
        for id in ids.keys() {
            reached.extend(
                caller
                    .control
                    .provisioner(id)
                    .await?
                    .paths
                    .map(|paths| (id.clone(), paths)),
            );
        }
        found.extend((!ids.is_empty()).then_some(Follower {
            entry,
            spec,
            reached,
        }));
    }
    Ok(found)
}

/// The pull request that the push merged, with its reviewers if they are `counted`.
async fn look_up(caller: &Caller, push: &Push, counted: bool) -> Result<Option<Merged>> {
    let git_host = GitHost::open(caller.control, &caller.configured, &push.repository).await?;
    let Some(number) = git_host.merged_as(&push.commit).await? else {
        return Ok(None);
    };
    let request = git_host.pull_request(number).await?;
    let reviewers = if counted {
        git_host.reviewers(number, &request).await?
    } else {
        Vec::new()
    };
    Ok(Some(Merged {
        number,
        head: request.head,
        reviewers,
    }))
}

/// The run plans the branch as it is then, so a webhook that comes late cannot bring an older commit back.
pub async fn receive(control: &'static Control, push: &Push) -> Result<Vec<Work>> {
    let caller = Caller::automatic(control, &push.by).await?;
    let branch = Branch {
        project: caller.project(),
        repository: &push.repository,
        name: &push.branch,
    };
    let mut pipelines = followers(&caller, &branch, |triggers| triggers.push.is_some()).await?;
    pipelines.retain(|follower| !follower.touched(&branch, push.paths.as_ref()).is_empty());
    let counted = pipelines
        .iter()
        .any(|follower| follower.entry.triggers.reviews);
    // A token that may not read pull requests costs the comparison, not the run.
    let previews = pipelines
        .iter()
        .any(|follower| follower.entry.triggers.pull_request.is_some());
    let merged = if previews {
        refusal(look_up(&caller, push, counted).await)?.unwrap_or_default()
    } else {
        None
    };
    let start = |Follower { entry, .. }| {
        let mut merged = merged
            .clone()
            .filter(|_| entry.triggers.pull_request.is_some());
        merged
            .iter_mut()
            .filter(|_| !entry.triggers.reviews)
            .for_each(|merged| merged.reviewers.clear());
        let cause = Some(Box::new(Cause::Push {
            repository: push.repository.clone(),
            commit: push.commit.clone(),
            merged,
        }));
        Work::Start {
            intent: Intent::Run {
                pipeline: entry.name,
                options: Options::default(),
                cause,
                definition: None,
            },
            by: push.by.clone(),
        }
    };
    Ok(pipelines.into_iter().map(start).collect())
}
