//! What one written step says, apart from its place among the others.

use std::collections::BTreeMap;

use plangate_base::{arn::Arn, ids::is_name, text::suggest};
use plangate_expression::{Condition, Expression, Known, Producer, Template, rewrite_script};
use plangate_spec::{
    Action, DeployTarget, Kind, Origin, PlanSpec, ScriptSpec, StageSpec, export::Export,
};
use serde_json::Value;

use super::{Draft, inputs::environment, scope::Scope, target::Target};
use crate::{
    syntax::{Destroy, Step},
    yaml::Place,
};

/// The step's kind, and the text after that key. Keys that the kind does not take are faults.
pub fn kind_of<'a>(step: &'a Step, place: &Place, scope: &Scope<'_>) -> Option<(Kind, &'a str)> {
    let destroyed = match &step.destroy {
        Some(Destroy::Provisioner(name)) => Some(name.as_str()),
        _ => None,
    };
    let kinds = [
        (Kind::Plan, step.plan.as_deref()),
        (Kind::Approval, step.approval.as_deref()),
        (Kind::Apply, step.apply.as_deref()),
        (Kind::Destroy, destroyed),
        (Kind::Rollback, step.rollback.as_deref()),
        (Kind::Script, step.script.as_deref()),
        (Kind::Deploy, step.deploy.as_ref().map(|_| "")),
        (Kind::Policy, step.policy.as_ref().map(|_| "")),
        (Kind::Watch, step.watch.as_ref().map(|_| "")),
        (
            Kind::Infrastructure,
            step.infrastructure.as_ref().map(|_| ""),
        ),
    ];
    let given: Vec<(Kind, &str)> = kinds
        .into_iter()
        .filter_map(|(kind, text)| Some((kind, text?)))
        .collect();
    let [(kind, text)] = given[..] else {
        let message = "a step needs exactly one of `plan`, `approval`, `apply`, `destroy`, `rollback`, `script`, `deploy`, `policy`, `watch` and `infrastructure`";
        scope.fault(place, message, "start each step with its own `-`");
        return None;
    };
    let keys: &[(&str, bool, &[Kind])] = &[
        (
            "with",
            step.with.is_some(),
            &[Kind::Plan, Kind::Apply, Kind::Destroy],
        ),
        (
            "destroy",
            matches!(step.destroy, Some(Destroy::Flag(_))),
            &[Kind::Plan],
        ),
        (
            "retry_after",
            step.retry_after.is_some(),
            &[Kind::Script, Kind::Plan, Kind::Apply, Kind::Destroy],
        ),
        (
            "on_error",
            step.on_error.is_some(),
            &[
                Kind::Script,
                Kind::Plan,
                Kind::Apply,
                Kind::Destroy,
                Kind::Deploy,
                Kind::Watch,
            ],
        ),
        ("env", step.env.is_some(), &[Kind::Script]),
        ("input", step.input.is_some(), &[Kind::Deploy, Kind::Policy]),
        ("from", step.from.is_some(), &[Kind::Apply, Kind::Destroy]),
        (
            "last_revision",
            step.last_revision.is_some(),
            &[Kind::Destroy],
        ),
        ("selectors", step.selectors.is_some(), &[Kind::Script]),
        ("strict", step.strict.is_some(), &[Kind::Script]),
        ("outputs", step.outputs.is_some(), &[Kind::Script]),
        (
            "secret_outputs",
            step.secret_outputs.is_some(),
            &[Kind::Script],
        ),
        ("minimum", step.minimum.is_some(), &[Kind::Approval]),
        ("groups", step.groups.is_some(), &[Kind::Approval]),
        (
            "allow_console",
            step.allow_console.is_some(),
            &[Kind::Approval],
        ),
        ("inputs", step.inputs.is_some(), &[Kind::Approval]),
        ("approve_at", step.approve_at.is_some(), &[Kind::Approval]),
        ("supersede", step.supersede.is_some(), &[Kind::Approval]),
        ("jira", step.jira.is_some(), &[Kind::Approval]),
        ("servicenow", step.servicenow.is_some(), &[Kind::Approval]),
        ("role", step.role.is_some(), &[Kind::Script]),
        ("tools", step.tools.is_some(), &[Kind::Script]),
        ("runner", step.runner.is_some(), &[Kind::Script]),
        ("image", step.image.is_some(), &[Kind::Script]),
        (
            "allow_starter",
            step.allow_starter.is_some(),
            &[Kind::Approval],
        ),
    ];
    for (key, _, kinds) in keys
        .iter()
        .filter(|(_, given, kinds)| *given && !kinds.contains(&kind))
    {
        scope.fault(
            &place.at(key),
            format!("`{key}` has no meaning on this {kind} step"),
            format!("it belongs on a step of kind {}", kinds[0]),
        );
    }
    Some((kind, text))
}

pub fn script(step: &Step, place: &Place, text: &str, scope: &Scope<'_>) -> Option<Action> {
    let at = place.at("selectors");
    let selectors = scope.selectors(&at, step.selectors.as_ref());
    let given = selectors
        .iter()
        .rev()
        .flat_map(|selector| &selector.env)
        .map(|(name, text)| (at.clone(), name, text));
    let own = step
        .env
        .iter()
        .flatten()
        .map(|(name, text)| (place.at("env").at(name), name, text));
    let mut env = scope
        .target
        .borrow()
        .as_ref()
        .map(Target::environment)
        .unwrap_or_default();
    env.extend(environment(given.chain(own).collect(), scope));
    let (text, values) = scope.read(&place.at("script"), |names| rewrite_script(text, names))?;
    env.extend(values);

    let mut captures = BTreeMap::new();
    for (key, written, sensitive) in [
        ("outputs", &step.outputs, false),
        ("secret_outputs", &step.secret_outputs, true),
    ] {
        for (name, variable) in written.iter().flatten() {
            if !is_name(name)
                || !is_name(variable)
                || variable.contains('-')
                || variable.starts_with(|first: char| first.is_ascii_digit())
            {
                scope.fault(
                    &place.at(key).at(name),
                    "an output needs a plain name, and the name of a shell variable",
                    "write `url: URL`, with no `$`",
                );
            }
            captures.insert(name.clone(), (variable.clone(), sensitive));
        }
    }
    let mut tools = scope.texts(
        &place.at("tools"),
        step.tools.as_deref().unwrap_or_default(),
    );
    tools.extend(selectors.iter().flat_map(|selector| selector.tools.clone()));
    let role = step
        .role
        .as_ref()
        .or(selectors.iter().find_map(|selector| selector.role.as_ref()));
    let role = role.and_then(|role| scope.role(&place.at("role"), role));
    let runner = step.runner.as_ref().or(selectors
        .iter()
        .find_map(|selector| selector.runner.as_ref()));
    let runner = scope.runner_choice(
        runner.map(|name| (place.at("runner"), name)),
        step.image.as_ref().map(|name| (place.at("image"), name)),
    );
    Some(Action::Script(ScriptSpec {
        text,
        env,
        role,
        tools,
        runner,
        lenient: step.strict == Some(false),
        captures,
    }))
}

/// Its input is JSON text with expressions, or a value.
pub fn policy(step: &Step, place: &Place, scope: &Scope<'_>) -> Option<Action> {
    let (at, sets) = (
        place.at("input"),
        scope.texts(&place.at("policy"), step.policy.as_ref()?),
    );
    let input = match &step.input {
        Some(Value::String(text)) => scope.read(&at, |names| Template::parse(text, names))?,
        other => Template::of(scope.tree(&at, other.as_ref().unwrap_or(&Value::Null))),
    };
    if step.input.is_none()
        || step.policy.as_ref()?.is_empty()
        || input
            .expressions()
            .any(|value| value.secrets().next().is_some())
    {
        scope.fault(
            place,
            "a policy step needs policy sets, and an `input` with no secret",
            "write `{policy: [NAME], input: {...}}`",
        );
    }
    Some(Action::Policy { sets, input })
}

pub fn deploy(step: &Step, place: &Place, scope: &Scope<'_>) -> Option<Action> {
    let (written, at) = (step.deploy.as_ref()?, place.at("deploy"));
    let arn = |key: &str, text: &str, service: &str, kind: &str| {
        let arn = scope.text(&at.at(key), text)?;
        if !Arn::parse(&arn).is_some_and(|arn| arn.service == service && arn.name(kind).is_some()) {
            scope.fault(
                &at.at(key),
                format!("`{key}` must be an ARN"),
                format!("write arn:aws:{service}:REGION:ACCOUNT:{kind}:NAME"),
            );
        }
        Some(arn)
    };
    let target = match (&written.function, &written.state_machine) {
        (Some(text), None) => DeployTarget::Function(arn("function", text, "lambda", "function")?),
        (None, Some(text)) => {
            DeployTarget::StateMachine(arn("state_machine", text, "states", "stateMachine")?)
        }
        _ => {
            scope.fault(
                &at,
                "`deploy` needs exactly one of `function` and `state_machine`",
                "give the ARN of one",
            );
            return None;
        }
    };
    let nothing = Value::Object(Default::default());
    let mut input = scope.tree(&place.at("input"), step.input.as_ref().unwrap_or(&nothing));
    if let (Expression::Map(entries), Some(mapped)) = (&mut input, &*scope.target.borrow()) {
        entries
            .entry("target".to_owned())
            .or_insert_with(|| Expression::Map(mapped.lenient()));
    }
    Some(Action::Deploy { target, input })
}

/// A stage's `when` is decided at the start, so that a stage which is left out takes no lock.
pub fn stage_skipped(draft: &Draft, scope: &Scope<'_>) -> Option<String> {
    let (place, text) = (draft.place.at("when"), draft.when.as_ref()?);
    let condition = scope.read(&place, |names| Condition::parse(text, names))?;
    if condition.reads_outputs() {
        scope.fault(
            &place,
            "a stage's `when` cannot read outputs",
            "put the condition on its steps",
        );
        return None;
    }
    let holds = condition
        .holds(&Known::new())
        .map_err(|failure| scope.fault(&place, failure.message, failure.hint))
        .ok()?;
    (!holds).then(|| "the stage's `when` is false".to_owned())
}

/// Finds the references to steps that do not exist, and so could never have outputs.
pub fn check_references(drafts: &[Draft], stages: &[StageSpec], scope: &Scope<'_>) {
    for (draft, stage) in drafts.iter().zip(stages) {
        for step in &stage.steps {
            for reference in step
                .expressions()
                .into_iter()
                .flat_map(|expression| expression.outputs())
            {
                let Producer::Step {
                    stage: named,
                    step: wanted,
                } = &reference.producer
                else {
                    continue;
                };
                let steps = || {
                    stages
                        .iter()
                        .filter(|stage| stage.id == *named)
                        .flat_map(|stage| &stage.steps)
                        .map(|step| &step.id)
                };
                if !steps().any(|id| id == wanted) {
                    let message = format!(
                        "step `{}` reads the outputs of {}, which does not exist",
                        step.id, reference.producer
                    );
                    scope.fault(
                        &draft.place_of_steps(),
                        message,
                        suggest(wanted.as_str(), "steps there", steps()),
                    );
                }
            }
        }
    }
}

/// The text costs one more start of every provider, so it is made only where it is asked for or read.
pub fn export_wanted_texts(stages: &mut [StageSpec]) {
    let names = [Export::Text.to_string(), Export::Text.file_output()];
    let expressions = stages
        .iter()
        .flat_map(|stage| &stage.steps)
        .flat_map(|step| step.expressions());
    let read = expressions
        .flat_map(|expression| expression.outputs())
        .filter(|output| names.contains(&output.name));
    let wanted: Vec<Producer> = read.map(|output| output.producer.clone()).collect();
    for StageSpec { id, steps, .. } in stages {
        for step in steps {
            if let Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) = &mut step.action
            {
                inputs.export_text |= wanted.contains(&Producer::Step {
                    stage: id.clone(),
                    step: step.id.clone(),
                });
            }
        }
    }
}
