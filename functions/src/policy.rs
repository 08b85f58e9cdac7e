//! Runs the project's checks and policies on a plan, and its policy sets on a policy step's input.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use plangate_model::{
    Code, Failure, RunId,
    checks::{Finding, Level},
    export::Export,
    expression::{Expression, Secrets, Template},
    job::{Artefact, PolicyInput},
    layout,
    redact::Sensitive,
    selftest::{self, Selftest},
    spec::Action,
    stage::{State, Step, Task},
    summary::Summary,
};
use plangate_policy::Policies;
use serde_json::{Value, json};

use crate::{control::Control, launch::refusal, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some(step) = loaded.stage.current().filter(|_| loaded.stage.expects(&task, &[State::CheckPolicy]))
    else {
        return Ok(());
    };
    let verdict = refusal(match loaded.stage.action(&loaded.spec) {
        Some((_, Action::Policy { sets, input })) => judge_input(control, &loaded, step, sets, input).await,
        _ => judge_plan(control, &loaded, step).await,
    })?;
    control
        .serve(&task, &[State::CheckPolicy], |stage, context| stage.judged(verdict.clone(), context.now))
        .await
        .map(drop)
}

async fn judge_plan(control: &Control, loaded: &Loaded, step: &Step) -> Result<Vec<Finding>> {
    let (job, planned) = step.job.as_ref().zip(step.planned.as_ref()).context("the step made no plan")?;
    let object = layout::artefact(&loaded.stage.key.step(&step.id), Artefact::Summary);
    let (configured, summary) = tokio::try_join!(
        control.configured(),
        control.objects.get_checked::<Summary>(&object, &planned.summary)
    )?;
    let mut findings = configured.project.checks.of_plan(&summary);
    let mut policies = configured.configuration.policies.clone();
    if step.provisioner.as_ref().is_some_and(|id| Selftest::of(id.as_str()).is_some()) {
        policies.insert(format!("{}policy.rego", selftest::PREFIX), selftest::policy());
    }
    if !policies.is_empty() {
        let PolicyInput { plan, sensitive } =
            control.open(&job.artefact(Artefact::PlanJson).context("the plan has no JSON")?).await?;
        findings.extend(evaluate(&policies, plan.get(), &facts(loaded, step), &sensitive)?);
    }
    Ok(findings)
}

async fn judge_input(
    control: &Control,
    loaded: &Loaded,
    step: &Step,
    sets: &[String],
    input: &Template,
) -> Result<Vec<Finding>> {
    let (configured, (input, sensitive)) =
        tokio::try_join!(control.configured(), render(control, &loaded.run.id, input.clone()))?;
    let mut findings = Vec::new();
    for set in sets {
        let gone =
            || Failure::new(Code::PolicyFailed, format!("the policy set `{set}` is gone"), "ask an admin");
        let sources = configured.configuration.policy_sets.get(set).ok_or_else(gone)?;
        // There is no plan here for an approval to name.
        findings.extend(evaluate(sources, &input, &facts(loaded, step), &sensitive)?.into_iter().map(
            |finding| Finding {
                level: if finding.level == Level::Approval { Level::Deny } else { finding.level },
                source: format!("{set}: {}", finding.source),
                ..finding
            },
        ));
    }
    Ok(findings)
}

/// The JSON of a policy step, in which a plan's `json_file` stands for its content.
async fn render(control: &Control, run: &RunId, mut input: Template) -> Result<(String, Sensitive)> {
    let (known, mut sensitive) =
        (control.known(run, input.expressions().collect()).await?, Sensitive::default());
    for expression in input.expressions_mut().collect::<Vec<_>>() {
        if let Expression::Output(reference) = expression
            && let Some(file) =
                control.exported(run, reference).await?.filter(|file| file.export == Export::Json)
        {
            let plan = control
                .objects
                .get_exactly(&layout::artefact(&file.step, Artefact::ExportJson), &file.digest)
                .await?;
            *expression = Expression::Value(serde_json::from_slice(&plan)?);
        }
        expression.bind(&known)?;
        sensitive.take_from([&*expression]);
    }
    let text = input.render(&Secrets::new())?;
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&text) {
        let message = format!("the policy step's input is not JSON: {error}");
        return Err(Failure::new(Code::InvalidValue, message, "correct its `input`").into());
    }
    Ok((text, sensitive))
}

fn facts(Loaded { run, stage, spec }: &Loaded, step: &Step) -> Value {
    let (options, plan) = (run.intent.options(), step.planned.as_ref().map(|planned| &planned.facts));
    json!({"run": {
        "id": run.id, "pipeline": run.pipeline, "team": run.team, "starter": run.starter, "command": json!(run.intent)["command"],
        "stage": stage.key.stage, "step": step.id, "provisioner": step.provisioner,
        "ref": options.r#ref.or(spec.git_reference(&step.id)), "commit": plan.and_then(|plan| plan.commit.as_ref()),
        "preview": stage.preview, "destroy": plan.is_some_and(|plan| plan.destroy), "rollback": step.undoes, "targets": options.targets,
    }})
}

/// A policy sees sensitive values, and may quote them in a message or an error.
fn evaluate(
    sources: &BTreeMap<String, String>,
    input: &str,
    facts: &Value,
    sensitive: &Sensitive,
) -> Result<Vec<Finding>, Failure> {
    let redactor = sensitive.redactor();
    match Policies::compile(sources).and_then(|policies| policies.evaluate(input, facts)) {
        Ok(found) => Ok(found
            .into_iter()
            .map(|finding| Finding { message: redactor.redact(&finding.message), ..finding })
            .collect()),
        Err(failure) => Err(Failure { message: redactor.redact(&failure.message), ..failure }),
    }
}
