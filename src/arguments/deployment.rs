//! The options of the commands that set up a deployment, and of its runners.

use std::path::PathBuf;

use clap::{Args, Subcommand};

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

#[derive(Args)]
pub struct Restore {
    /// The old stack's table, or one restored from a backup of it
    #[arg(long, value_name = "NAME")]
    pub table: String,
    /// The old stack's bucket, or a copy of it
    #[arg(long, value_name = "NAME")]
    pub bucket: String,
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
