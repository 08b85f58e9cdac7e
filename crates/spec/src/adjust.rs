//! Narrows a resolved spec by its starter's options.

use plangate_base::{Code, Failure, ProvisionerId, StageId, ids::is_ref_name, text::suggest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    inputs::{Access, Inputs, Source},
    run_spec::{RunSpec, StageSpec},
    step::{Action, Origin, PlanSpec},
};

const MOST_ADDRESSES: usize = 100;

impl RunSpec {
    /// If it passes by a stage that may guard another, returns that in words.
    pub fn narrow(&mut self, options: &Options) -> Result<Option<String>, Failure> {
        let invalid =
            |message: String, hint: String| Failure::new(Code::InvalidRequest, message, hint);
        if let Some(unknown) = options.stages.iter().find(|id| self.stage(id).is_none()) {
            let hint = suggest(
                unknown.as_str(),
                "stages",
                self.stages().map(|stage| &stage.id),
            );
            return Err(invalid(
                format!("the pipeline has no stage `{unknown}`"),
                hint,
            ));
        }
        let addresses = || options.targets.iter().chain(&options.replace);
        if addresses()
            .count()
            .max(options.stages.len() + options.only.len())
            > MOST_ADDRESSES
            || addresses().any(|address| {
                !(1..=500).contains(&address.len()) || address.contains(char::is_control)
            })
        {
            return Err(invalid(
                "a run names at most 100 stages or provisioners, and 100 addresses, each one line of 1 to 500 characters"
                    .to_owned(),
                "target a module instead".to_owned(),
            ));
        }
        if options
            .r#ref
            .as_ref()
            .is_some_and(|name| name.len() > 250 || !is_ref_name(name))
        {
            return Err(invalid(
                "git does not allow this name for a ref".to_owned(),
                "give a branch, a tag or a commit".to_owned(),
            ));
        }
        if options.downstream && !options.preview {
            return Err(invalid(
                "only a preview plans what is downstream".to_owned(),
                "add --preview".to_owned(),
            ));
        }
        let mut passed_by = match options.only.is_empty() {
            true => None,
            false => self.keep_only(&options.only)?,
        };
        let mut from_git = false;
        for stage in self
            .waves
            .iter_mut()
            .flatten()
            .filter(|stage| stage.skipped.is_none() && !stage.is_undo())
        {
            if !options.stages.is_empty() && !options.stages.contains(&stage.id) {
                stage.skipped = Some("left out by the starter".to_owned());
                passed_by.get_or_insert_with(|| format!("stage `{}` would not run", stage.id));
                continue;
            }
            for step in stage.steps.iter_mut().filter(|step| !step.on_failure) {
                if let Action::Plan(PlanSpec {
                    origin: Origin::Inputs(inputs),
                    destroy,
                    ..
                }) = &mut step.action
                {
                    from_git |= matches!(inputs.source, Source::Git { .. });
                    inputs.narrow(options, *destroy).map_err(|target| {
                        invalid(
                            format!("`{target}` is outside the provisioner's own `targets`"),
                            "a run can narrow them, but not widen them".to_owned(),
                        )
                    })?;
                }
            }
        }
        if options.r#ref.is_some() && !from_git {
            return Err(invalid(
                "the run has no git source for --ref to apply to".to_owned(),
                "leave --ref out".to_owned(),
            ));
        }
        if options.preview {
            let stages = self.stages().filter(|stage| stage.skipped.is_none());
            let scripts = stages.flat_map(|stage| {
                let steps = stage
                    .steps
                    .iter()
                    .filter(|step| matches!(step.action, Action::Script(_)) && !step.on_failure);
                steps.map(|step| format!("{}/{}", stage.id, step.id))
            });
            self.scripts_not_run = scripts.collect();
            self.leave_rollout();
            self.waves
                .iter_mut()
                .flatten()
                .for_each(StageSpec::keep_only_plans);
        }
        // A preview changes nothing, so it passes no stage by.
        Ok(passed_by.filter(|_| !options.preview))
    }
}

impl Inputs {
    pub fn keep_only_the_plan(&mut self) {
        self.apply = Access::default();
        self.hooks.retain(|hook| !hook.moment.is_of_apply());
    }

    fn narrow<'a>(&mut self, options: &'a Options, destroy: bool) -> Result<(), &'a String> {
        let inside = |target: &str, outer: &String| {
            target
                .strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        if let Some(outside) = options.targets.iter().find(|target| {
            !self.targets.is_empty() && !self.targets.iter().any(|outer| inside(target, outer))
        }) {
            return Err(outside);
        }
        if !options.targets.is_empty() {
            self.own_targets = Some(std::mem::replace(
                &mut self.targets,
                options.targets.clone(),
            ));
        }
        self.reference = options.r#ref.clone();
        if !destroy {
            self.replace = options.replace.clone();
        }
        Ok(())
    }
}

impl StageSpec {
    /// A preview's code may be anyone's, so nothing of the apply is even in its spec.
    fn keep_only_plans(&mut self) {
        self.preview = true;
        self.steps.retain_mut(|step| match &mut step.action {
            Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) if !step.on_failure && !step.failure_policy.is_follow_up() => {
                inputs.keep_only_the_plan();
                step.failure_policy.goes_on = false;
                // No script or approval runs, so their outputs will not be there.
                step.when.take_if(|when| when.reads_outputs());
                true
            }
            _ => false,
        });
    }
}

/// Departures from the pipeline, for an urgent fix. Every gate still stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Run only these.
    pub stages: Vec<StageId>,
    /// Run only these provisioners, if nothing that guards them is skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<ProvisionerId>,
    pub targets: Vec<String>,
    pub replace: Vec<String>,
    /// Cancel the runs that wait ahead, in a queue or for approval.
    pub supersede: bool,
    /// Plan, check and stop there.
    pub preview: bool,
    /// With `preview`, also plan whatever reads the outputs that change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub downstream: bool,
    /// Destroy all that the pipeline has applied, last first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub destroy: bool,
    /// A branch, tag or commit for every git source. Outside a preview, the source's own branch or tag must hold it.
    pub r#ref: Option<String>,
}
