//! The command line.

mod deployment;
mod files;
mod local;
mod migrate;
mod period;
mod provisioners;
mod runs;
mod values;

pub use self::{deployment::*, files::*, local::*, migrate::*, provisioners::*, runs::*};

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use plangate_base::{PipelineName, ProvisionerId, RunId};

/// Plan, approve and apply OpenTofu or Terraform in your own AWS account.
#[derive(Parser)]
#[command(
    name = "plangate",
    version,
    after_help = "\
Exit status: 0 succeeded, 1 failed or refused, 2 wrong usage or an invalid file, 3 awaiting approval, 4 drift or changes found."
)]
pub struct Arguments {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// The stack's name. Without it, the API is at PLANGATE_URL, or else that of the stack `plangate`
    #[arg(long, global = true, value_name = "NAME")]
    pub stack: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start the local stack and take an example through plan, approval, apply and outputs
    Demo {
        /// Approve without asking
        #[arg(long)]
        yes: bool,
    },
    /// Manage the local stack, which runs on this machine with no AWS account
    #[command(subcommand)]
    Local(Local),
    /// Write pipeline.yaml for the root modules in a folder
    Init(Init),
    /// Check pipeline files, ours or Harness's, and project files, with no network
    Validate {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a Harness pipeline in plangate's own form
    Convert { file: PathBuf },
    /// Move in from another service
    #[command(subcommand)]
    Migrate(Migrate),
    /// Try policies on a plan, with no network
    #[command(subcommand)]
    Policy(Policy),
    /// Manage the programs that runners use
    #[command(subcommand)]
    Toolchain(Toolchain),
    /// Run a pool's jobs on this host, one at a time, with the token in PLANGATE_POOL_TOKEN
    Runner(Runner),
    #[command(hide = true)]
    Job(Job),
    /// Serve the review page on 127.0.0.1
    Ui {
        /// The port [default: any that is free]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Check a deployment, and say how to mend each fault; for admins
    Doctor,
    /// Prove a deployment with real runs that create nothing, and clean up after them; for admins
    Selftest {
        /// Leave out the run in CodeBuild, for an account that does not use it
        #[arg(long)]
        no_codebuild: bool,
    },
    /// Fill the new stack that --stack names from another's table and bucket; for admins of the AWS account
    Restore(Restore),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of a file, for editors
    Schema {
        /// `pipeline` or `project`
        #[arg(value_enum, default_value = "pipeline")]
        kind: FileKind,
    },
    /// Print every command and option as Markdown
    Reference,
    /// Print the API's OpenAPI document
    Openapi,
    #[command(flatten)]
    Remote(Remote),
}

/// The commands that call the API.
#[derive(Subcommand)]
pub enum Remote {
    /// Register a pipeline file, and upload its local sources
    Register { file: PathBuf },
    /// Remove a pipeline and free its identifiers; state is kept
    Unregister { name: PipelineName },
    /// List the registered pipelines
    Pipelines,
    /// Print a registered pipeline, with who changed it, when, and from which commit
    Pipeline {
        name: PipelineName,
        /// An earlier version
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Look now at every branch that pipelines follow or are read from; what is owed then follows
    Sync {
        /// Only this one: its name under `repositories`, or its path such as acme/infra
        repository: Option<String>,
    },
    /// Plan this working tree, uncommitted edits included, and register nothing
    Preview(Preview),
    /// Start a run and follow it
    Run(Run),
    /// Wait until a run has ended or awaits approval
    Wait {
        run: RunId,
        /// Wait through approvals too
        #[arg(long)]
        until_done: bool,
        /// Print every step, log and plan
        #[arg(long)]
        verbose: bool,
    },
    /// Show a run's steps, plans and approvals
    Show(Show),
    /// Print a run's logs
    Logs {
        run: RunId,
        /// Only this step: STEP or STAGE/STEP
        #[arg(long)]
        step: Option<String>,
    },
    /// List runs, newest first
    Runs(Runs),
    /// Show each provisioner's health and what waits for you; exit 1 if any is unwell
    Status {
        /// Only this pipeline's
        #[arg(long, value_name = "NAME")]
        pipeline: Option<PipelineName>,
    },
    /// List the locks that are held, with their queues
    Locks,
    /// Approve what a run waits on
    Approve(Decide),
    /// Reject what a run waits on
    Reject(Decide),
    /// Stop a run; an apply in progress is interrupted and saves its state
    Cancel {
        run: RunId,
        /// Keep this text with the run
        #[arg(long)]
        comment: Option<String>,
    },
    /// Start a new run of what an ended run was asked to do, with a new plan
    Retry {
        run: RunId,
        #[command(flatten)]
        start: Start,
    },
    /// Plan an earlier revision against today's state, and apply it
    Rollback {
        #[arg(required_unless_present = "run")]
        id: Option<ProvisionerId>,
        /// Undo all that this run has applied, the last first
        #[arg(long, conflicts_with_all = ["id", "to"])]
        run: Option<RunId>,
        /// The revision's number [default: the one before the last change]
        #[arg(long, value_name = "REVISION")]
        to: Option<u32>,
        #[command(flatten)]
        start: Start,
    },
    /// Destroy all that one or more provisioners hold, the readers first
    Destroy {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ProvisionerId>,
        #[command(flatten)]
        start: Start,
    },
    /// Record a first revision for existing state, from a plan with no changes
    Adopt(Adopt),
    /// Bring an object that exists into a provisioner's state, past its gate
    Import {
        id: ProvisionerId,
        /// Of a resource in its configuration
        address: String,
        #[arg(allow_hyphen_values = true)]
        object_id: String,
        #[command(flatten)]
        options: SurgeryOptions,
    },
    /// Give a provisioner's state, revisions and outputs to another identifier, past both gates
    Rename {
        id: ProvisionerId,
        new_id: ProvisionerId,
        #[command(flatten)]
        start: Start,
    },
    /// Let go of a provisioner's state, revisions and outputs, past its gate; nothing is destroyed
    Forget {
        id: ProvisionerId,
        #[command(flatten)]
        start: Start,
    },
    /// Keep every run from changing a provisioner; previews and drift checks go on
    Hold {
        id: ProvisionerId,
        /// Why; whoever is refused is shown it
        #[arg(long)]
        comment: String,
    },
    /// End a hold, and let pushes change again what was rolled back
    Release { id: ProvisionerId },
    /// Put off the expiry of a provisioner that has `expires_after`
    Extend {
        id: ProvisionerId,
        /// Such as 2d [default: its `expires_after`]
        #[arg(long, value_name = "TIME")]
        by: Option<String>,
    },
    /// List a provisioner's revisions, newest first
    Revisions { id: ProvisionerId },
    /// List the applies that changed a provisioner or one of its resources, with who started and approved each
    History {
        id: ProvisionerId,
        /// A resource, a module, or ADDRESS.PATH for one attribute; * matches any text
        address: Option<String>,
        /// At most this many
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// List the provisioners that have a module, a provider, an engine, a type or an object live
    Find(Find),
    /// Break a provisioner's lock by cancelling its holder, for admins
    Unlock {
        id: ProvisionerId,
        /// Keep this text with the run
        #[arg(long)]
        comment: Option<String>,
    },
    /// Print a provisioner's outputs as a JSON object, or one of them
    Outputs(Outputs),
    /// Work with a provisioner's state
    #[command(subcommand)]
    State(State),
    /// Find and mend what has changed outside
    #[command(subcommand)]
    Drift(Drift),
    /// Put a project file in force, for admins
    Configure { file: PathBuf },
    /// Manage the secrets that pipelines refer to
    #[command(subcommand)]
    Secret(Secret),
    /// List who started, decided, applied, changed and read what, newest first, for admins and auditors
    Audit(Audit),
}

impl Remote {
    /// The run that it names, if any.
    pub fn run_mut(&mut self) -> Option<&mut RunId> {
        match self {
            Self::Wait { run, .. }
            | Self::Logs { run, .. }
            | Self::Cancel { run, .. }
            | Self::Retry { run, .. }
            | Self::Show(Show { run, .. })
            | Self::Approve(Decide { run, .. })
            | Self::Reject(Decide { run, .. }) => Some(run),
            Self::Rollback { run, .. } => run.as_mut(),
            Self::Outputs(options) => options.run.as_mut(),
            _ => None,
        }
    }
}
