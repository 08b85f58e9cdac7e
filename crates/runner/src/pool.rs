//! A runner on the user's own host: asks the broker for its pool's next job, and does it in a process of its own.

use anyhow::Result;
use aws_config::SdkConfig;
use plangate_aws::Lambda;
use plangate_base::{Code, Failure};
use plangate_spec::protocol::{Launch, Poll, Reply};
use tokio::process::Command;

use crate::sandbox::orphans;

pub struct Member {
    lambda: Lambda,
    broker: String,
    poll: Poll,
}

/// Keeps users' code, which runs as the same user, from reading this process's environment and memory.
#[cfg(target_os = "linux")]
pub fn conceal() -> Result<()> {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

#[cfg(not(target_os = "linux"))]
pub fn conceal() -> Result<()> {
    anyhow::bail!("only Linux can hide a runner from its jobs")
}

impl Member {
    pub fn new(config: &SdkConfig, broker: String, poll: Poll) -> Result<Self> {
        conceal()?;
        orphans::adopt_orphans();
        Ok(Self {
            lambda: Lambda::new(config),
            broker,
            poll,
        })
    }

    /// An error is a [`Failure`] if asking again cannot help.
    pub async fn ask(&self) -> Result<Option<Launch>> {
        match self.lambda.ask(&self.broker, &self.poll).await? {
            Reply::Offer(launch) => Ok(launch),
            Reply::Incompatible(failure) => Err(failure.into()),
            _ => Err(Failure::new(
                Code::Forbidden,
                format!("there is no pool `{}` with this token", self.poll.pool),
                "check `pools` in the project file, and PLANGATE_POOL_TOKEN",
            )
            .into()),
        }
    }

    /// Runs a job's process out of reach of the terminal's signals. If it dies, its engine does not outlive it.
    pub async fn supervise(&self, mut job: Command) -> Result<()> {
        let ended = job.process_group(0).status().await;
        orphans::kill();
        Ok(ended.map(drop)?)
    }
}
