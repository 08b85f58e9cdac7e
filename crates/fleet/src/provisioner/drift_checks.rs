//! How a provisioner takes note of a drift check.

use plangate_base::{Digest, Time, text::shorten};
use plangate_pipeline::project::Topic;
use plangate_plan::drift::{DriftClass, DriftDifference};
use plangate_run::records::{
    drift::{DriftCheck, DriftNews, DriftStatus, SCHEDULE},
    intent::Intent,
    notice::Notice,
    outbox::{Message, MessageKind},
};
use serde_json::json;

use crate::provisioner::Provisioner;

/// Of the drifted resources, in a notice.
const DESCRIBED: usize = 5;

impl Provisioner {
    /// The last time at which nothing is known to have drifted.
    pub fn last_known_clean(&self) -> Option<Time> {
        self.history.clean_at.max(self.changed_at)
    }

    /// Keeps the result, unless a later check has already come to one. Returns what follows from it.
    pub fn record_check(&mut self, mut check: DriftCheck, now: Time) -> Vec<Message> {
        if self.drift.as_ref().is_some_and(|known| known.at > check.at) {
            return Vec::new();
        }
        let (last, current) = (self.drift.as_ref(), self.current_drift());
        let mut next = Vec::new();
        // What a run has mended, and is back at once, is news too. Another remedy would only begin a loop.
        if check.differs_from(last) || check.differs_from(current.as_ref()) {
            // People of different teams are told apart.
            let of_team = |cause: Digest| Digest::of(format!("{:?} {cause}", self.team()));
            check.findings.cause = check.findings.cause.map(of_team);
            next.extend(self.news(&check));
            next.extend(self.remedy(&check).filter(|_| check.differs_from(last)));
        } else {
            check.findings.cause = last.and_then(|last| last.findings.cause);
        }
        if current.is_none_or(|known| known.status != check.status) {
            self.history.drift_since = Some(check.at);
        }
        // Whoever made a waived change is still to be found once the waiver has ended.
        let is_open = |one: &DriftDifference| one.class <= DriftClass::Waived;
        if check.error.is_none() && !check.findings.differences.iter().any(is_open) {
            self.history.clean_at = Some(check.at);
        }
        let cause = format!("{} {}", self.id, check.at.0);
        self.drift = Some(check);
        next.into_iter()
            .map(|work| Message::new(&cause, now, work))
            .collect()
    }

    /// What follows when a run has applied it after a check that was not clean. A remedy is followed by a check in any case.
    pub(super) fn follow_mending(&mut self, before: &Self, now: Time) -> Vec<Message> {
        let has_new_apply =
            self.history.applied != before.history.applied && self.history.applied.is_some();
        let was_clean = (self.drift.as_ref()).is_none_or(|last| last.status == DriftStatus::Clean);
        let is_of_pipeline =
            self.history.applied.as_ref().map(|mark| &mark.run) == self.resolved_by.as_ref();
        match self
            .current_drift()
            .filter(|_| has_new_apply && is_of_pipeline && !was_clean)
        {
            None => Vec::new(),
            Some(mended) if mended.status == DriftStatus::Clean => self.record_check(mended, now),
            Some(_) => vec![self.check_at(now)],
        }
    }

    fn remedy(&self, check: &DriftCheck) -> Option<MessageKind> {
        let intent = Intent::RemedyDrift {
            provisioner: self.id.clone(),
            remedy: self.watch()?.remedy?,
        };
        (check.status == DriftStatus::Drifted).then(|| MessageKind::Start {
            intent,
            by: SCHEDULE.to_owned(),
        })
    }

    /// An event for programs, and what leads to a notice for people.
    fn news(&self, check: &DriftCheck) -> [MessageKind; 2] {
        let notice = self.drift_notice(check);
        let event = MessageKind::Event {
            run: check.run.clone(),
            kind: "Drift Recorded".to_owned(),
            detail: notice.detail(None),
        };
        let first_call = check.findings.calls().map(|call| call.at).min();
        let news = DriftNews {
            provisioner: self.id.clone(),
            left: self.drift.as_ref().and_then(|last| last.findings.cause),
            joined: check.findings.cause,
            began: first_call.or(self.last_known_clean()).unwrap_or(check.at),
            notice,
        };
        [event, MessageKind::DriftNews(Box::new(news))]
    }

    fn drift_notice(&self, check: &DriftCheck) -> Notice {
        let (id, findings) = (&self.id, &check.findings);
        let mut lines = Vec::new();
        if let Some(drifted) = &findings.drifted {
            lines.push(format!("An apply would change {}", drifted.names()));
            let described = findings.differences.iter().take(DESCRIBED);
            for one in described.filter(|one| one.class == DriftClass::Drifted) {
                lines.extend(
                    one.changed_by
                        .iter()
                        .map(|by| format!("{}: {by}", one.place())),
                );
            }
            lines.push(format!(
                "plangate drift revert {id}, or plangate drift accept {id}"
            ));
        }
        lines.extend(check.failed_checks.clone());
        let title = match check.status {
            DriftStatus::Drifted => "has drifted",
            DriftStatus::Failing => "fails a check",
            DriftStatus::Clean => {
                lines.push("No person is needed for it.".to_owned());
                "is clean again"
            }
            DriftStatus::Error | DriftStatus::Inconclusive => {
                lines.extend(check.error.iter().map(ToString::to_string));
                "cannot be checked for drift"
            }
        };
        Notice {
            topic: Topic::Drift,
            pipeline: self.owner.as_ref().map(|owner| owner.pipeline.clone()),
            team: self.team().map(str::to_owned),
            run: check.run.clone(),
            title: format!("{id} {title}"),
            text: shorten(&lines.join("\n"), 2000),
            more: json!({
                "provisioner": id, "provisioners": [id], "status": check.status, "cause": findings.cause,
                "drifted": findings.drifted, "differences": findings.differences, "changes": check.changes,
                "failed_checks": check.failed_checks, "error": check.error,
            }),
        }
    }
}
