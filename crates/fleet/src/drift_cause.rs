//! One cause of drift, with the provisioners that have it. People hear of it once, and once more when it is over.

use std::collections::BTreeSet;

use plangate_base::{Digest, ProvisionerId, Span, Time, text::list};
use plangate_run::records::{
    drift::DriftNews,
    notice::Notice,
    outbox::{Message, MessageKind},
};
use plangate_spec::drift::SPREAD;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A notice waits until no further provisioner has come for this long.
const QUIET: Span = Span::seconds(15);
/// It waits for other checks for this long at most: the time over which those of one schedule start, and some for them to end.
const LONGEST_WAIT: Span = Span::seconds(SPREAD + 300);
/// Those that are found later are named together, after this long.
const FOLLOW_UP: Span = Span::minutes(6 * 60);
const NAMED_IN_TEXT: usize = 40;
/// Of the provisioners in each of its lists.
const MOST_KEPT: usize = 1500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftCause {
    pub key: Digest,
    /// When this occurrence of it was first found.
    pub found_at: Time,
    pub changed_at: Time,
    /// When people last heard of this occurrence.
    told_at: Option<Time>,
    /// The provisioners that have it, and how many have had it at once.
    open: BTreeSet<ProvisionerId>,
    most: usize,
    /// Those that no notice has named, and what the first of them has to say.
    untold: BTreeSet<ProvisionerId>,
    notice: Option<Notice>,
    /// That of the last of them to be clean again.
    all_clear: Option<Notice>,
}

impl DriftCause {
    pub fn new(key: Digest, now: Time) -> Self {
        Self {
            key,
            found_at: now,
            changed_at: now,
            told_at: None,
            open: BTreeSet::new(),
            most: 0,
            untold: BTreeSet::new(),
            notice: None,
            all_clear: None,
        }
    }

    /// Whoever asks for the same time writes the same message.
    fn call_at(&self, at: Time) -> Message {
        Message::in_next_slot(
            Span::seconds(5),
            Span::seconds(0),
            at,
            MessageKind::AnnounceDrift(self.key),
        )
    }

    /// `still_has_it` is false if the provisioner's later news has overtaken this.
    pub fn join(&mut self, news: &DriftNews, still_has_it: bool, now: Time) -> Message {
        let id = &news.provisioner;
        let is_new_occurrence =
            self.open.is_empty() || self.open.contains(id) || news.began > self.found_at;
        let is_gathering = self.told_at.is_none() && !self.untold.is_empty();
        if is_new_occurrence && !is_gathering {
            (self.found_at, self.told_at, self.notice) = (now, None, None);
        }
        self.notice.get_or_insert_with(|| news.notice.clone());
        if self.untold.len().max(self.open.len()) < MOST_KEPT {
            self.untold.insert(id.clone());
            self.open.extend(still_has_it.then(|| id.clone()));
        }
        self.most = self.most.max(self.open.len());
        self.changed_at = now;
        self.all_clear = None;
        self.call_at(now + QUIET)
    }

    /// `None` if the provisioner was not among those that have it.
    pub fn leave(&mut self, news: &DriftNews, now: Time) -> Option<Message> {
        self.open.take(&news.provisioner)?;
        if self.told_at.is_some() {
            self.untold.remove(&news.provisioner);
            self.notice.take_if(|_| self.untold.is_empty());
        }
        if self.open.is_empty() && news.joined.is_none() {
            self.all_clear = Some(news.notice.clone());
        }
        Some(self.call_at(now))
    }

    /// Whether a first notice is owed, and may wait for checks that could find the same.
    pub fn may_wait(&self, now: Time) -> bool {
        self.told_at.is_none() && !self.untold.is_empty() && now < self.found_at + LONGEST_WAIT
    }

    pub fn team(&self) -> Option<&str> {
        self.notice.as_ref()?.team.as_deref()
    }

    /// The notice that is due, if any, and when to look again.
    pub fn announce(&mut self, are_checks_to_come: bool, now: Time) -> Vec<Message> {
        let announce =
            |notice| Message::new(&now.0.to_string(), now, MessageKind::Announce(notice));
        if self.untold.is_empty() {
            let most = self.most;
            let Some(mut notice) = self.all_clear.take() else {
                return Vec::new();
            };
            if most > 1 {
                notice.title = format!(
                    "All {most} provisioners are clean again, the last being {}",
                    notice.more["provisioner"].as_str().unwrap_or_default()
                );
            }
            self.most = 0;
            return vec![announce(notice)];
        }
        let due = match self.told_at {
            Some(told_at) => told_at + FOLLOW_UP,
            None if !self.may_wait(now) => now,
            None if are_checks_to_come => now + QUIET,
            None => self.changed_at + QUIET,
        };
        if now < due {
            return vec![self.call_at(due)];
        }
        let notice = self.take_notice();
        self.told_at = Some(now);
        // The all-clear comes after it.
        let next = self
            .all_clear
            .as_ref()
            .map(|_| self.call_at(now + Span::seconds(1)));
        notice.map(announce).into_iter().chain(next).collect()
    }

    fn take_notice(&mut self) -> Option<Notice> {
        let (mut notice, all) = (self.notice.take()?, std::mem::take(&mut self.untold));
        let (count, named) = (all.len(), list(all.iter().take(NAMED_IN_TEXT)));
        if count > 1 || self.told_at.is_some() {
            let rest = if count > NAMED_IN_TEXT {
                ", and others"
            } else {
                ""
            };
            notice.text = format!("{}\n\nWith this cause: {named}{rest}", notice.text);
            notice.title = match self.told_at {
                None => format!(
                    "{} (and {} more with the same cause)",
                    notice.title,
                    count - 1
                ),
                Some(_) => format!(
                    "{count} more found with the cause of an earlier notice: {}",
                    notice.title
                ),
            };
        }
        notice.more["provisioners"] = json!(all);
        Some(notice)
    }
}

#[cfg(test)]
mod tests {
    use plangate_pipeline::project::Topic;

    use super::*;

    const START: Time = Time(jiff::Timestamp::UNIX_EPOCH);

    fn at(minutes: u64) -> Time {
        START + Span::minutes(minutes)
    }

    fn news(id: &str, has_drifted: bool, began: Time) -> DriftNews {
        let notice = Notice {
            topic: Topic::Drift,
            pipeline: None,
            team: None,
            run: None,
            title: format!(
                "{id} {}",
                if has_drifted {
                    "has drifted"
                } else {
                    "is clean"
                }
            ),
            text: String::new(),
            more: json!({"provisioner": id}),
        };
        DriftNews {
            provisioner: id.parse().unwrap(),
            left: None,
            joined: has_drifted.then(|| Digest::of("")),
            began,
            notice,
        }
    }

    fn told(cause: &mut DriftCause, are_checks_to_come: bool, minutes: u64) -> Option<String> {
        let messages = cause.announce(are_checks_to_come, at(minutes));
        messages.into_iter().find_map(|message| match message.kind {
            MessageKind::Announce(notice) => Some(notice.title),
            _ => None,
        })
    }

    fn found_in(ids: &[&str]) -> DriftCause {
        let mut cause = DriftCause::new(Digest::of(""), at(1));
        for id in ids {
            cause.join(&news(id, true, START), true, at(1));
        }
        cause
    }

    #[test]
    fn a_notice_waits_for_the_other_checks_but_not_for_ever() {
        let mut cause = found_in(&["a", "b", "c"]);
        assert_eq!(
            [told(&mut cause, false, 1), told(&mut cause, true, 15)],
            [None, None]
        );
        assert_eq!(
            told(&mut cause, true, 16).unwrap(),
            "a has drifted (and 2 more with the same cause)"
        );
        assert_eq!(told(&mut cause, false, 17), None);
    }

    #[test]
    fn one_that_is_found_late_is_named_later_and_one_that_has_drifted_since_at_once() {
        let mut cause = found_in(&["a"]);
        assert_eq!(told(&mut cause, false, 2).unwrap(), "a has drifted");
        cause.join(&news("b", true, START), true, at(60));
        assert_eq!(told(&mut cause, false, 61), None);
        assert!(
            told(&mut cause, false, 362)
                .unwrap()
                .starts_with("1 more found")
        );
        cause.join(&news("c", true, at(30)), true, at(400));
        assert_eq!(told(&mut cause, false, 401).unwrap(), "c has drifted");
    }

    #[test]
    fn the_all_clear_comes_once_with_the_last_and_never_before_the_notice() {
        let mut cause = found_in(&["a", "b"]);
        assert!(cause.leave(&news("other", false, START), at(1)).is_none());
        for id in ["a", "b"] {
            cause.leave(&news(id, false, START), at(1));
        }
        assert!(
            told(&mut cause, false, 2)
                .unwrap()
                .starts_with("a has drifted")
        );
        assert_eq!(
            told(&mut cause, false, 3).unwrap(),
            "All 2 provisioners are clean again, the last being b"
        );
        assert_eq!(told(&mut cause, false, 4), None);
    }
}
