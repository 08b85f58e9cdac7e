//! Pipeline and variables in, run spec out. The same code checks a file before
//! it has any run, so what validates is what starts.

mod actions;
mod approvals;
mod declared;
mod dependencies;
mod extends;
mod failure_policy;
mod federation;
mod files;
mod inputs;
mod layers;
mod links;
mod order;
mod provisioner_settings;
mod rollout;
mod scope;
mod settings;
mod source;
mod steps;
mod target;
#[cfg(test)]
pub(crate) mod tests;
mod variables;
mod watch;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Digest, Failure, ProvisionerId, RunId, StageId, Time};
use plangate_plan::gate::Gate;
use plangate_spec::{
    Inputs, MOST_STAGES, ProvisionerSettings, RunSpec, Shape, Source,
    rollout::{Role, RolloutPhase},
};
use serde_json::Value;

use self::{declared::Declared, scope::Scope};
use crate::{
    definition::Definition,
    matrix::{self, Combination},
    project::Project,
    source_scan::SourceScan,
    syntax::{Pipeline, Step},
    triggers::Triggers,
    yaml::{self, Place, Problem},
};

pub(crate) use self::inputs::is_reserved_env;

/// In an [`outline`], it stands for what differs from run to run.
pub const ANY: &str = "*";
/// An execution's history holds 25,000 events, and a step takes up to 26, or 40 with an approval that is added to it.
const MOST_STEPS: usize = 600;

/// What is known of the files around a pipeline.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    /// The source that a `path` means, and the folder in it. `None` if there is no such folder.
    pub locate: &'a dyn Fn(&str) -> Option<(Source, String)>,
    pub source_scan: &'a SourceScan,
}

/// A file that passed its checks.
pub struct Checked {
    pub pipeline: Pipeline,
    /// The identifiers that are the same in every run.
    pub provisioners: BTreeMap<ProvisionerId, ProvisionerSettings>,
    /// What a run would be, with a guess for each variable that has no default. It is not fit to start.
    pub sample: RunSpec,
}

/// Stands in for the upload of a `path` source.
pub fn not_uploaded(path: &str) -> (Source, String) {
    (Source::Upload(Digest::of(path)), String::new())
}

/// For each entry of `discover`: its source, and the folder in it.
pub fn sources_to_search(
    pipeline: &Pipeline,
    text: &str,
    files: Files<'_>,
) -> Vec<Option<(Source, String)>> {
    let scope = Scope::new(pipeline, text, None, files);
    pipeline
        .discover
        .iter()
        .map(|entry| source::read(&entry.source, &Place::default(), &scope))
        .collect()
}

/// For each entry of `discover`: the combinations of its matrix. One with a fault has none, which [`check`] explains.
pub fn combinations(pipeline: &Pipeline, text: &str) -> Vec<Vec<Combination>> {
    let numbers = yaml::Numbers::of(text);
    let entries = pipeline.discover.iter().enumerate();
    entries
        .map(|(index, entry)| matrix::combinations(index, entry, &numbers).unwrap_or_default())
        .collect()
}

/// The inputs of each provisioner, as far as they are the same in every run. Faults are left for [`check`] to find.
pub fn outline(pipeline: &Pipeline, text: &str, files: Files<'_>) -> Vec<(ProvisionerId, Inputs)> {
    let mut scope = Scope::new(pipeline, text, None, files);
    scope.is_outline = true;
    scope.variables = variables::unknown(variables::read(
        &pipeline.variables,
        &Place::default().at("variables"),
        &scope,
    ));
    let declared = Declared::read(pipeline, &files.source_scan.found, &mut scope);
    let inputs = |id: &ProvisionerId| scope.with_unknown_target(|| declared.inputs(id, &scope));
    declared
        .entries()
        .filter_map(|(id, _)| Some((id.clone(), inputs(id)?)))
        .collect()
}

/// The variables that a file declares.
pub fn declared_variables(text: &str) -> Result<plangate_spec::variables::Variables, Failure> {
    let pipeline: Pipeline = yaml::read(text).map_err(|problem| invalid(vec![problem]))?;
    let files = Files {
        locate: &|_| None,
        source_scan: &Default::default(),
    };
    let scope = Scope::new(&pipeline, text, None, files);
    Ok(variables::read(
        &pipeline.variables,
        &Place::default().at("variables"),
        &scope,
    ))
}

/// Checks a pipeline file as far as is possible without a run's variables.
pub fn check(text: &str, files: Files<'_>) -> Result<Checked, Vec<Problem>> {
    let pipeline: Pipeline = yaml::read(text).map_err(|problem| vec![problem])?;
    let mut scope = Scope::new(&pipeline, text, None, files);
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
    let found: BTreeSet<ProvisionerId> = files
        .source_scan
        .found
        .iter()
        .map(|found| found.identifier(pipeline.name.as_str()))
        .collect();
    provisioners
        .retain(|id, _| pipeline.provisioners.contains_key(id.as_str()) || found.contains(id));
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
    let files = Files {
        locate: &|path| definition.locate(path),
        source_scan: &definition.source_scan,
    };
    let mut scope = Scope::new(&pipeline, &definition.text, Some(start), files);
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

/// A stage as written, or as the short forms imply it.
struct Draft {
    id: StageId,
    place: Place,
    needs: Option<Vec<StageId>>,
    when: Option<String>,
    steps: Vec<Step>,
    on_failure: Vec<Step>,
    role: Option<Role>,
}

impl Draft {
    /// With no steps yet, and after no other.
    fn independent(id: StageId, place: Place) -> Self {
        Self {
            id,
            place,
            needs: Some(Vec::new()),
            when: None,
            steps: Vec::new(),
            on_failure: Vec::new(),
            role: None,
        }
    }

    fn place_of_steps(&self) -> Place {
        match self.role {
            Some(Role::Then { .. }) => self.place.at("then"),
            _ => self.place.at("steps"),
        }
    }
}

fn build(pipeline: &Pipeline, scope: &mut Scope<'_>) -> RunSpec {
    for (index, entry) in pipeline.discover.iter().enumerate() {
        let place = Place::default().at("discover").at(index).at("source");
        let is_fixed = !scope
            .numbers
            .written(&place)
            .is_some_and(|written| written.to_string().contains("<+"));
        if !is_fixed || entry.source.s3.is_some() || entry.source.url.is_some() {
            scope.fault(
                &place,
                "`discover` looks in a `path` or in git, which no expression may change",
                "write {path: ..}",
            );
        }
        source::read(&entry.source, &place, scope);
        if let Err(fault) = matrix::combinations(index, entry, &scope.numbers) {
            scope.fault(&fault.place, fault.message, fault.hint);
        }
    }
    let declared = Declared::read(pipeline, &scope.files.source_scan.found, scope);
    let phases =
        (pipeline.rollout.as_ref()).map_or(Vec::new(), |written| rollout::phases(written, scope));
    let (shape, mut drafts) = drafts(pipeline, &phases, &declared, scope);
    if shape == Shape::Written && drafts.len() > MOST_STAGES {
        drafts.truncate(MOST_STAGES);
        scope.fault(
            &Place::default().at("stages"),
            format!("more than {MOST_STAGES} stages"),
            "split the pipeline",
        );
    }
    let (mut stages, mut passed) = (Vec::new(), steps::Passed::new());
    for draft in &drafts {
        scope.enter(Some(draft.id.clone()));
        stages.push(steps::stage(draft, &declared, &mut passed, scope));
    }
    if shape == Shape::Written
        && stages.iter().map(|stage| stage.steps.len()).sum::<usize>() > MOST_STEPS
    {
        scope.fault(
            &Place::default().at("stages"),
            format!("more than {MOST_STEPS} steps"),
            "split the pipeline",
        );
    }
    actions::check_references(&drafts, &stages, scope);
    actions::export_wanted_texts(&mut stages);
    links::serve_units(&mut stages, scope);
    let mut waves = waves::arrange(shape, &drafts, stages, scope);
    if shape == Shape::Written {
        watch::find_provisioners(&mut waves);
    }
    let spec = RunSpec {
        rollout: phases,
        provisioners: declared.settings(),
        facts: declared.facts(),
        allow_skip: pipeline.allow_skip.clone(),
        notify: pipeline.notify.clone(),
        derived: scope.derived.take(),
        shape,
        ..RunSpec::new(pipeline.name.clone(), pipeline.team.clone(), waves)
    };
    watch::check(&spec, &drafts, scope);
    spec
}

fn drafts(
    pipeline: &Pipeline,
    phases: &[RolloutPhase],
    declared: &Declared<'_>,
    scope: &Scope<'_>,
) -> (Shape, Vec<Draft>) {
    let top = Place::default();
    let mut shape = Shape::Written;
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
                    role: None,
                })
                .collect()
        }
        (None, Some(steps)) => {
            let id = "main".parse().expect("a valid name");
            let on_failure = pipeline.on_failure.clone().unwrap_or_default();
            vec![Draft {
                steps: steps.clone(),
                on_failure,
                ..Draft::independent(id, top.clone())
            }]
        }
        (None, None) if let Some(written) = &pipeline.rollout => {
            shape = Shape::Rollout;
            let (_, placed) = dependencies::order(declared, scope);
            rollout::drafts(written, phases, placed, declared, scope)
        }
        (None, None) => {
            let placed;
            (shape, placed) = dependencies::order(declared, scope);
            let draft = |dependencies::Placed { id, needs }| Draft {
                needs: Some(needs.iter().map(StageId::from).collect()),
                ..default_stage(&id, &declared.place(&id), Some(&Gate::default()))
            };
            placed.into_iter().map(draft).collect()
        }
    };
    if pipeline.rollout.is_some() && shape == Shape::Written {
        scope.fault(
            &top.at("rollout"),
            "a pipeline has a `rollout` in the place of `stages` or `steps`",
            "keep one",
        );
    }
    if pipeline.on_failure.is_some() && pipeline.steps.is_none() {
        scope.fault(
            &top.at("on_failure"),
            "a top-level `on_failure` goes with top-level `steps`",
            "move it into a stage",
        );
    }
    if drafts.is_empty() && pipeline.provisioners.is_empty() && !scope.has_faults()
        || pipeline.stages.as_ref().is_some_and(Vec::is_empty)
    {
        scope.fault(
            &top.at("stages"),
            "the pipeline has nothing to run",
            "add a provisioner under `provisioners:` or a stage, or see that `discover` finds a root module",
        );
    }
    (shape, drafts)
}

/// Plan, approval and apply, with a rollback if that fails. With no `gate`, it has no approval.
fn default_stage(id: &ProvisionerId, place: &Place, gate: Option<&Gate>) -> Draft {
    let name = Some(id.to_string());
    let plan = Step {
        plan: name.clone(),
        ..Step::default()
    };
    let approval = gate.map(|gate| Step {
        approval: Some(format!("Apply the changes to {id}?")),
        groups: Some(gate.groups.clone()),
        minimum: Some(gate.minimum),
        allow_starter: Some(gate.allow_starter),
        allow_console: Some(gate.allow_console),
        ..Step::default()
    });
    let apply = Step {
        apply: name.clone(),
        ..Step::default()
    };
    let rollback = Step {
        rollback: name,
        ..Step::default()
    };
    Draft {
        steps: [plan].into_iter().chain(approval).chain([apply]).collect(),
        on_failure: vec![rollback],
        ..Draft::independent(id.into(), place.clone())
    }
}
