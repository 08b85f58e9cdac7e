//! Starting runs. Every command that changes anything is one.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, RunId, Span, StageKey, Time};
use plangate_run::{
    machine::event::StageEvent,
    records::{
        intent::Intent,
        run::{Run, Turn},
    },
};
use plangate_spec::layout;
use plangate_store::schema::{Key, Receipt};
use serde_json::Value;
use tokio::time::Instant;

use super::specs;
use crate::{access::caller::Caller, control::Control};

const RECEIPT_LIFE: Span = Span::days(30);

/// A caller who is starting a run.
pub struct Starter {
    pub caller: Caller,
    /// Of the caller and their `Idempotency-Key`.
    pub key: Option<Digest>,
    /// Whether a destroy is to wait for an approval even if it has no gate.
    pub confirms_destroy: bool,
}

impl Starter {
    /// For a run that a message starts. The same `key` gives the same run.
    pub fn of_message(caller: &Caller, key: Option<&str>) -> Self {
        Self {
            caller: caller.clone(),
            key: key.map(receipt_key),
            confirms_destroy: false,
        }
    }

    pub async fn begin(
        self,
        intent: Intent,
        variables: BTreeMap<String, Value>,
        retry_of: Option<RunId>,
    ) -> Result<Run> {
        let id = new_id(self.caller.control);
        self.begin_as(id, intent, variables, retry_of).await
    }

    pub async fn begin_as(
        self,
        id: RunId,
        intent: Intent,
        variables: BTreeMap<String, Value>,
        retry_of: Option<RunId>,
    ) -> Result<Run> {
        let Self {
            caller,
            key,
            confirms_destroy,
        } = self;
        let control = caller.control;
        let request = Digest::of(serde_json::to_vec(&(&intent, &variables, &retry_of))?);
        let receipt = key.map(|key| Receipt {
            key,
            request,
            run: id.clone(),
            expires: control.now() + RECEIPT_LIFE,
        });
        let mut transaction = control.transaction();
        let mut resolved = None;
        let run = loop {
            if let Some(run) = started_before(control, receipt.as_ref()).await? {
                break run;
            }
            let spec = match &resolved {
                Some(spec) => spec,
                None => {
                    let mut spec = specs::resolve(&caller, &id, &intent, &variables).await?;
                    if confirms_destroy && intent.destroys() {
                        spec.always_ask();
                    }
                    control
                        .objects
                        .put_document(&layout::spec(&id), &spec)
                        .await?;
                    resolved.insert(spec)
                }
            };
            let run = Run {
                retry_of: retry_of.clone(),
                ..Run::new(
                    id.clone(),
                    spec,
                    intent.clone(),
                    &caller.identity,
                    control.now(),
                )
            };
            let mut run = control.records.get_or(run).await?;
            transaction.send(run.news(control.now()));
            transaction.save(&mut run)?;
            if let Some(receipt) = &receipt {
                transaction.insert(receipt.clone())?;
            }
            transaction.audit(
                &caller.identity.name,
                "start",
                &id,
                plangate_api::audit::of_start(&intent),
            )?;
            if transaction.commit().await? {
                break run.into_inner();
            }
        };
        // The run exists, and the sweeper will start it if this cannot. An error now would invite a second one.
        if let Err(error) = set_off(control, &run).await {
            tracing::warn!("leaving run {} for the sweeper to start: {error:#}", run.id);
        }
        Ok(run)
    }
}

/// Receipts are stored under this word, so a message that is tried again after an upgrade finds its run.
fn receipt_key(key: &str) -> Digest {
    Digest::of(format!("courier\n{key}"))
}

/// Starts a run for a message, once for each `key`.
pub async fn start_once(caller: &Caller, key: &str, intent: Intent) -> Result<Run> {
    Starter::of_message(caller, Some(key))
        .begin(intent, BTreeMap::new(), None)
        .await
}

/// The run that [`start_once`] has started with this `key`, if any.
pub async fn started_once(control: &Control, key: &str) -> Result<Option<RunId>> {
    let receipt = control
        .records
        .get::<Receipt>(Key::receipt(&receipt_key(key)))
        .await?;
    Ok(receipt.map(|receipt| receipt.run.clone()))
}

fn ulid_at(at: Time, random: u128) -> String {
    let millisecond = at.0.as_millisecond().max(0).unsigned_abs();
    let id = ulid::Ulid::from_parts(millisecond, random);
    id.to_string().to_lowercase()
}

pub fn new_id(control: &Control) -> RunId {
    let id = ulid_at(control.now(), (control.ports.random)());
    id.parse().expect("a ULID has 26 letters and digits")
}

/// Sorts before the id of every run from that millisecond on, and after the others.
pub fn position(at: Time) -> String {
    ulid_at(at, 0)
}

/// Starts the execution of each part that the run has begun. It is safe to repeat.
pub async fn start_executions(control: &Control, run: &Run) -> Result<()> {
    for part in run.parts_under_way() {
        control.start_execution(run, part).await?;
    }
    Ok(())
}

/// The first stages join their queues here, so that runs are served in the order in which they were started.
async fn set_off(control: &Control, run: &Run) -> Result<()> {
    if run.ended_at.is_some() {
        return Ok(());
    }
    // The API has 30 seconds, however slow DynamoDB is. The rest join when the machine reaches them.
    let deadline = Instant::now() + Duration::from_secs(10);
    for line in run
        .stages
        .iter()
        .filter(|line| line.turn == Turn::Go)
        .take(20)
    {
        if Instant::now() > deadline {
            break;
        }
        let key = StageKey {
            run: run.id.clone(),
            stage: line.id.clone(),
        };
        control.tell(&key, StageEvent::RunStarted).await?;
    }
    start_executions(control, run).await
}

async fn started_before(control: &Control, receipt: Option<&Receipt>) -> Result<Option<Run>> {
    let Some(receipt) = receipt else {
        return Ok(None);
    };
    let Some(earlier) = control
        .records
        .get::<Receipt>(Key::receipt(&receipt.key))
        .await?
    else {
        return Ok(None);
    };
    if earlier.request != receipt.request {
        let message = format!(
            "this idempotency key started run {} with another request",
            earlier.run
        );
        return Err(Failure::new(Code::Conflict, message, "use a new key for a new run").into());
    }
    Ok(Some(control.run(&earlier.run).await?.into_inner()))
}
