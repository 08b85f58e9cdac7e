//! Opens an approval, and waits. Decisions come in through the API.

use anyhow::Result;
use plangate_run::stage::{MachineState, Stage, Task};
use plangate_spec::Action;

use crate::services::{control::Control, stages::Context};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let known = control
        .known_to_open_steps(&task.stage, |step| match &step.action {
            Action::Approval(approval) => approval.text.as_deref().into_iter().collect(),
            _ => Vec::new(),
        })
        .await?;
    let spec = control.spec(&task.stage.run).await?;
    let ask = |stage: &mut Stage, context: &Context<'_>| {
        stage.ask(context.spec, &known);
        if let Some(previewed) = &spec.previewed {
            stage.count_reviews(context.spec, previewed, &context.run.started_by(), context.now);
        }
    };
    control.serve(&task, &[MachineState::Approval], ask).await.map(drop)
}
