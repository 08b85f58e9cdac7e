//! Whatever reads a provisioner, or comes after it, must be destroyed first. Without its outputs, it no longer could be.

use std::collections::BTreeSet;

use plangate_base::{Code, Failure, ProvisionerId, text::list};
use plangate_spec::{RunSpec, StageSpec};

use crate::provisioner::Provisioner;

impl Provisioner {
    /// Those that it read or came after when it was last run.
    pub fn dependencies(&self) -> impl Iterator<Item = &ProvisionerId> {
        let declared = self.history.depends_on.iter().map(|(_, ids)| ids);
        declared.chain(&self.reads).flatten()
    }

    pub fn depends_on(&self, other: &Provisioner) -> bool {
        let is_it = |id: &ProvisionerId| *id == other.id || other.former_names.contains(id);
        self.id != other.id && self.dependencies().any(is_it)
    }

    /// Those of `fleet` that depend on it and hold anything.
    pub fn dependents<'a>(&self, fleet: &'a [Provisioner]) -> Vec<&'a ProvisionerId> {
        let depends_on_it = |other: &&Provisioner| other.holds_anything() && other.depends_on(self);
        fleet
            .iter()
            .filter(depends_on_it)
            .map(|other| &other.id)
            .collect()
    }
}

/// Refuses a run that would destroy a provisioner before all its dependents.
pub fn check_destroys(spec: &RunSpec, fleet: &[Provisioner]) -> Result<(), Failure> {
    let mut gone_before_wave = BTreeSet::new();
    for wave in &spec.waves {
        for stage in wave {
            let destroyed = stage.destroyed();
            let needed = wave.iter().filter(|other| stage.needs.contains(&other.id));
            let gone_before_stage: Vec<_> = needed.flat_map(StageSpec::destroyed).collect();
            for (index, id) in destroyed.iter().enumerate() {
                let record = fleet.iter().find(|record| record.id == **id);
                let mut left = record.map_or(Vec::new(), |record| record.dependents(fleet));
                left.retain(|other| {
                    !gone_before_wave.contains(other)
                        && !gone_before_stage.contains(other)
                        && !destroyed[..index].contains(other)
                });
                if !left.is_empty() {
                    return Err(Failure::new(
                        Code::Conflict,
                        format!(
                            "`{id}` cannot be destroyed while these read it or come after it: {}",
                            list(left)
                        ),
                        "destroy those first, as `plangate run PIPELINE --destroy` does, or apply them without it",
                    ));
                }
            }
        }
        gone_before_wave.extend(wave.iter().flat_map(StageSpec::destroyed));
    }
    Ok(())
}
