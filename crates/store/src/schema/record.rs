//! For each kind of record: its key, its indexes, and when it is deleted.

use plangate_base::{Digest, ProvisionerId, RunId, Span, Time};
use plangate_fleet::{
    branch::{
        BranchState,
        webhooks::{LastDelivery, LastRefusal},
    },
    contents::Contents,
    drift_cause::DriftCause,
    provisioner::{Provisioner, health::HealthStatus, revision::Revision, state_claim::StateClaim},
    pull_request::PullRequestState,
    registry::{
        registration::{PipelineVersion, Registration},
        repository::Synced,
    },
};
use plangate_pipeline::{project::InForce, triggers::Triggers};
use plangate_run::records::{
    audit::AuditEntry,
    message_group::MessageGroup,
    migrations::Migrations,
    outbox::Message,
    queue::Queue,
    run::{Run, StageReport},
    slots::SlotEntry,
    ticket_use::TicketUse,
};
use plangate_spec::toolchain::Toolchain;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::key::{Collection, Key};

pub trait Record: Clone + PartialEq + Serialize + DeserializeOwned {
    fn key(&self) -> Key;

    /// The indexes that list it.
    fn indexes(&self) -> Vec<Collection> {
        Vec::new()
    }

    /// Brings in line all that depends on what has changed since `before`. Returns the messages to write with it.
    fn follow_up(&mut self, _before: Option<&Self>, _now: Time) -> Vec<Message> {
        Vec::new()
    }

    /// A vacant record is deleted rather than written.
    fn is_vacant(&self) -> bool {
        false
    }

    /// When DynamoDB may delete it.
    fn expires(&self) -> Option<Time> {
        None
    }
}

/// Ties an idempotency key to the run that it started.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Of the caller and their key.
    pub key: Digest,
    pub request: Digest,
    pub run: RunId,
    pub expires: Time,
}

impl Record for Receipt {
    fn key(&self) -> Key {
        Key::receipt(&self.key)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.expires)
    }
}

impl Record for Registration {
    fn key(&self) -> Key {
        Key::pipeline(&self.name)
    }

    fn indexes(&self) -> Vec<Collection> {
        Vec::from_iter((self.triggers != Triggers::default()).then(Collection::triggered))
    }
}

impl Record for PipelineVersion {
    fn key(&self) -> Key {
        Key::version(&self.pipeline, self.number)
    }
}

impl Record for Synced {
    fn key(&self) -> Key {
        Collection::new("repository").key(&self.repository)
    }
}

impl Record for BranchState {
    fn key(&self) -> Key {
        Key::branch(&self.name)
    }
}

impl Record for Run {
    fn key(&self) -> Key {
        Key::run(&self.id)
    }

    fn indexes(&self) -> Vec<Collection> {
        vec![
            Collection::runs_of(&self.pipeline),
            Collection::runs_with(self.status()),
        ]
    }
}

impl Record for Queue {
    fn key(&self) -> Key {
        Key::queue(&self.resource)
    }

    fn is_vacant(&self) -> bool {
        self.entries.is_empty()
    }
}

impl Record for SlotEntry {
    fn key(&self) -> Key {
        Collection::line(&self.kind).key(self.position())
    }
}

impl Record for Provisioner {
    fn key(&self) -> Key {
        Key::provisioner(&self.id)
    }

    fn follow_up(&mut self, before: Option<&Self>, now: Time) -> Vec<Message> {
        let blank = Self::new(self.id.clone());
        self.follow_change(before.unwrap_or(&blank), now)
    }

    fn indexes(&self) -> Vec<Collection> {
        let status = Some(self.health().status)
            .filter(|status| *status != HealthStatus::Well && !self.is_gone);
        Vec::from_iter(status.map(Collection::provisioners_that_are))
    }
}

/// Says that a run plans or changes a provisioner.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RunOf {
    pub provisioner: ProvisionerId,
    pub run: RunId,
}

impl Record for RunOf {
    fn key(&self) -> Key {
        Collection::runs_touching(&self.provisioner).key(&self.run)
    }
}

impl Record for Contents {
    fn key(&self) -> Key {
        Key::contents(&self.provisioner)
    }
}

impl Record for Revision {
    fn key(&self) -> Key {
        Key::revision(&self.provisioner, self.number)
    }
}

impl Record for Toolchain {
    fn key(&self) -> Key {
        Key::toolchain()
    }
}

impl Record for InForce {
    fn key(&self) -> Key {
        Collection::new("settings").key("project")
    }
}

impl Record for AuditEntry {
    fn key(&self) -> Key {
        Collection::audit().key(&self.id)
    }
}

impl Record for Message {
    fn key(&self) -> Key {
        Key::message(&self.sort_key())
    }

    fn indexes(&self) -> Vec<Collection> {
        let of_run = self.kind.run().map(Collection::failing_of);
        if self.error.is_some() {
            of_run.into_iter().chain([Collection::failing()]).collect()
        } else {
            Vec::new()
        }
    }
}

impl Record for MessageGroup {
    fn key(&self) -> Key {
        Collection::new("agenda#groups").key(&self.name)
    }

    fn is_vacant(&self) -> bool {
        self.is_idle()
    }
}

impl Record for DriftCause {
    fn key(&self) -> Key {
        Collection::new("agenda#drift").key(self.key.hex())
    }

    fn expires(&self) -> Option<Time> {
        Some(self.changed_at + Span::days(90))
    }
}

impl Record for PullRequestState {
    fn key(&self) -> Key {
        Key::pull_request_state(&self.key)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.touched_at + Span::days(365))
    }
}

impl Record for StateClaim {
    fn key(&self) -> Key {
        Collection::new("backend").key(self.location.hex())
    }
}

impl Record for TicketUse {
    fn key(&self) -> Key {
        Collection::new("ticket").key(&self.ticket)
    }
}

impl Record for LastDelivery {
    fn key(&self) -> Key {
        Key::last_delivery(&self.repository)
    }
}

impl Record for LastRefusal {
    fn key(&self) -> Key {
        Key::last_refusal(&self.connector)
    }
}

/// Says that a webhook has been taken.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub digest: Digest,
    pub expires: Time,
}

impl Record for Delivery {
    fn key(&self) -> Key {
        Collection::new(format!("delivery#{}", self.digest.hex())).key("hook")
    }

    fn expires(&self) -> Option<Time> {
        Some(self.expires)
    }
}

/// When the tick last ran.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub at: Time,
    #[serde(flatten)]
    pub migrations: Migrations,
}

impl Record for Tick {
    fn key(&self) -> Key {
        Key::tick()
    }
}

/// A self-test's output, as it came through the event bus.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub provisioner: ProvisionerId,
    pub output: serde_json::Value,
    pub expires: Time,
}

impl Record for Heard {
    fn key(&self) -> Key {
        Key::heard(&self.provisioner)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.expires)
    }
}

impl Record for StageReport {
    fn key(&self) -> Key {
        Collection::reports(&self.key.run).key(&self.key.stage)
    }
}
