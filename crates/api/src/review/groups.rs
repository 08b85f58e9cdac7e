//! The order in which a review shows plans, and what it says of a group.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, text::list};
use plangate_plan::summary::PROVISIONER_FACT;

use super::outcome;
use crate::{
    group::{GroupView, GroupedPlan},
    plan::PlanView,
    run_status::PlanOutcome,
};

/// With more plans than this, a group's table has a row for each fact instead.
const MOST_ROWS: usize = 20;

/// A plan by itself, or one that stands for its group.
pub struct Entry<'a> {
    pub plan: &'a PlanView,
    pub group: Option<&'a GroupView>,
    /// The plans that it stands for.
    members: Vec<&'a PlanView>,
}

/// The plans that stand alone keep their order and come first. Then each group follows once, from the smallest on.
pub fn entries<'a>(
    plans: impl IntoIterator<Item = &'a PlanView>,
    groups: &'a [GroupView],
) -> Vec<Entry<'a>> {
    let mut alone: Vec<&PlanView> = plans.into_iter().collect();
    let mut of_groups = Vec::new();
    for group in groups.iter().filter(|group| group.plans.len() > 1) {
        let is_member = |plan: &PlanView| group.plans.iter().any(|member| member.is(plan));
        let members: Vec<&PlanView> = alone
            .iter()
            .copied()
            .filter(|plan| is_member(plan))
            .collect();
        if members.len() > 1 {
            alone.retain(|plan| !is_member(plan));
            // Whoever is asked about production should not be shown dev's plan.
            let open = members
                .iter()
                .find(|plan| plan.outcome == Some(PlanOutcome::NotYetApplied));
            of_groups.push(Entry {
                plan: open.unwrap_or(&members[0]),
                group: Some(group),
                members,
            });
        }
    }
    alone.into_iter().map(Entry::of).chain(of_groups).collect()
}

impl<'a> Entry<'a> {
    pub fn of(plan: &'a PlanView) -> Self {
        Self {
            plan,
            group: None,
            members: vec![plan],
        }
    }

    /// Whose plan it is. It holds only an identifier and our own words, with `quote` around the identifier.
    pub fn name(&self, quote: [&str; 2]) -> String {
        let name = format!("{}{}{}", quote[0], self.plan.provisioner, quote[1]);
        match self.members.len() {
            1 => name,
            count => format!("{name} and {} more alike", count - 1),
        }
    }

    /// Whether it was applied. For a group, that is said of each part of it.
    pub fn outcomes(&self) -> Vec<String> {
        let mut by_outcome: BTreeMap<&str, Vec<&ProvisionerId>> = BTreeMap::new();
        for plan in &self.members {
            if let Some(words) = outcome(plan) {
                by_outcome.entry(words).or_default().push(&plan.provisioner);
            }
        }
        let line = |(words, ids): (&str, Vec<&ProvisionerId>)| match ids.len() == self.members.len()
        {
            true => words.to_owned(),
            false => format!("{}: {}", words.trim_end_matches('.'), list(ids)),
        };
        by_outcome.into_iter().map(line).collect()
    }

    /// For a group: who is in it, and what differs between them.
    pub fn members(&self) -> Vec<String> {
        let Some(group) = self.group else {
            return Vec::new();
        };
        let is_here = |plan: &&GroupedPlan| self.members.iter().any(|member| plan.is(member));
        let mut plans: Vec<&GroupedPlan> = group.plans.iter().filter(is_here).collect();
        plans.sort_by_key(|plan| &plan.provisioner);
        let mut names: Vec<&String> = plans[0].facts.keys().collect();
        names.retain(|name| *name != PROVISIONER_FACT);
        let values = if names.is_empty() {
            ""
        } else {
            ", and these values"
        };
        let mut lines = vec![format!(
            "These {} make the same change, each with its own name and ids{values}:",
            plans.len()
        )];
        if !names.is_empty() && plans.len() <= MOST_ROWS {
            lines.extend(by_provisioner(&plans, &names));
        } else {
            let ids = plans
                .chunks(4)
                .map(|row| list(row.iter().map(|plan| &plan.provisioner)));
            lines.extend(ids.map(|ids| format!("  {ids}")));
            lines.extend(by_fact(&plans, &names));
        }
        lines
    }
}

/// A value stays on its line, and in one cell.
fn cell(facts: &BTreeMap<String, String>, name: &str) -> String {
    let value = facts.get(name).map_or("", String::as_str);
    match value.contains(|letter: char| letter.is_whitespace() || letter == ',') {
        true => format!("{value:?}"),
        false => value.to_owned(),
    }
}

fn by_provisioner(plans: &[&GroupedPlan], names: &[&String]) -> Vec<String> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for plan in plans {
        let cells = names.iter().map(|name| cell(&plan.facts, name));
        rows.push(
            [plan.provisioner.to_string()]
                .into_iter()
                .chain(cells)
                .collect(),
        );
    }
    let header = [PROVISIONER_FACT]
        .into_iter()
        .chain(names.iter().map(|name| name.as_str()));
    rows.insert(
        0,
        header.map(|name| name.escape_debug().to_string()).collect(),
    );
    aligned(&rows)
}

fn by_fact(plans: &[&GroupedPlan], names: &[&String]) -> Vec<String> {
    let row = |name: &&String| {
        let values: BTreeSet<String> = plans.iter().map(|plan| cell(&plan.facts, name)).collect();
        vec![name.escape_debug().to_string(), list(values)]
    };
    aligned(&Vec::from_iter(names.iter().map(row)))
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate();
        let padded = cells.map(|(column, cell)| format!("  {cell:0$}", width(column).unwrap_or(0)));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
