//! Tells the state machine what to do next.

use anyhow::Result;
use plangate_model::stage::{Directive, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<Directive> {
    let (directive, _) = control
        .update(&task.stage, |stage, context| stage.next(&task, context.run, context.spec, context.now))
        .await?;
    Ok(directive)
}
