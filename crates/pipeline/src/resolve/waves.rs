//! Stages into waves: each goes in the first wave after all that it needs.

use std::collections::BTreeSet;

use plangate_base::{
    StageId,
    text::{list, suggest},
};
use plangate_spec::StageSpec;

use super::{Draft, scope::Scope};

pub fn arrange(drafts: &[Draft], stages: Vec<StageSpec>, scope: &Scope<'_>) -> Vec<Vec<StageSpec>> {
    let mut ids = BTreeSet::new();
    for draft in drafts {
        if !ids.insert(&draft.id) {
            scope.fault(
                &draft.place.at("id"),
                format!("two stages have the id `{}`", draft.id),
                "give each stage its own id",
            );
            return Vec::new();
        }
    }
    let needs = |index: usize| -> Vec<&StageId> {
        let Some(needs) = &drafts[index].needs else {
            return drafts[..index]
                .last()
                .map(|before| &before.id)
                .into_iter()
                .collect();
        };
        let (known, unknown): (Vec<_>, Vec<_>) = needs.iter().partition(|id| ids.contains(id));
        for id in unknown {
            scope.fault(
                &drafts[index].place.at("needs"),
                format!("there is no stage `{id}`"),
                suggest(id.as_str(), "stages", &ids),
            );
        }
        known
    };
    let mut waiting = Vec::new();
    for (index, mut stage) in stages.into_iter().enumerate() {
        let needs = needs(index);
        stage.needs = needs.iter().copied().cloned().collect();
        waiting.push((index, needs, stage));
    }
    let mut waves: Vec<Vec<StageSpec>> = Vec::new();
    let mut placed = BTreeSet::new();
    while let Some((first, ..)) = waiting.first() {
        let place = drafts[*first].place.at("needs");
        let ready = waiting.extract_if(.., |(_, needs, _)| {
            needs.iter().all(|id| placed.contains(*id))
        });
        let wave: Vec<StageSpec> = ready.map(|(.., stage)| stage).collect();
        if wave.is_empty() {
            // Those that only wait for the cycle are no part of it.
            while let Some(index) = waiting.iter().position(|(.., stage)| {
                waiting
                    .iter()
                    .all(|(_, needs, _)| !needs.contains(&&stage.id))
            }) {
                waiting.remove(index);
            }
            let stuck = list(waiting.iter().map(|(.., stage)| &stage.id));
            scope.fault(
                &place,
                format!("these stages wait in a cycle: {stuck}"),
                "a stage with no `needs` needs the one before it, and a provisioner those that it reads or depends on",
            );
            break;
        }
        placed.extend(wave.iter().map(|stage| stage.id.clone()));
        waves.push(wave);
    }
    waves
}
