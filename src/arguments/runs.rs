//! The options of the commands that start, find, show and decide runs.

use std::path::PathBuf;

use clap::Args;
use plangate_api::RunKind;
use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, StageId};
use plangate_run::records::status::Status;
use plangate_spec::export::Export;

use super::{
    period::Period,
    values::{named, pair},
};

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
