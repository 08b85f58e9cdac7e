//! What a reviewer sees of a plan: destruction first, and nothing sensitive.

mod diff;
mod plan;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::plan::PlanJson;
use self::plan::{Change, ResourceChange};
use crate::{
    Digest,
    drift::Drifted,
    redact::{Redactor, Sensitive},
    text::shorten,
};

const MOST_ATTRIBUTES: usize = 200;
const DRIFT_BYTES: usize = 1 << 20;

/// An import or a move is counted besides whatever else happens to the resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub create: u32,
    pub update: u32,
    pub replace: u32,
    pub delete: u32,
    pub import: u32,
    pub r#move: u32,
    pub forget: u32,
}

/// In the order shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Delete,
    Replace,
    Forget,
    Update,
    Create,
    Import,
    Move,
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub resources: Vec<ResourceSummary>,
    pub outputs: Vec<OutputSummary>,
    /// What changed outside since the state was written.
    #[serde(default)]
    pub drift: Vec<ResourceSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResourceSummary {
    pub address: String,
    pub action: Effect,
    pub moved_from: Option<String>,
    pub imported: bool,
    /// Set for an object that a replacement left behind.
    pub deposed: Option<String>,
    /// The engine's reason, such as `replace_because_tainted`.
    pub reason: Option<String>,
    /// The attributes that force a replacement.
    pub forced_by: Vec<String>,
    pub attributes: Vec<Attribute>,
    pub omitted_attributes: usize,
}

/// Values are JSON text, cut if long, or `(sensitive)` or `(known after apply)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attribute {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub forces_replacement: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputSummary {
    pub name: String,
    pub action: Effect,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl ResourceSummary {
    pub fn bare(address: &str, action: Effect) -> Self {
        Self {
            address: address.to_owned(),
            action,
            moved_from: None,
            imported: action == Effect::Import,
            deposed: None,
            reason: None,
            forced_by: Vec::new(),
            attributes: Vec::new(),
            omitted_attributes: 0,
        }
    }
}

impl Attribute {
    pub fn is_unknown(&self) -> bool {
        self.after.as_deref() == Some(diff::UNKNOWN)
    }
}

impl Summary {
    /// About `bytes` of resources from `start` on, and where the next page starts. Outputs and drift come with the last.
    pub fn page(mut self, start: usize, bytes: usize) -> (Summary, Option<usize>) {
        let mut rest = self.resources.split_off(start.min(self.resources.len()));
        let mut used = 0;
        let fitting = rest.iter().take_while(|resource| {
            let fits = used < bytes;
            used += serde_json::to_string(resource).map_or(0, |text| text.len());
            fits
        });
        let count = fitting.count();
        let next = (count < rest.len()).then_some(start + count);
        rest.truncate(count);
        (Summary { resources: rest, ..if next.is_some() { Summary::default() } else { self } }, next)
    }
}

impl Change {
    pub fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|listed| listed == action)
    }

    fn effect(&self) -> Option<Effect> {
        match (self.does("create"), self.does("delete")) {
            (true, true) => Some(Effect::Replace),
            (false, true) => Some(Effect::Delete),
            _ if self.does("forget") => Some(Effect::Forget),
            (true, false) => Some(Effect::Create),
            _ if self.does("update") => Some(Effect::Update),
            _ => self.importing.as_ref().map(|_| Effect::Import),
        }
    }
}

impl ResourceChange {
    pub fn moved_from(&self) -> Option<&str> {
        self.previous_address.as_deref().filter(|previous| *previous != self.address)
    }

    /// `None` for a resource that the plan leaves alone or only reads.
    pub fn effect(&self) -> Option<Effect> {
        self.change.effect().or(self.moved_from().map(|_| Effect::Move))
    }

    fn summary(&self, values: &Redactor, addresses: &Redactor) -> Option<ResourceSummary> {
        let action = self.effect()?;
        let (attributes, omitted_attributes) = match action {
            Effect::Create | Effect::Update | Effect::Replace => {
                diff::attributes(&self.change, values, MOST_ATTRIBUTES)
            }
            _ => (Vec::new(), 0),
        };
        Some(ResourceSummary {
            address: addresses.redact(&self.address),
            action,
            moved_from: self.moved_from().map(|address| addresses.redact(address)),
            imported: self.change.importing.is_some(),
            deposed: self.deposed.clone(),
            reason: self.action_reason.clone(),
            forced_by: self
                .change
                .replace_paths
                .iter()
                .map(|path| values.redact(&diff::path_text(path)))
                .collect(),
            attributes,
            omitted_attributes,
        })
    }
}

impl PlanJson {
    pub fn changes(&self) -> Changes {
        let count = |test: &dyn Fn(&ResourceChange) -> bool| {
            self.resource_changes.iter().filter(|resource| test(resource)).count() as u32
        };
        let with = |effect| count(&|resource| resource.effect() == Some(effect));
        Changes {
            create: count(&|resource| resource.change.does("create") && !resource.change.does("delete")),
            update: with(Effect::Update),
            replace: with(Effect::Replace),
            delete: with(Effect::Delete),
            import: count(&|resource| resource.change.importing.is_some()),
            r#move: count(&|resource| resource.moved_from().is_some()),
            forget: with(Effect::Forget),
        }
    }

    pub fn summary(&self, sensitive: &Sensitive) -> Summary {
        let (values, addresses) = (sensitive.redactor(), sensitive.declared_redactor());
        let mut resources: Vec<_> = self
            .resource_changes
            .iter()
            .filter_map(|resource| resource.summary(&values, &addresses))
            .collect();
        resources.sort_by_key(|resource| resource.action);
        let output = |(name, change): (&String, &Change)| {
            let (before, after) = diff::Position::top(change).render(&values);
            Some(OutputSummary { name: name.clone(), action: change.effect()?, before, after })
        };
        let mut room = DRIFT_BYTES;
        let drift =
            self.drift().filter_map(|resource| resource.summary(&values, &addresses)).map_while(|resource| {
                room = room.checked_sub(serde_json::to_string(&resource).ok()?.len())?;
                Some(resource)
            });
        Summary {
            resources,
            outputs: self.output_changes.iter().filter_map(output).collect(),
            drift: drift.collect(),
        }
    }

    /// A first refresh turns many an unset list into an empty one, and that is no change.
    fn drift(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_drift
            .iter()
            .filter(|resource| diff::differs(&resource.change.before, &resource.change.after))
    }

    pub fn drifted(&self, addresses: &Redactor) -> Option<Drifted> {
        let all: Vec<String> =
            self.drift().map(|resource| shorten(&addresses.redact(&resource.address), 200)).collect();
        let (count, digest) = (all.len() as u32, Digest::of(all.join("\n")));
        (count > 0).then(|| Drifted { count, addresses: all.into_iter().take(5).collect(), digest })
    }

    /// A digest of all that an apply would do.
    pub fn effect(&self) -> Digest {
        let one = |name: &dyn fmt::Debug, change: &Change| {
            let Change { actions, before, after, after_unknown, importing, .. } = change;
            Digest::of(format!("{name:?} {actions:?} {before} {after} {after_unknown} {importing:?}")).0
        };
        let resources = self.resource_changes.iter().filter(|resource| resource.effect().is_some());
        let resources = resources.map(|resource| {
            one(&(&resource.address, &resource.previous_address, &resource.deposed), &resource.change)
        });
        let outputs = self
            .output_changes
            .iter()
            .filter(|(_, change)| change.effect().is_some())
            .map(|(name, change)| one(name, change));
        Digest::of(resources.chain(outputs).flatten().collect::<Vec<u8>>())
    }
}
