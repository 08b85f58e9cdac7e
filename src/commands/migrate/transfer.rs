//! Takes one workspace's state over. What has been done is read from the deployment, so it can be repeated at any point.

use std::path::Path;

use anyhow::{Context, Result};
use plangate_api::{AdoptRequest, Link, PushRequest, RevisionView, RunLine, StateVersion};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_pipeline::{definition::Definition, import::hcp};
use plangate_run::records::status::Status;
use serde::Serialize;
use serde_json::Value;

use super::organization::{Listed, Organization};
use crate::{
    arguments::Hcp,
    client::Client,
    commands::{pipelines, state::upload_bytes},
    follow::{AtApproval, Detail, Follower},
    terminal::is_interactive,
};

#[derive(Clone, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// Its state was not asked for.
    Written,
    NoState,
    /// Its state is copied, and a plan has no changes.
    Checked {
        run: RunId,
    },
    /// The workspace is locked, and the pipeline is registered as its file has it.
    HandedOver,
    /// plangate has applied changes since the state was copied, and HCP Terraform has not.
    InUse,
    AwaitingApproval {
        run: RunId,
    },
    /// Its state is copied, but a plan has changes.
    Differs {
        run: RunId,
    },
    Failed {
        error: Failure,
    },
}

pub struct Transfer<'a> {
    pub client: &'a Client,
    pub organization: &'a Organization,
    pub workspace: &'a Listed,
    pub id: &'a ProvisionerId,
    pub file: &'a Path,
    pub options: &'a Hcp,
}

/// What the deployment has never heard of has nothing.
fn or_nothing<T: Default>(found: Result<T>) -> Result<T> {
    match found {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|failure: &Failure| failure.code == Code::NotFound) =>
        {
            Ok(T::default())
        }
        other => other,
    }
}

fn lineage(state: &[u8]) -> Option<String> {
    let parsed: Value = serde_json::from_slice(state).ok()?;
    parsed["lineage"].as_str().map(str::to_owned)
}

impl Transfer<'_> {
    pub async fn run(&self) -> Result<Outcome> {
        let state = self.organization.state(self.workspace).await?;
        let outcome = match &state {
            Some(state) => self.copy_and_check(state).await?,
            None => Outcome::NoState,
        };
        if !self.options.lock
            || !matches!(
                outcome,
                Outcome::NoState | Outcome::Checked { .. } | Outcome::InUse
            )
        {
            return Ok(outcome);
        }
        self.organization.lock(self.workspace).await?;
        if self.organization.state(self.workspace).await? != state {
            let message = "the workspace's state changed just before it was locked";
            return Err(Failure::new(
                Code::Conflict,
                message,
                "run the command again, to copy the last state",
            )
            .into());
        }
        if !self.is_registered_by_others().await? {
            pipelines::send(self.client, self.file).await?;
        }
        Ok(Outcome::HandedOver)
    }

    async fn copy_and_check(&self, state: &[u8]) -> Result<Outcome> {
        let (client, id) = (self.client, self.id);
        let versions: Vec<StateVersion> = or_nothing(
            client
                .list(
                    &format!("/provisioners/{id}/state/versions"),
                    &[],
                    usize::MAX,
                )
                .await,
        )?;
        let revisions: Vec<RevisionView> = or_nothing(
            client
                .list(&format!("/provisioners/{id}/revisions"), &[], usize::MAX)
                .await,
        )?;
        let is_in_use = revisions.iter().any(|revision| revision.changed);
        // Once plangate has applied, the copy is one of the older versions.
        let candidates = versions
            .iter()
            .filter(|version| is_in_use || version.current);
        let is_copied = self.is_among(state, candidates.collect()).await?;
        match (is_copied, is_in_use) {
            (true, true) => return Ok(Outcome::InUse),
            (false, true) => {
                return Err(self.conflict("both HCP Terraform and plangate have changed its state"));
            }
            (false, false) => self.require_same_lineage(state, &versions).await?,
            (true, false) => {}
        }
        let waiting = [
            ("pipeline", Some(id.to_string())),
            ("status", Some(Status::AwaitingApproval.to_string())),
        ];
        let waiting: Vec<RunLine> = or_nothing(client.list("/runs", &waiting, 1).await)?;
        if let Some(run) = waiting.into_iter().next() {
            return Ok(Outcome::AwaitingApproval { run: run.id });
        }
        if !self.is_registered_by_others().await? {
            let text = pipelines::read_yaml(self.file)?;
            pipelines::check(self.file)?;
            pipelines::send_text(
                client,
                self.file,
                hcp::passive(&text).context("the pipeline is not a map")?,
            )
            .await?;
        }
        if !is_copied {
            let request = PushRequest {
                upload: upload_bytes(client, state).await?,
                workspace: None,
            };
            let push = self.follow("state/push", &request).await?;
            if push.status != Status::Succeeded {
                return Ok(Outcome::of_unfinished(push));
            }
        }
        let check = self
            .follow(
                "adopt",
                &AdoptRequest {
                    pipeline: None,
                    variables: Default::default(),
                },
            )
            .await?;
        Ok(match check.status {
            Status::Succeeded => Outcome::Checked { run: check.id },
            _ => Outcome::of_unfinished(check),
        })
    }

    /// Whether a pipeline of its name is in force that this command has not registered just for the check.
    async fn is_registered_by_others(&self) -> Result<bool> {
        let found = self
            .client
            .get::<Definition>(&format!("/pipelines/{}", self.id), &[])
            .await;
        Ok(or_nothing(found.map(Some))?
            .is_some_and(|definition| !hcp::is_passive(&definition.text)))
    }

    async fn pull(&self, version: &StateVersion) -> Result<Vec<u8>> {
        let query = [("version", Some(version.version.clone()))];
        let link: Link = self
            .client
            .get(&format!("/provisioners/{}/state", self.id), &query)
            .await?;
        self.client.download(&link).await
    }

    async fn is_among(&self, state: &[u8], versions: Vec<&StateVersion>) -> Result<bool> {
        for version in versions
            .into_iter()
            .filter(|version| version.bytes == state.len() as u64)
        {
            if self.pull(version).await? == state {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn require_same_lineage(&self, state: &[u8], versions: &[StateVersion]) -> Result<()> {
        match versions
            .iter()
            .find(|version| version.current && version.bytes > 0)
        {
            Some(current) if lineage(&self.pull(current).await?) != lineage(state) => {
                Err(self.conflict("it has a state here that is not a copy of the workspace's"))
            }
            _ => Ok(()),
        }
    }

    fn conflict(&self, cause: &str) -> anyhow::Error {
        let id = self.id;
        let hint = format!(
            "compare `plangate state pull {id}` with `terraform state pull`; `plangate state push {id} FILE` takes the one that is right"
        );
        Failure::new(
            Code::Conflict,
            format!("nothing was copied to `{id}`, because {cause}"),
            hint,
        )
        .into()
    }

    async fn follow(&self, command: &str, request: &impl Serialize) -> Result<RunLine> {
        let run = self
            .client
            .start(
                &format!("/provisioners/{}/{command}", self.id),
                request,
                &Default::default(),
            )
            .await?;
        let at_approval = match (self.options.yes, is_interactive()) {
            (true, _) => AtApproval::Approve,
            (false, true) => AtApproval::Ask,
            (false, false) => AtApproval::Return,
        };
        Ok(Follower::new(self.client, at_approval, Detail::Plans)
            .follow(run)
            .await?
            .line)
    }
}

impl Outcome {
    fn of_unfinished(run: RunLine) -> Self {
        match run.error {
            Some(error) if error.code == Code::NotAdoptable => Self::Differs { run: run.id },
            Some(error) => Self::Failed { error },
            None => Self::AwaitingApproval { run: run.id },
        }
    }
}
