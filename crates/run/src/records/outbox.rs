//! Whatever goes outward, or is due at a time. A message is written in the same commit as its cause and is deleted when
//! it is delivered, so it is delivered at least once, and its failure is no run's failure.

use std::collections::BTreeSet;

use plangate_base::{
    Digest, PipelineName, ProvisionerId, RunId, Span, Time, sealed::Sealed, text::shorten,
};
use plangate_pipeline::{
    comment_command::CommentCommand,
    git_host::{PullRequestKey, Push, QueuedMerge},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    audit::AuditEntry, decision::GroupDecision, drift::DriftNews, intent::Intent, notice::Notice,
    scan::Scan, status::Status,
};

const MOST_TRIES: u32 = 14;
/// The dispatcher's timeout. One that has died leaves its messages for this long.
pub const LIFE: Span = Span::minutes(5);
/// The error of a try that never ended.
const CUT_OFF: &str = "its dispatcher died or ran out of time";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The same for every try.
    pub id: String,
    pub at: Time,
    pub tries: u32,
    #[serde(rename = "work")]
    pub kind: MessageKind,
    /// Why the last try failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Someone is trying it. If it is due all the same, that try was cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_taken: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Status {
        run: RunId,
        status: Status,
        previous: Option<Status>,
        sequence: u32,
    },
    /// One event for the bus.
    Event {
        run: Option<RunId>,
        kind: String,
        detail: Value,
    },
    /// A provisioner's outputs, to Parameter Store and then to the bus. Each of the two gets them in the order of `sequence`.
    Outputs {
        provisioner: ProvisionerId,
        sequence: u32,
        pipeline: PipelineName,
        outputs: Sealed,
    },
    /// To the event bus, and to each channel that wants it.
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
    /// Files a provisioner's new result under its cause.
    DriftNews(Box<DriftNews>),
    /// Tells people what there is to tell of a cause of drift, once the checks that may find it too have ended.
    AnnounceDrift(Digest),
    /// `at` is the provisioner's time of expiry. If that has changed, the message is void.
    WarnOfExpiry {
        provisioner: ProvisionerId,
        at: Time,
    },
    /// The same, for the destroy. `told` is the last obstacle that people have heard of.
    Expire {
        provisioner: ProvisionerId,
        at: Time,
        told: Option<Digest>,
    },
    Start {
        intent: Intent,
        by: String,
    },
    /// Does what a pull request calls for as it is now: a preview, or the end of its holds.
    Preview(PullRequestKey),
    PreviewQueued(QueuedMerge),
    Command(CommentCommand),
    /// Answers a command, in a comment of its own.
    Reply {
        pull_request: PullRequestKey,
        text: String,
    },
    /// Has a pull request's comment and statuses follow a run that applies or undoes it.
    Follow {
        pull_request: PullRequestKey,
        run: RunId,
    },
    /// Brings a pull request's comment and statuses up to date.
    Report(PullRequestKey),
    /// Has a pull request say why its merge has not reached these provisioners, or that it now has.
    HeldBack {
        pull_request: PullRequestKey,
        provisioners: BTreeSet<ProvisionerId>,
    },
    Push(Push),
    /// Only earlier releases have written it. It is taken for a push.
    PushLater {
        push: Push,
        provisioners: BTreeSet<ProvisionerId>,
    },
    Scan(Scan),
    /// Asks the host of the branch that has this name for its head and its pull requests.
    Poll(String),
    /// Has the branches scanned that a pipeline follows. With `None`, it takes up all that a new project file may have changed.
    FollowBranches(Option<PipelineName>),
    /// Starts and stops a pipeline's runs, so that what is wanted goes live.
    Reconcile(PipelineName),
    /// Wakes an apply that has waited for the provisioner's hold to end.
    Resume(ProvisionerId),
    /// Brings provisioners in line with their pipeline's entry, where its own commit had no room for them all.
    Assign {
        pipeline: PipelineName,
        dropped: BTreeSet<ProvisionerId>,
    },
    /// Records a decision in each of its stages, which one commit has no room for.
    DecideGroup(GroupDecision),
    /// Removes a pipeline, unless the name has been registered anew since `updated_at`. No commit that deletes may have an audit entry.
    Unregister {
        pipeline: PipelineName,
        updated_at: Time,
    },
    /// Writes the provisioners' records again, once after an upgrade, so that the index has their health.
    IndexProvisioners {
        after: Option<String>,
    },
    /// Records what the provisioners have live, and their roots and environments, once after an upgrade.
    Backfill {
        after: Option<String>,
    },
    /// Reads an entry of `repositories`.
    Sync {
        repository: String,
        by: String,
    },
    /// Writes an entry that the commit of its cause could not, since that deletes.
    Audit(AuditEntry),
    /// Starts the executions that a run has come to need.
    Continue(RunId),
    /// Lists a run under its provisioners, and takes note of what it says of their health.
    IndexRun(RunId),
    /// The same for all runs, once after an upgrade.
    IndexRuns {
        before: Option<String>,
    },
}

/// The other side has asked to be left alone for this long.
#[derive(Debug, thiserror::Error)]
#[error("asked to wait {0}")]
pub struct Later(pub Span);

/// How a try has failed.
pub struct Setback {
    /// People see this.
    pub cause: String,
    /// It is an answer, and not a fault, so another try would usually get the same.
    pub is_refusal: bool,
    /// What the other side has asked for.
    pub pause: Option<Span>,
}

impl Message {
    /// `cause` is something that happens only once.
    pub fn new(cause: &str, at: Time, kind: MessageKind) -> Self {
        Self {
            id: Digest::of(format!("{cause}\n{kind:?}")).hex()[..32].to_owned(),
            at,
            tries: 0,
            kind,
            error: None,
            is_taken: false,
        }
    }

    /// For the next of the times that are `offset` past a multiple of `period`. All who ask for that slot write the same message.
    pub fn in_next_slot(period: Span, offset: Span, now: Time, kind: MessageKind) -> Self {
        let (period, offset) = (period.duration().as_secs(), offset.duration().as_secs());
        let seconds = now.0.as_second().unsigned_abs();
        let slot = seconds + period - (seconds + period - offset % period) % period;
        let at = Time(Default::default()) + Span::seconds(slot);
        Self::new(&slot.to_string(), at, kind)
    }

    /// Sorts by time, and before the `position` of any later moment.
    pub fn position(at: Time) -> String {
        format!("{:015}", at.0.as_millisecond())
    }

    pub fn sort_key(&self) -> String {
        format!("{}#{}", Self::position(self.at), self.id)
    }

    /// The message as it is kept while someone tries to deliver it. The try is counted first, since it may never end.
    pub fn taken(&self, now: Time) -> Self {
        let error = match self.is_taken {
            true => Some(CUT_OFF.to_owned()),
            false => self.error.clone(),
        };
        Self {
            at: now + LIFE,
            tries: self.tries + 1,
            error,
            is_taken: true,
            ..self.clone()
        }
    }

    /// Most are tried for about four hours. A drift check that was given up would end its series.
    pub fn has_tries_left(&self) -> bool {
        self.kind.is_owed_for_good()
            || matches!(self.kind, MessageKind::Check { .. })
            || self.tries < MOST_TRIES
    }

    /// One failure may pass, so this takes about a minute of tries, or one that was cut off.
    pub fn keeps_failing(&self) -> bool {
        let error = self.error.as_deref();
        error.is_some_and(|error| self.tries >= 5 || error == CUT_OFF)
    }

    /// The next try, if there is to be one.
    pub fn again(&self, setback: &Setback, now: Time) -> Option<Self> {
        let is_final = setback.is_refusal && !self.kind.outlasts_refusals();
        if is_final || !self.has_tries_left() {
            return None;
        }
        let longest = Span::minutes(if self.kind.is_owed_for_good() { 1 } else { 60 });
        let asked = setback.pause.unwrap_or(Span::seconds(0));
        let pause = Span::seconds(2 << self.tries.min(11))
            .min(longest)
            .max(asked.min(Span::minutes(70)));
        Some(Self {
            at: now + pause,
            error: Some(shorten(&setback.cause, 300)),
            is_taken: false,
            ..self.clone()
        })
    }
}

/// How many of the messages that are due, from the oldest on, are tried side by side.
/// One whose last try was cut off goes alone, since it may be what kills its dispatcher.
pub fn side_by_side<'a>(due: impl Iterator<Item = &'a Message>) -> usize {
    due.take_while(|message| !message.is_taken).count().max(1)
}

impl MessageKind {
    /// What stays in the user's own AWS account, or keeps a series going, is tried each minute, for as long as it takes.
    fn is_owed_for_good(&self) -> bool {
        matches!(
            self,
            Self::Event { .. }
                | Self::Outputs { .. }
                | Self::Status { .. }
                | Self::Announce(_)
                | Self::Audit(_)
                | Self::DriftNews(_)
                | Self::AnnounceDrift(_)
                | Self::Continue(_)
                | Self::WarnOfExpiry { .. }
                | Self::Expire { .. }
                | Self::IndexRun(_)
                | Self::IndexRuns { .. }
                | Self::IndexProvisioners { .. }
                | Self::Backfill { .. }
                | Self::Poll(_)
                | Self::FollowBranches(_)
                | Self::Resume(_)
                | Self::Assign { .. }
                | Self::DecideGroup(_)
                | Self::Unregister { .. }
                | Self::Reconcile(_)
        )
    }

    /// A git host refuses a token that is new or is being replaced, and may not yet know a pull request that it has told of.
    fn outlasts_refusals(&self) -> bool {
        matches!(
            self,
            Self::Preview(_)
                | Self::PreviewQueued(_)
                | Self::Command(_)
                | Self::Reply { .. }
                | Self::Follow { .. }
                | Self::Report(_)
                | Self::Push(_)
                | Self::PushLater { .. }
                | Self::Check { .. }
                | Self::HeldBack { .. }
                | Self::Scan(_)
                | Self::Poll(_)
                | Self::Reconcile(_)
        )
    }

    /// The name of its [`MessageGroup`](super::message_group::MessageGroup), if it has one.
    pub fn group(&self) -> Option<String> {
        match self {
            Self::Preview(key)
            | Self::Report(key)
            | Self::PreviewQueued(QueuedMerge {
                pull_request: key, ..
            })
            | Self::Command(CommentCommand {
                pull_request: key, ..
            })
            | Self::HeldBack {
                pull_request: key, ..
            }
            | Self::Follow {
                pull_request: key, ..
            } => {
                // Not every message knows the repository by the same name.
                Some(format!(
                    "pull_request#{}#{}",
                    key.repository.connector, key.number
                ))
            }
            Self::Scan(Scan {
                name: Some(name), ..
            }) => Some(format!("branch#{name}")),
            Self::Reconcile(pipeline) => Some(format!("pipeline#{pipeline}")),
            _ => None,
        }
    }

    /// The run that it is about.
    pub fn run(&self) -> Option<&RunId> {
        match self {
            Self::Status { run, .. } | Self::Continue(run) | Self::IndexRun(run) => Some(run),
            Self::Event { run, .. } => run.as_ref(),
            Self::DecideGroup(group) => Some(&group.run),
            Self::Outputs { outputs, .. } => Some(&outputs.key.scope.step.run),
            Self::Announce(notice) | Self::Send { notice, .. } => notice.run.as_ref(),
            _ => None,
        }
    }

    /// It follows "plangate still owes".
    pub fn describe(&self) -> String {
        match self {
            Self::Status { status, .. } => format!("the announcement of the status {status}"),
            Self::Event { kind, .. } => format!("the event `{kind}`"),
            Self::Outputs { provisioner, .. } => {
                format!("the outputs of {provisioner}, to Parameter Store or the event bus")
            }
            Self::Announce(notice) => format!("the notice `{}`", notice.title),
            Self::DriftNews(news) => format!("the notice `{}`", news.notice.title),
            Self::AnnounceDrift(_) => "a notice of drift".to_owned(),
            Self::Audit(_) => "an entry in the audit trail".to_owned(),
            Self::Send { channel, .. } => format!("a notice to channel `{channel}`"),
            Self::Check { provisioner, .. } => format!("a drift check of {provisioner}"),
            Self::WarnOfExpiry { provisioner, .. } => {
                format!("the warning that {provisioner} expires")
            }
            Self::Expire { provisioner, .. } => {
                format!("the destroy of {provisioner}, which has expired")
            }
            Self::Start { by, .. } => format!("a run for {by}"),
            Self::Preview(key) => format!("the preview of pull request {}", key.number),
            Self::PreviewQueued(queued) => {
                format!("the preview of {} in its merge queue", queued.pull_request)
            }
            Self::Command(CommentCommand { pull_request, .. })
            | Self::Reply { pull_request, .. } => {
                format!("the answer to a command in {pull_request}")
            }
            Self::Report(key)
            | Self::HeldBack {
                pull_request: key, ..
            }
            | Self::Follow {
                pull_request: key, ..
            } => format!("the comment on pull request {}", key.number),
            Self::Sync { repository, .. } => format!("a reading of the repository {repository}"),
            Self::IndexRun(_) => "the update of its provisioners' health".to_owned(),
            Self::IndexRuns { .. } => {
                "the reading of earlier runs for the fleet's health".to_owned()
            }
            Self::IndexProvisioners { .. } => "the index of the fleet's health".to_owned(),
            Self::Backfill { .. } => "the record of what earlier releases have applied".to_owned(),
            Self::Scan(scan) => format!("a scan of {} {}", scan.repository.path, scan.branch),
            Self::Poll(_) => "a poll of a git host".to_owned(),
            Self::FollowBranches(_) => {
                "the search for the branches that pipelines follow".to_owned()
            }
            Self::Reconcile(pipeline) => format!("the runs that {pipeline} is due"),
            Self::Resume(provisioner) => format!("the end of the wait for {provisioner}'s hold"),
            Self::Assign { pipeline, .. } => format!("the rest of the registration of {pipeline}"),
            Self::DecideGroup(group) => format!("the rest of a decision by {}", group.decision.by),
            Self::Unregister { pipeline, .. } => format!("the removal of {pipeline}"),
            Self::Continue(run) => format!("the next execution of run {run}"),
            Self::Push(push) | Self::PushLater { push, .. } => {
                format!("the runs for a push to {}", push.branch)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(jiff::Timestamp::UNIX_EPOCH);

    fn sync() -> Message {
        let work = MessageKind::Sync {
            repository: "infra".to_owned(),
            by: "admin".to_owned(),
        };
        Message::new("test", START, work)
    }

    fn setback(is_refusal: bool) -> Setback {
        Setback {
            cause: "no".to_owned(),
            is_refusal,
            pause: None,
        }
    }

    #[test]
    fn a_message_that_kills_every_dispatcher_shows_it_and_runs_out_of_tries() {
        let mut deadly = sync().taken(START);
        assert!(!deadly.keeps_failing());
        for _ in 1..MOST_TRIES {
            assert!(deadly.has_tries_left());
            deadly = deadly.taken(deadly.at);
            assert!(deadly.keeps_failing());
        }
        assert!(!deadly.has_tries_left());
    }

    #[test]
    fn a_message_whose_try_was_cut_off_is_tried_alone() {
        let cut_off = sync().taken(START);
        let failed = cut_off.again(&setback(false), START).unwrap();
        assert_eq!(side_by_side([&cut_off, &sync()].into_iter()), 1);
        assert_eq!(side_by_side([&cut_off, &cut_off].into_iter()), 1);
        assert_eq!(side_by_side([&sync(), &failed, &cut_off].into_iter()), 2);
    }

    #[test]
    fn a_fault_is_tried_for_about_four_hours_and_a_refusal_only_once() {
        let mut last = sync();
        while let Some(next) = last.taken(last.at).again(&setback(false), last.at) {
            last = next;
        }
        assert_eq!(START.until(last.at).as_secs() / 3600, 4);
        assert_eq!(sync().taken(START).again(&setback(true), START), None);
    }
}
