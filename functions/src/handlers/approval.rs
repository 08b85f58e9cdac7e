//! Opens an approval, and waits. Decisions come in through the API.

use anyhow::Result;
use plangate_run::{machine::event::TaskResult, records::directive::Task};
use plangate_spec::Action;

use crate::control::Control;

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let known = control
        .known_to_open_steps(&task.stage, |step| match &step.action {
            Action::Approval(approval) => approval.text.as_deref().into_iter().collect(),
            _ => Vec::new(),
        })
        .await?;
    control
        .conclude(&task, TaskResult::AskApproval { known })
        .await
}
