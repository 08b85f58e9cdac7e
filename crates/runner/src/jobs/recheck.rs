//! Compares a plan with the one that its step made earlier from the same files.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use plangate_base::sealed::Sealed;
use plangate_plan::{
    checks::{Finding, Level},
    effects::{Difference, Effects},
    gate::Gate,
};
use plangate_spec::{
    job::Recheck,
    layout,
    report::{Artefact, PolicyInput},
};
use serde_json::value::RawValue;

use crate::session::job::Job;

/// The clocks of configurations count whole seconds.
pub const CLOCK_STEP: Duration = Duration::from_secs(1);
const SHOWN_DIFFERENCES: usize = 10;

/// How a new plan differs from the earlier one.
#[derive(Default)]
pub struct Comparison {
    differences: Vec<Difference>,
    /// See [`PolicyInput::restless`].
    pub restless: BTreeSet<String>,
}

fn effects(json: &RawValue) -> Result<Effects> {
    Ok(Effects::of(&serde_json::from_str(json.get())?))
}

/// The places at which only the new value differs.
fn new_values(differences: &[Difference]) -> BTreeSet<String> {
    let places = differences.iter().map(|one| one.new_value_of.clone());
    places.flatten().collect()
}

impl Comparison {
    /// A new value that has already made people decide again does not count: it may follow a clock that is slower than
    /// two plans, and they would never catch up with it. The plan that they approved has the value that they saw.
    pub async fn with_earlier(job: &Job, recheck: &Recheck, json: &RawValue) -> Result<Self> {
        let sealed = Sealed {
            object: layout::artefact(job.step(), Artefact::PlanJson),
            digest: recheck.plan_json,
            key: job.assignment.key.clone(),
        };
        let earlier: PolicyInput = job.objects.get_sealed(&sealed).await?;
        job.log.hide(earlier.sensitive);
        let mut comparison = Self {
            differences: effects(json)?.differences_from(&effects(&earlier.plan)?),
            restless: BTreeSet::new(),
        };
        if !recheck.has_new_inputs {
            comparison.excuse(&earlier.restless);
            comparison.restless = new_values(&comparison.differences);
        }
        comparison.restless.extend(earlier.restless);
        Ok(comparison)
    }

    pub fn is_same(&self) -> bool {
        self.differences.is_empty()
    }

    /// Waits until a clock would give another value, and returns true, if a clock could explain every difference.
    pub async fn awaits_second_plan(&self, recheck: &Recheck) -> bool {
        let is_new_value = |difference: &Difference| difference.new_value_of.is_some();
        let may_be_a_clock =
            !recheck.has_new_inputs && !self.is_same() && self.differences.iter().all(is_new_value);
        if may_be_a_clock {
            tokio::time::sleep(CLOCK_STEP).await;
        }
        may_be_a_clock
    }

    /// What differs even between two plans in a row says nothing against the earlier one.
    pub fn excuse_clocks(&mut self, first: &RawValue, second: &RawValue) -> Result<()> {
        let between = effects(second)?.differences_from(&effects(first)?);
        self.excuse(&new_values(&between));
        Ok(())
    }

    fn excuse(&mut self, places: &BTreeSet<String>) {
        self.differences.retain(|one| {
            !one.new_value_of
                .as_ref()
                .is_some_and(|place| places.contains(place))
        });
    }

    /// Each asks for an approval, so that the new plan is seen even where no gate is.
    pub fn findings(&self, job: &Job) -> Vec<Finding> {
        let shown = self.differences.iter().take(SHOWN_DIFFERENCES);
        let mut lines: Vec<String> = shown.map(|one| job.log.redact(&one.words)).collect();
        let more = self.differences.len() - lines.len();
        lines.extend((more > 0).then(|| format!("{more} more things differ")));
        let finding = |line: String| Finding {
            level: Level::Approval,
            source: "recheck".to_owned(),
            message: format!("since the last plan, {line}"),
            gate: Some(Gate::default()),
        };
        lines.into_iter().map(finding).collect()
    }
}
