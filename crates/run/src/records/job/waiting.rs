//! A job that AWS has no room for waits. It does not fail, and it keeps all its launches.

use plangate_base::{Digest, Span, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Job, JobState};

const LONGEST_PAUSE: Span = Span::minutes(5);

/// What AWS lacks to start a runner.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    LambdaConcurrency,
    LambdaNetwork,
    BuildQuota,
    BuildHost,
}

impl Shortage {
    /// The shortage that Lambda's or CodeBuild's error of this name tells of, if it tells of one.
    pub fn behind(error: &str) -> Option<Self> {
        match error {
            "TooManyRequestsException" => Some(Self::LambdaConcurrency),
            // A function in a VPC loses its network interfaces after 14 idle days, and a call starts to bring them back.
            "ResourceNotReadyException"
            | "ResourceConflictException"
            | "ENINotReadyException"
            | "ENILimitReachedException"
            | "SubnetIPAddressLimitReachedException"
            | "EC2ThrottledException" => Some(Self::LambdaNetwork),
            "AccountLimitExceededException" => Some(Self::BuildQuota),
            "ThrottlingException" => Some(Self::BuildHost),
            _ => None,
        }
    }

    /// It follows "waits for".
    pub fn awaited(self) -> &'static str {
        match self {
            Self::LambdaConcurrency => {
                "room on Lambda, whose concurrency or sandboxes for tenants are all in use"
            }
            Self::LambdaNetwork => {
                "Lambda to make the runner's function active, with its network interfaces"
            }
            Self::BuildQuota => "room in the account's CodeBuild quota",
            Self::BuildHost => "CodeBuild to start the build",
        }
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::LambdaConcurrency => {
                "ask Service Quotas for more concurrent Lambda executions, or lower RunnerSlots"
            }
            Self::LambdaNetwork => {
                "check the function's state, and that its subnets have free addresses"
            }
            Self::BuildQuota => {
                "ask Service Quotas for concurrent builds of the stack's BuildSize, or set `runner` to lambda or a pool"
            }
            Self::BuildHost => {
                "read the builds of the stack's CodeBuild project, and keep BuildSlots within the quota"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub shortage: Shortage,
    pub since: Time,
}

impl Job {
    /// Takes back a launch token with which no runner was started. The pause before the next try grows with the wait.
    pub(crate) fn postpone(
        &mut self,
        launch_token: Digest,
        shortage: Shortage,
        shortest: Span,
        now: Time,
    ) {
        let JobState::Launched {
            launch_tokens,
            overdue,
        } = &mut self.state
        else {
            return;
        };
        let since = self.wait.as_ref().map_or(now, |wait| wait.since);
        launch_tokens.retain(|issued| *issued != launch_token);
        *overdue = now
            + Span::seconds(since.until(now).as_secs() / 4)
                .min(LONGEST_PAUSE)
                .max(shortest);
        self.wait = Some(Wait { shortage, since });
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.wait.as_ref().map(|wait| wait.shortage)
    }

    /// Whether a runner was started before the latest launch token's, and has not claimed the job.
    pub fn is_relaunch(&self) -> bool {
        matches!(&self.state, JobState::Launched { launch_tokens, .. } if launch_tokens.len() > 1)
    }
}
