//! Waits for a stage's locks, waits until they may pass on, and frees them.

use anyhow::Result;
use plangate_run::stage::{MachineState, Stage, Task};

use crate::services::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let end = |stage: &mut Stage| stage.expects(&task, &[MachineState::Unlock]).then(|| stage.end());
    let (_, stage) = control
        .serve(&task, &[MachineState::Lock, MachineState::Settle, MachineState::Unlock], |stage, _| {
            end(stage)
        })
        .await?;
    control.supersede(&stage).await
}
