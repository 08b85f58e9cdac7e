//! Stages into waves. One that the file spells out goes in the first wave after all that it needs.

use std::collections::BTreeMap;

use plangate_base::{
    StageId,
    text::{list, suggest},
};
use plangate_spec::{Shape, StageSpec};

use super::{Draft, order, rollout, scope::Scope};

pub fn arrange(
    shape: Shape,
    drafts: &[Draft],
    stages: Vec<StageSpec>,
    scope: &Scope<'_>,
) -> Vec<Vec<StageSpec>> {
    let Some(needs) = needs_by_index(drafts, scope) else {
        return Vec::new();
    };
    let mut numbers: Vec<Option<usize>> = vec![None; drafts.len()];
    let sorted = order::sorted(&needs);
    for &index in &sorted {
        let latest = needs[index]
            .iter()
            .filter_map(|needed| numbers[*needed])
            .max();
        numbers[index] = Some(latest.map_or(0, |latest| latest + 1));
    }
    if let Some(first) = numbers.iter().position(Option::is_none) {
        let stuck = list(
            order::in_cycles(&needs)
                .into_iter()
                .map(|index| &drafts[index].id),
        );
        scope.fault(
            &drafts[first].place.at("needs"),
            format!("these stages wait in a cycle: {stuck}"),
            "a stage with no `needs` needs the one before it, and a provisioner those that it reads or depends on",
        );
    }
    let mut stages: Vec<Option<StageSpec>> = stages.into_iter().map(Some).collect();
    let in_order = sorted.into_iter().filter_map(|index| {
        let needs = needs[index]
            .iter()
            .map(|needed| drafts[*needed].id.clone())
            .collect();
        Some((
            index,
            StageSpec {
                needs,
                ..stages[index].take()?
            },
        ))
    });
    if shape == Shape::Rollout {
        return rollout::waves(in_order.map(|(_, stage)| stage).collect());
    }
    let mut levels = BTreeMap::<_, BTreeMap<usize, StageSpec>>::new();
    for (index, stage) in in_order {
        levels
            .entry(numbers[index])
            .or_default()
            .insert(index, stage);
    }
    let levels = levels.into_values().map(BTreeMap::into_values);
    match shape {
        // Each waits only for those that it needs.
        Shape::ByDependency if levels.len() > 0 => vec![levels.flatten().collect()],
        _ => levels.map(Vec::from_iter).collect(),
    }
}

/// `None` if two stages have one id.
fn needs_by_index(drafts: &[Draft], scope: &Scope<'_>) -> Option<Vec<Vec<usize>>> {
    let mut indexes = BTreeMap::new();
    for (index, draft) in drafts.iter().enumerate() {
        if indexes.insert(&draft.id, index).is_some() {
            scope.fault(
                &draft.place.at("id"),
                format!("two stages have the id `{}`", draft.id),
                "give each stage its own id",
            );
            return None;
        }
    }
    let needs_of = |(index, draft): (usize, &Draft)| {
        let find = |id: &StageId| {
            let found = indexes.get(id).copied();
            if found.is_none() {
                scope.fault(
                    &draft.place.at("needs"),
                    format!("there is no stage `{id}`"),
                    suggest(id.as_str(), "stages", indexes.keys()),
                );
            }
            found
        };
        match &draft.needs {
            Some(needs) => needs.iter().filter_map(find).collect(),
            None => Vec::from_iter(index.checked_sub(1)),
        }
    };
    Some(drafts.iter().enumerate().map(needs_of).collect())
}
