//! One run of Terragrunt, in which the runner plays the engine's part.
//!
//! Terragrunt is given a script for its engine. The script leaves its folder, arguments and environment in a file, and
//! waits for an answer. So Terragrunt prepares the folder and runs its hooks, and the runner drives the engine as it
//! does for any root module.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use plangate_base::utf8;
use plangate_spec::terragrunt::{CACHE, NAME};
use tokio::task::JoinSet;

use crate::{
    sandbox::{
        Environment,
        process::{Exit, OnStop},
    },
    session::job::Job,
};

const SCRIPT: &str = r#"#!/bin/bash
case $1 in -version | version) exec "$PLANGATE_ENGINE" "$@" ;; esac
call="${0%/*}/$$"
mkfifo "$call.answer" || exit
{ printf '%s\0' "$(pwd -P)" $# "$@"; env -0; } >"$call.part" && mv "$call.part" "$call.call"
read -r answer <"$call.answer"
rm "$call.answer"
case $answer in
  engine) exec "$PLANGATE_ENGINE" "$@" ;;
  keep) "$PLANGATE_ENGINE" "$@" >"$call.output" && exec cat "$call.output" ;;
  print) exec cat "$call.output" ;;
  *) exit "$answer" ;;
esac
"#;

const SETTINGS: [(&str, &str); 8] = [
    ("TG_NON_INTERACTIVE", "true"),
    ("TG_NO_COLOR", "true"),
    ("TG_NO_TIPS", "true"),
    ("TG_LOG_FORMAT", "bare"),
    // The runner has a cache of its own, and an apply is never repeated.
    ("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true"),
    ("TG_NO_AUTO_RETRY", "true"),
    ("TG_NO_STACK_GENERATE", "true"),
    // It must ask the engine, so that the runner sees which dependencies have no outputs.
    ("TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "false"),
];

/// Of what Terragrunt prints, for the error.
const KEPT_LINES: usize = 20;

/// What Terragrunt asks of the engine.
pub struct Call {
    pub folder: PathBuf,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The file that told of it.
    file: PathBuf,
}

pub enum ShimReply {
    Exit(u8),
    Print(String),
    /// The real engine is to do it.
    Engine,
    /// The same, and what it prints is kept in the call's [`Call::output`].
    EngineIntoFile,
}

pub enum Next {
    Call(Call),
    /// With the last lines that it printed.
    Ended(Exit, String),
}

/// Terragrunt is killed when this is dropped.
pub struct Session {
    process: JoinSet<Result<(Exit, String)>>,
    calls: PathBuf,
    /// A pipe loses what it holds if it is closed before its reader comes.
    answers: Vec<File>,
}

impl Call {
    pub fn command(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    /// The folder of the unit that it is for.
    pub fn unit(&self) -> &Path {
        let caches = self
            .folder
            .ancestors()
            .filter(|above| above.ends_with(CACHE));
        caches.last().and_then(Path::parent).unwrap_or(&self.folder)
    }

    pub fn output(&self) -> PathBuf {
        self.file.with_extension("output")
    }

    fn read(file: PathBuf) -> Result<Self> {
        let bytes = fs::read(&file)?;
        fs::remove_file(&file)?;
        let text = utf8::decode("what Terragrunt passes to the engine", &bytes)?;
        let mut fields = text.split('\0');
        let folder = fields.next().unwrap_or_default().into();
        let count = fields.next().unwrap_or_default().parse()?;
        let arguments = fields.by_ref().take(count).map(str::to_owned).collect();
        let entries = fields.filter_map(|entry| entry.split_once('='));
        let environment = entries
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Ok(Self {
            folder,
            arguments,
            environment,
            file,
        })
    }
}

impl Session {
    /// Runs Terragrunt in `unit`. `calls` is a folder for the session's own use.
    pub fn start(
        job: &Job,
        mut environment: Environment,
        engine: &Path,
        unit: &Path,
        arguments: &[&str],
        calls: PathBuf,
    ) -> Result<Self> {
        _ = fs::remove_dir_all(&calls);
        fs::create_dir(&calls)?;
        let script = calls.join(engine.file_name().context("the engine has no name")?);
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(&script, Permissions::from_mode(0o700))?;
        SETTINGS
            .iter()
            .for_each(|(name, value)| environment.set(name, value));
        environment.set("TG_TF_PATH", script.display());
        environment.set("PLANGATE_ENGINE", engine.display());
        let mut terragrunt = environment.command(Path::new(NAME), unit);
        terragrunt.args(arguments);

        let (supervisor, log) = (job.supervisor.clone(), job.log.clone());
        let mut process = JoinSet::new();
        process.spawn(async move {
            let mut last = VecDeque::new();
            let mut read = |line: &str| {
                log.line(line);
                if !line.trim().is_empty() && !line.starts_with("INFO") {
                    last.push_back(line.trim_end().to_owned());
                }
                last.drain(..last.len().saturating_sub(KEPT_LINES));
            };
            let exit = supervisor
                .run(terragrunt, OnStop::Terminate, None, &mut read)
                .await?;
            Ok((exit, Vec::from(last).join("\n")))
        });
        Ok(Self {
            process,
            calls,
            answers: Vec::new(),
        })
    }

    pub async fn next(&mut self) -> Result<Next> {
        loop {
            let mut files = fs::read_dir(&self.calls)?
                .flatten()
                .map(|entry| entry.path());
            if let Some(file) =
                files.find(|file| file.extension().is_some_and(|ending| ending == "call"))
            {
                return Call::read(file).map(Next::Call);
            }
            if let Ok(ended) =
                tokio::time::timeout(Duration::from_millis(20), self.process.join_next()).await
            {
                let (exit, said) = ended.context("Terragrunt has ended already")???;
                return Ok(Next::Ended(exit, said));
            }
        }
    }

    pub fn answer(&mut self, call: &Call, answer: ShimReply) -> Result<()> {
        let word = match answer {
            ShimReply::Exit(status) => status.to_string(),
            ShimReply::Engine => "engine".to_owned(),
            ShimReply::EngineIntoFile => "keep".to_owned(),
            ShimReply::Print(text) => {
                fs::write(call.output(), text)?;
                "print".to_owned()
            }
        };
        // Opened for reading too, it does not wait for a script that has been killed.
        let mut pipe = File::options()
            .read(true)
            .write(true)
            .open(call.file.with_extension("answer"))?;
        writeln!(pipe, "{word}")?;
        self.answers.push(pipe);
        Ok(())
    }
}
