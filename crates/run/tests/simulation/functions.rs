//! The control functions, less their work on the bucket.

use plangate_base::{
    Code, Digest, Failure, ProvisionerId, Secret, Span, StepKey,
    sealed::{Protects, Scope, Sealed, WrappedKey},
};
use plangate_run::{
    commit::{Backend, handle},
    event::{Event, Setback, StageEvent, TaskResult},
    job::Job,
    machine::{MachineState, Task},
    steps::{apply::Applied, deploy::Deployment, plan::Judgement},
    transition::Reply,
};
use plangate_spec::job::{Grant, Purpose};

use crate::{
    cloud::{Cloud, Down, Service},
    scheduler::SECOND,
};

pub fn job(step: StepKey, provisioner: Option<ProvisionerId>, purpose: Purpose) -> Job {
    let key = WrappedKey {
        wrapped: String::new(),
        scope: Scope {
            protects: Protects::Job,
            step,
            provisioner,
        },
    };
    let grant = Grant {
        job_spec: Sealed {
            object: String::new(),
            digest: Digest::of(""),
            key: key.clone(),
        },
        input: None,
        upload: None,
        more_uploads: Default::default(),
        reads_exports: false,
        key,
        permissions: Default::default(),
        apply_permissions: Default::default(),
    };
    Job::new(purpose, grant)
}

pub async fn serve(cloud: &Cloud, state: MachineState, task: &Task) -> Result<(), Down> {
    cloud
        .reach(if state == MachineState::Publish {
            Service::Publish
        } else {
            Service::Tasks
        })
        .await?;
    let result = match state {
        MachineState::Lock | MachineState::Settle | MachineState::Unlock => TaskResult::Locks,
        MachineState::Approval => TaskResult::AskApproval {
            known: Default::default(),
        },
        MachineState::Plan | MachineState::Rollback => {
            launch(cloud, state, task, Purpose::Plan).await?
        }
        MachineState::Apply if cloud.mishap(6) => {
            TaskResult::SetBack(Setback::Doubt("it has waited".to_owned()))
        }
        MachineState::Apply => launch(cloud, state, task, Purpose::Apply).await?,
        MachineState::Script => launch(cloud, state, task, Purpose::Script).await?,
        MachineState::CheckPolicy => cloud
            .reach(Service::Keys)
            .await
            .map(|()| TaskResult::PlanJudged(Ok(Judgement::default())))?,
        MachineState::Publish => {
            cloud.reach(Service::Keys).await?;
            TaskResult::ApplyRecorded {
                applied: Box::new(Applied {
                    revision: Some(1),
                    ..Applied::default()
                }),
                note: None,
            }
        }
        MachineState::Deploy => return deploy(cloud, task).await,
        other => panic!("no pipeline here enters {other:?}"),
    };
    handle(cloud, Event::of_task(task, result)).await.map(drop)
}

async fn launch(
    cloud: &Cloud,
    state: MachineState,
    task: &Task,
    purpose: Purpose,
) -> Result<TaskResult, Down> {
    let stage = cloud.read_stage(&task.stage).await?.value;
    let mut job = None;
    if let Some(step) = stage
        .current()
        .filter(|step| stage.expects(task, &[state]) && step.needs_job())
    {
        cloud.reach(Service::Keys).await?;
        job = Some(Ok(Box::new(self::job(
            stage.key.step(&step.id),
            step.provisioner.clone(),
            purpose,
        ))));
    }
    Ok(TaskResult::Launch {
        state,
        job,
        token: Secret::new(cloud.unique()),
    })
}

async fn deploy(cloud: &Cloud, task: &Task) -> Result<(), Down> {
    let entered = handle(cloud, Event::of_task(task, TaskResult::Waits)).await?;
    let stage = entered.stage.unwrap();
    let Some(step) = stage
        .current()
        .filter(|step| entered.reply == Reply::Taken && step.deployment().is_none())
    else {
        return Ok(());
    };
    if cloud.mishap(4) {
        return handle(
            cloud,
            Event::of_task(task, TaskResult::DeployPaused("outputs".to_owned())),
        )
        .await
        .map(drop);
    }
    let deployment = Deployment::Invoking {
        caller: Digest::of(cloud.unique()),
        fence: cloud.now() + Span::seconds(60),
    };
    if handle(
        cloud,
        Event::of_task(task, TaskResult::DeployBegun(deployment.clone())),
    )
    .await?
    .reply
        != Reply::Taken
    {
        return Ok(());
    }
    let key = stage.key.step(&step.id);
    cloud.state().truth.begin_once(&key);
    cloud.sleep(cloud.below(30 * SECOND)).await;
    let failure = cloud
        .mishap(4)
        .then(|| Failure::new(Code::DeployFailed, "", ""));
    cloud.state().truth.end(&key, failure.is_none());
    handle(
        cloud,
        Event::of_stage(
            &task.stage,
            StageEvent::DeployEnded {
                deployment,
                failure,
                at: cloud.now(),
            },
        ),
    )
    .await
    .map(drop)
}
