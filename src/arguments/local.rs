//! The options of `local`.

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, Subcommand};

use super::values::pair;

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
