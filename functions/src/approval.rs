//! Opens an approval, and waits. Decisions come in through the API.

use anyhow::Result;
use plangate_model::stage::{State, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.serve(&task, &[State::Approval], |stage, context| stage.ask(context.spec)).await.map(drop)
}
