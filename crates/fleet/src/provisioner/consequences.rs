//! What follows from a change to a provisioner's record, whoever makes it.

use std::collections::BTreeSet;

use plangate_base::{PipelineName, Time};
use plangate_pipeline::git_host::PullRequestKey;
use plangate_run::records::outbox::{Message, MessageKind};

use super::{Provisioner, keep_newest};

/// Of the pull requests that are told when it changes. That is about 50, and never more than a commit has room for.
const PREVIEWS_BYTES: usize = 6 << 10;

impl Provisioner {
    /// Returns the messages that must be written with the record.
    pub fn follow_change(&mut self, before: &Self, now: Time) -> Vec<Message> {
        self.forget_what_is_live();
        let is_let_go = before.held_by.is_some() && self.held_by.is_none();
        if self.baseline != before.baseline || is_let_go {
            self.baseline_changed_at = Some(now);
        }
        let has_recovered = before.health().status.is_unwell() && !self.health().status.is_unwell();
        if has_recovered && self.history.well_since == before.history.well_since {
            self.history.well_since = Some(now);
        }

        let mut work = Vec::new();
        if self.changed_at != before.changed_at {
            work.extend(
                std::mem::take(&mut self.previewed_by)
                    .into_iter()
                    .map(MessageKind::Preview),
            );
        }
        if before.hold.is_some() && self.hold.is_none() {
            work.push(MessageKind::Resume(self.id.clone()));
        }
        if is_let_go {
            work.extend(self.reconciliations());
        }
        for gone in before
            .wanted
            .iter()
            .filter(|old| self.position_of(&old.pipeline, old.branch()).is_none())
        {
            work.extend(
                gone.pull_requests()
                    .filter(|_| gone.is_held_back)
                    .cloned()
                    .map(MessageKind::Report),
            );
        }
        let cause = now.0.to_string();
        let mut messages: Vec<Message> = work
            .into_iter()
            .map(|work| Message::new(&cause, now, work))
            .collect();
        messages.extend(self.follow_mending(before, now));
        messages.extend(self.reschedule(before, now));
        messages.extend(self.schedule_warning(before.expires_at()));
        messages
    }

    /// For each pipeline that may have something to do for it.
    pub fn reconciliations(&self) -> Vec<MessageKind> {
        let owner = self.owner.iter().map(|owner| &owner.pipeline);
        let pipelines: BTreeSet<&PipelineName> = owner
            .chain(self.wanted.iter().map(|wanted| &wanted.pipeline))
            .collect();
        pipelines
            .into_iter()
            .cloned()
            .map(MessageKind::Reconcile)
            .collect()
    }

    /// Has the pull request hear of the next change, which puts its preview out of date.
    pub fn note_preview(&mut self, pull_request: &PullRequestKey) {
        if self
            .previewed_by
            .iter()
            .all(|other| other.name() != pull_request.name())
        {
            self.previewed_by.push(pull_request.brief());
            keep_newest(&mut self.previewed_by, PREVIEWS_BYTES);
        }
    }
}
