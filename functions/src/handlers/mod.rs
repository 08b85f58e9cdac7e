//! One handler for each Lambda function. Each reads as: load, decide, store.

pub mod api;
mod apply;
mod approval;
mod backfill;
mod broker;
mod decide;
mod deploy;
mod dispatcher;
mod finish;
mod hook;
mod lock;
mod next;
mod plan;
mod policy;
mod publish;
mod rollback;
pub mod runner;
mod script;
mod selftest;
mod state;
mod tick;
mod watch;

use anyhow::{Result, bail};
use axum::Router;
use serde_json::{Value, from_value, to_value};

use crate::control::Control;

/// For a function that API Gateway calls.
pub fn router(control: &'static Control) -> Option<Router> {
    match control.handler.as_str() {
        "api" => Some(api::router(control)),
        "hook" => Some(hook::router(control)),
        _ => None,
    }
}

/// For any other control function: takes one event, and gives the answer.
pub async fn handle(control: &'static Control, event: Value) -> Result<Value> {
    let answer = match control.handler.as_str() {
        "apply" => apply::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "approval" => approval::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "backfill" => backfill::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "broker" => broker::handle(control, event).await.map(to_value)?,
        "decide" => decide::handle(control, event).await.map(to_value)?,
        "deploy" => deploy::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "dispatcher" => dispatcher::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "finish" => finish::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "lock" => lock::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "next" => next::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "plan" => plan::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "policy" => policy::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "publish" => publish::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "rollback" => rollback::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "script" => script::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "selftest" => selftest::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "state" => state::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        "tick" => tick::handle(control).await.map(to_value)?,
        "watch" => watch::handle(control, from_value(event)?)
            .await
            .map(to_value)?,
        other => bail!("there is no handler `{other}`"),
    };
    Ok(answer?)
}
