//! Waits for a stage's locks, waits until they may pass on, and frees them.

use anyhow::Result;
use plangate_model::stage::{Stage, State, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let end = |stage: &mut Stage| stage.expects(&task, &[State::Unlock]).then(|| stage.end());
    let (_, stage) =
        control.serve(&task, &[State::Lock, State::Settle, State::Unlock], |stage, _| end(stage)).await?;
    control.supersede(&stage).await
}
