//! Which of a workspace's variables and variable sets count, by HCP Terraform's order of precedence.

use std::collections::BTreeMap;

use plangate_base::{Digest, ids::is_name};
use serde::{Deserialize, Serialize};

use super::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Terraform,
    Env,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Variable {
    pub key: String,
    /// Null for one that is sensitive.
    pub value: Option<String>,
    pub category: Category,
    #[serde(default)]
    pub hcl: bool,
    #[serde(default)]
    pub sensitive: bool,
}

/// How a set comes to apply to a workspace. Unless it has priority, an earlier one here wins over a later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    WorkspaceByProject,
    ProjectByProject,
    WorkspaceByOrganization,
    ProjectByOrganization,
    Global,
}

#[derive(Clone, Debug)]
pub struct VariableSet {
    pub name: String,
    pub priority: bool,
    pub reach: Reach,
    pub variables: Vec<Variable>,
}

/// A value that the API does not give out, and the secret that a pipeline reads in its place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnreadSecret {
    pub secret: String,
    pub variable: String,
    pub category: Category,
    /// Its value is HCL there, and must be JSON here.
    pub hcl: bool,
    /// The workspace or the variable set.
    pub held_by: String,
}

/// A variable that counts.
pub struct InForce<'a> {
    pub variable: &'a Variable,
    pub secret: Option<UnreadSecret>,
}

/// Two texts that differ never give the same part of a secret's name.
fn name_part(text: &str) -> String {
    if is_name(text) && text.len() <= 100 {
        return text.to_owned();
    }
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() {
            letter
        } else {
            '-'
        }
    };
    let start: String = text.chars().take(60).map(plain).collect();
    format!("{start}.{}", &Digest::of(text).hex()[..6])
}

pub fn in_force(workspace: &Workspace) -> Vec<InForce<'_>> {
    let (mut first, mut last): (Vec<_>, Vec<_>) =
        workspace.sets.iter().partition(|set| set.priority);
    first.sort_by_key(|set| (std::cmp::Reverse(set.reach), &set.name));
    last.sort_by_key(|set| (set.reach, &set.name));
    let own = ("workspace", &workspace.settings.name, &workspace.variables);
    let first = first
        .into_iter()
        .map(|set| ("set", &set.name, &set.variables));
    let last = last
        .into_iter()
        .map(|set| ("set", &set.name, &set.variables));

    let mut winners = BTreeMap::new();
    for (kind, holder, variables) in first.chain([own]).chain(last) {
        for variable in variables {
            let folder = if variable.category == Category::Env {
                "env/"
            } else {
                ""
            };
            let secret = variable.sensitive.then(|| UnreadSecret {
                secret: format!(
                    "hcp/{kind}/{}/{folder}{}",
                    name_part(holder),
                    name_part(&variable.key)
                ),
                variable: variable.key.clone(),
                category: variable.category,
                hcl: variable.hcl && variable.category == Category::Terraform,
                held_by: format!("{kind} {holder}"),
            });
            winners
                .entry((variable.category, &variable.key))
                .or_insert(InForce { variable, secret });
        }
    }
    winners.into_values().collect()
}
