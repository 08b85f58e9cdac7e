//! Renaming an identifier, and forgetting one.

use plangate_base::{Code, Failure};

use crate::provisioner::Provisioner;

/// Through how many renames a reader is followed.
pub const MOST_FORMER_NAMES: usize = 5;

impl Provisioner {
    /// The record with nothing of its state. What counts its deliveries and its revisions goes on counting.
    pub fn forgotten(&self) -> Self {
        let mut owner = self.owner.clone();
        owner
            .iter_mut()
            .for_each(|owner| owner.settings.drift = None);
        Self {
            owner,
            generation: self.generation + 1,
            parameters: self.parameters.clone(),
            deliveries: self.deliveries,
            // The old versions of its state can still be read.
            sensitive_outputs: self.sensitive_outputs.clone(),
            passed: self.passed.clone(),
            earlier_revisions: self.next_revision() - 1,
            ..Self::new(self.id.clone())
        }
    }

    pub fn check_vacant(&self) -> Result<(), Failure> {
        if self.home.is_none() && self.latest.is_none() {
            return Ok(());
        }
        let hint = format!(
            "choose another name, or run `plangate forget {}` first",
            self.id
        );
        Err(Failure::new(
            Code::Conflict,
            format!("`{}` has a state of its own", self.id),
            hint,
        ))
    }

    /// `self` with all that `old` has.
    pub fn succeeding(&self, old: &Provisioner) -> Self {
        let names = [&old.id].into_iter().chain(&old.former_names);
        Self {
            former_names: (names
                .filter(|name| **name != self.id)
                .take(MOST_FORMER_NAMES)
                .cloned())
            .collect(),
            id: self.id.clone(),
            owner: self.owner.clone().or(old.owner.clone()),
            generation: self.generation,
            parameters: self.parameters.clone(),
            deliveries: self.deliveries,
            earlier_revisions: self.earlier_revisions,
            is_left_behind: false,
            wanted: self.wanted.clone(),
            ..old.clone()
        }
    }
}
