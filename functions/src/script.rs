//! Writes a script job.

use anyhow::{Result, bail};
use plangate_model::{
    job::{Job, Powers, Purpose, ScriptOrder},
    spec::Action,
    stage::{State, Task},
    toolchain::Toolchain,
};

use crate::{control::Control, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, State::Script, async |loaded| prepare(control, loaded).await).await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((step, Action::Script(script))) = loaded.stage.action(&loaded.spec) else {
        bail!("no script is in progress")
    };
    let (toolchain, known) = tokio::try_join!(
        control.records.get_or(Toolchain::default()),
        control.known(&step.run, script.env.values().collect())
    )?;
    let mut order = ScriptOrder { script: script.clone(), tools: toolchain.select(None)? };
    order.script.env.values_mut().try_for_each(|value| value.bind(&known))?;
    Ok(Job::new(
        Purpose::Script,
        control.grant(step, None, &order, Powers::new(&script.role, script.env.values())).await?,
    ))
}
