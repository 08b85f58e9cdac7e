//! What the caller could start on a provisioner, and the values to start from.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{Actions, ErrorBody, VariablesView};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_fleet::{
    commands::rollback,
    provisioner::{Provisioner, revision::Revision},
};
use plangate_pipeline::{file, project::Right};
use plangate_run::records::intent::Intent;
use plangate_spec::{adjust::Options, drift::Remedy};
use plangate_store::schema::Collection;
use serde_json::Value;

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
    registry::{definitions::definition, register::registration},
    runs::{specs, start::new_id},
};

type Values = BTreeMap<String, Value>;

/// What the caller could start on a provisioner now, by the same checks as a real start. It starts nothing.
#[utoipa::path(get, path = "/provisioners/{id}/actions", responses((status = 200, body = Actions), (status = "default", body = ErrorBody)))]
pub async fn get_actions(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<Actions> {
    let record = caller.provisioner(&id, Right::View).await?;
    let (values, variables) = starting_values(&caller, &record).await?;
    let history: Vec<Revision> = control.records.all(Collection::revisions(&id)).await?;
    let previous = rollback::previous(&id, &history);
    let has_another = (history.iter()).any(|revision| {
        revision.complete && !revision.destroyed && Some(revision.number) != record.live
    });

    let trial = Trial {
        caller: &caller,
        record: &record,
        values,
    };
    let provisioner = || id.clone();
    let (run, preview, check_drift, remedy_drift, rollback) = tokio::try_join!(
        trial.of_run(false),
        trial.of_run(true),
        trial.of_command(Intent::CheckDrift {
            provisioner: provisioner()
        }),
        trial.of_command(Intent::RemedyDrift {
            provisioner: provisioner(),
            remedy: Remedy::Revert
        }),
        trial.of_command(Intent::Rollback {
            provisioner: provisioner(),
            to: None,
            pull_request: None
        }),
    )?;
    Ok(Json(Actions {
        run,
        preview,
        check_drift,
        remedy_drift,
        rollback: rollback.or(previous.clone().err().filter(|_| !has_another)),
        rollback_to: previous.ok(),
        releases: record.releasable(),
        variables,
    }))
}

/// The pipeline's variables as a revision has them. Those of a rollback are the ones that it went back to.
#[utoipa::path(get, path = "/provisioners/{id}/revisions/{number}/variables", responses((status = 200, body = VariablesView), (status = "default", body = ErrorBody)))]
pub async fn get_variables(
    State(control): App,
    caller: Caller,
    Path((id, number)): Path<(ProvisionerId, u32)>,
) -> ApiResult<VariablesView> {
    caller.provisioner(&id, Right::View).await?;
    let missing = || {
        Failure::new(
            Code::NotFound,
            format!("`{id}` has no revision {number} that a run of its pipeline made"),
            format!("`plangate revisions {id}` lists them"),
        )
    };
    let run = control
        .origin_of(&id, Some(number))
        .await?
        .ok_or_else(missing)?;
    caller.run(&run, Right::View).await?;
    Ok(Json(variables_of(control, &run).await?))
}

async fn variables_of(control: &Control, run: &RunId) -> Result<VariablesView> {
    let spec = control.spec(run).await?;
    let stages = control.stages.all(run, &spec).await?;
    Ok(VariablesView::new(&spec, &stages))
}

/// The values that a new run would need to be like the live one, and what the caller may see of them.
async fn starting_values(caller: &Caller, record: &Provisioner) -> Result<(Values, VariablesView)> {
    let control = caller.control;
    let origin = control.origin_of(&record.id, record.live).await?;
    let Some(run) = origin
        .or(record.last_resolved_by().cloned())
        .or(record.health().run)
    else {
        return Ok(Default::default());
    };
    let declared = async {
        // A pipeline of another team may share the provisioner.
        caller.run(&run, Right::View).await?;
        let entry = registration(control, &record.owner()?.pipeline).await?;
        Ok(file::declared_variables(
            &definition(control, &entry).await?.text,
        )?)
    };
    let Ok(declared) = refusal(declared.await)? else {
        return Ok(Default::default());
    };
    let mut values = control.spec(&run).await?.variables.clone();
    values.retain(|name, _| declared.0.get(name).is_some_and(|one| !one.computed));
    let mut view = variables_of(control, &run).await?;
    // A secret that is its default need not be given again.
    view.hidden.retain(|name| {
        values
            .get(name)
            .is_some_and(|value| declared.0[name].default.as_ref() != Some(value))
    });
    Ok((values, view))
}

/// Finds why a start would be refused.
struct Trial<'a> {
    caller: &'a Caller,
    record: &'a Provisioner,
    /// For the pipeline's variables.
    values: Values,
}

impl Trial<'_> {
    async fn start(&self, intent: Intent, variables: &Values) -> Result<()> {
        specs::admit(
            self.caller,
            &new_id(self.caller.control),
            &intent,
            variables,
        )
        .await?;
        Ok(self.record.check_plan(None)?)
    }

    async fn of_command(&self, intent: Intent) -> Result<Option<Failure>> {
        Ok(refusal(self.start(intent, &BTreeMap::new()).await)?.err())
    }

    async fn of_run(&self, preview: bool) -> Result<Option<Failure>> {
        let tried = async {
            let options = Options {
                only: vec![self.record.id.clone()],
                preview,
                ..Options::default()
            };
            let intent = Intent::run(self.record.owner()?.pipeline.clone(), options, None, None);
            self.start(intent, &self.values).await
        };
        // Its starter can give a value that is missing.
        let failure = refusal(tried.await)?.err();
        Ok(failure.filter(|failure| failure.code != Code::InvalidVariable))
    }
}
