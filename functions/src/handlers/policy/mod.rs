//! Runs the project's checks and policies on a plan, and its policy sets on a policy step's input.

mod downstream;

use anyhow::{Context, Result};
use plangate_base::{Code, Failure, RunId, StageKey};
use plangate_expression::{Expression, Secrets, Template};
use plangate_pipeline::project::{Configuration, Project, Subject};
use plangate_plan::{
    checks::{Finding, Level},
    redact::Sensitive,
    reports::Cost,
    summary::Summary,
};
use plangate_policy::{Facts, Files, Policies};
use plangate_run::{
    machine::event::TaskResult,
    records::{
        directive::{MachineState, Task},
        job::Job,
    },
    steps::{Step, plan::Judgement},
};
use plangate_spec::{
    Action, StepSpec,
    export::Export,
    job::PlanJobSpec,
    layout,
    report::{Artefact, PolicyInput},
    selftest::Selftest,
    surgery::Surgery,
};
use serde_json::{json, value::RawValue};

use crate::{
    control::{Control, errors::refusal},
    runs::stages::Loaded,
};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some(step) = loaded.step_for(&task, &[MachineState::CheckPolicy]) else {
        return control.conclude(&task, TaskResult::Waits).await;
    };
    let result = match loaded.stage.action(&loaded.spec) {
        Some((_, Action::Policy { sets, input })) => TaskResult::InputJudged(refusal(
            judge_input(control, &loaded, step, sets, input).await,
        )?),
        Some((_, Action::JudgeDownstream { stage, plan })) => TaskResult::InputJudged(refusal(
            downstream::judge(control, &loaded.run.id, stage, plan).await,
        )?),
        _ => TaskResult::PlanJudged(refusal(judge_plan(control, &loaded, step).await)?),
    };
    control.conclude(&task, result).await
}

/// While it has the plan's secrets at hand, it also finds which of the run's variables are among them.
async fn judge_plan(control: &Control, loaded: &Loaded, step: &Step) -> Result<Judgement> {
    let job = step.job().context("the step had no job")?;
    let (configured, summary, run_spec) = tokio::try_join!(
        control.configured(),
        summary_of(control, &loaded.stage.key, step),
        control.spec(&loaded.run.id)
    )?;
    let mut findings = configured.project.checks.of_plan(&summary);
    // A scanner's newer rules must not stand in the way of a rollback.
    let is_of_inputs = loaded
        .spec
        .step(&step.id)
        .and_then(StepSpec::planned)
        .is_some();
    let most = if is_of_inputs && !step.undoes {
        Level::Deny
    } else {
        Level::Warn
    };
    findings.extend(configured.project.checks.of_scans(&summary, most));
    let renamed_from = (step.provisioner.as_ref()).and_then(|id| run_spec.renames.get(id));
    findings.extend(match renamed_from.filter(|_| loaded.stage.preview) {
        Some(old) => Level::Warn.finding(
            "state",
            format!("this is planned against the state of `{old}`, which a run will rename to it"),
        ),
        None => shared_state(control, loaded, step).await?,
    });
    findings.extend(step.departure_from_preview(&loaded.run, &run_spec));
    findings.extend(project_gates(control, &configured.project, loaded, step, job).await?);

    let Configuration {
        policies,
        policy_data,
        ..
    } = &configured.configuration;
    let is_selftest = step
        .provisioner
        .as_ref()
        .is_some_and(|id| Selftest::of(id.as_str()).is_some());
    let of_selftest = Files::from_iter(is_selftest.then(|| {
        (
            "selftest.rego".to_owned(),
            plangate_spec::selftest::policy(),
        )
    }));
    let sets: Vec<&Files> = [policies, &of_selftest]
        .into_iter()
        .filter(|set| !set.is_empty())
        .collect();
    if sets.is_empty() && run_spec.variables.is_empty() {
        return Ok(Judgement {
            findings,
            sensitive_variables: None,
        });
    }
    let PolicyInput {
        plan, sensitive, ..
    } = input_of(control, step).await?;
    let facts = plan_facts(loaded, step, summary);
    for sources in sets {
        let policies = control.policies(sources, policy_data).await?;
        findings.extend(evaluate(&policies, &plan, &facts, &sensitive).await?);
    }
    Ok(Judgement {
        findings,
        sensitive_variables: Some(sensitive.among(run_spec.forms_of_variables())),
    })
}

/// Refuses a plan against another provisioner's state. A preview may be of the change that retires that one, so it only warns.
async fn shared_state(control: &Control, loaded: &Loaded, step: &Step) -> Result<Option<Finding>> {
    let only_reads =
        (loaded.spec.step(&step.id)).is_some_and(|step| step.surgery == Some(Surgery::Read));
    let location = step
        .planned()
        .and_then(|planned| planned.facts.state_location);
    let Some((id, location)) = step
        .provisioner
        .as_ref()
        .zip(location)
        .filter(|_| !only_reads)
    else {
        return Ok(None);
    };
    match refusal(control.check_state_claim(id, location).await)? {
        Ok(_) => Ok(None),
        Err(failure) if loaded.stage.preview => Ok(Level::Warn.finding("state", failure.message)),
        Err(failure) => Err(failure.into()),
    }
}

async fn summary_of(control: &Control, stage: &StageKey, step: &Step) -> Result<Summary> {
    let planned = step.planned().context("the step made no plan")?;
    let object = layout::artefact(&stage.step(&step.id), Artefact::Summary);
    control.objects.get_checked(&object, &planned.summary).await
}

async fn input_of(control: &Control, step: &Step) -> Result<PolicyInput> {
    let sealed = step.job().and_then(|job| job.artefact(Artefact::PlanJson));
    control.open(&sealed.context("the plan has no JSON")?).await
}

async fn project_gates(
    control: &Control,
    project: &Project,
    loaded: &Loaded,
    step: &Step,
    job: &Job,
) -> Result<Vec<Finding>> {
    let provisioner = step
        .provisioner
        .as_ref()
        .context("the plan is of no provisioner")?;
    let role = match project.has_role_gates() {
        true => {
            control
                .open::<PlanJobSpec>(&job.grant.job_spec)
                .await?
                .inputs
                .apply
                .role
        }
        false => None,
    };
    let subject = Subject {
        provisioner,
        teams: Vec::from_iter(loaded.run.team.as_deref()),
        roles: Vec::from_iter(role.as_deref()),
    };
    Ok(project.demands(&subject, &loaded.spec, &step.id))
}

async fn judge_input(
    control: &Control,
    loaded: &Loaded,
    step: &Step,
    sets: &[String],
    input: &Template,
) -> Result<Vec<Finding>> {
    let (configured, (input, sensitive)) = tokio::try_join!(
        control.configured(),
        render(control, &loaded.run.id, input.clone())
    )?;
    let mut findings = Vec::new();
    for set in sets {
        let gone = || {
            Failure::new(
                Code::PolicyFailed,
                format!("the policy set `{set}` is gone"),
                "ask an admin",
            )
        };
        let sources = configured
            .configuration
            .policy_sets
            .get(set)
            .ok_or_else(gone)?;
        let policies = control
            .policies(sources, &configured.configuration.policy_data)
            .await?;
        let found = evaluate(&policies, &input, &facts(loaded, step), &sensitive).await?;
        // There is no plan here for an approval to name.
        findings.extend(found.into_iter().map(|finding| Finding {
            level: if finding.level == Level::Approval {
                Level::Deny
            } else {
                finding.level
            },
            source: format!("{set}: {}", finding.source),
            ..finding
        }));
    }
    Ok(findings)
}

/// The JSON of a policy step, in which a plan's `json_file` stands for its content.
async fn render(
    control: &Control,
    run: &RunId,
    mut input: Template,
) -> Result<(Box<RawValue>, Sensitive)> {
    let (known, mut sensitive) = (
        control.known(run, input.expressions().collect()).await?,
        Sensitive::default(),
    );
    for expression in input.expressions_mut().collect::<Vec<_>>() {
        if let Expression::Output(reference) = expression
            && let Some(file) = control
                .exported(run, reference)
                .await?
                .filter(|file| file.export == Export::Json)
        {
            let plan = control
                .objects
                .get_exactly(
                    &layout::artefact(&file.step, Artefact::ExportJson),
                    &file.digest,
                )
                .await?;
            *expression = Expression::Value(serde_json::from_slice(&plan)?);
        }
        expression.bind(&known)?;
        sensitive.take_from([&*expression]);
    }
    let text = input.render(&Secrets::new())?;
    let document = RawValue::from_string(text).map_err(|error| {
        let message = format!("the policy step's input is not JSON: {error}");
        Failure::new(Code::InvalidValue, message, "correct its `input`")
    })?;
    Ok((document, sensitive))
}

fn plan_facts(loaded: &Loaded, step: &Step, summary: Summary) -> Facts {
    let cost = step
        .planned()
        .and_then(|planned| planned.facts.cost.as_ref());
    Facts {
        scanners: summary.scanners,
        findings: summary.findings,
        cost: cost.map(Cost::for_policies),
        ..facts(loaded, step)
    }
}

fn facts(Loaded { run, stage, spec }: &Loaded, step: &Step) -> Facts {
    let (options, plan) = (
        run.intent.options(),
        step.planned().map(|planned| &planned.facts),
    );
    let run = json!({
        "id": run.id, "pipeline": run.pipeline, "team": run.team, "starter": run.starter, "command": json!(run.intent)["command"],
        "stage": stage.key.stage, "step": step.id, "provisioner": step.provisioner,
        "ref": options.r#ref.or(spec.git_reference(&step.id)), "commit": plan.and_then(|plan| plan.commit.as_ref()),
        "preview": stage.preview, "destroy": plan.is_some_and(|plan| plan.destroy), "rollback": step.undoes, "targets": options.targets,
    });
    Facts {
        run,
        ..Facts::default()
    }
}

/// A policy sees sensitive values, and may quote them in a message or an error.
async fn evaluate(
    policies: &Policies,
    input: &RawValue,
    facts: &Facts,
    sensitive: &Sensitive,
) -> Result<Vec<Finding>, Failure> {
    let redactor = sensitive.redactor();
    match policies.evaluate(input, facts).await {
        Ok(found) => Ok(found
            .into_iter()
            .map(|finding| Finding {
                message: redactor.redact(&finding.message),
                ..finding
            })
            .collect()),
        Err(failure) => Err(Failure {
            message: redactor.redact(&failure.message),
            ..failure
        }),
    }
}
