//! Writes the job of a plan.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, StageId, StageKey, StepId, StepKey, sealed::Sealed};
use plangate_fleet::{
    commands::{rollback::Opened, surgery::FIRST_PLAN},
    provisioner::{Provisioner, revision::Revision},
};
use plangate_plan::{
    changes::PlannedChanges,
    checks::Level,
    redact::Sensitive,
    summary::{OwnFacts, PROVISIONER_FACT},
};
use plangate_run::{
    records::{job::Job, status::Phase},
    steps::Step,
};
use plangate_spec::{
    Action, Inputs, Origin, PlanSpec, RunSpec, StageSpec, StepSpec,
    job::{PlanJobSpec, Purpose},
    layout,
    placement::Placement,
    report::Artefact,
    selftest::{Probe, Selftest},
    surgery::Surgery,
};

use crate::control::Control;

pub async fn job_spec(
    control: &Control,
    step: &StepKey,
    provisioner: &Provisioner,
    inputs: &Inputs,
    destroy: bool,
) -> Result<PlanJobSpec> {
    provisioner.check_workspace(&inputs.workspace)?;
    provisioner.check_engine(inputs)?;
    let engine = inputs.choice();
    let (tools, mut known, upstream, planned) = tokio::try_join!(
        control.tools(&engine, &inputs.tools),
        control.known(&step.run, inputs.expressions().collect()),
        control.upstream(&step.run, &inputs.links),
        control.planned_before(step, inputs)
    )?;
    planned.lay_over(&mut known);
    let mut job_spec = PlanJobSpec {
        upstream,
        ..PlanJobSpec::new(provisioner.id.clone(), inputs.clone(), tools, destroy)
    };
    planned.serve(&mut job_spec);
    let bound = job_spec.inputs.bind(&known);
    let mut missing: BTreeSet<&ProvisionerId> = inputs.links.remote_state.values().collect();
    missing.retain(|id| !job_spec.upstream.contains_key(id));
    missing.extend(
        inputs
            .named_outputs()
            .map(|(id, _)| id)
            .filter(|_| bound.is_err()),
    );
    control
        .put_off_if_unapplied(step, missing, &planned)
        .await?;
    bound?;
    promote(control, step, &mut job_spec.inputs).await?;
    Ok(job_spec)
}

/// A revision with what it sealed.
pub async fn open_revision(control: &Control, revision: &Revision) -> Result<Opened> {
    let Revision {
        job_spec,
        planned_changes,
        ..
    } = revision;
    let [of_spec, of_changes] = control
        .keys
        .unwrap_all([&job_spec.key, &planned_changes.key])
        .await?;
    let (job_spec, planned_changes) = (job_spec.with(of_spec), planned_changes.with(of_changes));
    let (job_spec, planned_changes) = tokio::try_join!(
        control.objects.get_sealed(&job_spec),
        control.objects.get_sealed(&planned_changes)
    )?;
    Ok(Opened {
        revision: revision.clone(),
        job_spec,
        planned_changes,
    })
}

/// For the second plan of a move to another provisioner: what the first has taken out.
async fn arriving(
    control: &Control,
    step: &StepKey,
    job_spec: &PlanJobSpec,
) -> Result<Option<String>> {
    if !matches!(&job_spec.surgery, Some(Surgery::Move { into: Some(into), .. }) if *into == job_spec.provisioner)
    {
        return Ok(None);
    }
    let stage = control.load(&step.stage()).await?.stage;
    let first = stage
        .step(&StepId::derived(FIRST_PLAN, ""))
        .and_then(Step::job);
    let moved = first
        .and_then(|job| job.artefact(Artefact::Moved))
        .context("the move has no first plan")?;
    control.open(&moved).await.map(Some)
}

/// A run plans one commit of each branch, whatever is pushed between its stages.
pub async fn promote(control: &Control, step: &StepKey, inputs: &mut Inputs) -> Result<()> {
    let spec = control.spec(&step.run).await?;
    if spec.plans().count() < 2 || !inputs.may_move() {
        return Ok(());
    }
    let run = control.run(&step.run).await?;
    let begun = run
        .stages
        .iter()
        .filter(|line| !matches!(line.phase, Phase::Pending | Phase::Queued));
    // The run's record may lag behind the stages that are under way, among them this one.
    let begun: BTreeSet<&StageId> = begun.map(|line| &line.id).chain([&step.stage]).collect();
    for written in spec.stages().filter(|stage| begun.contains(&stage.id)) {
        let mut plans = written.steps.iter().filter_map(StepSpec::planned);
        if !inputs.may_move() || !plans.any(|(_, earlier)| inputs.shares_a_source_with(earlier)) {
            continue;
        }
        let key = StageKey {
            run: step.run.clone(),
            stage: written.id.clone(),
        };
        let stage = control.stages.get(&key, written).await?.value;
        for (step, written) in stage.steps.iter().zip(&written.steps) {
            if let Some((planned, (_, earlier))) = step.planned().zip(written.planned()) {
                inputs.promote(earlier, &planned.facts);
            }
        }
    }
    Ok(())
}

/// What the live revision planned, for a plan that may differ from it.
async fn live_changes(
    control: &Control,
    provisioner: &Provisioner,
    step: Option<&StepSpec>,
) -> Result<PlannedChanges> {
    let is_of_live = matches!(
        step.map(|step| &step.action),
        Some(Action::Plan(PlanSpec {
            origin: Origin::Live(_) | Origin::Downstream(_) | Origin::Latest,
            ..
        }))
    );
    let number = provisioner.live.filter(|_| !is_of_live);
    match control.revision(&provisioner.id, number).await? {
        Some(live) => control.open(&live.planned_changes).await,
        None => Ok(PlannedChanges::default()),
    }
}

/// `None` if the run plans no other provisioner.
fn own_facts(spec: &RunSpec, id: &ProvisionerId) -> Option<OwnFacts> {
    let mut named = spec.stages().flat_map(StageSpec::provisioners);
    if named.all(|other| other == id) {
        return None;
    }
    let mut declared = spec.facts.get(id).cloned().unwrap_or_default();
    declared.insert(PROVISIONER_FACT.to_owned(), id.to_string());
    Some(OwnFacts {
        declared,
        ..OwnFacts::default()
    })
}

/// `revision` is the source to plan, in the place of the order's own.
pub async fn job(
    control: &Control,
    step: StepKey,
    mut job_spec: PlanJobSpec,
    revision: Option<Sealed>,
) -> Result<Job> {
    let (configured, run, provisioner) = tokio::try_join!(
        control.configured(),
        control.run(&step.run),
        control.provisioner(&job_spec.provisioner)
    )?;
    let spec = control.spec(&step.run).await?;
    job_spec.surgery = spec.step(&step).and_then(|step| step.surgery.clone());
    let steps = spec.stages().flat_map(|stage| &stage.steps);
    let plans = steps.filter(|step| matches!(step.action, Action::Plan(_)));
    job_spec.has_downstream = run.intent.options().preview && plans.count() > 1;
    provisioner.check_plan(job_spec.surgery.as_ref())?;
    provisioner.check_expiry(&run, control.now())?;
    job_spec.arriving = arriving(control, &step, &job_spec).await?;
    let (project, preview) = (&configured.project, run.intent.options().preview);
    let runner_choice = project.admit(spec.team_of(&step), &job_spec.inputs.runner, preview)?;
    let placement = Placement::for_plan(
        runner_choice,
        &provisioner.durations,
        control.settings.runner_timeout,
    );
    (job_spec.checks, job_spec.slow_types) = (project.checks.clone(), project.slow_types.clone());
    job_spec.tool_levels = project.checks.tools.clone();
    job_spec.unsaved_state = provisioner.unsaved_state.clone();
    job_spec.earlier_secrets = match &provisioner.secrets_listed_in {
        Some(sealed) => control.open::<PlannedChanges>(sealed).await?.secrets,
        None => Sensitive::default(),
    };
    let live = live_changes(control, &provisioner, spec.step(&step)).await?;
    job_spec.live_versions = live.all_versions();
    if job_spec.drift_purpose.is_none() {
        job_spec.evidence = live.evidence().bearing_on(job_spec.scope());
    }
    let named = spec.step(&step).and_then(|step| step.action.provisioner());
    job_spec.own_facts = own_facts(&spec, named.unwrap_or(&provisioner.id));
    // The plan of a revision goes by no variable.
    if let Some(facts) = job_spec.own_facts.as_mut().filter(|_| revision.is_none()) {
        facts.live_variables = live.variables;
    }
    if let Some(test) = Selftest::of(job_spec.provisioner.as_str()) {
        let state = layout::state_key(test.other_than(&job_spec.provisioner));
        job_spec.probe = Some(Probe {
            state,
            table: control.settings.table.clone(),
        });
    }
    if revision.is_some() {
        // The runner edits a revision's files, and their layout must not stand in the way of a rollback.
        job_spec.checks.fmt = Level::Off;
    }
    let mut grant = control
        .grant(
            step,
            Some(job_spec.provisioner.clone()),
            &job_spec,
            job_spec.permissions(false),
        )
        .await?;
    grant.apply_permissions = job_spec.permissions(true);
    // A revision holds all that its sources gave.
    if revision.is_none() {
        grant.more_uploads = job_spec.inputs.uploads();
        grant.upload = grant.more_uploads.pop_first();
        grant.permissions.connectors = job_spec
            .inputs
            .all_connectors()
            .map(str::to_owned)
            .collect();
    }
    grant.input = revision;
    Ok(Job {
        placement,
        ..Job::new(
            if preview {
                Purpose::Preview
            } else {
                Purpose::Plan
            },
            grant,
        )
    })
}
