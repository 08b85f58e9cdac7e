//! A plan job: fetch, init, plan, summarise, seal.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_model::{
    job::{Artefact, PlanFacts, PlanOrder, PolicyInput},
    layout,
    outputs::Outputs,
    redact::Redactor,
    rollback::Footprint,
    state::StateFile,
    summary::PlanJson,
    text::shorten,
};

use serde_json::value::RawValue;

use crate::{
    backend,
    bundle::{self, Manifest},
    configuration::{Module, read_text},
    engine::Engine,
    inspect,
    job::Job,
    prepare, replan, toolchain,
};

const HINTS_FILE: &str = "plangate_rollback.tf";
const SHOWN_HAZARDS: usize = 10;

pub async fn run(job: &mut Job) -> Result<()> {
    let mut order: PlanOrder = job.objects.get_sealed(&job.assignment.order).await?;
    job.hide(order.expressions());
    let folders = job.enter().await?;
    let installed = toolchain::install(&job.objects, &folders, &order.tools).await?;
    let commit = prepare::fetch(job, &folders, &installed, &order).await?;
    let engine = Engine::new(job, &folders, &installed, &order)?;
    let modules = prepare::read_modules(&folders, &engine, &order)?;
    let carried = replan::carried_variables(&modules[0]);
    order
        .inputs
        .vars
        .extend(order.later_vars.clone().into_iter().filter(|(name, _)| carried.contains(name.as_str())));
    prepare::hide_variables(job, &modules[0], &order)?;
    let managed_state = prepare::initialise(job, &folders, &engine, &order, &modules).await?;

    let folder = Path::new(&order.inputs.folder);
    let generated = [bundle::PROVIDERS, backend::OVERRIDE_FILE, ".terraform/terraform.tfstate"]
        .map(|name| folder.join(name));
    job.save_folder(&folders, Artefact::Source, &folders.source(), |path| {
        generated.iter().any(|skipped| skipped == path)
    })
    .await?;
    let installed_modules = Module::read_installed(&engine.module)?;
    let findings = inspect::run(&engine, &folders.source(), &installed_modules, &order.checks).await?;

    let state = StateFile::parse(&prepare::read_state(job, &engine, &order, managed_state).await?)?;
    job.log.hide(state.sensitive());
    let has_changes = plan(job, &engine, &order).await?;
    let json: Box<RawValue> = serde_json::from_slice(&engine.show().await?)?;
    let plan: PlanJson = serde_json::from_str(json.get())?;
    job.log.hide(plan.sensitive());
    let sensitive = job.log.sensitive();
    job.save(Artefact::PlanJson, &PolicyInput { plan: json, sensitive: sensitive.clone() }).await?;
    let summary = plan.summary(&sensitive);
    let digest = job.objects.put_document(&layout::artefact(job.step(), Artefact::Summary), &summary).await?;
    job.report.artefacts.insert(Artefact::Summary, digest);
    let addresses = sensitive.declared_redactor();
    let footprint = footprint(&plan, &state, &installed_modules, &addresses)?;
    job.save(Artefact::Footprint, &footprint).await?;

    let manifest = Manifest {
        state: state.fingerprint(),
        managed_state,
        providers: bundle::installed_providers(&engine.module),
        sensitive,
        makes_secrets: plan.makes_secrets(),
        null_outputs: if order.inputs.targets.is_empty() && !order.destroy {
            plan.null_outputs()
        } else {
            Outputs::new()
        },
    };
    manifest.write(&folders)?;
    let providers = Path::new("source").join(folder).join(bundle::PROVIDERS);
    job.save_folder(&folders, Artefact::Plan, &folders.work(), |path| path == providers).await?;
    if !has_changes {
        // No apply job will run, so the outputs to publish are those that the state has now.
        job.save(Artefact::Outputs, &manifest.outputs(state, &job.log.sensitive())).await?;
    }
    let hazards = order.guard.iter().flat_map(|guard| guard.hazards(&footprint)).take(SHOWN_HAZARDS);
    job.report.plan = Some(PlanFacts {
        commit,
        engine_version: Some(order.tools.engine_version.clone()),
        managed_state,
        has_changes,
        changes: plan.changes(),
        output_changes: summary.outputs.len() as u32,
        destroy: order.destroy,
        findings,
        hazards: hazards.map(|hazard| shorten(&addresses.redact(&hazard), 300)).collect(),
    });
    Ok(())
}

/// Returns whether the plan has changes.
async fn plan(job: &Job, engine: &Engine, order: &PlanOrder) -> Result<bool> {
    if let Some(hints) = order.since.as_ref().map(|since| &since.hints).filter(|hints| !hints.is_empty()) {
        let file = engine.module.join(HINTS_FILE);
        backend::replace(&file, hints)?;
        if let Ok(has_changes) = engine.plan(order, &job.assignment.secrets).await {
            return Ok(has_changes);
        }
        // What the plan then destroys was there before, so the guard will have someone look at it.
        job.log.line("The later moves and imports cannot be reversed, so this plan is made without that");
        fs::remove_file(file)?;
    }
    engine.plan(order, &job.assignment.secrets).await
}

/// `modules` has the root module first.
fn footprint(
    plan: &PlanJson,
    state: &StateFile,
    modules: &[(String, Module)],
    addresses: &Redactor,
) -> Result<Footprint> {
    let root = &modules[0].1;
    Ok(Footprint {
        protected: modules
            .iter()
            .flat_map(|(prefix, module)| {
                module.protected().map(move |resource| format!("{prefix}{resource}"))
            })
            .collect(),
        declarations: root.declarations()?,
        lock_file: read_text(&root.folder.join(replan::LOCK_FILE)).unwrap_or_default(),
        state_was_empty: state.is_empty(),
        ..Footprint::of(plan, addresses)
    })
}
