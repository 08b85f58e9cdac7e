//! Sorts plans into groups that make the same change.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Digest;

use crate::summary::{Facts, Form};

/// By each plan's place among all, the facts in which it may differ from the others of its group.
pub type Group = BTreeMap<usize, Facts>;

/// `plans` has the forms of each plan. Every plan is in one group, all of whose plans have one form.
/// The smallest groups come first.
pub fn groups(plans: &[Vec<Form>]) -> Vec<Group> {
    let mut by_form: BTreeMap<Digest, BTreeMap<usize, &Facts>> = BTreeMap::new();
    for (index, forms) in plans.iter().enumerate() {
        for form in forms {
            let members = by_form.entry(form.digest).or_default();
            members.insert(index, &form.facts);
        }
    }
    by_form.retain(|_, members| members.len() > 1);

    let mut alone: BTreeSet<usize> = (0..plans.len()).collect();
    let mut groups: Vec<Group> = Vec::new();
    // Of two as large, the one that goes by facts wins: a plan that has taken another's name is the odd one.
    let rank = |members: &BTreeMap<usize, &Facts>| {
        let facts = members.values().map(|facts| facts.len()).max();
        (members.len(), facts)
    };
    while let Some(largest) = by_form.values().max_by_key(|members| rank(members)) {
        let group: Group = largest
            .iter()
            .map(|(index, facts)| (*index, Facts::clone(facts)))
            .collect();
        for index in group.keys() {
            alone.remove(index);
            for form in &plans[*index] {
                let members = by_form.get_mut(&form.digest);
                members.map(|members| members.remove(index));
            }
        }
        by_form.retain(|_, members| members.len() > 1);
        groups.push(group);
    }
    groups.extend(
        alone
            .into_iter()
            .map(|index| [(index, Facts::new())].into()),
    );
    groups.sort_by_key(|group| (group.len(), group.keys().next().copied()));
    groups
}
