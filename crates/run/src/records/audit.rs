//! The audit trail: who started, decided, changed and read what.

use plangate_base::{Digest, Time, text::shorten};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
    pub detail: String,
}

impl AuditEntry {
    pub fn new(
        at: Time,
        by: &str,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> Self {
        let (subject, detail) = (subject.to_string(), shorten(&detail.to_string(), 4000));
        let id = format!(
            "{:020}-{}",
            at.0.as_nanosecond(),
            &Digest::of(format!("{by}\n{action}\n{subject}\n{detail}")).hex()[..12]
        );
        Self {
            id,
            at,
            by: by.to_owned(),
            action: action.to_owned(),
            subject,
            detail,
        }
    }
}
