//! Tells the state machine what to do next.

use anyhow::Result;
use plangate_run::stage::{Directive, Situation, Task};
use plangate_spec::StepSpec;

use crate::services::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<Directive> {
    let known = &control.known_to_open_steps(&task.stage, StepSpec::preconditions).await?;
    let (directive, _) = control
        .update(&task.stage, |stage, context| {
            stage.next(&task, &Situation { run: context.run, spec: context.spec, known, now: context.now })
        })
        .await?;
    Ok(directive)
}
