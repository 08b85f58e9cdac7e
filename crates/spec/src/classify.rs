//! Tells drift from the rest, in a plan of the live revision.

use std::collections::BTreeSet;

use plangate_plan::{
    drift::{Classified, Classifier, DriftClass, DriftDifference},
    redact::Sensitive,
    state::StateFile,
    summary::PlanJson,
};

use crate::{
    drift::{DriftPurpose, Remedy},
    job::PlanJobSpec,
};

impl PlanJobSpec {
    /// `None` for any other plan than a check's or a revert's. `clocks` are the places that a second plan has given other values.
    pub fn classify(
        &self,
        plan: &PlanJson,
        state: &StateFile,
        sensitive: &Sensitive,
        clocks: &BTreeSet<String>,
    ) -> Option<Classified> {
        let is_accept = self.drift_purpose == Some(DriftPurpose::Remedy(Remedy::Accept));
        let context = self.drift_context.as_ref().filter(|_| !is_accept)?;
        let classifier = Classifier {
            plan,
            state,
            evidence: &self.evidence,
            ignored: &context.ignored,
            clocks,
            redactor: &sensitive.redactor(),
        };
        Some(classifier.classify())
    }

    /// A revert applies the whole revision, and so also undoes what people have asked to be left alone.
    pub fn hazards_of_revert(&self, differences: &[DriftDifference]) -> Vec<String> {
        let is_revert = self.drift_purpose == Some(DriftPurpose::Remedy(Remedy::Revert));
        let is_spared = |one: &&DriftDifference| {
            is_revert && matches!(one.class, DriftClass::Ignored | DriftClass::Waived)
        };
        let hazard = |one: &DriftDifference| {
            format!(
                "{} would be put back too, and is {}",
                one.place(),
                one.class.in_words()
            )
        };
        differences.iter().filter(is_spared).map(hazard).collect()
    }
}
