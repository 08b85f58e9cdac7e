//! `run --only`: some provisioners alone, where nothing that guards them is skipped.

use std::collections::BTreeSet;

use plangate_base::{Code, Failure, ProvisionerId, text::suggest};

use crate::{
    rollout_stages::Forerunners,
    run_spec::{RunSpec, Shape, StageSpec},
};

impl RunSpec {
    /// Leaves out the stages of all other provisioners. If one of those guards a stage that stays, returns that in words.
    pub(crate) fn keep_only(&mut self, ids: &[ProvisionerId]) -> Result<Option<String>, Failure> {
        let runs = || self.stages().filter(|stage| stage.skipped.is_none());
        let planned: BTreeSet<&ProvisionerId> = runs().flat_map(StageSpec::provisioners).collect();
        if let Some(unknown) = ids.iter().find(|id| !planned.contains(id)) {
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("the pipeline does not run a provisioner `{unknown}`"),
                suggest(unknown.as_str(), "provisioners", planned),
            ));
        }
        let is_named = |stage: &StageSpec| stage.provisioners().any(|id| ids.contains(id));
        for stage in runs().filter(|stage| is_named(stage)) {
            if let Some(other) = stage.provisioners().find(|id| !ids.contains(id)) {
                return Err(Failure::new(
                    Code::InvalidRequest,
                    format!("stage `{}` cannot be run without `{other}`", stage.id),
                    format!("add `{other}` to --only"),
                ));
            }
        }

        let last_wave = (self.waves.iter()).rposition(|wave| wave.iter().any(is_named));
        let before_last = self.waves[..last_wave.unwrap_or(0)].iter().flatten();
        let earlier: Vec<&StageSpec> = before_last
            .filter(|stage| stage.skipped.is_none())
            .collect();
        let mut left_out = (earlier.iter())
            .filter(|stage| !is_named(stage))
            .filter_map(|stage| Some((*stage, stage.provisioners().next()?)));
        let passed_by = match self.shape {
            Shape::InOrder | Shape::ByDependency => None,
            Shape::Written => left_out
                .next()
                .map(|(stage, id)| format!("stage `{}`, with `{id}`, comes first", stage.id)),
            Shape::Rollout => {
                let mut forerunners = Forerunners::new(self);
                left_out.for_each(|(stage, id)| forerunners.add(stage, id));
                runs().filter(|stage| is_named(stage)).find_map(|stage| {
                    let first = forerunners.of(stage)?;
                    Some(format!(
                        "the rollout has `{first}` go before `{}`",
                        stage.id
                    ))
                })
            }
        };
        // An earlier stage with no provisioner may be a test or a gate.
        let guards = earlier
            .iter()
            .filter(|stage| stage.provisioners().next().is_none());
        let guards: BTreeSet<_> = guards.map(|stage| stage.id.clone()).collect();
        self.keep_stages(
            |stage| is_named(stage) || guards.contains(&stage.id),
            "left out by --only",
        );
        Ok(passed_by)
    }
}
