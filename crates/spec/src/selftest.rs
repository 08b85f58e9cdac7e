//! What `plangate selftest` and the deployment agree on.
//!
//! The deployment knows a self-test's provisioners by their names. All that such a name brings is more checks, and that
//! an admin may erase the provisioner.

use plangate_base::{Code, Failure, ProvisionerId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// The template has it too.
pub const PREFIX: &str = "plangate-selftest-";
const BUILD: &str = "-build";
/// The output that is looked for in each place.
pub const OUTPUT: &str = "value";
/// The line that a job logs when all that it tried was refused.
pub const PROBE_HELD: &str =
    "Another provisioner's state and the table are both out of this job's reach.";
pub const DENIAL: &str = "the self-test's policy forbids this value";

/// One self-test. Each of its two provisioners has a pipeline of the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct Selftest {
    pub on_lambda: ProvisionerId,
    pub in_codebuild: ProvisionerId,
}

impl Selftest {
    pub fn numbered(number: u32) -> Self {
        let name = |ending| ProvisionerId::try_from(format!("{PREFIX}{number:08x}{ending}"));
        match (name(""), name(BUILD)) {
            (Ok(on_lambda), Ok(in_codebuild)) => Self {
                on_lambda,
                in_codebuild,
            },
            _ => unreachable!("both are short, and have only letters, digits and dashes"),
        }
    }

    /// The self-test that has a provisioner of this name, if any could.
    pub fn of(name: &str) -> Option<Self> {
        let number = u32::from_str_radix(name.strip_prefix(PREFIX)?.get(..8)?, 16).ok()?;
        Some(Self::numbered(number))
            .filter(|test| test.provisioners().iter().any(|id| id.as_str() == name))
    }

    pub fn require(name: &ProvisionerId) -> Result<Self, Failure> {
        Self::of(name.as_str()).ok_or_else(|| {
            Failure::new(
                Code::NotFound,
                format!("`{name}` is not a self-test's"),
                "run `plangate selftest`",
            )
        })
    }

    pub fn provisioners(&self) -> [&ProvisionerId; 2] {
        [&self.on_lambda, &self.in_codebuild]
    }

    pub fn other_than(&self, id: &ProvisionerId) -> &ProvisionerId {
        if *id == self.on_lambda {
            &self.in_codebuild
        } else {
            &self.on_lambda
        }
    }
}

/// It is evaluated on a self-test's plans, as well as the project's own policies.
pub fn policy() -> String {
    format!(
        "package plangate_selftest\n\ndeny contains \"{DENIAL}\" if input.variables.value.value == \"forbidden\"\n"
    )
}

/// What a self-test's job tries to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The key of the other provisioner's state, which exists.
    pub state: String,
    pub table: String,
}

/// A self-test's output, as others got it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivered {
    /// Whether the stack's `OutputParameters` takes in the provisioner.
    pub has_parameters: bool,
    /// In Parameter Store.
    pub parameter: Option<String>,
    /// In the last `Outputs Published` event that came through the bus.
    pub event: Option<Value>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_a_self_test_makes_are_taken_for_one() {
        let test = Selftest::numbered(0xbeef);
        for id in test.provisioners() {
            assert_eq!(Selftest::of(id.as_str()).as_ref(), Some(&test));
        }
        for ending in [
            "",
            "prod",
            "0000beef-prod",
            "0000BEEF",
            "+000beef",
            "0000beef0",
        ] {
            assert_eq!(Selftest::of(&format!("{PREFIX}{ending}")), None, "{ending}");
        }
    }
}
