//! Keeps the order of stages when some are taken out, and turns it round.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId};

use crate::{run_spec::StageSpec, step::StepSpec};

/// Whatever needed a stage that is taken out now needs all that this one did.
pub fn retain(waves: &mut Vec<Vec<StageSpec>>, mut is_kept: impl FnMut(&StageSpec) -> bool) {
    let mut taken_out = BTreeMap::<StageId, Vec<StageId>>::new();
    for wave in waves.iter_mut() {
        wave.retain_mut(|stage| {
            let needs = stage
                .needs
                .drain(..)
                .flat_map(|needed| taken_out.get(&needed).cloned().unwrap_or(vec![needed]));
            stage.needs = Vec::from_iter(BTreeSet::from_iter(needs));
            if !is_kept(stage) {
                taken_out.insert(stage.id.clone(), stage.needs.clone());
                return false;
            }
            true
        });
    }
    waves.retain(|wave| !wave.is_empty());
}

/// Has each stage need those before it in its wave that plan what it depends on.
pub fn after_dependencies(waves: &mut [Vec<StageSpec>]) {
    for wave in waves {
        let mut planned_in = BTreeMap::<ProvisionerId, StageId>::new();
        for stage in wave.iter_mut().filter(|stage| stage.skipped.is_none()) {
            let plans = || stage.steps.iter().filter_map(StepSpec::planned);
            let dependencies = plans().flat_map(|(_, inputs)| inputs.dependencies());
            let mut needs = BTreeSet::from_iter(stage.needs.clone());
            needs.extend(dependencies.filter_map(|id| planned_in.get(id)).cloned());
            planned_in.extend(plans().map(|(id, _)| (id.clone(), stage.id.clone())));
            stage.needs = Vec::from_iter(needs);
        }
    }
}

/// Has the last go first. Each stage then needs those that needed it.
pub fn reverse(waves: &mut [Vec<StageSpec>]) {
    let mut needed_by = BTreeMap::<StageId, Vec<StageId>>::new();
    waves.reverse();
    for wave in waves {
        wave.reverse();
        for stage in wave {
            for needed in stage.needs.drain(..) {
                needed_by.entry(needed).or_default().push(stage.id.clone());
            }
            stage.needs = needed_by.remove(&stage.id).unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wave(stages: &[(&str, &[&str])]) -> Vec<Vec<StageSpec>> {
        let stage = |(id, needs): &(&str, &[&str])| StageSpec {
            needs: needs.iter().map(|id| id.parse().unwrap()).collect(),
            ..StageSpec::new(id.parse().unwrap(), Vec::new())
        };
        vec![stages.iter().map(stage).collect()]
    }

    #[test]
    fn the_order_holds_across_a_stage_that_is_taken_out_and_can_be_turned_round() {
        let mut waves = wave(&[
            ("net", &[]),
            ("db", &["net"]),
            ("app", &["db"]),
            ("dns", &[]),
        ]);
        retain(&mut waves, |stage| stage.id.as_str() != "db");
        assert_eq!(
            waves,
            wave(&[("net", &[]), ("app", &["net"]), ("dns", &[])])
        );
        reverse(&mut waves);
        assert_eq!(
            waves,
            wave(&[("dns", &[]), ("app", &[]), ("net", &["app"])])
        );
    }
}
