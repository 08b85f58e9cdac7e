//! Reads stages, and brings events to them.

use anyhow::{Context, Result, bail};
use plangate_base::StageKey;
use plangate_run::{
    machine::{
        event::{Event, StageEvent, TaskResult},
        stage::Stage,
        transition::Reply,
    },
    records::{
        decision::Submission,
        directive::{Directive, MachineState, Task},
        run::Run,
    },
    steps::Step,
};
use plangate_spec::{StageSpec, StepSpec};

use super::commit::{self, Committed};
use crate::control::{Control, stage_spec};

/// A stage, with what a task needs to do its work.
pub struct Loaded {
    pub run: Run,
    pub stage: Stage,
    pub spec: StageSpec,
}

impl Loaded {
    /// The step that `task` is to work on, unless the task is a late copy.
    pub fn step_for(&self, task: &Task, states: &[MachineState]) -> Option<&Step> {
        self.stage
            .current()
            .filter(|_| self.stage.expects(task, states))
    }
}

impl Control {
    pub async fn load(&self, key: &StageKey) -> Result<Loaded> {
        let run_spec = self.spec(&key.run).await?;
        let spec = stage_spec(&run_spec, key)?.clone();
        let (run, stage) = tokio::try_join!(self.run(&key.run), self.stages.get(key, &spec))?;
        Ok(Loaded {
            run: run.into_inner(),
            stage: stage.value,
            spec,
        })
    }

    pub async fn handle(&self, event: Event) -> Result<Committed> {
        commit::handle(self, event).await
    }

    pub async fn tell(&self, key: &StageKey, event: StageEvent) -> Result<(Reply, Stage)> {
        let Committed { reply, stage, .. } = self.handle(Event::of_stage(key, event)).await?;
        Ok((reply, stage.context("the event was of no stage")?))
    }

    pub async fn ask_what_is_next(&self, task: Task) -> Result<Directive> {
        let key = task.stage.clone();
        let known = self
            .known_to_open_steps(&key, StepSpec::preconditions)
            .await?;
        match self.tell(&key, StageEvent::Asked { task, known }).await? {
            (Reply::Directive(directive), _) => Ok(directive),
            _ => bail!("the stage gave no directive"),
        }
    }

    pub async fn conclude(&self, task: &Task, result: TaskResult) -> Result<()> {
        self.handle(Event::of_task(task, result)).await.map(drop)
    }

    pub async fn decide(&self, stage: &StageKey, submission: Submission) -> Result<()> {
        match self.tell(stage, StageEvent::Decided(submission)).await? {
            (Reply::Refused(failure), _) => Err(failure.into()),
            _ => Ok(()),
        }
    }
}
