//! Tells the state machine what to do next.

use anyhow::{Result, bail};
use plangate_run::{
    event::StageEvent,
    machine::{Directive, Task},
    transition::Reply,
};
use plangate_spec::StepSpec;

use crate::services::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<Directive> {
    let known = control
        .known_to_open_steps(&task.stage, StepSpec::preconditions)
        .await?;
    match control
        .tell(&task.stage.clone(), StageEvent::Asked { task, known })
        .await?
    {
        (Reply::Directive(directive), _) => Ok(directive),
        _ => bail!("the stage gave no directive"),
    }
}
