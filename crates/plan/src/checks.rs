//! The built-in checks, and what they and the policies find.

use std::collections::BTreeMap;

use plangate_base::{Code, Failure, pattern::fits, text::shorten};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    address::without_keys,
    gate::Gate,
    summary::{Effect, ResourceSummary, Summary},
};

/// A step's record holds this many findings, the gravest first.
const KEPT: usize = 20;
/// And this many bytes of each message.
pub const MESSAGE_BYTES: usize = 400;

/// In order of gravity.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Off,
    #[default]
    Warn,
    /// The plan needs an approval.
    Approval,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub level: Level,
    /// A check's name, or a policy's package and rule.
    pub source: String,
    pub message: String,
    /// The approval that it demands.
    pub gate: Option<Gate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checks {
    pub fmt: Level,
    pub provisioner_blocks: Level,
    pub external_data: Level,
    pub protected: Protected,
    pub deletions: Deletions,
    // A job's spec stores these under a key of its own.
    #[serde(skip_serializing)]
    pub tools: ToolLevels,
}

/// What the findings of each scanner count as.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolLevels(BTreeMap<String, Level>);

impl ToolLevels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A name also covers those that go on with another word, as `tflint-errors` does. The longest that fits counts.
    pub fn of(&self, tool: &str) -> Level {
        let covers = |name: &str| {
            let rest = tool.strip_prefix(&name.to_lowercase());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', ' ']))
        };
        let fitting = self.0.iter().filter(|(name, _)| covers(name));
        let longest = fitting.max_by_key(|(name, _)| name.len());
        longest.map(|(_, level)| *level).unwrap_or_default()
    }
}

/// What may not be deleted, replaced or forgotten. `*` matches any text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Protected {
    pub level: Level,
    pub addresses: Vec<String>,
    pub types: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deletions {
    pub level: Level,
    /// Replacements count too.
    pub maximum: Option<usize>,
}

impl Level {
    pub fn finding(self, source: &str, message: String) -> Option<Finding> {
        let gate = (self == Self::Approval).then(Gate::default);
        (self != Self::Off).then(|| Finding {
            level: self,
            source: source.to_owned(),
            message,
            gate,
        })
    }
}

impl Protected {
    /// A move to an address that is not protected counts too, since the next plan could delete it there.
    fn harm(&self, resource: &ResourceSummary) -> Option<String> {
        let ResourceSummary {
            address,
            action,
            moved_from,
            ..
        } = resource;
        let protected_before = moved_from.as_ref().filter(|from| self.covers(from));
        let is_protected = self.covers(address);
        if matches!(action, Effect::Delete | Effect::Replace | Effect::Forget)
            && (is_protected || protected_before.is_some())
        {
            return Some(format!(
                "the plan would {action} {address}, which is protected"
            ));
        }
        let from = protected_before.filter(|_| !is_protected)?;
        Some(format!(
            "the plan would move {from}, which is protected, to {address}, which is not"
        ))
    }

    /// An address covers its instances, and a module's covers all that is in it.
    fn covers(&self, address: &str) -> bool {
        let plain = without_keys(address);
        let within = |pattern: &String| {
            [pattern.clone(), format!("{pattern}.*")]
                .iter()
                .any(|pattern| fits(pattern, address) || fits(pattern, &plain))
        };
        self.addresses.iter().any(within)
            || plain
                .rsplit('.')
                .nth(1)
                .is_some_and(|kind| self.types.iter().any(|pattern| fits(pattern, kind)))
    }
}

/// No check or policy could say what such an action does.
fn unknown_actions(summary: &Summary) -> impl Iterator<Item = Finding> {
    let resources = (summary.resources.iter())
        .filter(|resource| resource.action == Effect::Unknown && !resource.continued)
        .map(|resource| resource.address.clone());
    let outputs = (summary.outputs.iter())
        .filter(|output| output.action == Effect::Unknown && !output.continued)
        .map(|output| format!("output {}", output.name));
    resources.chain(outputs).filter_map(|subject| {
        let message = format!(
            "{subject} has an action that plangate does not know: use an earlier engine, or upgrade plangate"
        );
        Level::Deny.finding("plangate", message)
    })
}

impl Checks {
    /// The checks that need the plan.
    pub fn of_plan(&self, summary: &Summary) -> Vec<Finding> {
        let resources = summary
            .resources
            .iter()
            .filter(|resource| !resource.continued);
        let destroys = |resource: &&ResourceSummary| {
            matches!(resource.action, Effect::Delete | Effect::Replace)
        };
        let count = resources.clone().filter(destroys).count();
        let protected = resources.filter_map(|resource| {
            self.protected
                .level
                .finding("protected", self.protected.harm(resource)?)
        });
        let capped = self.deletions.maximum.filter(|maximum| count > *maximum);
        let capped = capped.and_then(|maximum| {
            self.deletions.level.finding(
                "deletions",
                format!("the plan deletes or replaces {count} resources, and the most allowed is {maximum}"),
            )
        });
        unknown_actions(summary)
            .chain(protected)
            .chain(capped)
            .collect()
    }

    /// What the scanners found, each at its tool's level or at `most`, whichever is lower.
    pub fn of_scans(&self, summary: &Summary, most: Level) -> Vec<Finding> {
        let found = summary.findings.iter().filter_map(|found| {
            let level = self.tools.of(&found.tool).min(most);
            level.finding(&found.tool, found.to_string())
        });
        found.collect()
    }
}

/// Findings cut to the size of a record. A denial and each distinct demand always survive.
pub fn abridge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
    let (total, mut kept) = (findings.len(), Vec::<Finding>::new());
    for finding in findings {
        if kept.len() < KEPT
            || finding.gate.is_some() && !kept.iter().any(|other| other.gate == finding.gate)
        {
            kept.push(Finding {
                message: shorten(&finding.message, MESSAGE_BYTES),
                ..finding
            });
        }
    }
    let more = total - kept.len();
    kept.extend(
        Level::Warn
            .finding("plangate", format!("and {more} more findings"))
            .filter(|_| more > 0),
    );
    kept
}

pub fn denial(findings: &[Finding], subject: &str) -> Option<Failure> {
    let denied = findings
        .iter()
        .filter(|finding| finding.level == Level::Deny);
    let lines: Vec<String> = denied
        .map(|finding| format!("{}: {}", finding.source, finding.message))
        .collect();
    let message = format!("the {subject} is denied:\n{}", lines.join("\n"));
    (!lines.is_empty()).then(|| {
        Failure::new(
            Code::PolicyDenied,
            message,
            "change the configuration, or ask an admin about the rule",
        )
        .bounded()
    })
}
