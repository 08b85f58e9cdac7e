//! Writes a plan job.

use anyhow::{Result, bail};
use plangate_model::{
    StepKey,
    checks::Level,
    job::{Job, PlanOrder, Purpose},
    layout,
    provisioner::Provisioner,
    sealed::Sealed,
    selftest::{Probe, Selftest},
    spec::{Action, Inputs, Origin, PlanSpec, Source},
    stage::{State, Task},
    venue::Site,
};

use crate::{control::Control, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, State::Plan, async |loaded| prepare(control, loaded).await).await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((step, Action::Plan(PlanSpec { provisioner, origin: Origin::Inputs(inputs), destroy }))) =
        loaded.stage.action(&loaded.spec)
    else {
        bail!("no plan is in progress");
    };
    let provisioner = control.provisioner(provisioner).await?;
    let order = order(control, &step, &provisioner, inputs, *destroy).await?;
    // Only the runner can tell whether the configuration has a backend of its own, and it cannot write.
    if !provisioner.home.is_some_and(|home| home.managed) {
        control.ensure_state(&layout::state(&provisioner.id, &inputs.workspace)).await?;
    }
    // Its job tries to read this. S3 denies a key that is missing too, which would prove nothing.
    if let Some(test) = Selftest::of(provisioner.id.as_str()) {
        control.ensure_state(&layout::state_key(test.other_than(&provisioner.id))).await?;
    }
    job(control, step, order, None).await
}

pub async fn order(
    control: &Control,
    step: &StepKey,
    provisioner: &Provisioner,
    inputs: &Inputs,
    destroy: bool,
) -> Result<PlanOrder> {
    provisioner.check_workspace(&inputs.workspace)?;
    provisioner.check_engine(inputs)?;
    let engine = inputs.choice();
    let (tools, known) = tokio::try_join!(
        control.tools(&engine, &inputs.tools),
        control.known(&step.run, inputs.expressions().collect())
    )?;
    let mut inputs = inputs.clone();
    inputs.bind(&known)?;
    promote(control, step, &mut inputs).await?;

    Ok(PlanOrder::new(provisioner.id.clone(), inputs, tools, destroy))
}

/// A run plans one commit of each branch, whatever is pushed between its stages.
async fn promote(control: &Control, step: &StepKey, inputs: &mut Inputs) -> Result<()> {
    let spec = control.spec(&step.run).await?;
    if spec.plans().count() < 2 || !inputs.sources().any(|source| matches!(source, Source::Git { .. })) {
        return Ok(());
    }
    for (stage, written) in control.stages(&step.run, &spec).await?.iter().zip(spec.stages()) {
        for (step, written) in stage.steps.iter().zip(&written.steps) {
            if let Some((planned, (_, earlier))) = step.planned.as_ref().zip(written.planned()) {
                inputs.promote(earlier, &planned.facts);
            }
        }
    }
    Ok(())
}

/// `revision` is the source to plan, in the place of the order's own.
pub async fn job(
    control: &Control,
    step: StepKey,
    mut order: PlanOrder,
    revision: Option<Sealed>,
) -> Result<Job> {
    let (configured, run, provisioner) = tokio::try_join!(
        control.configured(),
        control.run(&step.run),
        control.provisioner(&order.provisioner)
    )?;
    let (project, preview) = (&configured.project, run.intent.options().preview);
    let wish = project.admit(run.team.as_deref(), &order.inputs.runner, preview)?;
    let site = Site::for_plan(wish, &provisioner.pace, control.settings.runner_timeout);
    (order.checks, order.slow_types) = (project.checks.clone(), project.slow_types.clone());
    if let Some(test) = Selftest::of(order.provisioner.as_str()) {
        let state = layout::state_key(test.other_than(&order.provisioner));
        order.probe = Some(Probe { state, table: control.settings.table.clone() });
    }
    if revision.is_some() {
        // The runner edits a revision's files, and their layout must not stand in the way of a rollback.
        order.checks.fmt = Level::Off;
    }
    let mut grant = control
        .grant(step, Some(order.provisioner.clone()), &order, order.powers(&order.inputs.plan))
        .await?;
    grant.apply_powers = order.powers(&order.inputs.apply);
    // A revision holds all that its sources gave.
    if revision.is_none() {
        grant.more_uploads = order.inputs.uploads();
        grant.upload = grant.more_uploads.pop_first();
        grant.powers.connectors = order.inputs.all_connectors().map(str::to_owned).collect();
    }
    grant.input = revision;
    Ok(Job { site, ..Job::new(if preview { Purpose::Preview } else { Purpose::Plan }, grant) })
}
