//! The options of `migrate`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum Migrate {
    /// Write a pipeline for each workspace of HCP Terraform, copy its state, and check that a plan has no changes
    Hcp(Hcp),
}

#[derive(Args)]
pub struct Hcp {
    #[arg(long, value_name = "ORG")]
    pub organization: String,
    /// The host of HCP Terraform or Terraform Enterprise
    #[arg(
        long,
        value_name = "HOST",
        env = "TFE_HOSTNAME",
        default_value = "app.terraform.io"
    )]
    pub hostname: String,
    /// Only the workspaces of this name, in which `*` matches any text
    #[arg(long = "workspace", value_name = "PATTERN")]
    pub workspaces: Vec<String>,
    /// The folder for the pipeline files
    #[arg(long, value_name = "DIR", default_value = "pipelines")]
    pub output: PathBuf,
    /// The project file's connector for the repositories
    #[arg(long, value_name = "NAME")]
    pub connector: Option<String>,
    /// The team that is to own the pipelines
    #[arg(long, value_name = "NAME")]
    pub team: Option<String>,
    /// Replace a pipeline file that is there and differs
    #[arg(long)]
    pub overwrite: bool,
    /// Only write the files, which needs no deployment
    #[arg(long, conflicts_with_all = ["yes", "lock"])]
    pub files_only: bool,
    /// Approve each copy of a state without asking, if its gate lets you
    #[arg(long)]
    pub yes: bool,
    /// Hand over: once its check has passed, lock the workspace there and turn on its triggers here
    #[arg(long)]
    pub lock: bool,
}
