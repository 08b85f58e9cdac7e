//! What a series of applies did to each object, and whether a plan that undoes them is safe.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    address::without_keys,
    changes::{PlannedChange, PlannedChanges},
    summary::Effect,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeHistory {
    /// By the address that the object has now.
    objects: BTreeMap<String, ResourceOutcome>,
    protected: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ResourceOutcome {
    /// Its address before the first of the applies.
    origin: String,
    presence: Presence,
    /// Whether anything stood at `origin` then.
    was_there: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Presence {
    /// The object that was there before.
    Old,
    New,
    Imported,
    Forgotten,
    Gone,
}

impl ChangeHistory {
    /// The changes are in the order applied.
    pub fn of<'a>(applied_changes: impl IntoIterator<Item = &'a PlannedChanges>) -> Self {
        let mut change_history = Self::default();
        for planned_changes in applied_changes {
            // The moves of one plan happen at once, so all are lifted before any is set down.
            let changes = planned_changes
                .changes
                .iter()
                .filter(|change| !change.deposed);
            let lifted: Vec<(&PlannedChange, ResourceOutcome)> = changes
                .map(|change| (change, change_history.lift(change)))
                .collect();
            for (change, mut resource_outcome) in lifted {
                resource_outcome.presence = match change.effect {
                    _ if change.creates => Presence::New,
                    Effect::Delete => Presence::Gone,
                    Effect::Forget => Presence::Forgotten,
                    _ if change.imported => Presence::Imported,
                    _ => resource_outcome.presence,
                };
                change_history
                    .objects
                    .insert(change.address.clone(), resource_outcome);
            }
            change_history
                .protected
                .clone_from(&planned_changes.protected);
        }
        change_history
    }

    fn lift(&mut self, change: &PlannedChange) -> ResourceOutcome {
        let origin = change.moved_from.as_ref().unwrap_or(&change.address);
        let was_there = !change.imported && change.effect != Effect::Create;
        self.objects.remove(origin).unwrap_or(ResourceOutcome {
            origin: origin.clone(),
            presence: Presence::Old,
            was_there,
        })
    }

    fn present(&self) -> impl Iterator<Item = (&String, &ResourceOutcome)> {
        self.objects.iter().filter(|(_, resource_outcome)| {
            !matches!(
                resource_outcome.presence,
                Presence::Gone | Presence::Forgotten
            )
        })
    }

    /// The `moved` blocks that keep an older configuration from destroying what was moved since.
    pub fn moves(&self) -> String {
        let moved = self.present().filter(|(address, resource_outcome)| {
            resource_outcome.was_there && **address != resource_outcome.origin
        });
        moved
            .map(|(address, resource_outcome)| {
                format!(
                    "moved {{\n  from = {address}\n  to   = {}\n}}\n",
                    resource_outcome.origin
                )
            })
            .collect()
    }

    /// Those, with the `removed` blocks that do the same for what was imported since. `resources` are that
    /// configuration's, since `removed` may not name one that it still has.
    pub fn hints(&self, resources: &BTreeSet<String>) -> String {
        let imported = self.present().filter(|(_, resource_outcome)| {
            resource_outcome.presence == Presence::Imported && !resource_outcome.was_there
        });
        let imported: BTreeSet<String> = imported
            .map(|(address, _)| without_keys(address))
            .filter(|resource| !resources.contains(resource))
            .collect();
        let removed = imported.iter().map(|resource| {
            format!(
                "removed {{\n  from = {resource}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"
            )
        });
        [self.moves()].into_iter().chain(removed).collect()
    }

    /// Why `plan` may not be applied unattended: it may touch only what the history touched, and destroy only what it made.
    pub fn hazards(&self, plan: &PlannedChanges) -> Vec<String> {
        let by_origin: BTreeMap<&String, &ResourceOutcome> = self
            .objects
            .values()
            .map(|resource_outcome| (&resource_outcome.origin, resource_outcome))
            .collect();
        let hazard = |change: &PlannedChange| {
            let current = change.moved_from.as_ref().unwrap_or(&change.address);
            let recreated = || {
                by_origin
                    .get(&change.address)
                    .copied()
                    .filter(|_| change.effect == Effect::Create)
            };
            let presence = self
                .objects
                .get(current)
                .or_else(recreated)
                .map(|resource_outcome| resource_outcome.presence);
            let destroys = matches!(change.effect, Effect::Delete | Effect::Replace);
            let reason = match presence {
                _ if destroys && (presence != Some(Presence::New) || change.deposed) => {
                    "would be destroyed, and was there before"
                }
                None => "would be changed, and is not among the changes to undo",
                _ if destroys && self.protected.contains(&without_keys(current)) => {
                    "would be destroyed, and has prevent_destroy"
                }
                Some(Presence::Forgotten) => {
                    "was forgotten, not destroyed, and would be made a second time"
                }
                Some(presence)
                    if change.effect == Effect::Forget && presence != Presence::Imported =>
                {
                    "would be forgotten, and left running"
                }
                Some(_) => return None,
            };
            Some(format!("{current} {reason}"))
        };
        plan.changes.iter().filter_map(hazard).collect()
    }
}
