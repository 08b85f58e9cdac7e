//! The order that provisioners' dependencies put them in.

use std::collections::BTreeMap;

use plangate_base::ProvisionerId;
use plangate_spec::Shape;

use super::{declared::Declared, order::sorted, scope::Scope};

/// A provisioner, and the others of its pipeline that it comes after.
pub struct Placed {
    pub id: ProvisionerId,
    pub needs: Vec<ProvisionerId>,
}

/// Where the file states no dependency, its order may stand for some. It is then kept as far as the configurations allow.
pub fn order(declared: &Declared<'_>, scope: &Scope<'_>) -> (Shape, Vec<Placed>) {
    let mut is_stated = !scope.pipeline.discover.is_empty() || scope.pipeline.rollout.is_some();
    let successors = declared.successors();
    let mut all = Vec::new();
    for (id, _) in declared.entries() {
        let inputs = declared.inputs(id, scope);
        let upstream = inputs.iter().flat_map(|inputs| inputs.upstream());
        let needs: Vec<ProvisionerId> = upstream
            .map(|other| successors.get(other).copied().unwrap_or(other))
            .filter(|other| *other != id && declared.has(other))
            .cloned()
            .collect();
        let scanned = scope.files.source_scan.links.get(id);
        let is_scanned = |other: &ProvisionerId| {
            scanned.is_some_and(|links| links.all().any(|linked| linked == other))
        };
        let mut read = inputs
            .iter()
            .flat_map(|inputs| inputs.expressions())
            .flat_map(|expression| expression.outputs());
        is_stated |= !needs.is_empty()
            && (declared.states_links(id)
                || read.next().is_some()
                || !needs.iter().all(is_scanned));
        all.push(Placed {
            id: id.clone(),
            needs,
        });
    }
    if is_stated {
        return (Shape::ByDependency, all);
    }
    match in_turn(&all) {
        Some(sequence) => (Shape::InOrder, sequence),
        // The waves will name the cycle.
        None => (Shape::ByDependency, all),
    }
}

/// Each needs the one before it. `None` if they have a cycle.
fn in_turn(all: &[Placed]) -> Option<Vec<Placed>> {
    let indexes: BTreeMap<&ProvisionerId, usize> = all.iter().map(|one| &one.id).zip(0..).collect();
    let needs_of = |one: &Placed| one.needs.iter().map(|id| indexes[id]).collect();
    let needs: Vec<Vec<usize>> = all.iter().map(needs_of).collect();
    let mut sequence: Vec<Placed> = Vec::new();
    for index in sorted(&needs) {
        let needs = Vec::from_iter(sequence.last().map(|before| before.id.clone()));
        sequence.push(Placed {
            id: all[index].id.clone(),
            needs,
        });
    }
    (sequence.len() == all.len()).then_some(sequence)
}
