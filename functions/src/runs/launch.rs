//! Writes a job, once, and launches runners for it until one claims it.

use anyhow::Result;
use plangate_base::{
    ProvisionerId, Secret, StepKey,
    sealed::{Protects, Scope},
};
use plangate_run::{
    machine::event::{Setback, TaskResult},
    records::{
        directive::{MachineState, Task},
        job::Job,
    },
    steps::Step,
};
use plangate_spec::{
    job::{Grant, Permissions},
    layout,
};
use serde::Serialize;

use super::stages::Loaded;
use crate::control::{Control, errors::refusal, random_hex};

/// What comes of making a step's job.
pub enum Prepared {
    Job(Box<Job>),
    SetBack(Setback),
}

impl From<Job> for Prepared {
    fn from(job: Job) -> Self {
        Self::Job(Box::new(job))
    }
}

impl Control {
    /// Seals a job's spec under a new data key, and grants it with `permissions`.
    pub async fn grant(
        &self,
        step: StepKey,
        provisioner: Option<ProvisionerId>,
        job_spec: &impl Serialize,
        permissions: Permissions,
    ) -> Result<Grant> {
        let stem = format!("{}order", layout::step(&step));
        let (data_key, key) = self
            .keys
            .generate(Scope {
                protects: Protects::Job,
                step,
                provisioner,
            })
            .await?;
        let job_spec = self.seal(&stem, &data_key, key.clone(), job_spec).await?;
        Ok(Grant {
            job_spec,
            input: None,
            upload: None,
            more_uploads: Default::default(),
            reads_exports: false,
            key,
            permissions,
            apply_permissions: Permissions::default(),
        })
    }

    /// `prepare` makes the job of the step in progress, and is called only if it has none.
    pub async fn launch<P: Into<Prepared>>(
        &self,
        task: &Task,
        state: MachineState,
        prepare: impl AsyncFnOnce(&Loaded) -> Result<P>,
    ) -> Result<()> {
        let loaded = self.load(&task.stage).await?;
        let mut job = None;
        if loaded.step_for(task, &[state]).is_some_and(Step::needs_job) {
            job = match refusal(prepare(&loaded).await)?.map(Into::into) {
                Ok(Prepared::Job(job)) => Some(Ok(job)),
                Ok(Prepared::SetBack(setback)) => {
                    return self.conclude(task, TaskResult::SetBack(setback)).await;
                }
                Err(failure) => Some(Err(failure)),
            };
        }
        if let Some(Ok(job)) = job.as_mut().filter(|_| !self.settings.tenant_isolation) {
            job.placement = job.placement.clone().without_lambda();
        }
        self.conclude(
            task,
            TaskResult::Launch {
                state,
                job,
                token: Secret::new(random_hex()),
            },
        )
        .await
    }
}
