//! Drives the Python launcher of the local stack, which this executable carries.

mod home;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use plangate_base::{Code, Failure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::arguments::Up;

pub use self::home::Home;

pub const NOTHING_IS_REAL: &str =
    "This is the local stack: AWS is an emulator, and no real account is touched";

/// What a shell needs to reach the local stack.
pub type Exports = BTreeMap<String, String>;

pub struct Launcher {
    home: Home,
    python: PathBuf,
    folder: PathBuf,
}

/// The toolchain's recipe, built.
#[derive(Deserialize)]
pub struct Built {
    pub opentofu: String,
    pub folder: PathBuf,
}

/// A stack that is up.
#[derive(Deserialize)]
pub struct Started {
    /// The admin's.
    pub exports: Exports,
    /// Each way in which this machine keeps it from being as strict as AWS.
    pub off: Vec<String>,
    /// Those that plans and applies may reach, besides this machine.
    pub allowed_hosts: Vec<String>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
    hint: String,
}

impl Launcher {
    pub fn install(home: Home) -> Result<Self> {
        let folder = home.unpack_launcher()?;
        Ok(Self {
            python: home.python(&folder)?,
            folder,
            home,
        })
    }

    fn ask<T: DeserializeOwned>(&self, arguments: Vec<OsString>) -> Result<T> {
        let mut command = Command::new(&self.python);
        command
            .args(["-E", "-m", "local"])
            .arg(self.home.path())
            .args(arguments)
            .current_dir(self.folder.join("infra"));
        // Whatever the user has set up for their real AWS account stays out of it.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_"))
        {
            command.env_remove(name);
        }
        command.envs([
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        let output = command
            .stdin(Stdio::null())
            .stderr(Stdio::inherit())
            .output()
            .context("starting the launcher")?;
        if output.status.success() {
            return Ok(serde_json::from_slice(&output.stdout)?);
        }
        let Refusal { message, hint } = serde_json::from_slice(&output.stdout).unwrap_or(Refusal {
            message: "the launcher failed".to_owned(),
            hint: "start afresh with `plangate local down --wipe`".to_owned(),
        });
        Err(Failure::new(Code::Internal, message, hint).into())
    }

    /// Starts the emulator and deploys this executable, as far as either is needed.
    pub fn up(&self, options: &Up) -> Result<Started> {
        let mut arguments: Vec<OsString> = vec![
            "up".into(),
            "--executable".into(),
            std::env::current_exe()?.into(),
        ];
        arguments.extend(options.port.map(|port| format!("--port={port}").into()));
        arguments.extend(
            options
                .parameter
                .iter()
                .map(|(name, value)| format!("--parameter={name}={value}").into()),
        );
        arguments.extend(
            options
                .account
                .iter()
                .map(|kind| format!("--account={kind}").into()),
        );
        for host in &options.allow_host {
            arguments.push(format!("--allow-host={host}").into());
        }
        arguments.extend(options.for_demo.then(|| "--for-demo".into()));
        for folder in &options.share {
            let whole = folder
                .canonicalize()
                .with_context(|| format!("--share {}", folder.display()))?;
            arguments.extend(["--share".into(), whole.into()]);
        }
        self.ask(arguments)
    }

    /// Returns whether it was running.
    pub fn down(&self, wipe: bool) -> Result<bool> {
        self.ask(
            ["down"]
                .into_iter()
                .chain(wipe.then_some("--wipe"))
                .map(OsString::from)
                .collect(),
        )
    }

    pub fn exports(&self, user: &str) -> Result<Exports> {
        self.ask(vec!["env".into(), "--".into(), user.into()])
    }

    /// The folder that holds `bin/opa`. It is fetched the first time.
    pub fn opa(&self) -> Result<PathBuf> {
        self.program("opa")
    }

    /// A folder that holds `bin/NAME`, in the version of the toolchain's recipe.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        self.ask(vec!["program".into(), name.into()])
    }

    pub fn toolchain(&self) -> Result<Built> {
        self.ask(vec!["toolchain".into()])
    }
}
