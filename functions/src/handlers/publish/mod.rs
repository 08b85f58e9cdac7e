//! Puts a job's result on record: an apply's revision and outputs, or a script's outputs. Every part is safe to repeat.

mod failed;
mod revision;

use anyhow::{Context, Result};
use plangate_base::sealed::Sealed;
use plangate_run::{
    machine::event::TaskResult,
    records::{
        directive::{MachineState, Task},
        job::Job,
    },
};
use plangate_spec::{job::Purpose, report::Artefact};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some(step) = loaded.step_for(&task, &[MachineState::Publish]) else {
        return Ok(());
    };
    let result = match step.job().filter(|job| job.purpose == Purpose::Script) {
        Some(script) => {
            let outputs = control.open(&artefact(script, Artefact::Outputs)?).await?;
            TaskResult::ScriptRecorded(
                control
                    .seal_outputs(&task.stage.step(&step.id), None, &outputs)
                    .await?,
            )
        }
        None => revision::record(control, &loaded, step).await?,
    };
    control.conclude(&task, result).await
}

fn artefact(job: &Job, artefact: Artefact) -> Result<Sealed> {
    job.artefact(artefact)
        .with_context(|| format!("the job left no {artefact}"))
}
