//! A run as the API and comments show it.

use anyhow::{Context, Result};
use plangate_api::{RunView, UnrecordedView};
use plangate_base::{RunId, StepKey};
use plangate_plan::changes::Unrecorded;
use plangate_run::{run::Run, status::Status};
use plangate_spec::{layout, report::Artefact};
use plangate_store::schema::Key;

use super::control::Control;

pub async fn view(control: &Control, id: &RunId) -> Result<RunView> {
    let run = control.run(id).await?.into_inner();
    let spec = control.spec(id).await?;
    let stages = control.stages.all(id, &spec).await?;
    let mut view = RunView::new(run, &spec, &stages);
    for stage in &stages {
        for step in &stage.steps {
            let Some((_, digest)) = step
                .applied()
                .and_then(|applied| applied.unrecorded.as_ref())
            else {
                continue;
            };
            let resources: Vec<Unrecorded> = control
                .objects
                .get_document(&layout::unrecorded(&stage.key.step(&step.id), digest))
                .await?;
            view.unrecorded
                .extend(resources.into_iter().map(|resource| UnrecordedView {
                    provisioner: step.provisioner.clone(),
                    resource,
                }));
        }
    }
    Ok(view)
}

impl Control {
    /// The run, and those of its later parts that have begun.
    pub async fn parts(&self, first: &RunId) -> Result<Vec<Run>> {
        let mut parts = Vec::new();
        let mut next = Some(first.clone());
        while let Some(id) = next {
            let Some(run) = self.records.get::<Run>(Key::run(&id)).await? else {
                break;
            };
            parts.push(run.into_inner());
            next = self.spec(&id).await?.next.clone();
        }
        Ok(parts)
    }

    /// The part that a run has come to, unless all of it has ended.
    pub async fn under_way(&self, first: &RunId) -> Result<Option<Run>> {
        let Some(last) = self.parts(first).await?.pop() else {
            return Ok(None);
        };
        let goes_on =
            last.status() == Status::Succeeded && self.spec(&last.id).await?.next.is_some();
        Ok((goes_on || !last.status().has_ended()).then_some(last))
    }
}

/// With each plan's summary.
pub async fn full_view(control: &Control, id: &RunId) -> Result<RunView> {
    let mut view = view(control, id).await?;
    for plan in view
        .plans
        .iter_mut()
        .filter(|plan| !plan.counts_only)
        .collect::<Vec<_>>()
    {
        let key = StepKey {
            run: id.clone(),
            stage: plan.stage.clone(),
            step: plan.step.clone(),
        };
        let digest = control
            .load(&key.stage())
            .await?
            .stage
            .step(&key.step)
            .and_then(|step| Some(step.planned()?.summary));
        plan.summary = Some(
            control
                .objects
                .get_checked(
                    &layout::artefact(&key, Artefact::Summary),
                    &digest.context("the plan is gone")?,
                )
                .await?,
        );
    }
    Ok(view)
}
