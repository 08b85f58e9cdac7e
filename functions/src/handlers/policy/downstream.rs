//! Runs the policies on a plan again, with what it does downstream.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use plangate_base::{RunId, StageId, StageKey, StepId};
use plangate_plan::checks::{self, Finding};
use plangate_policy::Facts;
use plangate_run::machine::downstream::{self, Downstream};
use plangate_spec::{RunSpec, report::PolicyInput};
use serde_json::{Value, json};

use super::{evaluate, input_of, plan_facts, summary_of};
use crate::control::Control;

/// Returns what the policies did not find the first time.
pub async fn judge(
    control: &Control,
    run: &RunId,
    stage: &StageId,
    plan: &StepId,
) -> Result<Vec<Finding>> {
    let key = StageKey {
        run: run.clone(),
        stage: stage.clone(),
    };
    let (loaded, spec, configured) =
        tokio::try_join!(control.load(&key), control.spec(run), control.configured())?;
    let step = loaded
        .stage
        .step(plan)
        .context("the plan step is missing")?;
    let Some((id, planned)) = step.provisioner.as_ref().zip(step.planned()) else {
        return Ok(Vec::new());
    };
    let stages = control.stages.all(run, &spec).await?;
    let mut causes = BTreeSet::from_iter((planned.facts.output_changes > 0).then_some(id));
    let mut entries = Vec::new();
    for one in downstream::all(&spec, &stages) {
        if one.reads.iter().any(|read| causes.contains(read)) {
            causes.insert(one.provisioner);
            entries.push(entry(control, run, &spec, &one).await?);
        }
    }
    let left_out = spec.readers_left_out.iter().filter(|_| !causes.is_empty());
    entries.extend(left_out.map(|id| json!({"provisioner": id, "known": false, "resources": []})));
    let configuration = &configured.configuration;
    if entries.is_empty() || configuration.policies.is_empty() {
        return Ok(Vec::new());
    }

    let facts = Facts {
        downstream: entries,
        ..plan_facts(&loaded, step, summary_of(control, &key, step).await?)
    };
    let PolicyInput {
        plan, sensitive, ..
    } = input_of(control, step).await?;
    let policies = control
        .policies(&configuration.policies, &configuration.policy_data)
        .await?;
    let mut findings = evaluate(&policies, &plan, &facts, &sensitive).await?;
    findings.retain(|finding| !planned.facts.findings.contains(finding));
    let findings = checks::abridge(findings);
    checks::denial(&findings, "plan").map_or(Ok(findings), |denial| Err(denial.into()))
}

/// A policy's message is shown to the run's team, so it gets no more of another team's plan than they do.
async fn entry(
    control: &Control,
    run: &RunId,
    spec: &RunSpec,
    one: &Downstream<'_>,
) -> Result<Value> {
    let team = one.reader.map_or(&spec.team, |reader| &reader.team);
    let mut entry = json!({
        "provisioner": one.provisioner, "downstream_of": one.of, "team": team,
        "known": one.untold.is_none(), "resources": [],
    });
    let Some(planned) = one.step.planned() else {
        return Ok(entry);
    };
    entry["changes"] = json!(planned.facts.changes);
    if one.reader.is_none_or(|reader| !reader.is_foreign) {
        let key = StageKey {
            run: run.clone(),
            stage: one.stage.clone(),
        };
        let resources = summary_of(control, &key, one.step)
            .await?
            .resources
            .into_iter();
        let whole = resources.filter(|resource| !resource.continued);
        entry["resources"] = whole
            .map(|resource| json!({"address": resource.address, "action": resource.action}))
            .collect();
    }
    Ok(entry)
}
