//! Rego on the plan JSON, evaluated by OPA itself. What counts as a result follows conftest, in every package.

mod bundle;
mod modules;
mod opa;
mod results;

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_plan::checks::Finding;
use serde_json::{Value, value::RawValue};

use self::{bundle::Bundle, results::Results};

pub use self::{bundle::is_data, opa::Opa};

/// The texts of files, by path.
pub type Files = BTreeMap<String, String>;

/// Policies with their data, ready for any number of plans.
pub struct Policies {
    opa: Opa,
    bundle: Bundle,
}

fn broken(error: anyhow::Error) -> Failure {
    Failure::new(
        Code::PolicyFailed,
        format!("the policies cannot be evaluated: {error:#}"),
        "an admin mends them; `plangate policy check` tries them offline",
    )
}

impl Policies {
    /// Each of `sources` is in Rego v1 or v0. `data` is JSON and YAML, as for conftest's `--data`.
    pub async fn load(opa: Opa, sources: &Files, data: &Files) -> Result<Self, Failure> {
        let bundle = opa
            .in_time(Bundle::write(&opa, sources, data))
            .await
            .map_err(broken)?;
        Ok(Self { opa, bundle })
    }

    /// Fails unless they compile. Evaluating them finds that out too.
    pub async fn compile(&self) -> Result<(), Failure> {
        self.run(&["check"], b"").await.map(drop).map_err(broken)
    }

    /// `run` is what they find at `data.plangate.run`. Any error fails the whole check.
    pub async fn evaluate(&self, input: &RawValue, run: &Value) -> Result<Vec<Finding>, Failure> {
        let findings = async {
            let query = format!(
                "data.{} with input as input.document with data.plangate.run as input.run",
                results::PACKAGE
            );
            // The input may hold secrets, so it goes through a pipe and never onto a disk.
            let input = format!(r#"{{"document": {input}, "run": {run}}}"#);
            let answer = self
                .run(&["eval", "--stdin-input", &query], input.as_bytes())
                .await?;
            opa::value_of::<Results>(&answer)?.findings(&self.bundle.rules)
        };
        findings.await.map_err(broken)
    }

    async fn run(&self, command: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let arguments = [command, &bundle::ARGUMENTS].concat();
        let answer = self
            .opa
            .in_time(self.opa.run(self.bundle.folder(), &arguments, input))
            .await;
        answer.map_err(|error| self.bundle.with_users_paths(&error))
    }
}
