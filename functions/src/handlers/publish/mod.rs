//! Puts a job's result on record: an apply's revision and outputs, or a script's outputs.
//! Every part is safe to repeat.

mod parameters;
mod revision;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_base::{
    PipelineName, ProvisionerId, StepKey,
    sealed::{Protects, Scope, Sealed},
};
use plangate_expression::Outputs;
use plangate_run::{
    provisioner::Provisioner,
    publication::Publication,
    stage::{MachineState, Published, Task},
};
use plangate_spec::{job::Purpose, layout, report::Artefact};
use serde_json::json;

use crate::services::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some(step) = loaded.stage.current().filter(|_| loaded.stage.expects(&task, &[MachineState::Publish]))
    else {
        return Ok(());
    };
    let published = match step.job.as_ref().filter(|job| job.purpose == Purpose::Script) {
        Some(script) => {
            let outputs = control.open(&revision::artefact(script, Artefact::Outputs)?).await?;
            Published {
                outputs: Some(seal(control, &task.stage.step(&step.id), None, &outputs).await?),
                ..Published::default()
            }
        }
        None => revision::record(control, &loaded, step).await?,
    };
    control
        .serve(&task, &[MachineState::Publish], |stage, context| {
            stage.published(published.clone(), context.now)
        })
        .await
        .map(drop)
}

/// Seals outputs under a key of their own, so that those who may read outputs cannot open plans.
pub async fn seal(
    control: &Control,
    step: &StepKey,
    provisioner: Option<&ProvisionerId>,
    outputs: &Outputs,
) -> Result<Sealed> {
    let scope = Scope { protects: Protects::Outputs, step: step.clone(), provisioner: provisioner.cloned() };
    let (key, wrapped) = control.keys.generate(scope).await?;
    control.seal(&format!("{}sealed", layout::outputs(step)), &key, wrapped, outputs).await
}

/// Sends outputs downstream: the objects that references point to, then SSM, then the event.
/// Returns a note for the step if Parameter Store had no room for some.
pub async fn announce(
    control: &Control,
    pipeline: &PipelineName,
    step: &StepKey,
    record: &Provisioner,
    outputs: &Outputs,
) -> Result<Option<String>> {
    let provisioner = &record.id;
    let publication = Publication {
        stack: &control.settings.stack,
        bucket: &control.settings.bucket,
        provisioner,
        step,
        outputs,
    };
    let store = async |name: &str, text: String| {
        control.objects.put(&layout::output(step, name), text.into_bytes()).await
    };
    try_join_all(publication.by_reference().map(|(name, output)| store(name, output.value.to_string())))
        .await?;
    let stored =
        parameters::mirror(control, record, &publication).await.context("publishing outputs to SSM")?;
    let detail = json!({
        "pipeline": pipeline, "run": step.run, "stage": step.stage, "step": step.step, "provisioner": provisioner,
        "outputs": publication.event_outputs(&stored),
    });
    control.emit("Outputs Published", detail).await?;
    let missing = outputs.len() - stored.len();
    Ok((missing > 0 && control.settings.has_parameters(provisioner)).then(|| {
        format!("Parameter Store is full, and lacks {missing} of the outputs; the stack's OutputParameters can leave provisioners out")
    }))
}
