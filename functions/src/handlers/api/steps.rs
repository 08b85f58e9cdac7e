//! What a step left: its log, and its plan's summary.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::future::try_join_all;
use plangate_api::{ErrorBody, Link, LogView, SummaryPage};
use plangate_base::{Code, Digest, Failure, RunId, StageId, StepId, StepKey};
use plangate_pipeline::project::Right;
use plangate_plan::{resource_outcomes::ResourceOutcomes, summary::Summary};
use plangate_run::{machine::stage::Stage, steps::Step};
use plangate_spec::{
    RunSpec, StageSpec, StepSpec, export::Export, job::HiddenVariables, layout, protocol::Chunk,
    report::Artefact,
};
use serde::Deserialize;
use tokio::sync::Mutex;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::bad_cursor};
use crate::{
    access::caller::Caller,
    control::{Control, stage_spec},
};

/// With chunks of at most 144 KiB, a page fits Lambda's 6 MB even if every byte is escaped.
const CHUNKS: i32 = 6;
const SUMMARY_BYTES: usize = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct From {
    /// What the call before returned.
    pub cursor: Option<String>,
}

/// The stage of the step `key`, which must have begun, and its run's spec.
async fn find(caller: &Caller, key: &StepKey, right: Right) -> Result<(Stage, Arc<RunSpec>)> {
    caller.run(&key.run, right).await?;
    let spec = caller.control.spec(&key.run).await?;
    let stage = match spec.stage(&key.stage) {
        Some(written) => Some(caller.control.stages.get(&key.stage(), written).await?),
        None => None,
    };
    let missing = || {
        Failure::new(
            Code::NotFound,
            format!("no step {key} has begun"),
            "`plangate show` lists a run's steps",
        )
    };
    let stage =
        stage.filter(|stage| stage.version.is_some() && stage.value.step(&key.step).is_some());
    Ok((stage.ok_or_else(missing)?.value, spec))
}

/// Whether the step plans another team's provisioner, downstream of a preview.
fn shows_only_counts(spec: &RunSpec, key: &StepKey) -> bool {
    let reader = spec.step(key).and_then(StepSpec::reader);
    reader.is_some_and(|reader| reader.is_foreign)
}

/// A step's log, redacted. It can be read while the step runs.
#[utoipa::path(get, path = "/runs/{run}/stages/{stage}/steps/{step}/log", params(From), responses((status = 200, body = LogView), (status = "default", body = ErrorBody)))]
pub async fn get_log(
    State(control): App,
    caller: Caller,
    Path((run, stage, step)): Path<(RunId, StageId, StepId)>,
    Query(from): Query<From>,
) -> ApiResult<LogView> {
    let key = StepKey { run, stage, step };
    let prefix = layout::log(&key);
    let after = from
        .cursor
        .as_ref()
        .map(|cursor| format!("{prefix}{cursor}"));
    let ((_, spec), (names, more)) = tokio::try_join!(
        find(&caller, &key, Right::View),
        control.objects.list(&prefix, after, CHUNKS)
    )?;
    if shows_only_counts(&spec, &key) {
        return Ok(Json(LogView {
            text: String::new(),
            cursor: None,
            more: false,
        }));
    }
    let chunks = try_join_all(
        names
            .iter()
            .map(|name| control.objects.get_document::<Chunk>(name))
            .collect::<Vec<_>>(),
    )
    .await?;
    let cursor = names
        .last()
        .and_then(|name| name.strip_prefix(&prefix))
        .map(str::to_owned)
        .or(from.cursor);
    let mut text: String = chunks.into_iter().map(|chunk| chunk.text).collect();
    // A script may have run before any plan had shown which variables are sensitive.
    if !text.is_empty() {
        let HiddenVariables {
            mut sensitive,
            undecided,
        } = control.hidden_variables(&key).await?;
        sensitive.extend(undecided);
        text = sensitive.redactor().redact(&text);
    }
    Ok(Json(LogView { text, cursor, more }))
}

/// A plan's summary: destruction first, sensitive values masked.
#[utoipa::path(get, path = "/runs/{run}/stages/{stage}/steps/{step}/plan", params(From), responses((status = 200, body = SummaryPage), (status = "default", body = ErrorBody)))]
pub async fn get_plan(
    State(control): App,
    caller: Caller,
    Path((run, stage, step)): Path<(RunId, StageId, StepId)>,
    Query(from): Query<From>,
) -> ApiResult<SummaryPage> {
    let start = from
        .cursor
        .map_or(Ok(0), |cursor| cursor.parse())
        .map_err(|_| bad_cursor())?;
    let key = StepKey { run, stage, step };
    let (stage, run_spec) = find(&caller, &key, Right::View).await?;
    let found = (stage.step(&key.step).and_then(Step::planned)).map(|planned| planned.summary);
    let digest = found.ok_or_else(|| {
        Failure::new(
            Code::NotFound,
            format!("step {key} has made no plan"),
            "`plangate show` lists a run's plans",
        )
    })?;
    let (mut summary, next) = match shows_only_counts(&run_spec, &key) {
        true => (Summary::default(), None),
        false => read_summary(control, &key, digest)
            .await?
            .page(start, SUMMARY_BYTES),
    };
    let spec = stage_spec(&run_spec, &stage.key)?;
    add_resource_outcomes(control, &stage, spec, &key.step, &mut summary).await?;
    Ok(Json(SummaryPage {
        summary,
        next: next.map(|next| next.to_string()),
    }))
}

/// It adds none unless the plan was applied in part.
pub(super) async fn add_resource_outcomes(
    control: &Control,
    stage: &Stage,
    spec: &StageSpec,
    plan: &StepId,
    summary: &mut Summary,
) -> Result<()> {
    let apply = spec.apply_of(plan).and_then(|id| stage.step(id));
    let Some((id, digest)) =
        apply.and_then(|step| Some((&step.id, step.applied()?.resource_outcomes?)))
    else {
        return Ok(());
    };
    let key = layout::resource_outcomes(&stage.key.step(id), &digest);
    let outcomes: ResourceOutcomes = control.objects.get_document(&key).await?;
    for resource in summary
        .resources
        .iter_mut()
        .filter(|resource| resource.deposed.is_none())
    {
        resource.resource_outcome = outcomes.get(&resource.address).copied();
    }
    Ok(())
}

/// The last one is kept, so that a large one is not read again for each of its pages.
async fn read_summary(control: &Control, key: &StepKey, digest: Digest) -> Result<Arc<Summary>> {
    static LAST: Mutex<Option<(Digest, Arc<Summary>)>> = Mutex::const_new(None);
    let mut last = LAST.lock().await;
    let summary = match last.take().filter(|(kept, _)| *kept == digest) {
        Some((_, summary)) => summary,
        None => Arc::new(
            control
                .objects
                .get_checked(&layout::artefact(key, Artefact::Summary), &digest)
                .await?,
        ),
    };
    *last = Some((digest, summary.clone()));
    Ok(summary)
}

/// A link to a plan as the engine writes it, less what is sensitive. The JSON shows the whole state too, so it takes `read_sensitive`.
#[utoipa::path(get, path = "/runs/{run}/stages/{stage}/steps/{step}/exports/{export}", responses((status = 200, body = Link), (status = "default", body = ErrorBody)))]
pub async fn get_export(
    State(control): App,
    caller: Caller,
    Path((run, stage, step, export)): Path<(RunId, StageId, StepId, Export)>,
) -> ApiResult<Link> {
    let key = StepKey { run, stage, step };
    let right = if export == Export::Json {
        Right::ReadSensitive
    } else {
        Right::View
    };
    let (stage, spec) = find(&caller, &key, right).await?;
    if stage
        .step(&key.step)
        .and_then(|step| step.exported(export))
        .is_none()
        || shows_only_counts(&spec, &key)
    {
        let hint = "`plangate show` has the plan's changes";
        return Err(Failure::new(
            Code::NotFound,
            format!("step {key} exported no {export}"),
            hint,
        )
        .into());
    }
    if export == Export::Json {
        caller.audit("read_plan", &key, "").await?;
    }
    Ok(Json(
        control
            .objects
            .link_to_get(&layout::artefact(&key, export.artefact()), None)
            .await?,
    ))
}
