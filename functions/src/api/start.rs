//! Starting runs.

use anyhow::Result;
use axum::{Json, extract::State, http::HeaderMap};
use plangate_model::{
    Code, Digest, Failure, RunId, Span, StageKey,
    api::{ErrorBody, RunView, StartRun},
    layout, resolve,
    run::Run,
    spec::RunSpec,
};
use plangate_store::{
    Attempts, Stored,
    schema::{Key, Receipt},
};

use super::{App, caller::Caller, error::Answer, pipelines, runs::view};
use crate::{control::Control, now};

const RECEIPT_LIFE: Span = Span::days(30);

/// Starts a run of a registered pipeline.
#[utoipa::path(post, path = "/runs",
    params(("Idempotency-Key" = Option<String>, Header, description = "For 30 days, the same caller and key give the same run.")),
    responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn start_run(
    State(control): App,
    caller: Caller,
    headers: HeaderMap,
    Json(request): Json<StartRun>,
) -> Answer<RunView> {
    Ok(Json(start(control, &caller, &headers, &request).await?))
}

async fn start(
    control: &Control,
    caller: &Caller,
    headers: &HeaderMap,
    request: &StartRun,
) -> Result<RunView> {
    let id: RunId = ulid::Ulid::from_parts(now().0.as_millisecond().unsigned_abs(), rand::random())
        .to_string()
        .to_lowercase()
        .parse()?;
    let receipt = receipt(caller, headers, &serde_json::to_vec(request)?, &id);
    let (mut attempts, mut resolved) = (Attempts::default(), None);
    let run = loop {
        if let Some(run) = started_before(control, receipt.as_ref()).await? {
            break run;
        }
        let spec = match &resolved {
            Some(spec) => spec,
            None => resolved.insert(store_spec(control, &id, request).await?),
        };
        let run = control.records.get_or(Run::new(id.clone(), spec, caller.arn.clone(), now())).await?;
        let receipt = receipt.clone().map(|receipt| Stored::new(receipt).write()).transpose()?.flatten();
        if control.records.commit(vec![run.write()?, receipt], &mut attempts).await? {
            break run.into_inner();
        }
    };
    // The run exists, and the sweeper will start it if this cannot. An error now would invite a second one.
    if let Err(error) = set_off(control, &run).await {
        tracing::warn!("leaving run {} for the sweeper to start: {error:#}", run.id);
    }
    view(control, &run.id).await
}

async fn store_spec(control: &Control, id: &RunId, request: &StartRun) -> Result<RunSpec> {
    let entry = pipelines::registration(control, &request.pipeline).await?;
    let spec = resolve::resolve(&pipelines::definition(control, &entry).await?, id, &request.variables)?;
    pipelines::claim(control, &entry, &spec.provisioners).await?;
    control.objects.put_document(&layout::spec(id), &spec).await?;
    Ok(spec)
}

/// The first stages join their queues here, so that runs are served in the order in which they were started.
async fn set_off(control: &Control, run: &Run) -> Result<()> {
    if run.ended_at.is_some() {
        return Ok(());
    }
    for line in run.stages.iter().take_while(|line| line.wave == 0).take(20) {
        let key = StageKey { run: run.id.clone(), stage: line.id.clone() };
        control.update(&key, |stage, context| stage.enqueue(context.now)).await?;
    }
    control.start_execution(run).await
}

fn receipt(caller: &Caller, headers: &HeaderMap, request: &[u8], run: &RunId) -> Option<Receipt> {
    let key = Digest::of(
        [
            plangate_model::identity::principal(&caller.arn).as_bytes(),
            b"\n",
            headers.get("idempotency-key")?.as_bytes(),
        ]
        .concat(),
    );
    Some(Receipt { key, request: Digest::of(request), run: run.clone(), expires: now() + RECEIPT_LIFE })
}

async fn started_before(control: &Control, receipt: Option<&Receipt>) -> Result<Option<Run>> {
    let Some(receipt) = receipt else { return Ok(None) };
    let Some(earlier) = control.records.get::<Receipt>(Key::receipt(&receipt.key)).await? else {
        return Ok(None);
    };
    if earlier.request != receipt.request {
        let message = format!("this idempotency key started run {} with another request", earlier.run);
        return Err(Failure::new(Code::Conflict, message, "use a new key for a new run").into());
    }
    Ok(Some(control.run(&earlier.run).await?.into_inner()))
}
