//! Who is calling, and whether they may.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, RunId, text::shorten};
use plangate_fleet::provisioner::Provisioner;
use plangate_pipeline::{
    project::{Identity, Project, Right},
    resolve::Start,
};
use plangate_run::records::{audit::AuditEntry, run::Run};
use plangate_store::schema::Key;
use serde_json::Value;

use crate::control::{Configured, Control};

#[derive(Clone)]
pub struct Caller {
    pub control: &'static Control,
    pub identity: Identity,
    pub configured: Arc<Configured>,
}

impl Caller {
    /// For what a trigger or a schedule starts.
    pub async fn automatic(control: &'static Control, name: &str) -> Result<Self> {
        let configured = control.configured().await?;
        Ok(Self {
            control,
            identity: Identity::automatic(&configured.project, name),
            configured,
        })
    }

    pub fn project(&self) -> &Project {
        &self.configured.project
    }

    pub fn require_admin(&self) -> Result<(), Failure> {
        if self.identity.is_admin {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!("{} is not an admin", self.identity.name),
            "admins are named in the stack's Admins parameter, and in the project file",
        ))
    }

    pub fn require_auditor(&self) -> Result<(), Failure> {
        if self.identity.is_admin || self.project().is_auditor(&self.identity) {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!("{} is neither an admin nor an auditor", self.identity.name),
            "an admin names a group of theirs under `auditors` in the project file",
        ))
    }

    pub fn may(&self, team: Option<&str>, right: Right) -> bool {
        self.project().allows(&self.identity, team, right)
    }

    pub fn require(&self, team: Option<&str>, right: Right) -> Result<(), Failure> {
        self.project().require(&self.identity, team, right)
    }

    /// The run, if the caller has `right` over it.
    pub async fn run(&self, id: &RunId, right: Right) -> Result<Run> {
        let run = self.control.run(id).await?.into_inner();
        self.over(&run, right)?;
        Ok(run)
    }

    pub fn over(&self, run: &Run, right: Right) -> Result<(), Failure> {
        if right == Right::View && !run.approvers.is_disjoint(&self.identity.groups) {
            Ok(())
        } else {
            self.require(run.team.as_deref(), right)
        }
    }

    /// The provisioner, if the caller has `right` over it.
    pub async fn provisioner(&self, id: &ProvisionerId, right: Right) -> Result<Provisioner> {
        let missing = || {
            Failure::new(
                Code::NotFound,
                format!("there is no provisioner `{id}`"),
                "check the identifier in the pipeline file",
            )
        };
        let provisioner = self
            .control
            .records
            .get::<Provisioner>(Key::provisioner(id))
            .await?
            .filter(|record| !record.is_gone)
            .ok_or_else(missing)?
            .into_inner();
        self.require(provisioner.team(), right)?;
        Ok(provisioner)
    }

    /// Records a request that was not allowed, and none that was merely wrong. The refusal stands even if that fails.
    pub async fn audit_refusal(&self, asked: &str, failure: &Failure) {
        use Code::{DigestMismatch, Forbidden, Frozen, Held, ProvisionerTaken, UnprotectedRef};
        if !matches!(
            failure.code,
            DigestMismatch | Forbidden | Frozen | Held | ProvisionerTaken | UnprotectedRef
        ) {
            return;
        }
        let detail = format!("{}: {failure}", failure.code);
        if let Err(error) = self.audit("refused", shorten(asked, 300), detail).await {
            tracing::error!(
                "a refusal of {} is not in the audit trail: {error:#}",
                self.identity.name
            );
        }
    }

    pub fn audit_entry(
        &self,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> AuditEntry {
        AuditEntry::new(
            self.control.now(),
            &self.identity.name,
            action,
            subject,
            detail,
        )
    }

    pub async fn audit(
        &self,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> Result<()> {
        self.control
            .audit(&self.identity.name, action, subject, detail)
            .await
    }
}

/// What a run adds to its pipeline.
pub fn run_start<'a>(
    caller: &'a Caller,
    run: &'a RunId,
    variables: &'a BTreeMap<String, Value>,
    automatic: bool,
) -> Start<'a> {
    Start {
        run,
        starter: &caller.identity.name,
        automatic,
        now: caller.control.now(),
        variables,
        project: caller.project(),
    }
}
