//! How a provisioner takes note of a drift check.

use plangate_base::{
    Time,
    text::{list, shorten},
};
use plangate_pipeline::project::Topic;
use plangate_run::records::{
    drift::{DriftCheck, DriftStatus, SCHEDULE},
    intent::Intent,
    notice::Notice,
    outbox::{Message, MessageKind},
};
use serde_json::json;

use crate::provisioner::Provisioner;

impl Provisioner {
    /// Keeps the result, unless a later check has already come to one. Returns what follows from it.
    pub fn record_check(&mut self, check: DriftCheck, now: Time) -> Vec<Message> {
        if self.drift.as_ref().is_some_and(|known| known.at > check.at) {
            return Vec::new();
        }
        let mut next = Vec::new();
        if check.differs_from(self.drift.as_ref()) {
            next.push(MessageKind::Announce(self.drift_notice(&check)));
            let remedy = self
                .watch()
                .and_then(|watch| watch.remedy)
                .filter(|_| check.status == DriftStatus::Drifted);
            let intent = remedy.map(|remedy| Intent::RemedyDrift {
                provisioner: self.id.clone(),
                remedy,
            });
            next.extend(intent.map(|intent| MessageKind::Start {
                intent,
                by: SCHEDULE.to_owned(),
            }));
        }
        let cause = format!("{} {}", self.id, check.at.0);
        if self
            .current_drift()
            .is_none_or(|known| known.status != check.status)
        {
            self.history.drift_since = Some(check.at);
        }
        self.drift = Some(check);
        next.into_iter()
            .map(|work| Message::new(&cause, now, work))
            .collect()
    }

    fn drift_notice(&self, check: &DriftCheck) -> Notice {
        let id = &self.id;
        let (title, text) = match (&check.drifted, &check.error) {
            (Some(drifted), _) => (
                format!("{id} has drifted"),
                format!(
                    "Changed outside, {} in all: {}\nplangate drift revert {id}, or plangate drift accept {id}",
                    drifted.count,
                    list(&drifted.addresses)
                ),
            ),
            _ if check.status == DriftStatus::Clean => (
                format!("{id} is clean again"),
                "It matches its state.".to_owned(),
            ),
            (_, error) => (
                format!("{id} cannot be checked for drift"),
                error.as_ref().map(ToString::to_string).unwrap_or_default(),
            ),
        };
        Notice {
            topic: Topic::Drift,
            pipeline: self.owner.as_ref().map(|owner| owner.pipeline.clone()),
            team: self.team().map(str::to_owned),
            run: check.run.clone(),
            title,
            text: shorten(&text, 2500),
            more: json!({"provisioner": id, "status": check.status, "drifted": check.drifted, "changes": check.changes, "error": check.error}),
        }
    }
}
