//! Rego on the plan JSON, evaluated by OPA itself. What counts as a result follows conftest, in every package.

mod bundle;
mod modules;
mod opa;
mod results;

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_plan::{checks::Finding, reports::ToolFinding};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

use self::{bundle::Bundle, results::Results};

pub use self::{bundle::is_data, opa::Opa};

/// The texts of files, by path.
pub type Files = BTreeMap<String, String>;

/// What policies find under `data.plangate`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    pub run: Value,
    pub scanners: Vec<String>,
    pub findings: Vec<ToolFinding>,
    /// Null would be greater or less than any sum, so with no report it is left undefined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Value>,
    pub downstream: Vec<Value>,
}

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

    /// Any error fails the whole check.
    pub async fn evaluate(&self, input: &RawValue, facts: &Facts) -> Result<Vec<Finding>, Failure> {
        let findings = async {
            let facts = json!(facts);
            let names = facts.as_object().into_iter().flat_map(Map::keys);
            let given: String = names
                .map(|name| format!(" with data.plangate.{name} as input.facts.{name}"))
                .collect();
            let query = format!(
                "data.{} with input as input.document{given}",
                results::PACKAGE
            );
            // The input may hold secrets, so it goes through a pipe and never onto a disk.
            let input = format!(r#"{{"document": {input}, "facts": {facts}}}"#);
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
