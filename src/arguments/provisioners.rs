//! The options of the commands on provisioners: their outputs, state and drift.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use plangate_base::{PipelineName, ProvisionerId, RunId, Span, Workspace};

use super::{runs::Start, values::pair};

#[derive(Args)]
pub struct OfProvisioner {
    pub id: ProvisionerId,
    #[command(flatten)]
    pub start: Start,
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
