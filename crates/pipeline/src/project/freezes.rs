//! The times at which provisioners may not be changed.

use std::collections::BTreeSet;

use croner::Cron;
use plangate_base::{
    Code, Failure, ProvisionerId, Span, Time,
    pattern::fits,
    text::{list, suggest},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Identity, Project, secrets::OnFault};
use crate::yaml::Place;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Freeze {
    /// Patterns; all, unless given.
    #[serde(default)]
    provisioners: Vec<String>,
    /// Five fields of cron, or one date and time.
    from: String,
    r#for: String,
    timezone: Option<String>,
    /// The groups whose members may start a change all the same.
    #[serde(default)]
    r#override: Vec<String>,
}

/// A freeze that is in force.
pub struct Frozen {
    pub until: Time,
    pub failure: Failure,
}

impl Freeze {
    /// When it ends, if it holds at `now`.
    fn end(&self, now: Time) -> Result<Option<Time>, String> {
        let length = self
            .r#for
            .parse::<Span>()
            .map_err(|error| error.to_string())?;
        let zone = self.timezone.as_deref().unwrap_or("UTC");
        let start = match self.from.parse::<jiff::civil::DateTime>() {
            Ok(once) => once.in_tz(zone).map_err(|error| error.to_string())?,
            Err(_) if self.from.split_whitespace().count() != 5 => {
                return Err(format!(
                    "`{}` is neither five fields of cron nor a date",
                    self.from
                ));
            }
            Err(_) => {
                let cron: Cron = self
                    .from
                    .parse()
                    .map_err(|error| format!("`{}` is not cron: {error}", self.from))?;
                let second = jiff::Timestamp::from_second(now.0.as_second()).unwrap_or(now.0);
                let here = second.in_tz(zone).map_err(|error| error.to_string())?;
                cron.find_previous_occurrence(&here, true)
                    .map_err(|_| format!("`{}` never comes", self.from))?
            }
        };
        let start = Time(start.timestamp());
        Ok(Some(start + length).filter(|end| start <= now && now < *end))
    }
}

impl Project {
    /// The names of the freezes that `who` may override.
    pub fn overrides(&self, who: &Identity) -> BTreeSet<String> {
        let freezes = self.freezes.iter();
        let own = freezes.filter(|(_, freeze)| {
            freeze
                .r#override
                .iter()
                .any(|group| who.groups.contains(group))
        });
        own.map(|(name, _)| name.clone()).collect()
    }

    /// Of the freezes that hold for `id` and are not among `overrides`, the one that ends last.
    pub fn frozen(
        &self,
        id: &ProvisionerId,
        overrides: &BTreeSet<String>,
        now: Time,
    ) -> Option<Frozen> {
        let holds_for = |freeze: &Freeze| {
            freeze.provisioners.is_empty()
                || freeze
                    .provisioners
                    .iter()
                    .any(|pattern| fits(pattern, id.as_str()))
        };
        let existing = self
            .freezes
            .iter()
            .filter(|(name, freeze)| holds_for(freeze) && !overrides.contains(*name));
        let ends =
            existing.filter_map(|(name, freeze)| Some((freeze.end(now).ok()??, name, freeze)));
        let (until, name, freeze) = ends.max_by_key(|(end, ..)| *end)?;
        let hint = match &freeze.r#override[..] {
            [] => "start the run after that".to_owned(),
            groups => format!(
                "start the run after that, or have someone in {} start it",
                list(groups)
            ),
        };
        let message = format!("`{id}` is under the freeze `{name}` until {until}");
        Some(Frozen {
            until,
            failure: Failure::new(Code::Frozen, message, hint),
        })
    }

    pub(super) fn check_freezes(&self, fault: OnFault<'_>) {
        // Any moment shows a fault, so long as a schedule has had time to come.
        let moment = Time(jiff::Timestamp::constant(1_800_000_000, 0));
        for (name, freeze) in &self.freezes {
            let place = Place::default().at("freezes").at(name);
            if let Err(cause) = freeze.end(moment) {
                fault(
                    place.clone(),
                    &cause,
                    "write it like {from: \"0 16 * * FRI\", for: 64h, timezone: Europe/Paris}",
                );
            }
            for group in freeze
                .r#override
                .iter()
                .filter(|group| !self.groups.contains_key(*group))
            {
                fault(
                    place.at("override"),
                    &format!("there is no group `{group}`"),
                    &suggest(group, "groups", self.groups.keys()),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freeze_holds_from_its_start_in_its_own_time_zone_to_its_end() {
        let project = Project::read(
            "freezes:
  weekend: {provisioners: ['*-prod'], from: '0 16 * * FRI', for: 64h, timezone: Europe/Paris}
  once: {from: '2027-08-01T00:00', for: 1d}",
        )
        .unwrap();
        let until = |id: &str, now: &str| {
            let frozen = project.frozen(
                &id.parse().unwrap(),
                &BTreeSet::new(),
                Time(now.parse().unwrap()),
            );
            frozen.map(|frozen| frozen.until.0.to_string())
        };
        assert_eq!(until("app-prod", "2027-01-08T14:59:59Z"), None);
        assert_eq!(
            until("app-prod", "2027-01-08T15:00:00.5Z").unwrap(),
            "2027-01-11T07:00:00Z"
        );
        assert!(until("app-prod", "2027-01-11T06:59:59Z").is_some());
        assert_eq!(
            [
                until("app-prod", "2027-01-11T07:00:00Z"),
                until("app-dev", "2027-01-09T00:00:00Z")
            ],
            [None, None]
        );
        assert_eq!(
            until("app-dev", "2027-08-01T12:00:00Z").unwrap(),
            "2027-08-02T00:00:00Z"
        );
        assert!(Project::read("freezes: {x: {from: friday, for: 1h}}").is_err());
    }
}
