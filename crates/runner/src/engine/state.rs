use std::path::Path;

use anyhow::Result;
use plangate_base::{Code, Span, Time};

use super::{Ending, Engine, stream::Transcript};
use crate::sandbox::process::OnStop;

pub const ERRORED_STATE: &str = "errored.tfstate";
pub(super) const LOCK_ERROR: &str = "Error acquiring the state lock";
const HINT: &str = "check the backend's settings, and the credentials that reach it";

pub struct StateLock {
    pub id: String,
    pub who: String,
    pub operation: String,
    pub created: Time,
}

impl StateLock {
    /// The engine describes a lock nowhere but in the text of this error.
    fn parse(error: &str) -> Option<Self> {
        let info = error.rsplit_once("Lock Info:")?.1;
        let field = |name: &str| {
            info.lines()
                .find_map(|line| line.trim().strip_prefix(name))
                .map(|value| value.trim().to_owned())
        };
        let created = field("Created:")?;
        let [day, time, offset, ..] = created.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            id: field("ID:")?,
            who: field("Who:")?,
            operation: field("Operation:")?,
            created: Time(format!("{day}T{time}{offset}").parse().ok()?),
        })
    }
}

impl Engine {
    pub async fn pull_state(&self) -> Result<Vec<u8>> {
        self.capture(
            self.command_with_variables(&["state", "pull", "-no-color"]),
            OnStop::Finish,
            Code::InitFailed,
            HINT,
        )
        .await
    }

    /// The engine refuses the file if the backend's state has moved past it.
    pub async fn push_errored_state(&self) -> Result<Ending> {
        let mut command = self.command_with_variables(&["state", "push", "-no-color"]);
        command.arg(ERRORED_STATE);
        self.run(command, OnStop::Finish, None, Transcript::live(&self.log))
            .await
    }

    /// Puts the state that a surgery has planned in the place of the backend's.
    pub async fn push_planned_state(&self, lock_timeout: Span) -> Result<Ending> {
        let mut command = self.command_with_variables(&["state", "push", "-no-color"]);
        command
            .arg(format!(
                "-lock-timeout={}s",
                lock_timeout.duration().as_secs()
            ))
            .arg(self.plan_file());
        self.run(command, OnStop::Finish, None, Transcript::live(&self.log))
            .await
    }

    /// Runs `state` with these arguments on the plain files in `folder`, far from any backend.
    pub async fn edit_state(&self, folder: &Path, arguments: &[&str]) -> Result<()> {
        let mut command = self.command(&[&["state"], arguments, &["-no-color"]].concat());
        command
            .current_dir(folder)
            .env_remove("TF_WORKSPACE")
            .env_remove("TF_ENCRYPTION");
        let hint = "`plangate state list` has the addresses";
        self.capture(command, OnStop::Interrupt, Code::InvalidState, hint)
            .await
            .map(drop)
    }

    /// Finds who holds the backend's lock by trying to take it, for a command that changes nothing.
    pub async fn state_lock(&self) -> Result<Option<StateLock>> {
        let mut command = self.command_with_variables(&["untaint", "-no-color", "-allow-missing"]);
        command.arg("terraform_data.plangate_lock_probe");
        let ending = self
            .run(
                command,
                OnStop::Finish,
                None,
                Transcript::withheld(&self.log),
            )
            .await?;
        Ok(StateLock::parse(&ending.transcript.errors()))
    }

    pub async fn force_unlock(&self, lock: &StateLock) -> Result<()> {
        let mut command = self.command_with_variables(&["force-unlock", "-no-color", "-force"]);
        command.args(["--", &lock.id]);
        self.capture(command, OnStop::Finish, Code::StateLocked, HINT)
            .await
            .map(drop)
    }
}
