//! The options of the commands that write or check files, and need no deployment.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use plangate_base::Workspace;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FileKind {
    Pipeline,
    Project,
}

#[derive(Args)]
pub struct Init {
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// Write nothing, and exit with 1 if a root module is in no pipeline
    #[arg(long)]
    pub check: bool,
    /// Upload the files from this machine, even if they have a git remote
    #[arg(long)]
    pub local: bool,
    /// The project file's connector for the git remote
    #[arg(long, value_name = "NAME", conflicts_with = "local")]
    pub connector: Option<String>,
    /// A workspace of the root modules that read terraform.workspace and have no var files; repeat it for each
    #[arg(long = "workspace", value_name = "NAME")]
    pub workspaces: Vec<Workspace>,
    /// The team that is to own the pipeline
    #[arg(long, value_name = "NAME")]
    pub team: Option<String>,
    /// The AWS role for every plan, which only reads
    #[arg(long, value_name = "ARN", requires = "apply_role", value_parser = role)]
    pub plan_role: Option<String>,
    /// The AWS role for every apply
    #[arg(long, value_name = "ARN", requires = "plan_role", value_parser = role)]
    pub apply_role: Option<String>,
}

fn role(text: &str) -> Result<String, &'static str> {
    match plangate_base::arn::Arn::parse(text) {
        Some(arn) if arn.is_role() => Ok(text.to_owned()),
        _ => Err("write arn:aws:iam::ACCOUNT:role/NAME"),
    }
}

#[derive(Subcommand)]
pub enum Policy {
    /// Evaluate policies on a plan's JSON; exits with 1 if they deny it
    Check(PolicyCheck),
}

#[derive(Args)]
pub struct PolicyCheck {
    /// What `tofu show -json PLAN` prints
    pub plan: PathBuf,
    /// A folder of Rego, or one file
    #[arg(long, short, value_name = "DIR", default_value = "policy")]
    pub policy: PathBuf,
    /// A folder of JSON and YAML, or one file, for policies to find under `data`
    #[arg(long, short, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Take the policies, their data and the checks on deletions from a project file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["policy", "data"])]
    pub project: Option<PathBuf>,
    /// A JSON object for policies to find at data.plangate.run
    #[arg(long, value_name = "FILE")]
    pub run: Option<PathBuf>,
    /// A JSON object with the rest of data.plangate: scanners, findings, cost, downstream
    #[arg(long, value_name = "FILE")]
    pub facts: Option<PathBuf>,
}
