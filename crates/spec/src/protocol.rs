//! The runner protocol: a launch, then claim, heartbeat and finish.

use plangate_base::{
    Code, Digest, Failure, Secret, StepKey, Time,
    sealed::{DataKey, Sealed},
};
use plangate_expression::Secrets;
use plangate_plan::{changes::Progress, resource_outcomes::Operation};
use serde::{Deserialize, Serialize};

use crate::{
    credentials::{Credentials, Sessions},
    job::{Intervals, Purpose},
    network::Network,
    report::JobReport,
    source_scan::ScanRequest,
};

/// The version of the protocol that a runner speaks. A pool's hosts are upgraded apart from the deployment.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Protocol(u32);

impl Protocol {
    /// Raise it with any change to a call or to a job's spec, since a runner passes over the keys that it does not know.
    pub const CURRENT: Self = Self(5);

    /// Whether it is the deployment's own.
    pub fn check(self) -> Result<(), Failure> {
        if self == Self::CURRENT {
            return Ok(());
        }
        let hint = if self < Self::CURRENT {
            "upgrade plangate on this host"
        } else {
            "upgrade the deployment first, or install its release of plangate here"
        };
        let message = format!(
            "the runner speaks protocol {}, and the deployment {}",
            self.0,
            Self::CURRENT.0
        );
        Err(Failure::new(Code::InvalidRequest, message, hint))
    }
}

/// The event that starts a runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub step: StepKey,
    #[serde(rename = "ticket")]
    pub launch_token: Secret,
}

/// Who calls the broker. A launch can be delivered twice, so each runner adds a secret of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub launch: Launch,
    pub runner: Secret,
}

impl Launch {
    pub fn digest(&self) -> Digest {
        Digest::of(self.launch_token.expose())
    }
}

impl Caller {
    pub fn digest(&self) -> Digest {
        Digest::of(format!("{}:{}", self.launch.digest(), self.runner.expose()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub caller: Caller,
    pub request: Request,
}

/// A pool's runner asks for work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Poll {
    pub pool: String,
    pub token: Secret,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// `deadline` is when the platform kills the runner.
    Claim {
        deadline: Time,
        protocol: Protocol,
        /// A build's own credentials. Its launch token can be read, so it must also show that it is the build.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        identity: Option<Credentials>,
    },
    Heartbeat {
        renew_credentials: bool,
    },
    Finish(Box<JobReport>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Assignment(Box<Assignment>),
    /// Even a runner that must stop needs credentials, to save state.
    Beat {
        stop: bool,
        sessions: Option<Box<Sessions>>,
    },
    Recorded,
    /// What a pool has waiting, if anything.
    Offer(Option<Launch>),
    /// Those of the roles asked about that the broker may not assume.
    Untrusting(Vec<String>),
    /// The runner's protocol is not one that the deployment speaks.
    Incompatible(Failure),
    Refused,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub purpose: Purpose,
    pub bucket: String,
    pub job_spec: Sealed<DataKey>,
    pub input: Option<Sealed<DataKey>>,
    pub key: DataKey,
    pub secrets: Secrets,
    pub sessions: Sessions,
    pub network: Network,
    /// How many jobs of the same step came before it.
    pub round: u32,
    pub provider_downloads: bool,
    pub intervals: Intervals,
    /// When the step's timeout runs out.
    pub deadline: Time,
    /// When CodeBuild ends the runner's build, if it is in one.
    pub build_ends: Option<Time>,
}

/// A numbered piece of a job's log, already redacted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub text: String,
    pub progress: Vec<Progress>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operation>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum RunnerEvent {
    Launch(Launch),
    /// Its caller waits for the answer.
    SourceScan {
        #[serde(rename = "survey")]
        source_scan: Box<ScanRequest>,
    },
    /// Does nothing. Its caller only wants to see whether Lambda has room for it.
    Ping {
        ping: bool,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_of_another_protocol_is_told_which_side_to_upgrade() {
        let hint = |version| Protocol(version).check().unwrap_err().hint;
        assert_eq!(Protocol::CURRENT.check(), Ok(()));
        assert!(hint(Protocol::CURRENT.0 - 1).contains("on this host"));
        assert!(hint(Protocol::CURRENT.0 + 1).contains("the deployment"));
    }
}
