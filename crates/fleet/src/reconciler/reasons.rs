//! Says why each thing that is wanted is not live: on its record, in its pull requests, and in a notice.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Failure, ProvisionerId,
    text::{list, shorten},
};
use plangate_pipeline::{git_host::PullRequestKey, project::Topic};
use plangate_run::records::{notice::Notice, outbox::MessageKind};
use serde_json::json;

use super::{
    AllWanted, Decision, Facts, TriggeredRun,
    obstacles::{Obstacle, Obstacles, blockers},
};
use crate::provisioner::wanted::{
    Attempt, AttemptOutcome, Consent, REASON_BYTES, Wanted, waits_for_a_run,
};

/// Of the provisioners that one notice or one pull request names.
const MOST_NAMED: usize = 50;

impl Facts<'_> {
    pub(super) fn explain(
        &self,
        decision: &mut Decision,
        obstacles: &Obstacles,
        stopped: &BTreeSet<ProvisionerId>,
    ) {
        let blockers = blockers(self.spec, stopped);
        for (id, all) in &mut decision.wanted {
            let blocker = Some(id)
                .filter(|id| obstacles.contains_key(*id))
                .or(blockers.get(id).copied());
            let obstacle = blocker.and_then(|blocker| obstacles.get(blocker));
            for wanted in all {
                let is_due = self.is_due(wanted);
                let reason = match (&wanted.attempt, blocker.zip(obstacle)) {
                    (_, Some((blocker, obstacle))) if is_due && blocker == id => {
                        obstacle.in_words(id)
                    }
                    (_, Some((blocker, Obstacle::Closed(words, _)))) if is_due => {
                        format!("waits for `{blocker}`, since {words}")
                    }
                    (_, Some((blocker, _))) if is_due => {
                        format!("waits for `{blocker}`, which has to go first")
                    }
                    (Some(attempt), _) if !attempt.is_outdated => {
                        self.of_attempt(id, wanted, attempt)
                    }
                    _ => self.unasked(id, wanted),
                };
                wanted.reason = Some(shorten(&reason, REASON_BYTES));
                // A run that gives way is over in a moment.
                wanted.is_held_back = is_due
                    && obstacle.is_some_and(|obstacle| !matches!(obstacle, Obstacle::Running(_)));
                if let (true, Some(Obstacle::Closed(_, Some(thaw)))) = (is_due, obstacle) {
                    decision.look_again =
                        Some(decision.look_again.map_or(*thaw, |known| known.min(*thaw)));
                }
            }
        }
        let closed = |id: &&ProvisionerId| matches!(obstacles.get(*id), Some(Obstacle::Closed(..)));
        let news = self
            .changed(&decision.wanted)
            .filter(|(id, wanted)| wanted.is_held_back && closed(id));
        let notice = self.notice("is held back", news.collect());
        decision.messages.extend(notice);
        decision
            .messages
            .extend(self.news_for_pull_requests(&decision.wanted));
    }

    fn of_attempt(&self, id: &ProvisionerId, wanted: &Wanted, attempt: &Attempt) -> String {
        let run = attempt.run.short();
        let status = match self.runs.get(&attempt.run) {
            Some(TriggeredRun::Ended { status, .. }) => status.to_string().replace('_', " "),
            _ if attempt.outcome.is_none() => return format!("is on its way, in run {run}"),
            // That was said when the run ended.
            _ => return wanted.reason.clone().unwrap_or_default(),
        };
        match attempt.outcome {
            Some(AttemptOutcome::NotApplied) => {
                format!("was not applied by run {run}, which succeeded")
            }
            Some(AttemptOutcome::NotReached) => format!(
                "was not reached by run {run}, which ended as {status}; the next run takes it along"
            ),
            _ => format!(
                "was tried by run {run}, which ended as {status}; `plangate release {id}` tries it again"
            ),
        }
    }

    fn unasked(&self, id: &ProvisionerId, wanted: &Wanted) -> String {
        match wanted.consent {
            _ if wanted.commit().is_none() || self.triggers.push.is_none() => {
                waits_for_a_run(&self.spec.pipeline)
            }
            Consent::ByHand => Obstacle::Declined.in_words(id),
            Consent::AtNextPush | Consent::Given => format!(
                "waits for the next push, or for `plangate run {}`",
                self.spec.pipeline
            ),
        }
    }

    /// The same as it was read.
    fn before<'b>(&'b self, id: &ProvisionerId, wanted: &Wanted) -> Option<&'b Wanted> {
        let record = &self.records[id];
        Some(&record.wanted[record.position_of(&wanted.pipeline, wanted.branch())?])
    }

    /// Those whose reasons are new.
    fn changed<'b>(
        &'b self,
        all: &'b AllWanted,
    ) -> impl Iterator<Item = (&'b ProvisionerId, &'b Wanted)> {
        let all = all
            .iter()
            .flat_map(|(id, all)| all.iter().map(move |wanted| (id, wanted)));
        all.filter(|(id, wanted)| {
            self.before(id, wanted)
                .is_none_or(|before| before.reason != wanted.reason)
        })
    }

    fn notice(&self, what: &str, news: Vec<(&ProvisionerId, &Wanted)>) -> Option<MessageKind> {
        let (_, first) = news.first()?;
        let ids: BTreeSet<&ProvisionerId> =
            news.iter().map(|(id, _)| *id).take(MOST_NAMED).collect();
        Some(MessageKind::Announce(Notice {
            topic: Topic::Pipeline,
            pipeline: Some(self.spec.pipeline.clone()),
            team: self.team.map(str::to_owned),
            run: None,
            title: format!("A change to {} {what}", self.spec.pipeline),
            text: shorten(
                &format!("{}\nProvisioners: {}", first.describe(), list(&ids)),
                2000,
            ),
            more: json!({"provisioners": ids, "commit": first.commit().map(|new| &new.commit)}),
        }))
    }

    /// For each pull request whose merge has come to be held back, or no longer is.
    fn news_for_pull_requests(&self, all: &AllWanted) -> Vec<MessageKind> {
        let mut by_name = BTreeMap::<String, (&PullRequestKey, BTreeSet<ProvisionerId>)>::new();
        for (id, wanted) in self.changed(all) {
            let is_news = wanted.is_held_back
                || self
                    .before(id, wanted)
                    .is_some_and(|before| before.is_held_back);
            for key in wanted.pull_requests().filter(|_| is_news) {
                by_name
                    .entry(key.name())
                    .or_insert((key, BTreeSet::new()))
                    .1
                    .insert(id.clone());
            }
        }
        let news = by_name
            .into_values()
            .map(|(key, ids)| MessageKind::HeldBack {
                pull_request: key.clone(),
                provisioners: ids.into_iter().take(MOST_NAMED).collect(),
            });
        news.collect()
    }

    /// What becomes of a `decision` whose run was refused at its start. Nothing was tried, so each later pass asks again.
    pub fn refused(&self, decision: &Decision, failure: &Failure) -> (AllWanted, Vec<MessageKind>) {
        let mut all = decision.wanted.clone();
        let reason = shorten(&format!("could not be started: {failure}"), REASON_BYTES);
        for wanted in all.values_mut().flatten() {
            if wanted
                .attempt
                .take_if(|attempt| attempt.run == *self.next_run)
                .is_some()
            {
                wanted.reason = Some(reason.clone());
                wanted.is_held_back = true;
            }
        }
        let news = self
            .changed(&all)
            .filter(|(_, wanted)| wanted.reason.as_ref() == Some(&reason));
        let mut messages = Vec::from_iter(self.notice("could not be started", news.collect()));
        messages.extend(self.news_for_pull_requests(&all));
        (all, messages)
    }
}
