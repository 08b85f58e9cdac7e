//! Prints what has happened in a run since it was last read: step by step, or for many provisioners a line for each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_api::{PlanView, Question, RunView, StageResult, StepView};
use plangate_base::{Digest, StageId, StepId, visible::visible};
use plangate_run::records::{
    job::Shortage,
    status::{Status, StepStatus},
};
use plangate_spec::Kind;

use super::reading::{read_log, show_plans};
use crate::{
    client::Client,
    render,
    terminal::{explain, log_text, progress},
};

/// Of the log of a step that has failed, in a run of many provisioners.
const LAST_LINES: usize = 30;

/// How much to print.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Progress,
    /// The plans too, and the logs unless the run is of many provisioners.
    Plans,
    /// Every step, log and plan.
    All,
}

type StepName = (StageId, StepId);

pub struct News<'a> {
    client: &'a Client,
    detail: Detail,
    steps: BTreeMap<StepName, StepStatus>,
    stages: BTreeMap<StageId, StageResult>,
    cursors: BTreeMap<StepName, Option<String>>,
    /// The end of an engine's log, from its first error on. It is shown when the step's own error is known.
    held_back: BTreeMap<StepName, Vec<String>>,
    plans: BTreeSet<Digest>,
    /// The plan that was printed last, if nothing has been printed since.
    on_screen: Option<Digest>,
    /// What each step's job was last said to wait for.
    shortages: BTreeMap<StepName, Shortage>,
    said_queued: bool,
    said_stuck: BTreeSet<String>,
}

fn name_of(step: &StepView) -> StepName {
    (step.stage.clone(), step.id.clone())
}

impl<'a> News<'a> {
    pub fn new(client: &'a Client, detail: Detail) -> Self {
        Self {
            client,
            detail,
            steps: BTreeMap::new(),
            stages: BTreeMap::new(),
            cursors: BTreeMap::new(),
            held_back: BTreeMap::new(),
            plans: BTreeSet::new(),
            on_screen: None,
            shortages: BTreeMap::new(),
            said_queued: false,
            said_stuck: BTreeSet::new(),
        }
    }

    fn is_by_stage(&self, run: &RunView) -> bool {
        self.detail != Detail::All && run.is_of_many()
    }

    /// Returns whether there was any.
    pub async fn show(&mut self, run: &RunView) -> Result<bool> {
        let is_by_stage = self.is_by_stage(run);
        let mut has_news = false;
        for step in run
            .steps
            .iter()
            .filter(|step| step.status != StepStatus::Pending)
        {
            let before = self.steps.insert(name_of(step), step.status);
            let has_changed = before != Some(step.status);
            has_news |= has_changed;
            if !is_by_stage {
                has_news |= self.show_step(run, step, before).await?;
            } else if has_changed && step.status == StepStatus::Failed {
                self.show_failed_step(run, step).await?;
            }
            self.show_shortage(step);
            if has_changed && step.status.has_ended() {
                step.error.iter().for_each(explain);
            }
        }
        if is_by_stage {
            self.show_stages(run);
        }
        for stuck in &run.stuck {
            if self.said_stuck.insert(stuck.to_string()) {
                progress(visible(&stuck.to_string()));
            }
        }
        if run.line.status == Status::Queued && !std::mem::replace(&mut self.said_queued, true) {
            progress("Waiting for a lock; `plangate locks` shows who holds it");
        }
        Ok(has_news)
    }

    /// Prints what a question is about, unless that is the last thing on the screen.
    pub async fn show_plans_of(&mut self, run: &RunView, question: Question<'_>) -> Result<()> {
        if self.on_screen.take() != question.digest() {
            show_plans(self.client, run, |plan| question.is_about(plan)).await?;
        }
        let shown = run.plans.iter().filter(|plan| question.is_about(plan));
        self.plans.extend(shown.map(|plan| plan.digest));
        Ok(())
    }

    /// For a run of many provisioners: the plans that have not been shown, and a table of how each stands.
    pub async fn conclude(&self, run: &RunView) -> Result<()> {
        if self.is_by_stage(run) && self.detail == Detail::Plans {
            let is_news = |plan: &PlanView| {
                let has_remarks = !plan.findings.is_empty()
                    || plan.drifted.is_some()
                    || plan.has_failed_checks
                    || plan.changes.versions > 0;
                (plan.has_changes || has_remarks) && !self.plans.contains(&plan.digest)
            };
            show_plans(self.client, run, is_news).await?;
        }
        if run.is_of_many() {
            progress(format!("\n{}", render::stages(run)));
        }
        Ok(())
    }

    fn show_stages(&mut self, run: &RunView) {
        for row in run.stage_rows() {
            if let Some(result) = row.result
                && self.stages.insert(row.stage.clone(), result) != Some(result)
            {
                progress(render::stage(&row));
            }
        }
    }

    async fn show_failed_step(&mut self, run: &RunView, step: &StepView) -> Result<()> {
        if step.has_log {
            let log = log_text(&read_log(self.client, &run.line.id, step, &mut None).await?);
            let lines: Vec<&str> = log.lines().collect();
            let left_out = lines.len().saturating_sub(LAST_LINES);
            if left_out > 0 {
                let (run, stage) = (run.line.id.short(), &step.stage);
                progress(format!(
                    "  {stage} | ... `plangate logs {run} --step {stage}/{}` has {left_out} lines more",
                    step.id
                ));
            }
            self.show_log(step, &lines[left_out..].join("\n"));
        }
        progress(render::step_ended(step));
        Ok(())
    }

    /// `before` is its status when the run was last read. Returns whether its log has grown.
    async fn show_step(
        &mut self,
        run: &RunView,
        step: &StepView,
        before: Option<StepStatus>,
    ) -> Result<bool> {
        let has_changed = before != Some(step.status);
        let is_opening = step.kind == Kind::Approval && step.status == StepStatus::Running;
        let asks = step.kind == Kind::Approval && step.status.is_active();
        if has_changed && !asks {
            self.on_screen = None;
        }
        let is_detailed = self.detail != Detail::Progress;
        let reads_log = is_detailed && step.has_log && (has_changed || step.status.is_active());
        if before.is_none() && reads_log || has_changed && step.status.is_active() && !is_opening {
            progress(render::step_began(step));
        }
        let mut text = String::new();
        if reads_log {
            let cursor = self.cursors.entry(name_of(step)).or_default();
            text = read_log(self.client, &run.line.id, step, cursor).await?;
            self.on_screen.take_if(|_| !text.is_empty());
            self.show_log(step, &log_text(&text));
        }
        if has_changed && step.status.has_ended() {
            progress(render::step_ended(step));
        }
        let is_its = |plan: &PlanView| plan.stage == step.stage && plan.step == step.id;
        if let Some(plan) = run.plans.iter().find(|plan| is_its(plan))
            && is_detailed
            && step.status.has_ended()
            && self.plans.insert(plan.digest)
        {
            show_plans(self.client, run, is_its).await?;
            self.on_screen = Some(plan.digest);
        }
        Ok(!text.is_empty())
    }

    fn show_shortage(&mut self, step: &StepView) {
        if let Some(shortage) = step.waits_for
            && self.shortages.insert(name_of(step), shortage) != Some(shortage)
        {
            progress(format!(
                "{}/{} waits for {}",
                step.stage,
                step.id,
                shortage.awaited()
            ));
            progress(format!("hint: {}", shortage.hint()));
        }
    }

    /// Leaves out the lines that the step's error is about to repeat.
    fn show_log(&mut self, step: &StepView, text: &str) {
        let show = |line: &str| progress(format!("  {} | {line}", step.stage));
        let held_back = self.held_back.entry(name_of(step)).or_default();
        for line in text.lines() {
            if step.kind != Kind::Script && (line.starts_with("Error: ") || !held_back.is_empty()) {
                held_back.push(line.to_owned());
            } else {
                show(line);
            }
        }
        if step.status.has_ended() {
            let error = visible(step.error.as_ref().map_or("", |error| &error.message));
            let repeated: BTreeSet<&str> = error.lines().collect();
            held_back
                .drain(..)
                .filter(|line| !repeated.contains(line.as_str()))
                .for_each(|line| show(&line));
        }
    }
}
