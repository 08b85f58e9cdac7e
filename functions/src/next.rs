//! Tells the state machine what to do next.

use anyhow::{Context, Result};
use plangate_model::stage::{Directive, Situation, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<Directive> {
    let spec = control.spec(&task.stage.run).await?;
    let steps = &spec.stage(&task.stage.stage).context("the run has no such stage")?.steps;
    let conditions =
        steps.iter().filter_map(|step| step.when.as_ref()).flat_map(|condition| condition.expressions());
    let known = &control.known(&task.stage.run, conditions.collect()).await?;
    let (directive, _) = control
        .update(&task.stage, |stage, context| {
            stage.next(&task, &Situation { run: context.run, spec: context.spec, known, now: context.now })
        })
        .await?;
    Ok(directive)
}
