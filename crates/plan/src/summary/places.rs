//! The places at which a change differs: attributes, keys of maps, and items of lists that keep their length.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Digest;
use serde_json::Value;

use super::{Change, Effect, PlanJson, ResourceChange, differs, marks_any, path_text};
use crate::drift;

pub(crate) struct Place<'a> {
    /// Empty for the whole.
    pub path: Vec<Value>,
    pub before: &'a Value,
    /// `None` if only the apply will tell.
    pub after: Option<&'a Value>,
    pub is_sensitive: bool,
}

fn child<'a>(value: &'a Value, step: &Value) -> &'a Value {
    match step.as_u64() {
        Some(index) => &value[index as usize],
        None => &value[step.as_str().unwrap_or_default()],
    }
}

impl<'a> Place<'a> {
    fn whole(change: &'a Change) -> Self {
        Self {
            path: Vec::new(),
            before: &change.before,
            after: Some(&Value::Null),
            is_sensitive: true,
        }
    }

    /// Empty for the whole.
    pub fn attribute(&self) -> &str {
        self.path
            .first()
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn name(&self, address: &str) -> String {
        drift::place(address, &path_text(&self.path))
    }

    pub fn within<'b>(&self, value: &'b Value) -> &'b Value {
        self.path.iter().fold(value, child)
    }

    /// Whether the refresh, whose finding for the resource is `outside`, found it changed.
    pub fn has_moved(&self, outside: Option<&Change>) -> bool {
        outside.is_some_and(|found| differs(self.within(&found.before), self.within(&found.after)))
    }

    /// The same for the same difference in another plan.
    pub fn digest(&self, address: &str) -> Digest {
        let after = self.after.map(Value::to_string);
        Digest::of(format!("{} {} {after:?}", self.name(address), self.before))
    }
}

/// `sides` are the value before and after, what is unknown of it, and its two masks.
fn collect<'a>(path: &mut Vec<Value>, sides: [&'a Value; 5], found: &mut Vec<Place<'a>>) {
    let [before, after, unknown, masks @ ..] = sides;
    let is_sensitive = masks.contains(&&Value::Bool(true));
    let steps: Vec<Value> = match (before, after) {
        _ if is_sensitive || *unknown == true => Vec::new(),
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let objects = [before, after, unknown]
                .into_iter()
                .filter_map(Value::as_object);
            let keys = BTreeSet::from_iter(objects.flat_map(|object| object.keys()));
            keys.into_iter().map(|key| key.as_str().into()).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).map(Value::from).collect()
        }
        _ => Vec::new(),
    };
    if steps.is_empty() && (*unknown == true || differs(before, after)) {
        let is_only_unknown = *unknown == true || !known_part_differs(before, after, unknown);
        found.push(Place {
            path: path.clone(),
            before,
            after: Some(after).filter(|_| !is_only_unknown),
            is_sensitive: masks.into_iter().any(marks_any),
        });
    }
    for step in steps {
        let inner = sides.map(|side| child(side, &step));
        path.push(step);
        collect(path, inner, found);
        path.pop();
    }
}

/// For a value that is not taken apart, since it is sensitive.
fn known_part_differs(before: &Value, after: &Value, unknown: &Value) -> bool {
    if !marks_any(unknown) {
        return true;
    }
    let mut places = Vec::new();
    collect(
        &mut Vec::new(),
        [before, after, unknown, &Value::Null, &Value::Null],
        &mut places,
    );
    places.iter().any(|place| place.after.is_some())
}

pub(crate) fn of_change(change: &Change) -> Vec<Place<'_>> {
    let sides = [
        &change.before,
        &change.after,
        &change.after_unknown,
        &change.before_sensitive,
        &change.after_sensitive,
    ];
    let mut found = Vec::new();
    collect(&mut Vec::new(), sides, &mut found);
    found
}

/// Those that are the reason for the resource's change. `outside` is what the refresh found of it.
pub(crate) fn of_resource<'a>(
    resource: &'a ResourceChange,
    outside: Option<&Change>,
) -> Vec<Place<'a>> {
    let change = &resource.change;
    let is_triggered = resource.action_reason.as_deref() == Some("replace_by_triggers");
    match resource.effect() {
        None => Vec::new(),
        Some(Effect::Update) => of_change(change),
        // A new object starts from defaults, and so differs in much that is nobody's doing.
        Some(Effect::Replace) if is_triggered || !change.replace_paths.is_empty() => {
            let forces = |place: &Place<'_>| {
                let mut forcing = change.replace_paths.iter();
                forcing.any(|path| place.path.starts_with(path) || path.starts_with(&place.path))
            };
            let mut places = of_change(change);
            places
                .retain(|place| forces(place) || place.after.is_some() && place.has_moved(outside));
            places
        }
        Some(_) => vec![Place::whole(change)],
    }
}

/// What the refresh found, by address.
pub(crate) fn outside(plan: &PlanJson) -> BTreeMap<&str, &Change> {
    let found = plan
        .drift()
        .map(|resource| (resource.address.as_str(), &resource.change));
    found.collect()
}

/// Every place of the plan's resources, with its address.
pub(crate) fn of_plan(plan: &PlanJson) -> Vec<(&str, Place<'_>)> {
    let mut all = Vec::new();
    for resource in plan.changing() {
        let places = match resource.change.before.is_null() {
            true => vec![Place::whole(&resource.change)],
            false => of_change(&resource.change),
        };
        all.extend(
            places
                .into_iter()
                .map(|place| (resource.address.as_str(), place)),
        );
    }
    all
}

/// The places that two plans in a row give different values.
pub fn follow_a_clock(first: &PlanJson, second: &PlanJson) -> BTreeSet<String> {
    let new_values = |plan: &PlanJson| -> BTreeMap<String, (Value, Option<Value>)> {
        let of_resources = of_plan(plan).into_iter();
        let of_resources = of_resources.map(|(address, place)| {
            (
                place.name(address),
                (place.before.clone(), place.after.cloned()),
            )
        });
        let of_outputs = plan.changed_outputs().map(|(name, change)| {
            (
                format!("output.{name}"),
                (change.before.clone(), Some(change.after.clone())),
            )
        });
        of_resources.chain(of_outputs).collect()
    };
    let (first, mut second) = (new_values(first), new_values(second));
    second.retain(|name, (before, after)| {
        first
            .get(name)
            .is_some_and(|earlier| earlier.0 == *before && earlier.1 != *after)
    });
    second.into_keys().collect()
}

/// The addresses whose change does no more than put back what the state has, and someone changed outside.
pub(crate) fn only_undoes_drift(plan: &PlanJson) -> BTreeSet<&str> {
    let outside = outside(plan);
    let undoes = |resource: &&ResourceChange| {
        let Some(found) = outside.get(resource.address.as_str()) else {
            return false;
        };
        let restores = |place: &Place<'_>| {
            place
                .after
                .is_none_or(|after| !differs(after, place.within(&found.before)))
        };
        let places = match resource.effect() {
            Some(Effect::Create) => of_change(&resource.change),
            Some(Effect::Update | Effect::Replace) => of_resource(resource, Some(found)),
            _ => return false,
        };
        places.iter().all(restores) && places.iter().any(|place| place.after.is_some())
    };
    let undoing = plan.resource_changes.iter().filter(undoes);
    undoing.map(|resource| resource.address.as_str()).collect()
}
