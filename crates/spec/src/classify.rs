//! Tells drift from the rest, in a plan of the live revision.

use std::collections::BTreeSet;

use plangate_plan::{
    classify::{Classified, Classifier},
    drift::DriftClass,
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

    /// A revert applies the whole revision, and so does more than put back what was changed outside.
    pub fn hazards_of_revert(&self, found: &Classified) -> Vec<String> {
        if self.drift_purpose != Some(DriftPurpose::Remedy(Remedy::Revert)) {
            return Vec::new();
        }
        let spared = (found.differences.iter())
            .filter(|one| matches!(one.class, DriftClass::Ignored | DriftClass::Waived));
        let of_spared = spared.map(|one| {
            format!(
                "{} would be put back too, and is {}",
                one.place(),
                one.class.in_words()
            )
        });
        let is_automatic =
            (self.drift_context.as_ref()).is_some_and(|context| context.is_automatic);
        let destroyed = found.destroyed_for_inputs.iter().filter(|_| is_automatic);
        let of_destroyed = destroyed.map(|address| {
            format!("{address} would be destroyed, and nothing has changed it outside")
        });
        of_destroyed.chain(of_spared).collect()
    }
}
