//! What a revision's apply has shown of the differences that no apply ends. It is stored sealed.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::summary::{
    Change, PlanJson, differs,
    places::{self, Place},
};

/// By attribute, the start of the digest of each value that is known and not blank.
type Values = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The resources that the apply changed, with the values that it was to give them if those are known.
    pub planned: BTreeMap<String, Option<Values>>,
    /// The fingerprint of the state that it left.
    pub state: Option<Digest>,
    /// By address, the attributes that `drift accept` has written to the state. The empty name stands for one that is gone.
    pub accepted: BTreeMap<String, BTreeSet<String>>,
    /// The differences that a plan found again straight after a revert.
    pub came_back: BTreeSet<Digest>,
}

/// How much of the configuration a plan puts in place.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Whole,
    Targets,
    /// It only writes what has changed outside to the state.
    Refresh,
}

fn brief(value: &Value) -> Option<u64> {
    let start = Digest::of(value.to_string()).0.first_chunk().copied();
    start
        .map(u64::from_be_bytes)
        .filter(|_| differs(value, &Value::Null))
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// For [`Self::came_back`].
    pub fn differences_of(plan: &PlanJson) -> BTreeSet<Digest> {
        let all = places::of_plan(plan).into_iter();
        all.map(|(address, place)| place.digest(address)).collect()
    }

    /// Only what [`Self::followed_by`] may keep.
    pub fn bearing_on(self, scope: Scope) -> Self {
        match scope {
            Scope::Whole => Self {
                came_back: self.came_back,
                ..Self::default()
            },
            Scope::Targets | Scope::Refresh => self,
        }
    }

    /// What there is to know once `plan` is applied, but for the state that it leaves. `state` is the one that it was made from.
    pub fn followed_by(&self, plan: &PlanJson, scope: Scope, state: Digest) -> Self {
        let mut next = self.clone().bearing_on(scope);
        next.state = None;
        if scope == Scope::Whole {
            if !self.came_back.is_empty() {
                next.came_back = &self.came_back & &Self::differences_of(plan);
            }
        } else if self.state != Some(state) {
            next.planned.values_mut().for_each(|values| *values = None);
        }
        for resource in plan.changing() {
            let attributes = resource.change.after.as_object().into_iter().flatten();
            let values = attributes.filter_map(|(name, value)| Some((name.clone(), brief(value)?)));
            next.planned
                .insert(resource.address.clone(), Some(values.collect()));
            next.accepted.remove(&resource.address);
        }
        for resource in plan.drift().filter(|_| scope == Scope::Refresh) {
            let accepted = next.accepted.entry(resource.address.clone()).or_default();
            let moved = places::of_change(&resource.change);
            accepted.extend(moved.iter().map(|place| place.attribute().to_owned()));
            accepted.extend(resource.change.after.is_null().then(String::new));
        }
        next
    }

    pub(super) fn has_accepted(&self, address: &str, place: &Place<'_>) -> bool {
        let attributes = self.accepted.get(address);
        attributes.is_some_and(|attributes| attributes.contains(place.attribute()))
    }

    /// Whether the apply was to give the attribute this very value, and `state` is still what it left.
    pub(super) fn has_tried(
        &self,
        address: &str,
        change: &Change,
        place: &Place<'_>,
        state: Digest,
    ) -> bool {
        let (name, values) = (place.attribute(), self.planned.get(address));
        let is_same = |values: &Values| values.get(name).copied() == brief(&change.after[name]);
        self.state == Some(state) && !name.is_empty() && values.into_iter().flatten().any(is_same)
    }
}
