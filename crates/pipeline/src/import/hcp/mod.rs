//! A workspace of HCP Terraform, as its API describes it, written as a pipeline.

#[cfg(test)]
mod tests;
mod variables;
mod write;

use serde::Deserialize;

pub use self::{
    variables::{Category, Reach, UnreadSecret, Variable, VariableSet},
    write::{Written, identifier, is_passive, passive, write},
};

/// A workspace's own attributes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub name: String,
    pub description: Option<String>,
    /// One version, a constraint, or `latest`.
    pub terraform_version: Option<String>,
    pub working_directory: Option<String>,
    pub execution_mode: Option<String>,
    pub auto_apply: Option<bool>,
    pub auto_apply_run_trigger: Option<bool>,
    pub speculative_enabled: Option<bool>,
    pub assessments_enabled: Option<bool>,
    pub auto_destroy_at: Option<String>,
    pub vcs_repo: Option<Repository>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Repository {
    /// Like `acme/infra`.
    pub identifier: String,
    pub repository_http_url: Option<String>,
    pub branch: Option<String>,
    pub tags_regex: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Workspace {
    pub settings: Settings,
    pub variables: Vec<Variable>,
    pub sets: Vec<VariableSet>,
    /// The workspaces whose applies start a run of this one.
    pub triggered_by: Vec<String>,
    /// The version of Terraform that wrote its state.
    pub last_engine: Option<String>,
}

/// What the command adds to every pipeline.
#[derive(Clone, Copy, Default)]
pub struct Additions<'a> {
    pub connector: Option<&'a str>,
    pub team: Option<&'a str>,
}
