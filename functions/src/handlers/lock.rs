//! Waits for a stage's locks, waits until they may pass on, and frees them.

use anyhow::Result;
use plangate_run::{
    machine::event::{StageEvent, TaskResult},
    records::directive::Task,
};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let (_, stage) = control
        .tell(
            &task.stage.clone(),
            StageEvent::Task(task, TaskResult::Locks),
        )
        .await?;
    control.supersede(&stage).await
}
