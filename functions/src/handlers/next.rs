//! Tells the state machine what to do next.

use anyhow::Result;
use plangate_run::records::directive::{Directive, Task};

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<Directive> {
    control.ask_what_is_next(task).await
}
