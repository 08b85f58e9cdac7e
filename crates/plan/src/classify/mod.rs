//! Gives each difference in a plan of the live revision its class.
//!
//! A value that is known is evidence. One that only the apply will tell follows from something else, or from a clock.

pub mod cloudtrail;
mod evidence;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, text::shorten};
use plangate_mask::Redactor;
use serde_json::Value;

use self::cloudtrail::without_sessions;
pub use self::evidence::{Evidence, Scope};
use crate::{
    address::without_keys,
    drift::{DriftClass, DriftDifference, Ignored},
    state::StateFile,
    summary::{
        Change, Effect, PlanJson, ResourceChange, marks_any, path_text,
        places::{self, Place},
    },
};

/// Of one difference. With more, it names none.
const NAMED_PATHS: usize = 10;

pub struct Classifier<'a> {
    pub plan: &'a PlanJson,
    /// The one that the plan was made from.
    pub state: &'a StateFile,
    pub evidence: &'a Evidence,
    pub ignored: &'a [Ignored],
    /// The places that a second plan has given other values.
    pub clocks: &'a BTreeSet<String>,
    pub redactor: &'a Redactor,
}

#[derive(Default)]
pub struct Classified {
    /// In the order of their classes.
    pub differences: Vec<DriftDifference>,
    /// The addresses that have drifted because something changed them outside.
    pub changed_outside: BTreeSet<String>,
    /// Those that an apply would destroy or replace though nothing changed them outside, as a new value of a data source can cause.
    pub destroyed_for_inputs: BTreeSet<String>,
    /// Whether something has drifted that nothing changed outside, and so may only follow a clock.
    pub may_follow_a_clock: bool,
    /// What has drifted, with no address and nothing sensitive.
    symptoms: BTreeSet<String>,
}

impl Classified {
    /// The same for provisioners that have drifted in the same way.
    pub fn cause(&self) -> Digest {
        Digest::of(Vec::from_iter(self.symptoms.iter().cloned()).join("\n"))
    }
}

/// What is known of one resource or output.
struct Subject<'a> {
    address: &'a str,
    change: &'a Change,
    outside: Option<&'a Change>,
}

/// Such a file is written to the job's own folder, which no later job has.
fn is_scratch_file(resource: &ResourceChange) -> bool {
    let name = resource.change.after["filename"].as_str();
    ["local_file", "local_sensitive_file"].contains(&resource.r#type.as_str())
        && resource.effect() == Some(Effect::Create)
        && name.is_some_and(|name| !name.starts_with('/'))
}

impl Classifier<'_> {
    pub fn classify(&self) -> Classified {
        let (outside, fingerprint) = (places::outside(self.plan), self.state.fingerprint());
        let mut found = Classified::default();
        let mut followers = Vec::new();
        for resource in self.plan.changing() {
            let subject = Subject {
                address: &resource.address,
                change: &resource.change,
                outside: outside.get(resource.address.as_str()).copied(),
            };
            let mut places = places::of_resource(resource, subject.outside);
            if is_scratch_file(resource) && subject.outside.is_some() {
                self.list(&mut found, subject.address, DriftClass::Perpetual, &[]);
                continue;
            }
            // What is not known may have been changed outside all the same.
            if places.iter().any(|place| place.after.is_some()) {
                places.retain(|place| place.after.is_some());
            } else if !places.iter().any(|place| place.has_moved(subject.outside)) {
                followers.push((subject.address, places));
                continue;
            } else {
                places.retain(|place| place.has_moved(subject.outside));
            }
            self.judge(&mut found, &subject, &resource.r#type, &places, fingerprint);
        }
        self.judge_followers(&mut found, followers);
        // Beside resources that have drifted, outputs add nothing to know.
        if found
            .differences
            .iter()
            .all(|one| one.class != DriftClass::Drifted)
        {
            self.judge_outputs(&mut found, fingerprint);
        }
        self.list_the_harmless(&mut found);
        found.differences.sort_by_key(|one| one.class);
        found
    }

    fn class_by_pattern(&self, address: &str, place: Option<&Place<'_>>) -> Option<DriftClass> {
        let path = place
            .map(|place| path_text(&place.path))
            .unwrap_or_default();
        let covering = self.ignored.iter().find(|one| one.covers(address, &path));
        covering.map(|one| one.class)
    }

    fn class_of(
        &self,
        subject: &Subject<'_>,
        place: &Place<'_>,
        fingerprint: Digest,
    ) -> DriftClass {
        let Subject {
            address,
            change,
            outside,
        } = *subject;
        let evidence = self.evidence;
        // Each run's sessions have another name, which `aws_caller_identity` gives.
        let names_the_run = place.after.is_some_and(|after| {
            let [old, new] = [place.before, after].map(Value::to_string);
            old != new && without_sessions(&old) == without_sessions(&new)
        });
        match self.class_by_pattern(address, Some(place)) {
            Some(class) => class,
            None if evidence.came_back.contains(&place.digest(address)) => DriftClass::Perpetual,
            None if place.has_moved(outside) => DriftClass::Drifted,
            None if evidence.has_accepted(address, place) => DriftClass::Accepted,
            None if evidence.has_tried(address, change, place, fingerprint) => {
                DriftClass::Perpetual
            }
            None if names_the_run || self.clocks.contains(&place.name(address)) => {
                DriftClass::Perpetual
            }
            None => DriftClass::Drifted,
        }
    }

    fn judge(
        &self,
        found: &mut Classified,
        subject: &Subject<'_>,
        kind: &str,
        places: &[Place<'_>],
        fingerprint: Digest,
    ) {
        let mut by_class: BTreeMap<DriftClass, Vec<&Place<'_>>> = BTreeMap::new();
        for place in places {
            let class = self.class_of(subject, place, fingerprint);
            by_class.entry(class).or_default().push(place);
        }
        for place in by_class.get(&DriftClass::Drifted).into_iter().flatten() {
            let has_moved = place.has_moved(subject.outside);
            found
                .changed_outside
                .extend(has_moved.then(|| subject.address.to_owned()));
            if !has_moved && subject.change.does("delete") {
                found
                    .destroyed_for_inputs
                    .insert(subject.address.to_owned());
            }
            found.may_follow_a_clock |=
                !has_moved && !subject.change.before.is_null() && !subject.change.after.is_null();
            let new_value = if has_moved {
                Some(place.before)
            } else {
                place.after
            };
            let shown = new_value
                .filter(|_| !place.is_sensitive)
                .map(Value::to_string);
            let symptom = match place.path.is_empty() {
                true => format!("{kind} {:?} {shown:?}", subject.change.actions),
                false => format!("{} {shown:?}", path_text(&place.path)),
            };
            found.symptoms.insert(self.redactor.redact(&symptom));
        }
        for (class, places) in by_class {
            self.list(found, subject.address, class, &places);
        }
    }

    /// For the resources of which nothing that is known would change.
    fn judge_followers(&self, found: &mut Classified, followers: Vec<(&str, Vec<Place<'_>>)>) {
        let mut classes: BTreeMap<String, DriftClass> = BTreeMap::new();
        for one in &found.differences {
            let class = classes
                .entry(without_keys(&one.address))
                .or_insert(one.class);
            *class = one.class.min(*class);
        }
        let dependencies = self.state.dependencies();
        for (address, places) in followers {
            let of_places = places
                .iter()
                .map(|place| self.class_by_pattern(address, Some(place)));
            let by_pattern = of_places
                .min()
                .flatten()
                .or(self.class_by_pattern(address, None));
            let leaders = dependencies
                .get(&without_keys(address))
                .into_iter()
                .flatten();
            let of_leaders = leaders
                .filter_map(|leader| classes.get(*leader).copied())
                .min();
            let own = match self.evidence.planned.contains_key(address) {
                true => DriftClass::Perpetual,
                false => DriftClass::Drifted,
            };
            let class = by_pattern.or(of_leaders).unwrap_or(own);
            if class == DriftClass::Drifted && of_leaders.is_none() {
                found.symptoms.insert(without_keys(address));
            }
            self.list(found, address, class, &Vec::from_iter(&places));
        }
    }

    fn judge_outputs(&self, found: &mut Classified, fingerprint: Digest) {
        for (name, change) in self.plan.changed_outputs() {
            let places = places::of_change(change);
            if places.iter().all(|place| place.after.is_none()) {
                continue;
            }
            let address = format!("output.{name}");
            let subject = Subject {
                address: &address,
                change,
                outside: None,
            };
            let whole = Place {
                path: Vec::new(),
                before: &change.before,
                after: Some(&change.after),
                is_sensitive: marks_any(&change.before_sensitive)
                    || marks_any(&change.after_sensitive),
            };
            self.judge(found, &subject, &address, &[whole], fingerprint);
        }
    }

    /// What has changed outside and stays, of the resources that have not drifted.
    fn list_the_harmless(&self, found: &mut Classified) {
        let changing = self.plan.changing();
        let changing: BTreeMap<&str, &ResourceChange> =
            changing.map(|one| (one.address.as_str(), one)).collect();
        let drifted = found
            .differences
            .iter()
            .filter(|one| one.class == DriftClass::Drifted);
        let drifted: BTreeSet<String> = drifted.map(|one| one.address.clone()).collect();
        for resource in self
            .plan
            .drift()
            .filter(|one| !drifted.contains(&one.address))
        {
            let mut places = places::of_change(&resource.change);
            if let Some(planned) = changing.get(resource.address.as_str()) {
                let stays =
                    |place: &Place<'_>| place.after == Some(place.within(&planned.change.after));
                places.retain(|place| !resource.change.after.is_null() && stays(place));
            }
            if !places.is_empty() {
                self.list(
                    found,
                    &resource.address,
                    DriftClass::Harmless,
                    &Vec::from_iter(&places),
                );
            }
        }
    }

    fn list(
        &self,
        found: &mut Classified,
        address: &str,
        class: DriftClass,
        places: &[&Place<'_>],
    ) {
        let named = places
            .iter()
            .filter(|place| !place.path.is_empty() && places.len() <= NAMED_PATHS);
        found.differences.push(DriftDifference {
            address: address.to_owned(),
            paths: named
                .map(|place| shorten(&self.redactor.redact(&path_text(&place.path)), 100))
                .collect(),
            class,
            changed_by: None,
        });
    }
}
