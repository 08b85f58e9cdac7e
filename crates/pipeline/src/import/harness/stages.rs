//! The pipeline's structure: stages, what runs after a failure, and what all steps have in common.

use plangate_base::Span;

use super::{
    conditions::{After, all},
    converter::{At, Converter, Section},
    failures::Strategy,
    node::Node,
    outline::STEPS,
    terraform::Configurations,
    tree::Tree,
};

/// The two lists of a converted stage.
#[derive(Default)]
struct Lists {
    steps: Vec<Tree>,
    on_failure: Vec<Tree>,
}

impl<'a> Converter<'a> {
    pub fn pipeline(&mut self) -> Tree {
        let (top, pipeline) = (self.top.clone(), self.top.get("pipeline"));
        self.only(&top, "pipeline");
        self.only(
            &pipeline,
            "name identifier orgIdentifier projectIdentifier description tags stages variables timeout delegateSelectors \
             allowStageExecutions fixedInputsOnRerun notificationRules flowControl template storeType",
        );
        self.note_if(
            &pipeline.get("timeout"),
            "of a whole pipeline is not enforced: each step has its own",
        );
        self.unsupported(
            &pipeline.get("flowControl").get("barriers"),
            "order the stages instead",
        );
        let notify = self.notifications(&pipeline.get("notificationRules"));
        self.outline(&pipeline);
        // Identifiers may hold variables, and variables may name steps, whose ids follow from the identifiers.
        // So a rehearsal settles the ids first.
        let mut rehearsal = Self::new(top);
        (rehearsal.stages, rehearsal.steps) = (self.stages.clone(), self.steps.clone());
        rehearsal.settle_names(&pipeline);
        (self.stages, self.steps) = (rehearsal.stages, rehearsal.steps);
        self.settle_names(&pipeline);

        let configurations = self.configurations();
        let hosts: Vec<usize> = (0..self.stages.len())
            .filter(|index| self.stages[*index].host == *index)
            .collect();
        let stages: Vec<Tree> = hosts
            .into_iter()
            .map(|host| self.stage(host, &configurations))
            .collect();
        let identifier = self.required(pipeline.get("identifier"));
        let project = [
            pipeline.get("orgIdentifier").raw(),
            pipeline.get("projectIdentifier").raw(),
        ];
        let description = pipeline
            .get("description")
            .given()
            .or(pipeline.get("name").given());
        Tree::map()
            .with(
                "name",
                Tree::leaf(super::outline::unique(
                    &identifier.raw(),
                    &mut Default::default(),
                ))
                .from(&identifier.place),
            )
            .with(
                "description",
                description.map(|text| Tree::leaf(text.raw())),
            )
            .with(
                "project",
                (!project[1].is_empty()).then(|| Tree::leaf(project.join("/"))),
            )
            .with(
                "allow_skip",
                self.flag(&pipeline.get("allowStageExecutions"))
                    .then(|| Tree::list([Tree::leaf("*")])),
            )
            .with("notify", notify)
            .with("variables", self.variables.clone().filled())
            .with("provisioners", configurations.provisioners.filled())
            .with(
                "stages",
                Tree::list(stages).from(
                    &pipeline
                        .get("template")
                        .given()
                        .unwrap_or(pipeline.get("stages"))
                        .place,
                ),
            )
    }

    fn settle_names(&mut self, pipeline: &Node<'a>) {
        self.declare_variables(pipeline);
        self.link_plans();
        self.join_stages();
        self.name_steps();
    }

    /// The stage `host`, with those that became a part of it.
    fn stage(&mut self, host: usize, configurations: &Configurations) -> Tree {
        let parts: Vec<usize> = (0..self.stages.len())
            .filter(|index| self.stages[*index].host == host)
            .collect();
        let (mut lists, mut whole) = (Lists::default(), None);
        for part in parts.iter().copied() {
            let mut condition = self.stage_condition(part);
            // A stage's own `when` is decided before the run starts, so it cannot read outputs.
            let is_early = |text: &mut String| {
                [".outputs", "<+provisioner.", "<+infra."]
                    .iter()
                    .all(|late| !self.with_fixed_values(text).contains(late))
            };
            whole = condition.take_if(|text| parts.len() == 1 && is_early(text));
            let own = self.part(part, condition, configurations);
            lists.steps.extend(own.steps);
            lists.on_failure.splice(0..0, own.on_failure);
        }
        let stage = &self.stages[host];
        let before = self
            .stages
            .iter()
            .filter(|other| other.wave + 1 == stage.wave)
            .map(|other| &self.stages[other.host].id);
        let follows_one = before.clone().count() <= 1
            && self.stages[..host]
                .last()
                .is_none_or(|other| other.wave < stage.wave);
        Tree::map()
            .with("id", Tree::leaf(stage.id.clone()))
            .with(
                "needs",
                (!follows_one).then(|| Tree::list(before.map(|id| Tree::leaf(id.clone())))),
            )
            .with(
                "when",
                whole.map(|text| {
                    Tree::leaf(text).from(&stage.node.get("when").get("condition").place)
                }),
            )
            .with("steps", Tree::list(lists.steps))
            .with("on_failure", Tree::list(lists.on_failure).filled())
            .from(&stage.node.place)
    }

    fn stage_condition(&mut self, stage: usize) -> Option<String> {
        let node = self.stages[stage].node.clone();
        let (after, condition) = self.when(
            &node,
            "pipelineStatus",
            At {
                stage: Some(stage),
                step: None,
            },
        );
        if after.is_some_and(|after| after != After::Success) {
            let hint = "a failed stage stops the later ones; use the stage's `rollbackSteps`";
            self.refuse(
                &node.get("when").get("pipelineStatus"),
                "a stage that runs after a failure is not supported",
                hint,
            );
        }
        condition
    }

    /// The strategy of each step of a stage, which is its own or else the nearest above it, and whether the stage rolls back.
    fn strategies(&mut self, stage: usize, steps: &[usize]) -> (Vec<Strategy>, bool) {
        let of_stage = self.failure_strategy(&self.stages[stage].node.clone());
        let of_stage = of_stage.unwrap_or(Strategy::plain_failure());
        let mut rolls_back = of_stage.rolls_back;
        let has_rollback = steps.iter().any(|index| self.steps[*index].rollback);
        let mut strategies = Vec::new();
        for index in steps {
            let step = self.steps[*index].clone();
            let mut nearest = of_stage.clone();
            for holder in step
                .groups
                .iter()
                .map(|(_, group)| group)
                .chain([&step.node])
            {
                let Some(own) = self.failure_strategy(holder) else {
                    continue;
                };
                let ending = own.rolls_back.filter(|_| has_rollback && !step.rollback);
                if ending.is_some_and(|own| own != *rolls_back.get_or_insert(own)) {
                    let message = "a failure strategy that rolls back where the stage's does not, or the reverse, is not supported";
                    self.refuse(
                        &holder.get("failureStrategies"),
                        message,
                        "have both end in StageRollback, or neither",
                    );
                }
                nearest = own;
            }
            if nearest.passes_over_failures()
                && (step.kind().ends_with("Approval") || step.kind() == "Policy")
            {
                self.note(&step.node, "if this step fails the stage does, whatever the failure strategy says: a gate is never passed over");
            }
            strategies.push(nearest);
        }
        (strategies, rolls_back.unwrap_or(false))
    }

    fn part(
        &mut self,
        stage: usize,
        condition: Option<String>,
        configurations: &Configurations,
    ) -> Lists {
        let node = self.stages[stage].node.clone();
        self.only(&node, "identifier name description type spec tags variables when failureStrategies strategy delegateSelectors timeout skipInstances template");
        self.note_if(
            &node.get("timeout"),
            "of a whole stage is not enforced: each step has its own",
        );
        let mut lists = Lists::default();
        if !node.get("template").is_empty()
            || self
                .kind(&node, &["Deployment", "Custom", "Approval"])
                .is_none()
        {
            return lists;
        }
        let steps: Vec<usize> = (0..self.steps.len())
            .filter(|index| self.steps[*index].stage == stage)
            .collect();
        let (strategies, rolls_back) = self.strategies(stage, &steps);
        let mut infrastructure = self
            .infrastructure(stage)
            .map(|step| step.with("when", condition.clone().map(Tree::leaf)));
        let mut after_failure = false;
        for (index, strategy) in steps.into_iter().zip(strategies) {
            let step = self.steps[index].clone();
            let (mut conditions, mut after) = (Vec::from_iter(condition.clone()), None);
            for holder in step
                .groups
                .iter()
                .map(|(_, group)| group)
                .chain([&step.node])
            {
                let (status, condition) = self.when(holder, "stageStatus", self.at(index));
                after = status.filter(|status| *status != After::Success).or(after);
                conditions.extend(condition);
            }
            let when =
                all(&conditions).map(|text| Tree::leaf(text).from(&step.node.get("when").place));
            let converted: Vec<Tree> = self
                .step(index, configurations)
                .into_iter()
                .map(|tree| tree.with("when", when.clone()))
                .collect();
            lists
                .steps
                .extend(infrastructure.take_if(|_| step.section == Section::Execution));
            match after {
                _ if step.rollback && rolls_back => lists.on_failure.extend(converted),
                _ if step.rollback => self.note(
                    &step.node,
                    "this rollback step never runs, as in Harness: the stage has no StageRollback",
                ),
                None if after_failure => {
                    let hint = "move the steps with `stageStatus: Failure` or `All` to the end of the stage";
                    self.refuse(
                        &step.node,
                        "a step that follows one which runs after a failure is not supported",
                        hint,
                    );
                }
                None => lists
                    .steps
                    .extend(converted.into_iter().map(|step| strategy.apply_to(step))),
                Some(after) => {
                    after_failure = true;
                    self.note(&step.node, "after a failure this step runs before any rollback step, and not after a cancellation");
                    let again = |tree: &Tree| {
                        tree.clone().with(
                            "id",
                            tree.get("id")
                                .map(|id| Tree::leaf(format!("{}-failed", id.text()))),
                        )
                    };
                    if after == After::Either && !step.provisioner.is_empty() {
                        self.refuse(
                            &step.node,
                            "a Terraform step with `stageStatus: All` is not supported",
                            "repeat it under `rollbackSteps`",
                        );
                    } else if after == After::Either {
                        lists.on_failure.extend(converted.iter().map(again));
                        lists
                            .steps
                            .extend(converted.into_iter().map(|step| strategy.apply_to(step)));
                    } else {
                        lists.on_failure.extend(converted);
                    }
                }
            }
        }
        lists.steps.extend(infrastructure);
        lists
    }

    /// The steps that one step of Harness becomes.
    fn step(&mut self, index: usize, configurations: &Configurations) -> Vec<Tree> {
        let (step, at) = (self.steps[index].clone(), self.at(index));
        self.only(
            &step.node,
            "identifier name description type spec timeout when failureStrategies strategy template",
        );
        let spec = step.node.get("spec");
        let kind = step
            .node
            .get("template")
            .is_empty()
            .then(|| self.kind(&step.node, &STEPS))
            .flatten();
        let mut bodies = match kind {
            // It keeps the references to it from being refused as well.
            None => vec![Tree::map().with("script", Tree::leaf("false"))],
            Some("ShellScript") => vec![self.script(&spec, at)],
            Some("Policy") => vec![self.policy(&spec, at)],
            Some("HarnessApproval") => vec![self.approval(&spec, at)],
            Some(kind @ ("JiraApproval" | "ServiceNowApproval")) => {
                vec![self.ticket(&spec, kind == "JiraApproval", at)]
            }
            Some(_) => self.terraform(index, configurations),
        };
        if let (Some(plan), false) = (step.plans_like, bodies.is_empty()) {
            bodies.splice(1..1, self.approvals_again(plan, index, configurations));
        }
        let mut timeout = self.text(&step.node.get("timeout"), at);
        if timeout
            .as_ref()
            .is_some_and(|text| Span::is_too_long(text.text()))
        {
            self.note(&step.node.get("timeout"), "a step waits 30 days at most");
            timeout = Some(Tree::leaf("30d"));
        }
        let finish = |body: Tree| {
            let id = body.get("id").unwrap_or(Tree::leaf(step.id.clone()));
            let timeout = body.get("timeout").or(timeout
                .clone()
                .filter(|_| body.get("approval").is_none() || step.plans_like.is_none()));
            body.with("id", id)
                .with("timeout", timeout)
                .from(&step.node.place)
        };
        bodies.into_iter().map(finish).collect()
    }

    /// What was approved between step `plan` and step `destroy` was a plan to apply, so those approvals are asked again.
    fn approvals_again(
        &mut self,
        plan: usize,
        destroy: usize,
        configurations: &Configurations,
    ) -> Vec<Tree> {
        let is_approval = |index: &usize| {
            self.steps[*index].kind().ends_with("Approval") && !self.steps[*index].rollback
        };
        let between: Vec<usize> = (plan + 1..destroy).filter(is_approval).collect();
        let approvals: Vec<Tree> = between
            .into_iter()
            .flat_map(|index| self.step(index, configurations))
            .collect();
        let again = |(number, approval): (usize, Tree)| {
            let id = format!("{}-ask{}", self.steps[destroy].id, number + 1);
            approval.without("inputs").with("id", Tree::leaf(id))
        };
        approvals.into_iter().enumerate().map(again).collect()
    }

    /// The step's own `delegateSelectors`, or else the nearest above it.
    pub fn selectors(&mut self, at: At) -> Tree {
        let step = at.step.map(|step| self.steps[step].clone());
        let own = step.iter().flat_map(|step| {
            [step.node.get("spec")]
                .into_iter()
                .chain(step.groups.iter().rev().map(|(_, group)| group.clone()))
        });
        let mut holders = own
            .chain(at.stage.map(|stage| self.stages[stage].node.clone()))
            .chain([self.top.get("pipeline")]);
        match holders.find_map(|holder| holder.get("delegateSelectors").given()) {
            Some(node) if node.value.is_string() => Some(Tree::list(self.text(&node, at))),
            Some(node) => self.texts(&node, at),
            None => None,
        }
        .unwrap_or(Tree::list([]))
    }

    /// The stage's one infrastructure definition, if it names one.
    pub fn definition(&self, spec: &Node<'a>) -> Node<'a> {
        let environment = spec.get("environment");
        match environment.get("infrastructureDefinitions").given() {
            Some(listed) => listed.items().into_iter().next().unwrap_or(listed),
            None => environment.get("infrastructureDefinition"),
        }
    }

    fn infrastructure(&mut self, stage: usize) -> Option<Tree> {
        let (spec, at) = (
            self.stages[stage].node.get("spec"),
            At {
                stage: Some(stage),
                step: None,
            },
        );
        self.only(&spec, "execution deploymentType service serviceConfig environment infrastructure deploymentMetadata gitOpsEnabled serviceDependencies");
        self.unsupported(
            &spec.get("gitOpsEnabled"),
            "call the sync from a script step",
        );
        self.unsupported(
            &spec.get("serviceDependencies"),
            "start them from a script step",
        );
        for key in ["service", "serviceConfig"] {
            self.note_if(
                &spec.get(key),
                "is not deployed: only the stage's steps run",
            );
        }
        let (environment, legacy) = (spec.get("environment"), spec.get("infrastructure"));
        self.only(
            &environment,
            "environmentRef deployToAll provisioner infrastructureDefinitions infrastructureDefinition",
        );
        self.only(
            &legacy,
            "environmentRef infrastructureDefinition allowSimultaneousDeployments",
        );
        self.unsupported(
            &environment.get("deployToAll"),
            "name one infrastructure definition",
        );
        if let Some(second) = environment.get("infrastructureDefinitions").items().get(1) {
            self.refuse(
                second,
                "a stage takes one infrastructure definition",
                "write a stage for each",
            );
        }
        let (definition, inline) = (
            self.definition(&spec),
            legacy.get("infrastructureDefinition"),
        );
        let (name, inputs) = match definition.clone().given() {
            Some(named) if named.value.is_string() => {
                (self.text_named(&named, "infrastructure", at), inline)
            }
            Some(listed) => {
                self.only(&listed, "identifier inputs");
                (
                    self.text_named(&listed.get("identifier"), "infrastructure", at),
                    listed.get("inputs"),
                )
            }
            None => (None, inline.given()?),
        };
        self.only(&inputs, "identifier type spec provisioner");
        let with = inputs.get("spec").given().map(|spec| self.data(&spec, at));
        let body = match (name, with) {
            (Some(name), None) => name,
            (name, with) => Tree::map().with("definition", name).with("with", with),
        };
        Some(
            Tree::map()
                .with("infrastructure", body)
                .from(&definition.given().unwrap_or(inputs).place),
        )
    }
}
