//! Work that follows from a change, or is due at a time. A chore is written in the same transaction as its
//! cause and is deleted when it is done, so it is done at least once, and its failure is no run's failure.

use plangate_base::{Digest, ProvisionerId, RunId, Span, Time};
use plangate_pipeline::git_host::{PullRequestKey, Push};
use serde::{Deserialize, Serialize};

use crate::{intent::Intent, notice::Notice, status::Status};

const MOST_TRIES: u32 = 14;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The same for every try.
    pub id: String,
    pub at: Time,
    pub tries: u32,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Status {
        run: RunId,
        status: Status,
        previous: Option<Status>,
        sequence: u32,
    },
    /// To the event bus, and then to each channel that wants it.
    Announce(Notice),
    Send {
        channel: String,
        notice: Notice,
    },
    /// With a `generation`, it is one of a schedule's series, which ends when the schedule changes.
    Check {
        provisioner: ProvisionerId,
        generation: Option<u32>,
        due: Time,
    },
    Start {
        intent: Intent,
        by: String,
    },
    /// Previews a pull request as it is now.
    Preview(PullRequestKey),
    /// Brings a pull request's comment and statuses up to date.
    Report(PullRequestKey),
    Push(Push),
}

/// The other side has asked to be left alone for this long.
#[derive(Debug, thiserror::Error)]
#[error("asked to wait {0}")]
pub struct Later(pub Span);

impl Message {
    /// `cause` is something that happens only once.
    pub fn new(cause: &str, at: Time, work: Work) -> Self {
        Self { id: Digest::of(format!("{cause}\n{work:?}")).hex()[..32].to_owned(), at, tries: 0, work }
    }

    /// Sorts by time, and before the `position` of any later moment.
    pub fn position(at: Time) -> String {
        format!("{:015}", at.0.as_millisecond())
    }

    /// The next try, for about four hours. A drift check is never given up, or its series would end.
    pub fn again(&self, asked: Option<Span>, now: Time) -> Option<Self> {
        let pause = Span::seconds(2 << self.tries.min(11))
            .min(Span::minutes(60))
            .max(asked.unwrap_or(Span::seconds(0)).min(Span::minutes(70)));
        (self.tries < MOST_TRIES || matches!(self.work, Work::Check { .. }))
            .then(|| Self { at: now + pause, ..self.clone() })
    }
}
