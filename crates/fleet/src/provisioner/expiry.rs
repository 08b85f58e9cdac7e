//! Provisioners that are destroyed some time after their last apply.
//!
//! Each new time of expiry has a message of its own: first a warning, then the destroy. One whose time is no longer the
//! record's is dropped when it comes due.

use plangate_base::{
    Code, Failure, Span, Time,
    text::{list, shorten},
};
use plangate_pipeline::project::Topic;
use plangate_run::records::{
    intent::Intent,
    notice::Notice,
    outbox::{Message, MessageKind},
    run::Run,
};
use serde_json::json;

use crate::provisioner::{Expiry, Provisioner};

/// The starter of the destroy.
pub const EXPIRY: &str = "plangate:expiry";
/// After a destroy that failed or was rejected.
pub const TRY_AGAIN_AFTER: Span = Span::days(1);
const FURTHEST: Span = Span::days(365);

impl Expiry {
    /// How long before the destroy people are told: a quarter of its lifetime, and a day at most.
    pub fn warning_time(&self) -> Span {
        Span::seconds(self.lifetime.duration().as_secs() / 4).min(Span::days(1))
    }

    /// How long to wait when something stands in the way.
    pub fn pause(&self) -> Span {
        self.warning_time()
            .clamp(Span::seconds(5), Span::minutes(5))
    }
}

impl Provisioner {
    pub fn expires_at(&self) -> Option<Time> {
        self.expiry.as_ref()?.at
    }

    pub fn holds_anything(&self) -> bool {
        self.live.is_some() || self.history.open_half_apply().is_some()
    }

    /// Takes up its owner's `expires_after`. A new one counts from now, so that adding it destroys nothing at once.
    pub fn follow_lifetime(&mut self, by: &str, now: Time) {
        let settings = self.owner.as_ref().map(|owner| &owner.settings);
        let lifetime = settings.and_then(|settings| settings.expires_after);
        if lifetime != self.expiry.as_ref().map(|expiry| expiry.lifetime) {
            self.expiry = lifetime.map(|lifetime| Expiry {
                lifetime,
                set_by: by.to_owned(),
                at: self.holds_anything().then(|| now + lifetime),
                run: None,
            });
        }
    }

    /// After an apply, or a `destroy`, whether or not it was `complete`.
    pub fn restart_lifetime(&mut self, intent: &Intent, destroy: bool, complete: bool, now: Time) {
        let Some(expiry) = &mut self.expiry else {
            return;
        };
        expiry.at = match intent {
            _ if destroy => expiry.at.filter(|_| !complete),
            // A schedule could keep it alive for ever.
            Intent::RemedyDrift { .. } => expiry.at,
            _ => expiry.at.max(Some(now + expiry.lifetime)),
        };
    }

    /// By its lifetime, unless `by` is given.
    pub fn extend(&mut self, by: Option<Span>, now: Time) -> Result<Time, Failure> {
        let id = &self.id;
        let Some(Expiry {
            lifetime,
            at: Some(at),
            ..
        }) = &mut self.expiry
        else {
            let hint = "only a provisioner that has `expires_after`, and has been applied, does";
            return Err(Failure::new(
                Code::Conflict,
                format!("`{id}` does not expire"),
                hint,
            ));
        };
        let later = now.max(*at) + by.unwrap_or(*lifetime);
        if later > now + FURTHEST {
            let message = format!("`{id}` would expire more than a year from now");
            return Err(Failure::new(
                Code::InvalidRequest,
                message,
                "to keep it, remove its `expires_after`",
            ));
        }
        *at = later;
        Ok(later)
    }

    /// The message for a time of expiry that is not the one it had `before`. It must be written with the record.
    pub(super) fn schedule_warning(&self, before: Option<Time>) -> Option<Message> {
        let expiry = self.expiry.as_ref()?;
        let at = expiry.at.filter(|at| Some(*at) != before)?;
        let work = MessageKind::WarnOfExpiry {
            provisioner: self.id.clone(),
            at,
        };
        let due = Time(at.0 - expiry.warning_time().duration());
        Some(Message::new("expiry", due, work))
    }

    /// A destroy that its expiry started must not go on once it has been applied or extended since.
    pub fn check_expiry(&self, run: &Run, now: Time) -> Result<(), Failure> {
        if run.starter != EXPIRY || self.expires_at().is_some_and(|at| at <= now) {
            return Ok(());
        }
        Err(self.no_longer_expired())
    }

    pub fn no_longer_expired(&self) -> Failure {
        Failure::new(
            Code::Cancelled,
            format!("`{}` is no longer due to expire", self.id),
            format!("`plangate destroy {}` destroys it all the same", self.id),
        )
    }

    /// An expiry waits for them.
    pub fn check_dependents(&self, fleet: &[Provisioner]) -> Result<(), Failure> {
        let dependents = self.dependents(fleet);
        if dependents.is_empty() {
            return Ok(());
        }
        Err(Failure::new(
            Code::Conflict,
            format!("these still depend on it: {}", list(dependents)),
            "it is destroyed once they are",
        ))
    }

    /// The warning, or with an `obstacle`, the news that the destroy has to wait.
    pub fn expiry_notice(&self, obstacle: Option<&Failure>) -> Notice {
        let (id, at) = (&self.id, self.expires_at());
        let (title, text) = match obstacle {
            Some(failure) => (
                format!("{id} has expired, and cannot be destroyed yet"),
                failure.message.clone(),
            ),
            None => (
                format!("{id} is about to expire"),
                format!(
                    "It will be destroyed at {}. To keep it:\nplangate extend {id}",
                    list(at)
                ),
            ),
        };
        Notice {
            topic: Topic::Expiry,
            pipeline: self.owner.as_ref().map(|owner| owner.pipeline.clone()),
            team: self.team().map(str::to_owned),
            run: None,
            title,
            text: shorten(&text, 2500),
            more: json!({"provisioner": id, "expires_at": at, "error": obstacle}),
        }
    }
}

#[cfg(test)]
mod tests {
    use plangate_spec::{ProvisionerSettings, drift::Remedy};

    use super::*;
    use crate::provisioner::Owner;

    fn day(number: u64) -> Time {
        Time(Default::default()) + Span::days(number)
    }

    fn declare(record: &mut Provisioner, days: Option<u64>, today: u64) {
        record.owner = Some(Owner {
            pipeline: "web".parse().unwrap(),
            created_at: day(0),
            team: None,
            settings: ProvisionerSettings {
                expires_after: days.map(Span::days),
                ..ProvisionerSettings::default()
            },
        });
        record.follow_lifetime("someone", day(today));
    }

    fn ordinary() -> Intent {
        Intent::run("web".parse().unwrap(), Default::default(), None, None)
    }

    #[test]
    fn the_clock_runs_from_the_last_apply_even_a_failed_one_and_stops_with_a_whole_destroy() {
        let mut record = Provisioner::new("app".parse().unwrap());
        declare(&mut record, Some(8), 0);
        assert_eq!(
            (record.expires_at(), record.schedule_warning(None)),
            (None, None)
        );
        assert!(record.extend(None, day(0)).is_err());

        record.restart_lifetime(&ordinary(), false, false, day(1));
        assert_eq!(record.expires_at(), Some(day(9)));
        assert_eq!(record.schedule_warning(None).unwrap().at, day(8));
        assert_eq!(record.schedule_warning(Some(day(9))), None);

        let remedy = Intent::RemedyDrift {
            provisioner: record.id.clone(),
            remedy: Remedy::Revert,
        };
        record.restart_lifetime(&remedy, false, true, day(2));
        record.restart_lifetime(&ordinary(), true, false, day(3));
        assert_eq!(record.expires_at(), Some(day(9)));
        record.restart_lifetime(&ordinary(), true, true, day(4));
        assert_eq!(record.expires_at(), None);
    }

    #[test]
    fn a_new_lifetime_counts_from_now_and_an_extension_outlasts_later_applies() {
        let mut record = Provisioner::new("app".parse().unwrap());
        record.live = Some(1);
        declare(&mut record, Some(3), 100);
        declare(&mut record, Some(3), 101);
        assert_eq!(record.expires_at(), Some(day(103)));

        assert_eq!(record.extend(Some(Span::days(10)), day(101)), Ok(day(113)));
        record.restart_lifetime(&ordinary(), false, true, day(102));
        assert_eq!(record.expires_at(), Some(day(113)));
        assert_eq!(record.extend(None, day(120)), Ok(day(123)));
        let extensions = std::iter::from_fn(|| record.extend(Some(Span::days(30)), day(120)).ok());
        assert_eq!(extensions.last(), Some(day(483)));

        declare(&mut record, None, 121);
        assert_eq!(record.expiry, None);
    }

    #[test]
    fn one_that_its_pipeline_drops_is_never_destroyed() {
        let mut record = Provisioner::new("app".parse().unwrap());
        record.live = Some(1);
        declare(&mut record, Some(3), 0);
        record.leave_behind(&"web".parse().unwrap());
        record.follow_lifetime("someone", day(1));
        assert_eq!(record.expires_at(), None);
    }
}
