//! The table's partitions and indexes, and the keys of its items.

use std::fmt;

use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, StageKey};
use plangate_fleet::provisioner::health::HealthStatus;
use plangate_pipeline::git_host::{PullRequestKey, Repository};
use plangate_run::records::{queue::Resource, slots::SlotKind, status::Status};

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
    pub(super) fn new(partition: impl Into<String>) -> Self {
        Self {
            index: None,
            partition: partition.into(),
        }
    }

    pub(super) fn key(self, sort: impl ToString) -> Key {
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

    pub fn message(sort: &str) -> Self {
        Collection::outbox().key(sort)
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
