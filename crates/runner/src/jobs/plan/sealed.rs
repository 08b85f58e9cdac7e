//! Sends a plan, and all that policies, an apply and other steps read of it.

use std::path::Path;

use anyhow::Result;
use plangate_base::text::shorten;
use plangate_expression::Outputs;
use plangate_plan::{
    changes::PlannedChanges,
    drift::DriftFindings,
    redact::Sensitive,
    summary::{PlanJson, Summary},
    versions::{self, ModuleCall, Versions},
};
use plangate_scan::{
    UnitFiles,
    configuration::{Module, module_calls, module_listing, module_versions},
};
use plangate_spec::{
    drift::DriftPurpose,
    report::{Artefact, PlanFacts, PolicyInput, StateAfter},
};
use serde_json::value::RawValue;

use super::{can_be_applied, masked::MaskedPlan, preflight::Preflight};
use crate::{
    engine::empty_state::EmptyState,
    jobs::{prepare::Prepared, recheck::Comparison},
    sandbox::bundle::{self, Manifest},
    session::job::Job,
};

const SHOWN_INPUTS: usize = 20;

/// What is left to say of a plan that nothing can change any more.
pub struct SealedPlan {
    /// In the clear, for the hooks.
    pub json: Box<RawValue>,
    pub summary: Summary,
    pub changes: PlannedChanges,
    /// Those that follow from the plan and the state alone.
    pub facts: PlanFacts,
}

impl SealedPlan {
    pub async fn send(
        job: &mut Job,
        prepared: &Prepared,
        preflight: Preflight,
        masked: MaskedPlan,
        comparison: &Comparison,
    ) -> Result<Self> {
        let Prepared {
            job_spec, folders, ..
        } = prepared;
        let manifest = manifest(prepared, &preflight, &masked)?;
        let (plan, sensitive) = (&masked.plan, &masked.sensitive);
        if let Some(text) = masked.exported_text {
            job.send_bytes(Artefact::ExportText, text.into_bytes());
        }
        let for_policies = PolicyInput {
            plan: masked.json,
            sensitive: sensitive.clone(),
            restless: comparison.restless.clone(),
        };
        job.send(Artefact::PlanJson, &for_policies)?;
        let changes = PlannedChanges {
            deprecations: job.log.deprecations(),
            ..planned_changes(prepared, &preflight, plan, &manifest)?
        };
        let classified = masked.classified.unwrap_or_default();
        let (cause, hazards) = (classified.cause(), job_spec.hazards_of_revert(&classified));
        let summary = Summary {
            differences: classified.differences,
            targets: job_spec.inputs.targets.clone(),
            excludes: prepared.engine.flags.excludes(),
            put_off: masked.unknowns.put_off,
            replace: job_spec.inputs.replace.clone(),
            versions: versions::changes(&job_spec.live_versions, &changes.all_versions()),
            ..plan.summary(sensitive)
        };
        let mut facts = facts(prepared, &preflight, plan, masked.has_changes);
        if job_spec.drift_purpose == Some(DriftPurpose::Check) {
            facts.drift_findings = Some(DriftFindings::of(&summary.differences, Some(cause)));
        }
        facts.hazards = hazards;
        facts.changes.versions = summary.versions.len() as u32;
        facts.changes.put_off = summary.put_off.len() as u32;
        // No later plan can be said to do the same.
        facts.effect.take_if(|_| !summary.put_off.is_empty());
        let unknown_inputs = masked.unknowns.inputs.iter().take(SHOWN_INPUTS);
        facts.unknown_inputs = unknown_inputs.map(|input| shorten(input, 200)).collect();
        let has_news = facts.has_changes || facts.changes.versions > 0;
        if let Some(own) = job_spec.own_facts.as_ref().filter(|_| has_news) {
            facts.forms = plan.forms(own, sensitive);
        }
        // Surgery is how resources come into a new state.
        if preflight.state.is_unwritten() && job_spec.surgery.is_none() && !job_spec.destroy {
            let empty = EmptyState {
                managed: facts.managed_state,
                location: facts.state_location,
            };
            empty.check(job_spec, &changes.resources)?;
        }
        if can_be_applied(job, job_spec) {
            job.send(Artefact::PlannedChanges, &changes)?;
        }

        manifest.write(folders)?;
        if job_spec.has_downstream {
            job.send(Artefact::PlannedOutputs, &manifest.planned_outputs(plan))?;
            if !preflight.managed_state {
                let own = (prepared.engine).own_state(&job_spec.inputs.workspace, &preflight.state);
                job.send(Artefact::OwnState, &own)?;
            }
        }
        let is_provider = |path: &Path| path.ends_with(bundle::PROVIDERS);
        job.send_folder(folders, Artefact::Plan, &folders.work(), is_provider)
            .await?;
        if can_be_applied(job, job_spec) && !facts.has_changes {
            // No apply job will run, so the state stays as it is now.
            job.send(
                Artefact::StateAfter,
                &StateAfter::of(&preflight.state, sensitive),
            )?;
            job.send(
                Artefact::Outputs,
                &manifest.outputs(preflight.state, &job.log.sensitive()),
            )?;
        }
        job.send_bytes(Artefact::ExportJson, masked.exported_json.await??);
        Ok(Self {
            json: for_policies.plan,
            summary,
            changes,
            facts,
        })
    }
}

fn manifest(prepared: &Prepared, preflight: &Preflight, masked: &MaskedPlan) -> Result<Manifest> {
    let (job_spec, plan) = (&prepared.job_spec, &masked.plan);
    let is_whole =
        job_spec.inputs.targets.is_empty() && prepared.engine.flags.excludes().is_empty();
    let module = &prepared.engine.module;
    let providers = bundle::installed_providers(module);
    let is_unpacked = |path: &&String| !module.join(bundle::PROVIDERS).join(path).is_symlink();
    Ok(Manifest {
        state: preflight.state.fingerprint(),
        managed_state: preflight.managed_state,
        unpacked_providers: providers.iter().filter(is_unpacked).cloned().collect(),
        providers,
        needs_no_git: !prepared.needs_git(),
        sensitive: masked.sensitive.clone(),
        makes_secrets: plan.makes_secrets(),
        sensitive_outputs: job_spec.inputs.sensitive_outputs,
        null_outputs: if is_whole && !job_spec.destroy {
            plan.null_outputs()
        } else {
            Outputs::new()
        },
        module: prepared
            .terragrunt
            .is_some()
            .then_some(prepared.module_in_source()?),
    })
}

fn facts(
    prepared: &Prepared,
    preflight: &Preflight,
    plan: &PlanJson,
    has_changes: bool,
) -> PlanFacts {
    let Prepared {
        job_spec, engine, ..
    } = prepared;
    let drifted = plan.drifted();
    let is_remedy = matches!(job_spec.drift_purpose, Some(DriftPurpose::Remedy(_)));
    PlanFacts {
        managed_state: preflight.managed_state,
        state_location: match preflight.managed_state {
            true => None,
            false => engine.state_location(&job_spec.inputs.workspace),
        },
        // Even with nothing to put back, the state must come to agree with what is there.
        has_changes: has_changes || is_remedy && drifted.is_some(),
        changes: plan.changes(),
        output_changes: plan.changed_outputs().count() as u32,
        actions: plan.action_invocations.len() as u32,
        drifted,
        effect: Some(plan.effect()),
        ..PlanFacts::default()
    }
}

/// Of the engine and the modules. A source may have a secret in it.
fn versions_of(prepared: &Prepared, sensitive: &Sensitive) -> Result<Versions> {
    let mut all = module_versions(&prepared.engine.module)?;
    if prepared.terragrunt.is_some() {
        let top = prepared.folders.source();
        let source =
            UnitFiles::guess(&top.join(&prepared.job_spec.inputs.folder), &top).remote_source();
        all.extend(source.map(|source| ("source".to_owned(), versions::of_source(&source))));
    }
    let redactor = sensitive.declared_redactor();
    all.values_mut()
        .for_each(|text| *text = redactor.redact(text));
    all.insert(
        versions::ENGINE.to_owned(),
        prepared.engine.release.to_string(),
    );
    Ok(all)
}

/// With the one that a Terragrunt unit names as its source.
fn modules_of(prepared: &Prepared, sensitive: &Sensitive) -> Result<Vec<ModuleCall>> {
    let listing = module_listing(&prepared.engine.module);
    let mut all = module_calls(&listing, &prepared.module_in_source()?)?;
    if prepared.terragrunt.is_some() {
        let top = prepared.folders.source();
        let folder = top.join(&prepared.job_spec.inputs.folder);
        let unit = UnitFiles::guess(&folder, &top);
        let local = || {
            Some(format!(
                "./{}",
                unit.local_source()?.strip_prefix(&top).ok()?.display()
            ))
        };
        let source = unit.remote_source().or_else(local);
        all.extend(source.map(|source| ModuleCall::new("source".to_owned(), &source, None)));
    }
    let redactor = sensitive.declared_redactor();
    for call in &mut all {
        call.source = redactor.redact(&call.source);
    }
    Ok(all)
}

fn planned_changes(
    prepared: &Prepared,
    preflight: &Preflight,
    plan: &PlanJson,
    manifest: &Manifest,
) -> Result<PlannedChanges> {
    let (job_spec, sensitive) = (&prepared.job_spec, &manifest.sensitive);
    let (reach, (_, root)) = (&prepared.reach, &preflight.modules[0]);
    let protected = preflight.modules.iter().flat_map(|(prefix, module)| {
        module
            .protected()
            .map(move |resource| format!("{prefix}{resource}"))
    });
    // Terragrunt has copied the module, so what it reads shows only in a scan.
    let paths = match prepared.terragrunt {
        Some(_) => vec![String::new()],
        None => Module::reach(&reach.modules, reach.paths(), &prepared.folders.source()),
    };
    Ok(PlannedChanges {
        protected: protected.collect(),
        declarations: root.declarations()?,
        state_was_empty: preflight.state.is_empty(),
        lock_file: preflight.lock_file.clone(),
        secrets: preflight.secrets.clone(),
        versions: versions_of(prepared, sensitive)?,
        evidence: (job_spec.evidence).followed_by(plan, job_spec.scope(), manifest.state),
        modules: Some(modules_of(prepared, sensitive)?),
        opened: prepared.opened.besides(&paths),
        paths,
        ..PlannedChanges::of(plan)
    })
}
