//! What a `watch` step looks at.

use plangate_base::{ProvisionerId, Span};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchSpec {
    pub duration: Span,
    /// Patterns for the names of CloudWatch alarms.
    pub alarms: Vec<PerProvisioner>,
    pub region: Option<PerProvisioner>,
    /// Whether the configurations' `check` blocks must hold.
    pub checks: bool,
    /// Empty after a batch of a rollout, whose provisioners are known only then.
    pub provisioners: Vec<ProvisionerId>,
}

/// A text that may differ from one provisioner to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerProvisioner(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Text(String),
    /// What follows `discover.` in an expression.
    Fact(String),
}

/// The alarms that fit one pattern, as one role sees them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AlarmQuery {
    pub role: String,
    /// `None` is the stack's.
    pub region: Option<String>,
    pub pattern: String,
}

impl AlarmQuery {
    /// What the name of every alarm that fits begins with.
    pub fn prefix(&self) -> &str {
        self.pattern.split('*').next().unwrap_or_default()
    }
}
