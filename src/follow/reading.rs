//! Reads the logs and the plans of a run, page by page.

use anyhow::Result;
use plangate_api::{LogView, PlanView, RunView, StepView, SummaryPage, review};
use plangate_base::{RunId, StageId, StepId};
use plangate_plan::summary::Summary;

use crate::{client::Client, render, terminal::progress};

pub fn step_path(run: &RunId, stage: &StageId, step: &StepId) -> String {
    format!("/runs/{run}/stages/{stage}/steps/{step}")
}

/// Reads a step's log from `cursor` to its present end, and moves `cursor` there.
pub async fn read_log(
    client: &Client,
    run: &RunId,
    step: &StepView,
    cursor: &mut Option<String>,
) -> Result<String> {
    let mut text = String::new();
    loop {
        let page: LogView = client
            .get(
                &format!("{}/log", step_path(run, &step.stage, &step.id)),
                &[("cursor", cursor.clone())],
            )
            .await?;
        text.push_str(&page.text);
        *cursor = page.cursor;
        if !page.more {
            return Ok(text);
        }
    }
}

pub async fn read_summary(client: &Client, run: &RunId, plan: &PlanView) -> Result<Summary> {
    let (mut summary, mut cursor) = (Summary::default(), None);
    loop {
        let page: SummaryPage = client
            .get(
                &format!("{}/plan", step_path(run, &plan.stage, &plan.step)),
                &[("cursor", cursor)],
            )
            .await?;
        summary.append(page.summary);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(summary);
        }
    }
}

/// Prints the plans that are `wanted`: those that stand alone, and then each group once.
pub async fn show_plans(
    client: &Client,
    run: &RunView,
    wanted: impl Fn(&PlanView) -> bool,
) -> Result<()> {
    let plans = run.plans.iter().filter(|plan| wanted(plan));
    for mut entry in review::entries(plans, &run.groups) {
        let whole = PlanView {
            summary: Some(read_summary(client, &run.line.id, entry.plan).await?),
            ..entry.plan.clone()
        };
        entry.plan = &whole;
        progress(format!("\n{}\n ", render::plan(&entry, true)));
    }
    Ok(())
}
