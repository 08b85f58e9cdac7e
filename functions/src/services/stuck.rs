//! Reads a run's execution history, to say which of its tasks keep failing.

use anyhow::Result;
use aws_sdk_sfn::types::{HistoryEvent, HistoryEventType};
use plangate_base::Time;
use plangate_run::{
    run::Run,
    stage::Stage,
    stuck::{self, Call, Stuck, TaskEvent, TaskEventKind},
};
use plangate_runner::now;
use plangate_store::ServiceResult;
use serde_json::Value;

use super::control::Control;

/// The most that one call gives.
const LATEST_EVENTS: i32 = 1000;

impl Control {
    /// Empty also if the history cannot be read: that must not keep anyone from seeing the run.
    pub async fn stuck(&self, run: &Run, stages: &[Stage]) -> Vec<Stuck> {
        if !stuck::may_be_stuck(run, stages, now()) {
            return Vec::new();
        }
        match self.latest_task_events(run).await {
            Ok(events) => stuck::find(&events, now()),
            Err(error) => {
                tracing::warn!("reading the history of run {}: {error:#}", run.id);
                Vec::new()
            }
        }
    }

    /// The same for all its stages.
    pub async fn stuck_anywhere(&self, run: &Run) -> Result<Vec<Stuck>> {
        if run.ended_at.is_some() {
            return Ok(Vec::new());
        }
        let spec = self.spec(&run.id).await?;
        let stages = self.stages.all(&run.id, &spec).await?;
        Ok(self.stuck(run, &stages).await)
    }

    /// The oldest first.
    async fn latest_task_events(&self, run: &Run) -> Result<Vec<TaskEvent>> {
        let history = (self.machines.get_execution_history())
            .execution_arn(self.execution_arn(run))
            .reverse_order(true)
            .max_results(LATEST_EVENTS)
            .send()
            .await
            .blame("Step Functions")?;
        Ok(history.events.iter().rev().filter_map(task_event).collect())
    }
}

fn task_event(event: &HistoryEvent) -> Option<TaskEvent> {
    let failed = |error: &Option<String>| TaskEventKind::Failed(error.clone().unwrap_or_default());
    let kind = match event.r#type {
        HistoryEventType::TaskScheduled => TaskEventKind::Scheduled(call(
            &event.task_scheduled_event_details.as_ref()?.parameters,
        )?),
        HistoryEventType::TaskStarted => TaskEventKind::Started,
        HistoryEventType::TaskSubmitted => TaskEventKind::Submitted,
        HistoryEventType::TaskSucceeded => TaskEventKind::Succeeded,
        HistoryEventType::TaskFailed => failed(&event.task_failed_event_details.as_ref()?.error),
        HistoryEventType::TaskStartFailed => {
            failed(&event.task_start_failed_event_details.as_ref()?.error)
        }
        HistoryEventType::TaskSubmitFailed => {
            failed(&event.task_submit_failed_event_details.as_ref()?.error)
        }
        _ => return None,
    };
    Some(TaskEvent {
        id: event.id,
        previous: event.previous_event_id,
        at: Time(jiff::Timestamp::from_second(event.timestamp.secs()).ok()?),
        kind,
    })
}

/// From the `Arguments` of a task state of the run machine.
fn call(parameters: &str) -> Option<Call> {
    let parameters: Value = serde_json::from_str(parameters).ok()?;
    let (_, function) = parameters["FunctionName"].as_str()?.rsplit_once('-')?;
    let stage = parameters["Payload"]["stage"]["stage"].as_str();
    Some(Call {
        function: function.to_owned(),
        stage: stage.and_then(|stage| stage.parse().ok()),
    })
}
