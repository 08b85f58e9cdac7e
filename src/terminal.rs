//! Data goes to standard output; progress and errors go to standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use console::style;
use plangate_api::{ErrorBody, RunLine};
use plangate_base::{
    Code, Failure,
    utf8::NotUtf8,
    visible::{between_colours, is_control, visible, without_colours},
};
use plangate_run::records::{drift::DriftStatus, status::Status};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Succeeded = 0,
    Failed = 1,
    Invalid = 2,
    AwaitingApproval = 3,
    /// Drift, or the changes of a preview.
    Differs = 4,
    Detached = 130,
}

impl From<&RunLine> for Exit {
    fn from(run: &RunLine) -> Self {
        match (run.drift, run.status) {
            (Some(DriftStatus::Drifted), _) => Self::Differs,
            (Some(DriftStatus::Clean), _) | (None, Status::Succeeded) => Self::Succeeded,
            (None, Status::AwaitingApproval) => Self::AwaitingApproval,
            _ => Self::Failed,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Terminal {
    pub json: bool,
}

/// For what is about to be printed, in which the colours are the command's own. Others' text has been through [`visible`].
fn printable(text: &str) -> String {
    let pieces = between_colours(text).into_iter();
    pieces
        .map(|(piece, colour)| visible(piece) + colour)
        .collect()
}

/// A log as it is shown.
pub fn log_text(text: &str) -> String {
    visible(&without_colours(text))
}

pub fn progress(text: impl AsRef<str>) {
    _ = writeln!(
        io::stderr(),
        "{}",
        printable(text.as_ref().trim_end_matches('\n'))
    );
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn confirm(question: &str) -> Result<bool> {
    write!(
        io::stderr(),
        "{question}\nType yes to approve, or just Enter to decide later: "
    )?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["yes", "y"].contains(&answer.trim().to_lowercase().as_str()))
}

pub fn write(bytes: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(bytes.as_ref()) {
        // Whoever reads has had enough, as `head` does.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn write_json(value: &impl Serialize) -> Result<()> {
    let mut json = String::new();
    // JSON itself escapes only some of them. Escaping the rest changes no value.
    for character in serde_json::to_string_pretty(value)?.chars() {
        match is_control(character) {
            true => json += &format!("\\u{:04x}", u32::from(character)),
            false => json.push(character),
        }
    }
    write(json + "\n")
}

pub fn as_failure(error: anyhow::Error) -> Failure {
    if let Some(error) = error.chain().find_map(NotUtf8::within) {
        return error.failure(Code::InvalidRequest);
    }
    let unexplained = |error| {
        Failure::new(
            Code::Internal,
            format!("{error:#}"),
            "mend the cause, and try again",
        )
    };
    error.downcast().unwrap_or_else(unexplained)
}

pub fn explain(failure: &Failure) {
    progress(format!(
        "{} {}",
        style("error:").for_stderr().red().bold(),
        visible(failure.message.trim_start_matches("Error: "))
    ));
    progress(format!(
        "{} {}",
        style("hint:").for_stderr().cyan().bold(),
        visible(&failure.hint)
    ));
}

impl Terminal {
    /// Prints `value` with `--json`, and otherwise what `text` makes of it.
    pub fn print<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<Exit> {
        if self.json {
            write_json(value)?;
        } else {
            write(
                printable(&text(value))
                    .lines()
                    .map(|line| format!("{line}\n"))
                    .collect::<String>(),
            )?;
        }
        Ok(Exit::Succeeded)
    }

    pub fn fail(self, error: anyhow::Error) -> Exit {
        let error = as_failure(error);
        explain(&error);
        let invalid = [
            Code::InvalidPipeline,
            Code::InvalidRequest,
            Code::InvalidVariable,
            Code::InvalidState,
            Code::InvalidProject,
        ]
        .contains(&error.code);
        if self.json {
            _ = write_json(&ErrorBody { error });
        }
        if invalid { Exit::Invalid } else { Exit::Failed }
    }
}
