//! Waits for a stage's locks, waits until they may pass on, and frees them.

use anyhow::Result;
use plangate_model::stage::{State, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let states = [State::Lock, State::Settle, State::Unlock];
    control
        .serve(&task, &states, |stage, _| {
            if stage.expects(&task, &[State::Unlock]) {
                stage.end();
            }
        })
        .await
        .map(drop)
}
