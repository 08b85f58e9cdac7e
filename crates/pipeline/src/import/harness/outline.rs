//! The stages and steps in the order that they run, with groups flattened, and the ids that they get.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::Digest;

use super::{
    converter::{At, Converter, Section, Stage, Step},
    node::Node,
};

pub fn path(outer: &[String], more: &str) -> Vec<String> {
    outer
        .iter()
        .cloned()
        .chain(more.split('.').map(str::to_owned))
        .collect()
}

/// A name that plangate takes, and that `taken` did not have.
pub fn unique(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let mut base: String = wanted
        .chars()
        .map(|letter| {
            if letter.is_ascii_alphanumeric() {
                letter
            } else {
                '_'
            }
        })
        .collect();
    if base.len() > 56 {
        base = format!("{}_{}", &base[..48], &Digest::of(wanted).hex()[..7]);
    }
    let mut names = (1..).map(|number| {
        if number == 1 {
            base.clone()
        } else {
            format!("{base}_{number}")
        }
    });
    names
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}

/// Far more than a pipeline may hold. Past it, looking steps up would take long.
const MOST_STEPS: usize = 2000;

impl<'a> Converter<'a> {
    pub fn outline(&mut self, pipeline: &Node<'a>) {
        let stages = match pipeline.get("template").is_empty() {
            true => self.required(pipeline.get("stages")),
            false => pipeline.get("stages"),
        };
        let mut taken = BTreeSet::new();
        for (wave, entry) in self.list(&stages).into_iter().enumerate() {
            self.only(&entry, "stage parallel");
            let parallel = self.list(&entry.get("parallel"));
            parallel.iter().for_each(|inner| self.only(inner, "stage"));
            for node in parallel
                .iter()
                .chain([&entry])
                .filter_map(|entry| entry.get("stage").given())
            {
                let id = unique(&self.required(node.get("identifier")).raw(), &mut taken);
                self.stages.push(Stage {
                    node,
                    id,
                    wave,
                    host: self.stages.len(),
                });
                self.outline_stage(self.stages.len() - 1);
            }
        }
        if self.steps.len() > MOST_STEPS || self.stages.len() > MOST_STEPS {
            self.refuse(
                &stages,
                format!("the pipeline has more than {MOST_STEPS} steps"),
                "split it",
            );
            (self.stages, self.steps) = (Vec::new(), Vec::new());
        }
    }

    fn outline_stage(&mut self, stage: usize) {
        let (node, base) = (self.stages[stage].node.clone(), self.stages[stage].path());
        if !["Deployment", "Custom", "Approval"].contains(&node.get("type").raw().as_str()) {
            return;
        }
        let spec = node.get("spec");
        let legacy = spec
            .get("infrastructure")
            .get("infrastructureDefinition")
            .get("provisioner");
        let sections = [
            (
                Section::Provisioner,
                "spec.provisioner",
                spec.get("environment").get("provisioner"),
            ),
            (
                Section::Provisioner,
                "spec.infrastructure.infrastructureDefinition.provisioner",
                legacy,
            ),
            (Section::Execution, "spec.execution", spec.get("execution")),
        ];
        sections
            .iter()
            .for_each(|(.., holder)| self.only(holder, "steps rollbackSteps"));
        for (key, rollback) in [("steps", false), ("rollbackSteps", true)] {
            for (section, name, holder) in &sections {
                let within = Step {
                    node: holder.get(key),
                    stage,
                    section: *section,
                    rollback,
                    path: path(&path(&base, name), key),
                    groups: Vec::new(),
                    id: String::new(),
                    provisioner: String::new(),
                    plan: String::new(),
                    inherits: None,
                    plans_like: None,
                };
                self.outline_steps(&within);
            }
        }
    }

    /// `within` is a list of steps, with what they have in common.
    fn outline_steps(&mut self, within: &Step<'a>) {
        for entry in self.list(&within.node) {
            self.only(&entry, "step stepGroup parallel");
            let named = |converter: &mut Self, node: &Node<'a>| {
                [
                    within.path.clone(),
                    vec![converter.required(node.get("identifier")).raw()],
                ]
                .concat()
            };
            if let Some(node) = entry.get("step").given() {
                let path = named(self, &node);
                self.steps.push(Step {
                    node,
                    path,
                    ..within.clone()
                });
            } else if let Some(group) = entry.get("stepGroup").given() {
                self.only(&group, "identifier name description steps when failureStrategies variables delegateSelectors template strategy");
                let own = named(self, &group);
                let groups = [within.groups.clone(), vec![(own.clone(), group.clone())]].concat();
                self.outline_steps(&Step {
                    node: group.get("steps"),
                    path: path(&own, "steps"),
                    groups,
                    ..within.clone()
                });
            } else if let Some(node) = entry.get("parallel").given() {
                self.note(
                    &node,
                    "these `parallel` steps run one after another, in the order written",
                );
                self.outline_steps(&Step {
                    node,
                    ..within.clone()
                });
            }
        }
    }

    /// A plan is applied under the lock that it was made under, so the stages from one to the other become one.
    pub fn join_stages(&mut self) {
        for index in 0..self.steps.len() {
            let (step, node) = (&self.steps[index], self.steps[index].node.clone());
            let Some((first, last)) = step
                .inherits
                .map(|plan| (self.steps[plan].stage, step.stage))
                .filter(|(first, last)| first != last)
            else {
                continue;
            };
            let waves = self.stages[first].wave..=self.stages[last].wave;
            if self
                .stages
                .iter()
                .filter(|stage| waves.contains(&stage.wave))
                .count()
                != waves.clone().count()
            {
                self.refuse(
                    &node,
                    "a plan cannot be applied across `parallel` stages",
                    "put its plan and apply in one stage",
                );
            }
            let host = self.stages[first].host;
            self.stages[first..=last]
                .iter_mut()
                .for_each(|stage| stage.host = host);
            let (from, to) = (&self.stages[host].id, &self.stages[last].id);
            self.note(&node, format!("the stages from `{from}` to `{to}` run as one, named `{from}`, which holds the lock from plan to apply"));
        }
    }

    pub fn name_steps(&mut self) {
        let mut taken: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
        for step in &mut self.steps {
            let taken = taken.entry(self.stages[step.stage].host).or_default();
            step.id = unique(&step.node.get("identifier").raw(), taken);
        }
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            // Harness's own identifiers have no dash.
            self.steps[index].plan = match step.inherits {
                Some(plan) => self.steps[plan].id.clone(),
                None if step.kind() == "TerraformPlan" || step.kind() == "TerraformRollback" => {
                    step.id.clone()
                }
                None => format!("{}-plan", step.id),
            };
        }
    }

    pub fn at(&self, step: usize) -> At {
        At {
            stage: Some(self.steps[step].stage),
            step: Some(step),
        }
    }
}

pub const STEPS: [&str; 9] = [
    "TerraformPlan",
    "TerraformApply",
    "TerraformDestroy",
    "TerraformRollback",
    "HarnessApproval",
    "JiraApproval",
    "ServiceNowApproval",
    "ShellScript",
    "Policy",
];
