//! The audit trail: who started, decided, applied, changed and read what.

use plangate_base::{Digest, ProvisionerId, StageId, StepId, Time, text::shorten};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Every action that an entry can have.
pub const ACTIONS: &[&str] = &[
    "adopt",
    "apply",
    "approve",
    "approve_group",
    "break_lock",
    "cancel",
    "change_state",
    "configure",
    "dismiss_move",
    "dismiss_state",
    "end_waiver",
    "erase_selftest",
    "extend",
    "hold",
    "push_toolchain",
    "read_plan",
    "read_sensitive_outputs",
    "read_state",
    "refused",
    "register",
    "reject",
    "reject_group",
    "release",
    "set_secret",
    "start",
    "sync",
    "unregister",
    "waive_drift",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Sorts by time.
    pub id: String,
    pub at: Time,
    pub by: String,
    /// Such as `start`, `approve`, `register` or `read_state`.
    pub action: String,
    /// The run, pipeline, provisioner or secret.
    pub subject: String,
    /// In words.
    pub detail: String,
    /// For a decision: those whose plans it is on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provisioners: Vec<ProvisionerId>,
}

/// The detail of a decision's entry.
pub fn of_decision(
    stage: &StageId,
    step: &StepId,
    digest: Option<Digest>,
    comment: Option<&str>,
) -> String {
    let mut words = format!("{stage}/{step}");
    words.extend(digest.map(|digest| format!(", plan {digest}")));
    words.extend(comment.map(|comment| format!(": {comment}")));
    words
}

impl AuditEntry {
    pub fn new(
        at: Time,
        by: &str,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> Self {
        debug_assert!(ACTIONS.contains(&action), "ACTIONS lacks {action}");
        let (subject, detail) = (subject.to_string(), shorten(&detail.to_string(), 4000));
        let id = format!(
            "{}-{}",
            Self::position(at),
            &Digest::of(format!("{by}\n{action}\n{subject}\n{detail}")).hex()[..12]
        );
        Self {
            id,
            at,
            by: by.to_owned(),
            action: action.to_owned(),
            subject,
            detail,
            provisioners: Vec::new(),
        }
    }

    /// Sorts before the id of every entry from that moment on, and after the others.
    pub fn position(at: Time) -> String {
        format!("{:020}", at.0.as_nanosecond().max(0))
    }
}
