//! Waits for a stage's locks, waits until they may pass on, and frees them.

use anyhow::Result;
use plangate_model::stage::{State, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let (supersedes, stage) = control
        .serve(&task, &[State::Lock, State::Settle, State::Unlock], |stage, context| {
            if stage.expects(&task, &[State::Unlock]) {
                stage.end();
            }
            context.run.intent.supersedes()
        })
        .await?;
    if supersedes == Some(true) { control.supersede(&stage).await } else { Ok(()) }
}
