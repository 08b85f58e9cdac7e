//! The keys of the table's items. Only a copy of the whole table scans it.

use std::fmt;

use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, Span, StageKey, Time};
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
use plangate_pipeline::{
    git_host::{PullRequestKey, Repository},
    project::InForce,
    triggers::Triggers,
};
use plangate_run::records::{
    audit::AuditEntry,
    message_group::MessageGroup,
    migrations::Migrations,
    outbox::Message,
    queue::{Queue, Resource},
    run::{Run, StageReport},
    slots::{SlotEntry, SlotKind},
    status::Status,
    ticket_use::TicketUse,
};
use plangate_spec::toolchain::Toolchain;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Items that are listed together: a partition of the table, or of one of its indexes.
#[derive(Clone, Debug)]
pub struct Collection {
    /// The index's name, which is also that of its attribute, and the attribute's value.
    pub index: Option<(&'static str, String)>,
    pub partition: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.partition, self.sort)
    }
}

impl Collection {
    fn new(partition: impl Into<String>) -> Self {
        Self {
            index: None,
            partition: partition.into(),
        }
    }

    fn key(self, sort: impl ToString) -> Key {
        Key {
            partition: self.partition,
            sort: sort.to_string(),
        }
    }

    pub fn pipelines() -> Self {
        Self::new("pipeline")
    }

    /// An index of the pipelines that have triggers.
    pub fn triggered() -> Self {
        Self {
            index: Some(("by_status", "triggered".to_owned())),
            ..Self::pipelines()
        }
    }

    pub fn branches() -> Self {
        Self::new("followed")
    }

    pub fn provisioners() -> Self {
        Self::new("provisioner")
    }

    /// An index of those that are not well.
    pub fn provisioners_that_are(status: HealthStatus) -> Self {
        Self {
            index: Some(("by_status", format!("health#{status}"))),
            ..Self::provisioners()
        }
    }

    pub fn contents() -> Self {
        Self::new("contents")
    }

    /// Entries that name the runs of a provisioner.
    pub fn runs_touching(provisioner: &ProvisionerId) -> Self {
        Self::new(format!("runs#{provisioner}"))
    }

    pub fn outbox() -> Self {
        Self::new("agenda")
    }

    pub fn runs() -> Self {
        Self::new("run")
    }

    /// An index: it can lag the table by a moment.
    pub fn runs_of(pipeline: &PipelineName) -> Self {
        Self {
            index: Some(("by_pipeline", pipeline.to_string())),
            ..Self::runs()
        }
    }

    /// An index: it can lag the table by a moment.
    pub fn runs_with(status: Status) -> Self {
        Self {
            index: Some(("by_status", status.to_string())),
            ..Self::runs()
        }
    }

    pub fn stages(run: &RunId) -> Self {
        Self::new(format!("stage#{run}"))
    }

    pub fn reports(run: &RunId) -> Self {
        Self::new(format!("stage#{run}#reports"))
    }

    /// An index of the outbox's messages whose last try failed.
    pub fn failing() -> Self {
        Self {
            index: Some(("by_status", "failing".to_owned())),
            ..Self::outbox()
        }
    }

    /// The same for one run. No pipeline can have this name.
    pub fn failing_of(run: &RunId) -> Self {
        Self {
            index: Some(("by_pipeline", format!("failing#{run}"))),
            ..Self::outbox()
        }
    }

    /// The last delivery from each of a connector's repositories.
    pub fn webhooks(connector: &str) -> Self {
        Self::new(format!("webhook#{connector}"))
    }

    pub fn audit() -> Self {
        Self::new("audit")
    }

    pub fn locks() -> Self {
        Self::new("lock")
    }

    /// The jobs that hold or wait for a slot of one kind, in order.
    pub fn line(kind: &SlotKind) -> Self {
        Self::new(match kind {
            SlotKind::Runners => "slots#runners".to_owned(),
            SlotKind::Checks => "slots#checks".to_owned(),
            SlotKind::Builds => "slots#builds".to_owned(),
            SlotKind::Pool(name) => format!("slots#pool#{name}"),
        })
    }

    pub fn versions(pipeline: &PipelineName) -> Self {
        Self::new(format!("version#{pipeline}"))
    }

    pub fn revisions(provisioner: &ProvisionerId) -> Self {
        Self::new(format!("revision#{provisioner}"))
    }
}

impl Key {
    /// The cursor of a page that starts after it.
    pub fn into_cursor(self) -> String {
        self.sort
    }

    pub fn pipeline(name: &PipelineName) -> Self {
        Collection::pipelines().key(name)
    }

    pub fn branch(name: &str) -> Self {
        Collection::branches().key(name)
    }

    pub fn run(id: &RunId) -> Self {
        Collection::runs().key(id)
    }

    pub fn stage(key: &StageKey) -> Self {
        Collection::stages(&key.run).key(&key.stage)
    }

    pub fn queue(resource: &Resource) -> Self {
        match resource {
            Resource::Provisioner(id) => Collection::locks().key(id),
            Resource::Runners => Collection::new("slots").key("runners"),
            Resource::Checks => Collection::new("slots").key("checks"),
            Resource::Builds => Collection::new("slots").key("builds"),
            Resource::Pool(name) => Collection::new("slots").key(format!("pool#{name}")),
        }
    }

    pub fn provisioner(id: &ProvisionerId) -> Self {
        Collection::provisioners().key(id)
    }

    pub fn contents(id: &ProvisionerId) -> Self {
        Collection::contents().key(id)
    }

    pub fn revision(provisioner: &ProvisionerId, number: u32) -> Self {
        Collection::revisions(provisioner).key(format!("{number:010}"))
    }

    pub fn pull_request_state(key: &PullRequestKey) -> Self {
        Collection::new("thread").key(key.name())
    }

    pub fn last_delivery(
        Repository {
            connector,
            path,
            id,
            ..
        }: &Repository,
    ) -> Self {
        Collection::webhooks(connector).key(id.as_ref().unwrap_or(path))
    }

    pub fn last_refusal(connector: &str) -> Self {
        Collection::new("webhook").key(connector)
    }

    pub fn version(pipeline: &PipelineName, number: u32) -> Self {
        Collection::versions(pipeline).key(format!("{number:010}"))
    }

    pub fn toolchain() -> Self {
        Collection::new("settings").key("toolchain")
    }

    pub fn tick() -> Self {
        Collection::new("tick").key("last")
    }

    pub fn heard(provisioner: &ProvisionerId) -> Self {
        Collection::new("selftest").key(provisioner)
    }

    pub fn receipt(key: &Digest) -> Self {
        Collection::new(format!("receipt#{}", key.hex())).key("start")
    }
}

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

impl Key {
    pub fn message(sort: &str) -> Self {
        Collection::outbox().key(sort)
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
