//! The branches that pipelines follow, or are read from.

pub mod compare;
pub mod webhooks;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, Failure, PipelineName, Span, Time};
use plangate_pipeline::{
    branch::Branch, git_host::Repository, project::Project, source_scan::Headline,
};
use plangate_run::records::{
    outbox::{Message, MessageKind},
    scan::{Scan, ScanReason},
};
use serde::{Deserialize, Serialize};

/// How often a branch's host is asked for its head and its pull requests.
const POLL_EVERY: Span = Span::minutes(10);
/// How often a runner looks at a branch that has no host to ask, or that it could not read.
const SCAN_EVERY: Span = Span::minutes(55);
pub const MOST_PULL_REQUESTS: usize = 1000;
/// Of the pipelines that follow one branch.
pub const MOST_PIPELINES: usize = 1000;
/// The starter of a run for a push whose author is not known.
pub const POLL: &str = "plangate:poll";

/// A short digest of each open pull request's commit and of whether it is a draft, by its number.
pub type OpenPullRequests = BTreeMap<u64, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchState {
    /// The same for every way to write the repository's URL.
    pub name: String,
    pub repository: Repository,
    pub branch: String,
    pub pipelines: BTreeSet<PipelineName>,
    /// Those that read from the branch and stay at an earlier commit, since their files are invalid.
    pub invalid: BTreeSet<PipelineName>,
    /// Those that wait for others.
    pub waiting: BTreeSet<PipelineName>,
    /// Whether any previews pull requests.
    pub has_previews: bool,
    /// The commit that the provisioners were last compared with.
    pub head: Option<String>,
    /// Of `head`, if a runner has read it.
    pub headline: Option<Headline>,
    /// Whether a runner has ever read it. If none can, plangate has only its webhooks to go by.
    pub is_readable: bool,
    /// The last commit that was taken for a push, or else the first that was seen.
    pub pushed: Option<String>,
    /// When that push was taken, and whose it was.
    pub push: Option<(Time, String)>,
    /// When the last scan that has ended began.
    pub scanned_at: Option<Time>,
    /// A scan is writing what it has found, so no run may be decided on.
    pub is_changing: bool,
    pub scan_error: Option<Failure>,
    pub poll_error: Option<String>,
    /// `None` until the host has first been asked.
    pub pull_requests: Option<OpenPullRequests>,
}

impl BranchState {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub fn branch<'a>(&'a self, project: &'a Project) -> Branch<'a> {
        Branch {
            project,
            repository: &self.repository,
            name: &self.branch,
        }
    }

    pub fn scan(&self, reason: ScanReason) -> MessageKind {
        MessageKind::Scan(Scan {
            name: Some(self.name.clone()),
            repository: self.repository.clone(),
            branch: self.branch.clone(),
            reason,
        })
    }

    /// Who has pushed, if a scan that finds `head` is to take it for a push. A late or repeated webhook is none.
    pub fn pusher<'a>(&self, head: &str, reason: &'a ScanReason) -> Option<&'a str> {
        let has_moved = self.pushed.as_ref().is_some_and(|pushed| pushed != head);
        match reason {
            ScanReason::Webhook { by, .. } if has_moved || self.push.is_none() => Some(by),
            ScanReason::Poll { by, .. } | ScanReason::Sync { by } if has_moved => Some(by),
            _ => None,
        }
    }

    /// The scan that a poll calls for. `head` is what the host has said, with its author.
    pub fn scan_for_poll(
        &self,
        head: Option<(String, Option<String>)>,
        now: Time,
    ) -> Option<MessageKind> {
        let is_due = self.scanned_at.is_none_or(|at| at + SCAN_EVERY <= now);
        let is_unfinished =
            self.is_changing || self.scan_error.is_some() && (self.is_readable || is_due);
        let (commit, author) = head.unzip();
        let may_have_moved = match &commit {
            Some(_) => commit != self.pushed && self.pushed.is_some(),
            None => is_due,
        };
        let by = author.flatten().unwrap_or_else(|| POLL.to_owned());
        (may_have_moved || is_unfinished).then(|| self.scan(ScanReason::Poll { commit, by }))
    }

    /// Takes note of the pull requests that are open. Returns those that have been opened, changed or closed since.
    pub fn note_pull_requests(&mut self, open: OpenPullRequests) -> Vec<u64> {
        let Some(known) = self.pull_requests.replace(open.clone()) else {
            return Vec::new();
        };
        let numbers: BTreeSet<u64> = known.keys().chain(open.keys()).copied().collect();
        numbers
            .into_iter()
            .filter(|number| known.get(number) != open.get(number))
            .collect()
    }

    /// The next of the regular polls. Branches have theirs at different times.
    pub fn next_poll(&self, now: Time) -> Message {
        let offset = Span::seconds(u64::from(Digest::of(&self.name).0[0]) * 2);
        Message::in_next_slot(
            POLL_EVERY,
            offset,
            now,
            MessageKind::Poll(self.name.clone()),
        )
    }

    /// One webhook may be all that got through of a burst.
    pub fn poll_after_webhook(&self, now: Time) -> Message {
        let poll = MessageKind::Poll(self.name.clone());
        Message::in_next_slot(
            Span::minutes(1),
            Span::seconds(0),
            now + Span::seconds(10),
            poll,
        )
    }
}
