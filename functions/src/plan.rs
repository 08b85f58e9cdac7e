//! Writes a plan job.

use anyhow::{Result, bail};
use plangate_model::{
    StepKey,
    checks::Level,
    job::{Job, PlanOrder, Purpose},
    layout,
    provisioner::Provisioner,
    sealed::Sealed,
    spec::{Action, Inputs, Origin, PlanSpec},
    stage::{State, Task},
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
    let purpose = if loaded.stage.preview { Purpose::Preview } else { Purpose::Plan };
    Ok(Job { purpose, ..job(control, step, order, None).await? })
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

    Ok(PlanOrder::new(provisioner.id.clone(), inputs, tools, destroy))
}

/// `revision` is the source to plan, in the place of the order's own.
pub async fn job(
    control: &Control,
    step: StepKey,
    mut order: PlanOrder,
    revision: Option<Sealed>,
) -> Result<Job> {
    order.checks = control.configured().await?.project.checks.clone();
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
    Ok(Job::new(Purpose::Plan, grant))
}
