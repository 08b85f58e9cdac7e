//! The options and the subcommands of each command.

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, Subcommand};
use plangate_api::RunKind;
use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, Span, StageId, Workspace};
use plangate_run::records::status::Status;
use plangate_spec::export::Export;

use super::period::Period;

#[derive(Subcommand)]
pub enum Local {
    /// Install what it needs, start it, and deploy this executable to it
    Up(Up),
    /// Stop it, and keep its data under PLANGATE_HOME
    Down {
        /// Delete its data too
        #[arg(long)]
        wipe: bool,
    },
    /// Print the shell exports that point commands at it
    Env {
        /// The IAM user to act as, who is made if new
        #[arg(long = "as", value_name = "NAME", default_value = "admin")]
        user: String,
    },
}

#[derive(Args, Default)]
pub struct Up {
    /// The port on 127.0.0.1; 0 for any that is free [default: 4566, if free]
    #[arg(long)]
    pub port: Option<u16>,
    /// Add the providers of a filesystem mirror
    #[arg(long, value_name = "DIR")]
    pub mirror: Vec<PathBuf>,
    /// Set a parameter of the template
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub parameter: Vec<(String, String)>,
    /// The quotas to have: a new account has 10 Lambda executions at once, and no CodeBuild [default: as before, or established]
    #[arg(long, value_name = "KIND", value_parser = ["established", "new"])]
    pub account: Option<String>,
    /// Let functions read and write this folder, as they could not on AWS [default: as before, or none]
    #[arg(long, value_name = "DIR")]
    pub share: Vec<PathBuf>,
    /// Let plans and applies reach this host, which may be a real service; `*` for all [default: as before, or none]
    #[arg(long, value_name = "HOST", value_parser = host)]
    pub allow_host: Vec<String>,
    #[arg(skip)]
    pub for_demo: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FileKind {
    Pipeline,
    Project,
}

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

#[derive(Args)]
pub struct Runner {
    /// As the project file names it
    #[arg(long, value_name = "NAME")]
    pub pool: String,
    /// How long to wait when there is no job
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    pub poll_seconds: u64,
    /// Exit after one job, so that each can have a fresh host
    #[arg(long)]
    pub once: bool,
}

#[derive(Args)]
pub struct Job {
    #[arg(long, env = "PLANGATE_LAUNCH", hide_env_values = true)]
    pub launch: String,
    /// Show the broker the build's credentials
    #[arg(long, env = "PLANGATE_IN_CODEBUILD")]
    pub in_codebuild: bool,
}

#[derive(Args, Default)]
pub struct Start {
    /// Print the run and return at once
    #[arg(long)]
    pub detach: bool,
    /// At a terminal, destroy without asking. Gates hold all the same.
    #[arg(long)]
    pub yes: bool,
    /// The same key gives the same run, so that a script can safely try again
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
    /// Print every step, log and plan, also for a run of many provisioners
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Run {
    /// A pipeline file, which is registered first, or a registered name
    #[arg(value_name = "FILE|NAME")]
    pub pipeline: String,
    /// Give a variable its value
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    /// Give the variables of a Harness input set or overlay; a later one wins, and --var over all
    #[arg(long = "input-set", value_name = "FILE")]
    pub input_sets: Vec<PathBuf>,
    /// Run only this stage, if the pipeline's allow_skip lets you
    #[arg(long = "stage", value_name = "ID")]
    pub stages: Vec<StageId>,
    /// Run only these provisioners, if nothing that guards them is skipped
    #[arg(long, value_name = "ID", num_args = 1.., conflicts_with = "stages")]
    pub only: Vec<ProvisionerId>,
    /// Plan only this resource or module
    #[arg(long = "target", value_name = "ADDRESS")]
    pub targets: Vec<String>,
    /// Replace this resource
    #[arg(long, value_name = "ADDRESS")]
    pub replace: Vec<String>,
    /// Cancel the runs that wait ahead, in the queue or for approval
    #[arg(long)]
    pub supersede: bool,
    /// Plan and check, with no lock, and change nothing
    #[arg(long)]
    pub preview: bool,
    /// Also plan whatever reads the outputs that the preview changes
    #[arg(long, requires = "preview")]
    pub downstream: bool,
    /// Destroy all that the pipeline has applied, in reverse order
    #[arg(long)]
    pub destroy: bool,
    /// A branch, tag or commit for the git sources; outside a preview, their own branch must hold it
    #[arg(long, allow_hyphen_values = true)]
    pub r#ref: Option<String>,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct Show {
    pub run: RunId,
    /// Print a plan as the engine writes it, less what is sensitive: json or text
    #[arg(long, value_name = "FORM", value_parser = named::<Export>)]
    pub export: Option<Export>,
    /// Print the review as one document
    #[arg(long, value_enum, conflicts_with_all = ["export", "json"])]
    pub format: Option<Format>,
    /// Which plan to export, when there are several: STEP, STAGE or STAGE/STEP
    #[arg(long, requires = "export")]
    pub step: Option<String>,
    /// Print every step, plan and approval, where one would stand for many
    #[arg(long, conflicts_with_all = ["export", "format"])]
    pub verbose: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Html,
    Markdown,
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

#[derive(Args)]
pub struct Preview {
    /// A registered name, or a pipeline file
    #[arg(value_name = "NAME|FILE")]
    pub pipeline: String,
    /// Give a variable its value
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    /// Plan only this stage; with no `stages` in the file, each provisioner is one
    #[arg(long = "stage", value_name = "ID")]
    pub stages: Vec<StageId>,
    /// Also plan whatever reads the outputs that change
    #[arg(long)]
    pub downstream: bool,
    /// Exit with 4 if any plan has changes
    #[arg(long, conflicts_with = "detach")]
    pub detailed_exitcode: bool,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct SurgeryOptions {
    /// Give one of its pipeline's variables its value [default: as in its last run]
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct Adopt {
    #[arg(required_unless_present = "all")]
    pub id: Option<ProvisionerId>,
    /// Adopt each provisioner of this pipeline that has no live revision
    #[arg(long, value_name = "PIPELINE", conflicts_with_all = ["id", "pipeline"])]
    pub all: Option<PipelineName>,
    /// The pipeline that declares it [default: its owner]
    #[arg(long, value_name = "NAME")]
    pub pipeline: Option<PipelineName>,
    /// Give one of that pipeline's variables its value
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Args)]
pub struct Runs {
    /// Only this pipeline's
    #[arg(long, value_name = "NAME")]
    pub pipeline: Option<PipelineName>,
    /// Only those with this status, such as awaiting_approval
    #[arg(long, value_parser = named::<Status>)]
    pub status: Option<Status>,
    /// Only those that plan or change this provisioner
    #[arg(long, value_name = "ID")]
    pub provisioner: Option<ProvisionerId>,
    /// Only those of this kind: apply, preview, drift_check, drift_remedy, rollback, destroy, adopt or state
    #[arg(long, value_parser = named::<RunKind>)]
    pub kind: Option<RunKind>,
    /// Only those whose starter's account or name has this in it
    #[arg(long, value_name = "PERSON")]
    pub by: Option<String>,
    #[command(flatten)]
    pub period: Period,
    /// Only those older than this run, for the next page
    #[arg(long, value_name = "RUN")]
    pub before: Option<RunId>,
    /// At most this many
    #[arg(long, default_value_t = 50)]
    pub limit: usize,
}

#[derive(Args)]
#[group(required = true)]
pub struct Find {
    /// Its source, or a part of that such as acme/vpc
    #[arg(long, value_name = "SOURCE[@RANGE]")]
    pub module: Option<String>,
    /// Such as aws, or 'hashicorp/aws@<6'
    #[arg(long, value_name = "NAME[@RANGE]")]
    pub provider: Option<String>,
    /// opentofu or terraform
    #[arg(long, value_name = "NAME[@RANGE]")]
    pub engine: Option<String>,
    /// A type of resource; * matches any text
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<String>,
    /// An object's whole id or ARN
    #[arg(long, value_name = "ID_OR_ARN", allow_hyphen_values = true)]
    pub id: Option<String>,
    /// Those whose engine has warned of something deprecated
    #[arg(long)]
    pub deprecated: bool,
}

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    pub period: Period,
    /// Only the entries of those whose account or name has this in it
    #[arg(long, value_name = "PERSON")]
    pub by: Option<String>,
    /// Only those about this provisioner, or about a run of it
    #[arg(long, value_name = "ID")]
    pub provisioner: Option<ProvisionerId>,
    /// Only those of this action, such as apply, approve, start or refused
    #[arg(long)]
    pub action: Option<String>,
    /// At most this many
    #[arg(long, default_value_t = 100)]
    pub limit: usize,
}

#[derive(Args)]
pub struct Decide {
    pub run: RunId,
    /// Keep this text with the decision
    #[arg(long)]
    pub comment: Option<String>,
    /// Which approval, when several wait: STEP or STAGE/STEP
    #[arg(long)]
    pub step: Option<String>,
    /// Fail unless this is the digest that waits. Without it, `approve` at a terminal shows the plan and asks.
    #[arg(long)]
    pub digest: Option<Digest>,
    /// Decide on every plan of the group that has this digest
    #[arg(long, value_name = "DIGEST", conflicts_with_all = ["step", "digest", "inputs"])]
    pub group: Option<Digest>,
    /// Give one of the approval's inputs its value
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = pair)]
    pub inputs: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Outputs {
    pub id: ProvisionerId,
    /// Only this one's value; a string is printed bare, unless with --json
    pub name: Option<String>,
    /// What this run published, rather than what stands now
    #[arg(long)]
    pub run: Option<RunId>,
    /// Include sensitive outputs
    #[arg(long)]
    pub sensitive: bool,
}

#[derive(Subcommand)]
pub enum State {
    /// Print the state file, secrets and all
    Pull {
        id: ProvisionerId,
        /// An earlier version, or a snapshot
        #[arg(long)]
        version: Option<String>,
    },
    /// List the addresses in the state
    List { id: ProvisionerId },
    /// Take objects out of the state and leave them standing, past its gate
    Rm {
        id: ProvisionerId,
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
        #[command(flatten)]
        options: SurgeryOptions,
    },
    /// Give an object another address, past its gate
    Mv {
        id: ProvisionerId,
        from: String,
        to: String,
        /// Move it to this provisioner's state, past that one's gate too
        #[arg(long, value_name = "ID")]
        into: Option<ProvisionerId>,
        #[command(flatten)]
        options: SurgeryOptions,
    },
    /// List the state's versions and snapshots, newest first
    Versions { id: ProvisionerId },
    /// Put a file in the place of the managed state, after showing what that would orphan
    Push {
        #[arg(required_unless_present = "all")]
        id: Option<ProvisionerId>,
        /// Register this pipeline file, and push the local state of each of its provisioners that has no state yet
        #[arg(long, value_name = "PIPELINE_FILE", conflicts_with_all = ["id", "workspace"])]
        all: Option<PathBuf>,
        /// The state file [default: standard input]
        file: Option<PathBuf>,
        /// The workspace, for a first state [default: the pipeline's]
        #[arg(long)]
        workspace: Option<Workspace>,
        #[command(flatten)]
        start: Start,
    },
    /// Let runs go on without a state that its backend refused, or after a move that did not end
    Dismiss { id: ProvisionerId },
    /// Put an earlier version back byte for byte, after showing what that would orphan
    Restore {
        id: ProvisionerId,
        /// As `state versions` lists it
        #[arg(long)]
        version: String,
        #[command(flatten)]
        start: Start,
    },
}

#[derive(Subcommand)]
pub enum Drift {
    /// Plan the live revision now, with no lock; exits with 4 if an apply would change something
    Check(OfProvisioner),
    /// List every provisioner's last result
    List,
    /// Show one provisioner's last result, with who changed what, and its waivers
    Show { id: ProvisionerId },
    /// Have a difference count as no drift, for a while
    Ignore {
        id: ProvisionerId,
        /// Such as aws_autoscaling_group.web.desired_capacity; * matches any text
        #[arg(value_name = "ADDRESS[.PATH]")]
        address: String,
        /// Such as 30d, and up to a year
        #[arg(long = "for", value_name = "TIME", value_parser = Span::of_any_length)]
        length: Span,
        /// Why
        #[arg(long)]
        comment: String,
    },
    /// End a `drift ignore` before its time
    Unignore {
        id: ProvisionerId,
        #[arg(value_name = "ADDRESS[.PATH]")]
        address: String,
    },
    /// Apply the live revision again, past its gate
    Revert(OfProvisioner),
    /// Write what has changed to the state, past its gate
    Accept(OfProvisioner),
}

#[derive(Args)]
pub struct OfProvisioner {
    pub id: ProvisionerId,
    #[command(flatten)]
    pub start: Start,
}

#[derive(Subcommand)]
pub enum Toolchain {
    /// Upload the pinned OpenTofu, OPA and git, for admins
    Push(Push),
    /// Build them into a new folder, from which any machine can push them. It needs Linux
    Pack { folder: PathBuf },
}

#[derive(Args)]
pub struct Push {
    /// A release package's `toolchain` folder, if this executable has been moved away from it
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    /// Add the providers of a filesystem mirror, packed or unpacked
    #[arg(long, value_name = "DIR")]
    pub mirror: Vec<PathBuf>,
    /// Add conda-forge's builds of the random, null and local providers
    #[arg(long)]
    pub demo_providers: bool,
}

#[derive(Subcommand)]
pub enum Secret {
    /// Store a secret from standard input
    Set { name: String },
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

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("expected NAME=VALUE")
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_name = text.trim_end_matches('.').split('.').all(|label| {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        (1..64).contains(&label.len()) && label.chars().all(is_allowed)
    });
    match text.parse::<IpAddr>() {
        Ok(address) => Ok(address.to_string()),
        Err(_) if is_name || text == "*" => Ok(text.trim_end_matches('.').to_lowercase()),
        Err(_) => Err("expected a host's whole name or its address, with no port, or `*`"),
    }
}

fn named<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

#[derive(Args)]
pub struct Restore {
    /// The old stack's table, or one restored from a backup of it
    #[arg(long, value_name = "NAME")]
    pub table: String,
    /// The old stack's bucket, or a copy of it
    #[arg(long, value_name = "NAME")]
    pub bucket: String,
}
