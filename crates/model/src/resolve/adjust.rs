//! What is done to a resolved spec before it is stored: a starter's options, and each provisioner's own gate.

use crate::{
    Code, Failure, ProvisionerId, StepId,
    gate::Gate,
    intent::Options,
    spec::{
        Access, Action, ApprovalSpec, Inputs, Kind, Origin, PlanSpec, RunSpec, Source, StageSpec, StepSpec,
    },
    text::suggest,
};

const MOST_ADDRESSES: usize = 100;

impl RunSpec {
    /// Returns whether any stage is left out.
    pub fn narrow(&mut self, options: &Options) -> Result<bool, Failure> {
        let invalid = |message: String, hint: String| Failure::new(Code::InvalidRequest, message, hint);
        if let Some(unknown) = options.stages.iter().find(|id| self.stage(id).is_none()) {
            let hint = suggest(unknown.as_str(), "stages", self.stages().map(|stage| &stage.id));
            return Err(invalid(format!("the pipeline has no stage `{unknown}`"), hint));
        }
        let addresses = || options.targets.iter().chain(&options.replace);
        if addresses().count() > MOST_ADDRESSES
            || addresses().any(|address| !(1..=500).contains(&address.len()) || address.contains('\0'))
        {
            return Err(invalid(
                "a run takes at most 100 addresses, each of 1 to 500 characters".to_owned(),
                "target a module instead".to_owned(),
            ));
        }
        if options
            .r#ref
            .as_ref()
            .is_some_and(|name| name.len() > 250 || super::source::check_name(name).is_err())
        {
            return Err(invalid(
                "git does not allow this name for a ref".to_owned(),
                "give a branch, a tag or a commit".to_owned(),
            ));
        }
        let (mut skips, mut from_git) = (false, false);
        for stage in self.waves.iter_mut().flatten().filter(|stage| stage.skipped.is_none()) {
            if !options.stages.is_empty() && !options.stages.contains(&stage.id) {
                (stage.skipped, skips) = (Some("left out by the starter".to_owned()), true);
                continue;
            }
            for step in stage.steps.iter_mut().filter(|step| !step.on_failure) {
                if let Action::Plan(PlanSpec { origin: Origin::Inputs(inputs), destroy, .. }) =
                    &mut step.action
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
            self.waves.iter_mut().flatten().for_each(StageSpec::keep_only_plans);
        }
        // A preview changes nothing, so it passes no stage by.
        Ok(skips && !options.preview)
    }

    /// Sees that every apply of `provisioner` passes `gate`, in an approval step that is there or in a new one.
    /// With no gate, the step is there only for what a policy may demand.
    pub fn require(&mut self, provisioner: &ProvisionerId, gate: Option<&Gate>) {
        for stage in self.waves.iter_mut().flatten() {
            let plan_of = |step: &StepSpec| match &step.action {
                Action::Apply { provisioner: applied, plan } if applied == provisioner => {
                    Some((step.id.clone(), plan.clone()))
                }
                _ => None,
            };
            for (apply, plan) in stage.steps.iter().filter_map(plan_of).collect::<Vec<_>>() {
                stage.require(provisioner, &apply, &plan, gate);
            }
        }
    }
}

impl Inputs {
    fn narrow<'a>(&mut self, options: &'a Options, destroy: bool) -> Result<(), &'a String> {
        let inside = |target: &str, outer: &String| {
            target.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        if let Some(outside) = options.targets.iter().find(|target| {
            !self.targets.is_empty() && !self.targets.iter().any(|outer| inside(target, outer))
        }) {
            return Err(outside);
        }
        if !options.targets.is_empty() {
            self.targets = options.targets.clone();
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
            Action::Plan(PlanSpec { origin: Origin::Inputs(inputs), .. }) if !step.on_failure => {
                inputs.apply = Access::default();
                // No script or approval runs, so their outputs will not be there.
                step.when.take_if(|when| {
                    when.expressions().iter().any(|expression| expression.outputs().next().is_some())
                });
                true
            }
            _ => false,
        });
    }

    fn require(&mut self, provisioner: &ProvisionerId, apply: &StepId, plan: &StepId, gate: Option<&Gate>) {
        // An approval with a `when` may be skipped, and an automatic one needs nobody, so neither can stand for the gate.
        let mut standing = self.steps.iter_mut().filter(|step| step.when.is_none()).filter_map(|step| {
            match &mut step.action {
                Action::Approval(approval) if approval.plans.contains(plan) && !approval.is_automatic() => {
                    Some(approval)
                }
                _ => None,
            }
        });
        if let Some(approval) = standing.next_back() {
            approval.gates.extend(gate.filter(|gate| !approval.gates.contains(gate)).cloned());
            approval.takes_demands = true;
            return;
        }
        let Some(index) = self.steps.iter().position(|step| step.id == *apply) else { return };
        let id = StepId::numbered("approval", |id| self.step(id).is_some());
        let approval = ApprovalSpec::new(
            format!("Apply the changes to {provisioner}?"),
            vec![plan.clone()],
            gate.into_iter().cloned().collect(),
        );
        let approval = ApprovalSpec { only_if_unsafe: gate.is_none(), takes_demands: true, ..approval };
        let on_failure = self.steps[index].on_failure;
        self.steps.insert(
            index,
            StepSpec { on_failure, ..StepSpec::new(id, Kind::Approval, Action::Approval(approval)) },
        );
    }
}
