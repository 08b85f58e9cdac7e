//! One state has one provisioner. Two would each plan to delete what the other has made.

use plangate_base::{Code, Digest, Failure, ProvisionerId};
use serde::{Deserialize, Serialize};

use crate::provisioner::Provisioner;

/// Says which provisioner last took a place in a backend of the user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateClaim {
    pub location: Digest,
    pub provisioner: ProvisionerId,
}

impl StateClaim {
    /// A claim lapses when its `holder` moves elsewhere, is renamed or forgotten, or is dropped by its pipeline.
    pub fn check_lapsed(
        &self,
        holder: &Provisioner,
        wanted_by: &ProvisionerId,
    ) -> Result<(), Failure> {
        if holder.state_location != Some(self.location) || holder.is_left_behind {
            return Ok(());
        }
        let holder = &holder.id;
        Err(Failure::new(
            Code::Conflict,
            format!(
                "`{wanted_by}` has the same backend key and workspace as `{holder}`, so each would delete the other's resources"
            ),
            format!(
                "give it a key or a `workspace` of its own; if it is to replace `{holder}`, take that one out of its pipeline first"
            ),
        ))
    }
}
