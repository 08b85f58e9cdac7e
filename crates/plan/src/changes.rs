//! What a plan touches, and what a later rollback must know of its configuration. It is stored sealed.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, text::hcl_string};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    address::without_keys,
    classify::Evidence,
    redact::Sensitive,
    state::Inventory,
    summary::{Effect, PlanJson},
    versions::{self, ModuleCall, Versions},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedChanges {
    #[serde(rename = "touches")]
    pub changes: Vec<PlannedChange>,
    /// Every resource of the plan, without instance keys.
    pub resources: BTreeSet<String>,
    /// Those of them that have `prevent_destroy`.
    pub protected: BTreeSet<String>,
    /// The root module's providers, with the variables and locals that they use.
    pub declarations: Vec<Declaration>,
    pub lock_file: String,
    pub state_was_empty: bool,
    /// The source's folders and files that the configuration reaches, outside its own folder.
    #[serde(default)]
    pub paths: Vec<String>,
    /// What else of the source the plan was seen to open. `None` if it was not watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened: Option<Vec<String>>,
    /// The secrets that the state may hold after its apply. A later plan that is no longer given them must still hide them.
    #[serde(default, skip_serializing_if = "Sensitive::is_empty")]
    pub secrets: Sensitive,
    /// A digest of each variable's value, to tell which of them a later change leaves alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Digest>,
    /// Of its engine and its modules. The lock file has those of the providers.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    pub versions: Versions,
    /// Released formats have none of this, or of the next two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modules: Option<Vec<ModuleCall>>,
    /// The engine's warnings of what is deprecated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deprecations: Vec<String>,
    #[serde(default, skip_serializing_if = "Evidence::is_empty")]
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedChange {
    pub address: String,
    /// The address as its log has it. Format 1 masked secrets there.
    pub shown: String,
    pub moved_from: Option<String>,
    pub effect: Effect,
    pub imported: bool,
    pub deposed: bool,
    /// Whether a new object is to be made for the address.
    pub creates: bool,
    /// The object's id before the apply.
    pub id: Option<String>,
}

/// A piece of HCL that can be carried into another revision's root module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// `provider.aws.west`, `required.aws`, `var.region` or `local.tags`.
    pub name: String,
    pub text: String,
    /// The names that it refers to.
    pub uses: BTreeSet<String>,
}

/// The engine has begun, or has finished, making an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub address: String,
    pub finished: bool,
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Creation {
    Finished,
    Started,
    /// It was not seen to start, but the last moments of a killed runner are not seen.
    Unknown,
}

/// A planned create that the state does not have, and that may exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Unrecorded {
    pub address: String,
    pub creation: Creation,
    pub id: Option<String>,
    /// Ready to paste, for the many resource types that are imported by their id.
    pub import_block: Option<String>,
}

impl PlannedChanges {
    pub fn of(plan: &PlanJson) -> Self {
        let changes = plan.resource_changes.iter().filter_map(|resource| {
            Some(PlannedChange {
                address: resource.address.clone(),
                shown: resource.address.clone(),
                moved_from: resource.moved_from().map(str::to_owned),
                effect: resource.effect()?,
                imported: resource.change.importing.is_some(),
                deposed: resource.deposed.is_some(),
                creates: resource.change.does("create"),
                id: resource.change.before["id"].as_str().map(str::to_owned),
            })
        });
        let staying = plan
            .resource_changes
            .iter()
            .filter(|resource| !matches!(resource.effect(), Some(Effect::Delete | Effect::Forget)));
        Self {
            changes: changes.collect(),
            resources: staying
                .map(|resource| without_keys(&resource.address))
                .collect(),
            variables: plan.variable_digests(),
            ..Self::default()
        }
    }

    /// Its own, or else what its changes alone tell.
    pub fn evidence(&self) -> Evidence {
        let mut evidence = self.evidence.clone();
        for change in &self.changes {
            evidence.planned.entry(change.address.clone()).or_default();
        }
        evidence
    }

    pub fn all_versions(&self) -> Versions {
        let mut all = versions::of_lock_file(&self.lock_file);
        all.extend(self.versions.clone());
        all
    }

    /// Brings the planned changes of a failed apply in line with what it did, and returns the creates that the state lacks.
    pub fn reconcile(&mut self, inventory: &Inventory, progress: &[Progress]) -> Vec<Unrecorded> {
        let last: BTreeMap<&str, &Progress> = progress
            .iter()
            .map(|event| (event.address.as_str(), event))
            .collect();
        let mut unrecorded = Vec::new();
        for change in self.changes.iter_mut().filter(|change| change.creates) {
            let seen = last
                .get(change.address.as_str())
                .or(last.get(change.shown.as_str()));
            let made = seen.filter(|seen| seen.finished).map(|seen| &seen.id);
            let recorded = inventory.get(&change.address).is_some_and(|id| {
                change.effect == Effect::Create || *id != change.id || made == Some(id)
            });
            if recorded {
                continue;
            }
            // The old object may still stand at the address, and it is not this run's to destroy.
            change.creates = change.effect == Effect::Create;
            let id = made.cloned().flatten();
            unrecorded.push(Unrecorded {
                address: change.shown.clone(),
                creation: seen.map_or(Creation::Unknown, |seen| {
                    if seen.finished {
                        Creation::Finished
                    } else {
                        Creation::Started
                    }
                }),
                import_block: id.as_ref().map(|id| {
                    format!(
                        "import {{\n  to = {}\n  id = {}\n}}",
                        change.shown,
                        hcl_string(id)
                    )
                }),
                id,
            });
        }
        unrecorded
    }
}
