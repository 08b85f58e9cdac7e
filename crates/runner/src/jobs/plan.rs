//! A plan job: fetch, init, plan, summarise, seal.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_base::{Code, Failure, text::shorten, utf8};
use plangate_expression::Outputs;
use plangate_plan::{
    changes::PlannedChanges,
    redact::{Sensitive, mask_plan, mask_text, remove_state},
    state::StateFile,
    summary::{PlanJson, Summary},
};
use plangate_scan::configuration::{Module, read_text};
use plangate_spec::{
    drift::DriftPurpose,
    job::{PlanJobSpec, Purpose},
    phases::JobPhase,
    placement::slowness,
    report::{Artefact, PlanFacts, PolicyInput, Rechecked},
    surgery::Surgery,
};
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::{
    hooks,
    prepare::{self, Prepared},
    recheck::Comparison,
    reports::Reports,
    surgery,
};
use crate::{
    engine::{
        BACKEND_RECORD, Engine, OVERRIDE_FILE, differences,
        empty_state::EmptyState,
        inspect, providers,
        remote::{self, RemoteRun},
        schemas::{self, Schemas},
        show::{self, Written},
    },
    inputs::{absolute_paths, replan, unfetched},
    sandbox::{
        bundle::{self, Manifest},
        files::replace,
    },
    session::job::Job,
};

const HINTS_FILE: &str = "plangate_rollback.tf";
const SHOWN_HAZARDS: usize = 10;

pub async fn run(job: &mut Job) -> Result<()> {
    let (mut prepared, keys) = prepare::fetch(job).await?;
    let is_check = prepared.job_spec.drift_purpose == Some(DriftPurpose::Check);
    let can_be_applied = job.assignment.purpose == Purpose::Plan && !is_check;
    let managed_state = prepared.initialise(job).await?;
    drop(keys);
    let source = prepared.folders.source();
    let folder = prepared.engine.module.strip_prefix(&source)?.to_owned();
    let generated = [OVERRIDE_FILE, BACKEND_RECORD].map(|name| folder.join(name));
    let is_generated = |path: &Path| {
        path.ends_with(bundle::PROVIDERS) || generated.iter().any(|skipped| skipped == path)
    };
    job.stopwatch.enter(JobPhase::Seal);
    // The source and the planned changes are for a revision, which only an apply makes.
    // A recheck leaves the source as it is sealed, since the earlier plan may stand.
    if can_be_applied && prepared.job_spec.recheck.is_none() {
        job.send_folder(&prepared.folders, Artefact::Source, &source, is_generated)
            .await?;
    }
    job.stopwatch.enter(JobPhase::Plan);
    prepared.run_hooks_before_plan(job).await?;
    let Prepared {
        job_spec,
        folders,
        engine,
        commit,
        commits,
        reach,
        terragrunt,
        mut warnings,
        asked_ahead,
        ..
    } = prepared;
    let edit = job_spec
        .surgery
        .as_ref()
        .filter(|surgery| surgery.edits_the_file());

    let installed_modules = Module::read_installed(&engine.module, engine.dialect())?;
    if job_spec.since.is_none() {
        unfetched::check_installed(&installed_modules, &source)?;
    }
    let lock_file = read_text(&engine.module.join(replan::LOCK_FILE)).unwrap_or_default();
    // A remote run installs its own providers, by the lock file that it is sent.
    let may_run_remotely = ["cloud", "remote"]
        .iter()
        .any(|kind| engine.initialised_backend()["type"] == *kind);
    if !may_run_remotely {
        providers::trust_verified(&engine.module, &job_spec)?;
    }
    // Surgery runs none of the configuration.
    let inspected = if edit.is_some() {
        &[]
    } else {
        &installed_modules[..]
    };
    let (findings, bytes) = tokio::try_join!(
        inspect::run(&engine, &source, inspected, &job_spec.checks),
        prepare::read_state(job, &engine, &job_spec, managed_state)
    )?;
    let state = StateFile::parse(&bytes)?;
    if job_spec.surgery != Some(Surgery::Read) {
        prepare::require_pushed(job, &job_spec, &state, managed_state).await?;
    }
    let mut secrets = job.passed_secrets(&job_spec);
    remote::refuse_secrets(job, &engine, &job_spec, &secrets).await?;
    if !job_spec.earlier_secrets.is_empty() {
        secrets.extend(
            job_spec
                .earlier_secrets
                .found_in(std::str::from_utf8(&bytes)?),
        );
    }
    let mut of_state = state.sensitive();
    for (_, module) in &installed_modules {
        module
            .blocks("resource")
            .chain(module.blocks("data"))
            .for_each(|block| of_state.spare(block.label(0), block.label(1)));
    }
    job.log.hide(of_state);
    let shown = match edit {
        Some(surgery) => {
            Shown::of_surgery(surgery::plan(job, &engine, &job_spec, surgery, bytes).await?)
        }
        None => {
            let has_own_stand_ins = engine.environment.0.contains_key(schemas::REATTACH);
            let types = schemas::types_in(&installed_modules, &state);
            let schemas = (!may_run_remotely && !has_own_stand_ins)
                .then(|| Schemas::ask(&engine, &job_spec.provisioner, types, asked_ahead));
            Shown::of_engine(job, &engine, &job_spec, schemas).await
        }
    };
    let compared = match shown {
        Ok(shown) => shown.compare_with_earlier(job, &engine, &job_spec).await,
        Err(error) => Err(error),
    };
    let (
        Shown {
            has_changes,
            json,
            text,
        },
        comparison,
    ) = match compared {
        Ok(Some(compared)) => compared,
        // It has failed, or the earlier plan stands. Either way there is nothing to seal.
        ended => {
            if let Some(terragrunt) = terragrunt {
                terragrunt
                    .finish(job, &engine, &job_spec, ended.is_ok())
                    .await?;
            }
            return ended.map(drop);
        }
    };
    job.stopwatch.enter(JobPhase::Seal);
    let mut plan: PlanJson = serde_json::from_str(json.get())?;
    let has_changes = has_changes && !plan.only_runs_checks();
    if job_spec.since.is_none() && edit.is_none() {
        warnings.extend(differences::of_own_file(&plan, json.get())?);
        absolute_paths::check(&reach, &folders.source(), &engine.module, &plan)?;
    }
    if job_spec.inputs.sensitive_outputs {
        plan.mark_outputs();
    }
    plan.mask_copies();
    plan.name_triggers(
        &installed_modules
            .iter()
            .flat_map(|(prefix, module)| module.replacement_triggers(prefix))
            .collect(),
    );
    let mut sensitive = job.log.sensitive();
    sensitive.extend(plan.sensitive());
    sensitive.mark_rotated(plan.values());
    job.log.hide(sensitive.clone());
    // Masking a large plan takes as long as all the rest, so it has a thread of its own.
    let masked = spawn_blocking({
        let (json, sensitive) = (json.clone(), sensitive.clone());
        let encrypts_state = engine.encrypts_state;
        move || mask(&json, &sensitive, encrypts_state)
    });
    if let Some(text) = text {
        let text = mask_text(
            utf8::decode("the plan's text", &text)?,
            &sensitive,
            job_spec.inputs.sensitive_outputs,
        );
        job.send_bytes(Artefact::ExportText, text.into_bytes());
    }
    let for_policies = PolicyInput {
        plan: json,
        sensitive: sensitive.clone(),
        restless: comparison.restless.clone(),
    };
    job.send(Artefact::PlanJson, &for_policies)?;
    let (targets, replace) = (
        job_spec.inputs.targets.clone(),
        job_spec.inputs.replace.clone(),
    );
    let summary = Summary {
        targets,
        replace,
        ..plan.summary(&sensitive)
    };
    let drifted = plan.drifted();
    // Even with nothing to put back, the state must come to agree with what is there.
    let has_changes = has_changes
        || drifted.is_some() && matches!(job_spec.drift_purpose, Some(DriftPurpose::Remedy(_)));
    let planned_changes = PlannedChanges {
        lock_file,
        secrets,
        // Terragrunt has copied the module, so what it reads shows only in a survey.
        paths: if terragrunt.is_some() {
            vec![String::new()]
        } else {
            Module::reach(&reach.modules, reach.paths(), &source)
        },
        ..planned_changes(&plan, &state, &installed_modules)?
    };
    let location = (!managed_state)
        .then(|| engine.state_location(&job_spec.inputs.workspace))
        .flatten();
    // Surgery is how resources come into a new state.
    if state.is_unwritten() && job_spec.surgery.is_none() && !job_spec.destroy {
        let empty = EmptyState {
            managed: managed_state,
            location,
        };
        empty.check(&job_spec, &planned_changes.resources)?;
    }
    if can_be_applied {
        job.send(Artefact::PlannedChanges, &planned_changes)?;
    }

    let manifest = Manifest {
        state: state.fingerprint(),
        managed_state,
        providers: bundle::installed_providers(&engine.module),
        sensitive,
        makes_secrets: plan.makes_secrets(),
        sensitive_outputs: job_spec.inputs.sensitive_outputs,
        null_outputs: if job_spec.inputs.targets.is_empty() && !job_spec.destroy {
            plan.null_outputs()
        } else {
            Outputs::new()
        },
        module: terragrunt.is_some().then_some(folder),
    };
    manifest.write(&folders)?;
    if job_spec.has_downstream {
        job.send(Artefact::PlannedOutputs, &manifest.planned_outputs(&plan))?;
    }

    job.send_folder(&folders, Artefact::Plan, &folders.work(), |path| {
        path.ends_with(bundle::PROVIDERS)
    })
    .await?;
    if can_be_applied && !has_changes {
        // No apply job will run, so the outputs to publish are those that the state has now.
        job.send(
            Artefact::Outputs,
            &manifest.outputs(state, &job.log.sensitive()),
        )?;
    }
    job.send_bytes(Artefact::ExportJson, masked.await??);
    // All is sealed by now, so these hooks can stop the plan, and cannot change it.
    if let Some(terragrunt) = terragrunt {
        terragrunt.finish(job, &engine, &job_spec, true).await?;
    }
    if edit.is_none() {
        hooks::after_plan(job, &engine, &job_spec, for_policies.plan.get()).await?;
    }
    let reports = Reports::read(job, &engine, &job_spec.tool_levels)?;
    let summary = Summary {
        scanners: Vec::from_iter(reports.scanners),
        findings: reports.findings,
        ..summary
    };
    job.send_bytes(
        Artefact::Summary,
        plangate_store::encode(&summary)?.into_bytes(),
    );
    warnings
        .iter()
        .for_each(|warning| job.log.line(&format!("Warning: {}", warning.message)));
    let hazards = job_spec
        .guard
        .iter()
        .flat_map(|guard| guard.hazards(&planned_changes))
        .chain(surgery::hazards(&job_spec, &planned_changes))
        .take(SHOWN_HAZARDS);
    job.finish_sending().await?;
    job.report.plan = Some(PlanFacts {
        commit,
        commits,
        engine: job_spec.tools.engine_name,
        engine_version: Some(job_spec.tools.engine_version.clone()),
        managed_state,
        state_location: location,
        has_changes,
        changes: plan.changes(),
        output_changes: plan.changed_outputs().count() as u32,
        actions: plan.action_invocations.len() as u32,
        destroy: job_spec.destroy,
        drifted,
        effect: Some(plan.effect()),
        undoes: job_spec.undoes.clone(),
        cost: reports.cost,
        slow: slowness(&planned_changes, &job_spec.slow_types),
        findings: plangate_plan::checks::abridge(
            [comparison.findings(job), warnings, findings].concat(),
        ),
        hazards: hazards.map(|hazard| shorten(&hazard, 300)).collect(),
    });
    Ok(())
}

/// A plan that has been made, with every sensitive value in the clear.
struct Shown {
    has_changes: bool,
    json: Box<RawValue>,
    text: Option<Vec<u8>>,
}

impl Shown {
    async fn of_engine(
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        schemas: Option<Schemas>,
    ) -> Result<Self> {
        surgery::add_import(engine, job_spec)?;
        let has_changes = plan(job, engine, job_spec).await?;
        if let Some(remote) = RemoteRun::of(job, engine)? {
            remote.require_saved(job).await?;
        }
        job.stopwatch.enter(JobPhase::Show);
        let Written { json, text } = show::run(job, engine, schemas).await?;
        let json = RawValue::from_string(String::from_utf8(json)?)?;
        // Unless a step is to read it, the plan can do without: the review has the same changes.
        let text = if job_spec.inputs.export_text {
            Some(text?)
        } else {
            text.ok()
        };
        Ok(Self {
            has_changes,
            json,
            text,
        })
    }

    /// `None` if the step has an earlier plan, and that would do the same.
    async fn compare_with_earlier(
        mut self,
        job: &mut Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
    ) -> Result<Option<(Self, Comparison)>> {
        let Some(recheck) = &job_spec.recheck else {
            return Ok(Some((self, Comparison::default())));
        };
        let mut comparison = Comparison::with_earlier(job, recheck, &self.json).await?;
        if comparison.awaits_second_plan(recheck).await {
            job.log
                .line("Planning once more, to see which values follow a clock");
            let second = Self::of_engine(job, engine, job_spec, None).await?;
            comparison.excuse_clocks(&self.json, &second.json)?;
            self = second;
        }
        if comparison.is_same() {
            job.log
                .line("This plan would do the same as the earlier one, which stands");
            job.report.rechecked = Some(Rechecked::Same);
            return Ok(None);
        }
        job.report.rechecked = Some(Rechecked::Different);
        Ok(Some((self, comparison)))
    }

    fn of_surgery(plan: serde_json::Value) -> Result<Self> {
        let has_changes = !plan["resource_changes"][0].is_null();
        Ok(Self {
            has_changes,
            json: serde_json::value::to_raw_value(&plan)?,
            text: None,
        })
    }
}

fn mask(json: &RawValue, sensitive: &Sensitive, encrypts_state: bool) -> Result<Vec<u8>> {
    let mut plan = serde_json::from_str(json.get())?;
    if encrypts_state {
        remove_state(&mut plan);
    }
    mask_plan(&mut plan, sensitive);
    Ok(serde_json::to_vec(&plan)?)
}

/// Returns whether the plan has changes.
async fn plan(job: &Job, engine: &Engine, job_spec: &PlanJobSpec) -> Result<bool> {
    if let Some(hints) = job_spec
        .since
        .as_ref()
        .map(|since| &since.hints)
        .filter(|hints| !hints.is_empty())
    {
        let file = engine.module.join(HINTS_FILE);
        replace(&file, hints)?;
        match engine.plan(job_spec).await {
            Err(error) if error.downcast_ref().is_some_and(is_about_hints) => {}
            planned => return planned,
        }
        // What the plan then destroys was there before, so the guard will have someone look at it.
        job.log.line(
            "The later moves and imports cannot be reversed, so this plan is made without that",
        );
        fs::remove_file(file)?;
    }
    engine.plan(job_spec).await
}

/// Whether the engine objects to a `moved` or `removed` block. Any other error would be there without them too.
fn is_about_hints(failure: &Failure) -> bool {
    let mut summaries = failure
        .message
        .lines()
        .filter(|line| line.starts_with("Error: "));
    let is_about_a_move = summaries.any(|summary| summary.to_lowercase().contains("move"));
    failure.code == Code::PlanFailed && (is_about_a_move || failure.message.contains(HINTS_FILE))
}

/// `modules` has the root module first.
fn planned_changes(
    plan: &PlanJson,
    state: &StateFile,
    modules: &[(String, Module)],
) -> Result<PlannedChanges> {
    let root = &modules[0].1;
    Ok(PlannedChanges {
        protected: modules
            .iter()
            .flat_map(|(prefix, module)| {
                module
                    .protected()
                    .map(move |resource| format!("{prefix}{resource}"))
            })
            .collect(),
        declarations: root.declarations()?,

        state_was_empty: state.is_empty(),
        ..PlannedChanges::of(plan)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_about_a_move_lets_a_rollback_go_on_without_its_moves() {
        let error = |summary: &str| {
            Failure::new(
                Code::PlanFailed,
                format!("Error: {summary}\n\nRemove the cause."),
                "",
            )
        };
        assert!(is_about_hints(&error(
            "Cyclic dependency in move statements"
        )));
        assert!(is_about_hints(&error("Removed resource still exists")));
        assert!(!is_about_hints(&error("No valid credential sources found")));
        assert!(!is_about_hints(&error("Error acquiring the state lock")));
    }
}
