//! Runs the project's checks and policies on a plan.

use anyhow::{Context, Result};
use plangate_model::{
    checks::Finding,
    job::{Artefact, PolicyInput},
    layout,
    stage::{State, Task},
    summary::Summary,
};
use plangate_policy::Policies;
use serde_json::json;

use crate::{control::Control, launch::refusal, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    if !loaded.stage.expects(&task, &[State::CheckPolicy]) || loaded.stage.current().is_none() {
        return Ok(());
    }
    let verdict = refusal(judge(control, &loaded).await)?;
    control
        .serve(&task, &[State::CheckPolicy], |stage, context| stage.judged(verdict.clone(), context.now))
        .await
        .map(drop)
}

async fn judge(control: &Control, Loaded { run, stage, spec }: &Loaded) -> Result<Vec<Finding>> {
    let step = stage.current().context("no plan is in progress")?;
    let (job, planned) = step.job.as_ref().zip(step.planned.as_ref()).context("the step made no plan")?;
    let (configured, object) =
        (control.configured().await?, layout::artefact(&stage.key.step(&step.id), Artefact::Summary));
    let summary: Summary = control.objects.get_checked(&object, &planned.summary).await?;
    let mut findings = configured.project.checks.of_plan(&summary);
    if configured.configuration.policies.is_empty() {
        return Ok(findings);
    }

    let PolicyInput { plan, sensitive } =
        control.open(&job.artefact(Artefact::PlanJson).context("the plan has no JSON")?).await?;
    let options = run.intent.options();
    let facts = json!({"run": {
        "id": run.id, "pipeline": run.pipeline, "team": run.team, "starter": run.starter, "command": json!(run.intent)["command"],
        "stage": stage.key.stage, "step": step.id, "provisioner": step.provisioner, "ref": options.r#ref.or(spec.git_reference(&step.id)),
        "commit": planned.facts.commit, "preview": stage.preview, "destroy": planned.facts.destroy, "rollback": step.undoes, "targets": options.targets,
    }});
    // A policy sees sensitive values, and may quote them in a message or an error.
    let redactor = sensitive.redactor();
    match Policies::compile(&configured.configuration.policies)
        .and_then(|policies| policies.evaluate(plan.get(), &facts))
    {
        Ok(found) => findings.extend(
            found
                .into_iter()
                .map(|finding| Finding { message: redactor.redact(&finding.message), ..finding }),
        ),
        Err(failure) => {
            return Err(
                plangate_model::Failure { message: redactor.redact(&failure.message), ..failure }.into()
            );
        }
    }
    Ok(findings)
}
