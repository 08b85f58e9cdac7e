//! Who has changed a resource.

use std::fmt;

use plangate_base::{ProvisionerId, RunId, Time, text::list};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attribution {
    /// Each principal's last calls that changed it, the latest first. There are none if they were not found.
    pub calls: Vec<Call>,
    /// Why the search may have missed some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Call {
    /// An ARN, or a service of AWS.
    pub principal: String,
    /// Such as `ssm:PutParameter`.
    pub call: String,
    pub at: Time,
    /// Set if the principal is a session of plangate's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// The other provisioners that this run was applying then, one of which manages the same object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provisioners: Vec<ProvisionerId>,
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.run, &self.provisioners[..]) {
            (None, _) => write!(formatter, "{}", self.principal),
            (Some(run), []) => write!(formatter, "plangate's run {run}"),
            (Some(run), [other]) => write!(
                formatter,
                "provisioner {other}, which manages it too, in run {run}"
            ),
            (Some(run), others) => write!(
                formatter,
                "one of {}, which manages it too, in run {run}",
                list(others)
            ),
        }?;
        write!(formatter, " ({} at {})", self.call, self.at)
    }
}

impl fmt::Display for Attribution {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = Vec::from_iter(self.calls.iter().map(Call::to_string));
        match calls.is_empty() {
            true => write!(formatter, "who changed it: not found"),
            false => write!(
                formatter,
                "changed by {}",
                calls.join(", and before that by ")
            ),
        }?;
        self.doubt
            .iter()
            .try_for_each(|doubt| write!(formatter, " ({doubt})"))
    }
}
