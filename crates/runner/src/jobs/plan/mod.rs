//! A plan job: fetch, init, plan, mask, seal, report. Each step takes what the one before it gives.

mod cloudtrail;
mod masked;
mod preflight;
mod sealed;
mod shown;

use std::path::Path;

use anyhow::Result;
use plangate_base::text::shorten;
use plangate_plan::{checks::Finding, summary::Summary};
use plangate_spec::{
    drift::DriftPurpose,
    job::{PlanJobSpec, Purpose},
    phases::JobPhase,
    placement::slowness,
    report::{Artefact, PlanFacts},
};

use self::{masked::MaskedPlan, preflight::Preflight, sealed::SealedPlan, shown::Shown};
use crate::{
    engine::{BACKEND_RECORD, OVERRIDE_FILE},
    jobs::{
        hooks,
        prepare::{self, Prepared},
        reports::Reports,
        surgery,
    },
    sandbox::bundle,
    session::job::Job,
};

const SHOWN_CHECKS: usize = 5;
const SHOWN_HAZARDS: usize = 10;

pub async fn run(job: &mut Job) -> Result<()> {
    let (mut prepared, keys) = prepare::fetch(job).await?;
    let managed_state = prepared.initialise(job).await?;
    drop(keys);
    send_source(job, &prepared).await?;
    job.stopwatch.enter(JobPhase::Plan);
    prepared.run_hooks_before_plan(job).await?;

    let (mut preflight, state_bytes) = Preflight::run(job, &prepared, managed_state).await?;
    prepared.opened.watch();
    let Some((shown, comparison)) =
        Shown::make(job, &mut prepared, &preflight, state_bytes).await?
    else {
        return Ok(());
    };

    prepared.opened.collect();

    job.stopwatch.enter(JobPhase::Seal);
    let of_checks = std::mem::take(&mut preflight.findings);
    let mut masked = MaskedPlan::new(job, &mut prepared, &preflight, shown)?;
    if prepared.job_spec.drift_purpose == Some(DriftPurpose::Check)
        && let Some((found, context)) = masked
            .classified
            .as_mut()
            .zip(prepared.job_spec.drift_context.as_ref())
    {
        cloudtrail::attribute(job, &prepared, context, &masked.plan, found).await;
    }
    let sealed = SealedPlan::send(job, &prepared, preflight, masked, &comparison).await?;

    // All is sealed by now, so these hooks can stop the plan, and cannot change it.
    prepared.finish_terragrunt(job, true).await?;
    if prepared.edit().is_none() {
        hooks::after_plan(job, &prepared.engine, &prepared.job_spec, sealed.json.get()).await?;
    }
    let findings = [
        comparison.findings(job),
        prepared.warnings.clone(),
        of_checks,
    ]
    .concat();
    report(job, prepared, sealed, findings).await
}

/// Only such a plan has what a revision is made from.
fn can_be_applied(job: &Job, job_spec: &PlanJobSpec) -> bool {
    job.assignment.purpose == Purpose::Plan && job_spec.drift_purpose != Some(DriftPurpose::Check)
}

/// A recheck leaves the source as it is sealed, since the earlier plan may stand.
async fn send_source(job: &mut Job, prepared: &Prepared) -> Result<()> {
    job.stopwatch.enter(JobPhase::Seal);
    if !can_be_applied(job, &prepared.job_spec) || prepared.job_spec.recheck.is_some() {
        return Ok(());
    }
    let folder = prepared.module_in_source()?;
    let generated = [OVERRIDE_FILE, BACKEND_RECORD].map(|name| folder.join(name));
    let is_generated = |path: &Path| {
        path.ends_with(bundle::PROVIDERS) || generated.iter().any(|skipped| skipped == path)
    };
    job.send_folder(
        &prepared.folders,
        Artefact::Source,
        &prepared.folders.source(),
        is_generated,
    )
    .await
}

/// Sends the summary, with what the hooks' scanners have found, and tells the control plane the facts.
async fn report(
    job: &mut Job,
    prepared: Prepared,
    sealed: SealedPlan,
    findings: Vec<Finding>,
) -> Result<()> {
    let Prepared {
        job_spec,
        engine,
        commit,
        commits,
        warnings,
        ..
    } = prepared;
    let reports = Reports::read(job, &engine, &job_spec.tool_levels)?;
    let summary = Summary {
        scanners: Vec::from_iter(reports.scanners),
        findings: reports.findings,
        ..sealed.summary
    };
    job.send_bytes(
        Artefact::Summary,
        plangate_store::encode(&summary)?.into_bytes(),
    );
    for warning in &warnings {
        job.log.line(&format!("Warning: {}", warning.message));
    }
    let hazards = job_spec
        .guard
        .iter()
        .flat_map(|guard| guard.hazards(&sealed.changes))
        .chain(surgery::hazards(&job_spec, &sealed.changes))
        .chain(sealed.facts.hazards.clone())
        .take(SHOWN_HAZARDS);
    job.finish_sending().await?;
    let forms = sealed.facts.forms.iter().cloned();
    job.report.plan = Some(PlanFacts {
        commit,
        commits,
        engine: job_spec.tools.engine_name,
        engine_version: Some(job_spec.tools.engine_version.clone()),
        destroy: job_spec.destroy,
        undoes: job_spec.undoes.clone(),
        cost: reports.cost,
        slow: slowness(&sealed.changes, &job_spec.slow_types),
        findings: plangate_plan::checks::abridge(findings),
        hazards: hazards.map(|hazard| shorten(&hazard, 300)).collect(),
        failed_checks: (summary.failed_checks.iter().take(SHOWN_CHECKS))
            .map(|check| shorten(&format!("{} fails: {}", check.address, check.message), 300))
            .collect(),
        forms: forms.map(|form| form.with_remarks(&summary)).collect(),
        ..sealed.facts
    });
    Ok(())
}
