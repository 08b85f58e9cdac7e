//! Writes a plan job.

use anyhow::{Result, bail};
use plangate_model::{
    expression::Expression,
    job::{Grant, Job, PlanOrder, Purpose},
    layout,
    sealed::{Protects, Scope, Sealed},
    spec::{Action, Source},
    stage::{State, Task},
    state::StateFile,
    toolchain::Toolchain,
};

use crate::{control::Control, launch::random_hex, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, State::Plan, async |loaded| prepare(control, loaded).await).await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((step, Action::Plan { provisioner, inputs })) = loaded.stage.action(&loaded.spec) else {
        bail!("no plan is in progress")
    };
    let (record, toolchain, known) = tokio::try_join!(
        control.provisioner(provisioner),
        control.records.get_or(Toolchain::default()),
        control.known(&step.run, inputs.expressions().collect()),
    )?;
    record.check_workspace(&inputs.workspace)?;
    let mut inputs = (**inputs).clone();
    inputs.bind(&known)?;
    let order = PlanOrder {
        provisioner: provisioner.clone(),
        tools: toolchain.select(inputs.engine_version.as_deref())?,
        inputs,
    };

    // Only the runner can tell whether the configuration has a backend of its own, and it cannot write.
    if !record.home.is_some_and(|home| home.managed) {
        let lineage = &random_hex()[..32];
        control
            .objects
            .put_new(&layout::state(provisioner, &order.inputs.workspace), StateFile::empty(lineage))
            .await?;
    }
    // Twins of this call each write their own, and the record names the one that counts.
    let object = format!("{}order-{}", layout::step(&step), &random_hex()[..8]);
    let (key, wrapped) = control
        .keys
        .generate(Scope { protects: Protects::Job, step, provisioner: Some(provisioner.clone()) })
        .await?;
    let digest = control.objects.put_sealed(&object, &key, &order).await?;
    let grant = Grant {
        order: Sealed { object, digest, key: wrapped.clone() },
        input: None,
        upload: match order.inputs.source {
            Source::Upload(digest) => Some(digest),
            Source::Git { .. } => None,
        },
        key: wrapped,
        secrets: order.inputs.expressions().flat_map(Expression::secrets).map(str::to_owned).collect(),
    };
    Ok(Job::new(Purpose::Plan, grant))
}
