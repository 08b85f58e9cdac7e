//! Pipeline and variables in, run spec out. The same code checks a file before
//! it has any run, so what validates is what starts.

mod actions;
mod approvals;
mod dependencies;
mod files;
mod inputs;
mod scope;
mod settings;
mod source;
mod steps;
mod target;
#[cfg(test)]
mod tests;
mod variables;
mod waves;

use std::collections::BTreeMap;

use plangate_base::{Code, Digest, Failure, ProvisionerId, RunId, StageId, Time};
use plangate_spec::{ProvisionerSettings, RunSpec};
use serde_json::Value;

use self::{inputs::Declared, scope::Scope};
use crate::{
    project::Project,
    syntax::{Definition, Pipeline, Step, Upload},
    triggers::Triggers,
    yaml::{self, Place, Problem},
};

pub use self::source::join;
/// An execution's history holds 25,000 events, and a step takes up to 26, or 40 with an approval that is added to it.
const MOST_STEPS: usize = 600;
const MOST_STAGES: usize = 100;

/// A file that passed its checks.
pub struct Checked {
    pub pipeline: Pipeline,
    /// The identifiers that are the same in every run.
    pub provisioners: BTreeMap<ProvisionerId, ProvisionerSettings>,
    /// What a run would be, with a guess for each variable that has no default. It is not fit to start.
    pub sample: RunSpec,
}

/// Checks a pipeline file as far as is possible without a run's variables. `has_path` says whether a `path` source exists.
pub fn check(text: &str, has_path: &dyn Fn(&str) -> bool) -> Result<Checked, Vec<Problem>> {
    let pipeline: Pipeline = yaml::read(text).map_err(|problem| vec![problem])?;
    let stand_in = |path: &str| {
        has_path(path).then(|| Upload {
            digest: Digest::of(path),
            root: String::new(),
        })
    };
    let mut scope = Scope::new(&pipeline, text, None, &stand_in);
    let variables = variables::read(
        &pipeline.variables,
        &Place::default().at("variables"),
        &scope,
    );
    if let Err(failure) = variables.values(&BTreeMap::new(), "variable", "")
        && pipeline.triggers != Triggers::default()
    {
        scope.fault(
            &Place::default().at("triggers"),
            format!("a trigger gives no variables, and {failure}"),
            "give it a default",
        );
    }
    scope.variables = variables::samples(variables);
    let sample = build(&pipeline, &mut scope);
    let mut provisioners = sample.provisioners.clone();
    provisioners.retain(|id, _| pipeline.provisioners.contains_key(id.as_str()));
    scope
        .finish()
        .map_err(|faults| yaml::locate(text, faults))?;
    Ok(Checked {
        pipeline,
        provisioners,
        sample,
    })
}

/// What a run adds to its pipeline.
pub struct Start<'a> {
    pub run: &'a RunId,
    pub starter: &'a str,
    /// Whether a trigger started it.
    pub automatic: bool,
    pub now: Time,
    pub variables: &'a BTreeMap<String, Value>,
    pub project: &'a Project,
}

/// `explain` makes a failure of the problems in the definition's text.
pub fn resolve(
    definition: &Definition,
    start: &Start<'_>,
    explain: &dyn Fn(Vec<Problem>) -> Failure,
) -> Result<RunSpec, Failure> {
    let pipeline: Pipeline =
        yaml::read(&definition.text).map_err(|problem| explain(vec![problem]))?;
    let upload = |path: &str| definition.uploads.get(path).cloned();
    let mut scope = Scope::new(&pipeline, &definition.text, Some(start), &upload);
    let declared = variables::read(
        &pipeline.variables,
        &Place::default().at("variables"),
        &scope,
    );
    scope.variables = variables::with(declared, start.variables)?;
    let spec = build(&pipeline, &mut scope);
    scope
        .finish()
        .map_err(|faults| explain(yaml::locate(&definition.text, faults)))?;
    Ok(RunSpec {
        variables: start.variables.clone(),
        ..spec
    })
}

/// Problems as the API reports them.
pub fn invalid(problems: Vec<Problem>) -> Failure {
    let lines: Vec<String> = problems
        .iter()
        .map(|problem| format!("line {}: {}", problem.line, problem.message))
        .collect();
    let hint = problems
        .into_iter()
        .next()
        .map(|problem| problem.hint)
        .unwrap_or_default();
    Failure::new(Code::InvalidPipeline, lines.join("\n"), hint)
}

/// The archive of a `path` source.
type Uploads<'a> = &'a dyn Fn(&str) -> Option<Upload>;

/// A stage as written, or as the short forms imply it.
struct Draft {
    id: StageId,
    place: Place,
    needs: Option<Vec<StageId>>,
    when: Option<String>,
    steps: Vec<Step>,
    on_failure: Vec<Step>,
}

fn build(pipeline: &Pipeline, scope: &mut Scope<'_>) -> RunSpec {
    let declared = Declared::read(pipeline, scope);
    let drafts = drafts(pipeline, &declared, scope);
    if drafts.len() > MOST_STAGES {
        scope.fault(
            &Place::default().at("stages"),
            format!("more than {MOST_STAGES} stages"),
            "split the pipeline",
        );
    }
    let (mut stages, mut passed) = (Vec::new(), steps::Passed::new());
    for draft in drafts.iter().take(MOST_STAGES) {
        scope.enter(Some(draft.id.clone()));
        stages.push(steps::stage(draft, &declared, &mut passed, scope));
    }
    if stages.iter().map(|stage| stage.steps.len()).sum::<usize>() > MOST_STEPS {
        scope.fault(
            &Place::default().at("stages"),
            format!("more than {MOST_STEPS} steps"),
            "split the pipeline",
        );
    }
    actions::check_references(&drafts, &stages, scope);
    actions::export_wanted_texts(&mut stages);
    let waves = waves::arrange(&drafts, stages, scope);
    RunSpec {
        pipeline: pipeline.name.clone(),
        team: pipeline.team.clone(),
        variables: BTreeMap::new(),
        waves,
        provisioners: declared.settings(),
        allow_skip: pipeline.allow_skip.clone(),
        previewed: None,
    }
}

fn drafts(pipeline: &Pipeline, declared: &Declared<'_>, scope: &Scope<'_>) -> Vec<Draft> {
    let top = Place::default();
    let drafts: Vec<Draft> = match (&pipeline.stages, &pipeline.steps) {
        (Some(stages), steps) => {
            if steps.is_some() {
                scope.fault(
                    &top.at("steps"),
                    "a pipeline has `steps` or `stages`, not both",
                    "move these steps into a stage",
                );
            }
            let stages = stages.iter().enumerate();
            stages
                .map(|(index, stage)| Draft {
                    id: stage.id.clone(),
                    place: top.at("stages").at(index),
                    needs: stage.needs.clone(),
                    when: stage.when.clone(),
                    steps: stage.steps.clone(),
                    on_failure: stage.on_failure.clone(),
                })
                .collect()
        }
        (None, Some(steps)) => {
            let id = "main".parse().expect("a valid name");
            let on_failure = pipeline.on_failure.clone().unwrap_or_default();
            vec![Draft {
                id,
                place: top.clone(),
                needs: None,
                when: None,
                steps: steps.clone(),
                on_failure,
            }]
        }
        (None, None) => {
            // With no dependency at all, the order written is the only one known.
            let needs = dependencies::of_provisioners(declared, scope);
            let ordered = needs.iter().any(|needs| !needs.is_empty());
            let needs = needs
                .iter()
                .map(|needs| ordered.then(|| needs.iter().map(StageId::from).collect()));
            declared
                .entries()
                .zip(needs)
                .map(|((id, place), needs)| Draft {
                    needs,
                    ..default_stage(id, place)
                })
                .collect()
        }
    };
    if pipeline.on_failure.is_some() && pipeline.steps.is_none() {
        scope.fault(
            &top.at("on_failure"),
            "a top-level `on_failure` goes with top-level `steps`",
            "move it into a stage",
        );
    }
    if drafts.is_empty() && pipeline.provisioners.is_empty()
        || pipeline.stages.as_ref().is_some_and(Vec::is_empty)
    {
        scope.fault(
            &top.at("stages"),
            "the pipeline has nothing to run",
            "add a provisioner under `provisioners:`, or a stage",
        );
    }
    drafts
}

fn default_stage(id: &ProvisionerId, place: &Place) -> Draft {
    let name = Some(id.to_string());
    let steps = vec![
        Step {
            plan: name.clone(),
            ..Step::default()
        },
        Step {
            approval: Some(format!("Apply the changes to {id}?")),
            ..Step::default()
        },
        Step {
            apply: name.clone(),
            ..Step::default()
        },
    ];
    let on_failure = vec![Step {
        rollback: name,
        ..Step::default()
    }];
    Draft {
        id: id.into(),
        place: place.clone(),
        needs: None,
        when: None,
        steps,
        on_failure,
    }
}
