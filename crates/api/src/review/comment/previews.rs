//! One pipeline's preview of a commit, by provisioner.

use std::collections::BTreeSet;

use plangate_base::{Code, Failure, PipelineName, ProvisionerId};
use plangate_plan::{checks::Level, summary::Effect};
use plangate_run::records::status::{Status, StepStatus};
use plangate_spec::Kind;

use super::CommitState;
use crate::{
    plan::PlanView,
    review::{Entry, headline, writer::warning_of},
    run::{RunView, StepView},
};

pub struct PreviewView {
    pub pipeline: PipelineName,
    /// Why its last run could not start.
    pub failure: Option<Failure>,
    /// Oldest first, each with only the steps that no later one has.
    pub runs: Vec<RunView>,
}

pub(super) struct Row<'a> {
    provisioner: &'a ProvisionerId,
    downstream_of: Option<&'a ProvisionerId>,
    result: RowResult<'a>,
}

enum RowResult<'a> {
    Failed(Code, Option<&'a PlanView>),
    Planning,
    /// Its run ended before it was planned.
    NotPlanned,
    CannotBeTold,
    /// It is put off, or excluded.
    Skipped(&'a str),
    Planned(&'a PlanView),
}

impl Row<'_> {
    pub fn plan(&self) -> Option<&PlanView> {
        match self.result {
            RowResult::Planned(plan) | RowResult::Failed(_, Some(plan)) => Some(plan),
            _ => None,
        }
    }

    pub fn sound_plan(&self) -> Option<&PlanView> {
        match self.result {
            RowResult::Planned(plan) => Some(plan),
            _ => None,
        }
    }

    /// The lowest is shown first.
    pub fn rank(&self) -> u8 {
        match self.result {
            RowResult::Planned(plan) if !warning_of(plan).is_empty() => 0,
            RowResult::Failed(..) | RowResult::NotPlanned => 1,
            RowResult::CannotBeTold | RowResult::Skipped(_) => 2,
            RowResult::Planned(plan) if plan.has_changes => 3,
            RowResult::Planning => 4,
            RowResult::Planned(_) => 5,
        }
    }

    pub fn destruction(&self) -> Vec<String> {
        let summary = self.plan().and_then(|plan| plan.summary.as_ref());
        let resources = summary.into_iter().flat_map(|summary| &summary.resources);
        resources
            .filter(|resource| {
                matches!(resource.action, Effect::Delete | Effect::Replace) && !resource.continued
            })
            .map(|resource| match resource.may_be_replaced {
                true => format!("{}: {} may be replaced", self.provisioner, resource.address),
                false => format!(
                    "{}: {} {}",
                    self.provisioner, resource.action, resource.address
                ),
            })
            .collect()
    }

    /// It holds only identifiers, counts and our own words. `entry` is that of its plan.
    pub fn markdown(&self, entry: Option<&Entry<'_>>) -> String {
        let result = match self.result {
            RowResult::Failed(code, _) => format!("❌ **failed**: `{code}`"),
            RowResult::Planning => "planning".to_owned(),
            RowResult::NotPlanned => "❌ not planned".to_owned(),
            RowResult::CannotBeTold => "cannot be told".to_owned(),
            RowResult::Skipped(word) => word.to_owned(),
            RowResult::Planned(plan) => {
                format!("{}{}{}", warning_of(plan), headline(plan), remarks(plan))
            }
        };
        let downstream = self
            .downstream_of
            .map(|of| format!(", downstream of `{of}`"));
        format!(
            "| {}{} | {result} |\n",
            entry.map_or(format!("`{}`", self.provisioner), |entry| entry
                .name(["`", "`"])),
            downstream.unwrap_or_default()
        )
    }
}

fn remarks(plan: &PlanView) -> String {
    let mut remarks = String::new();
    let of_scanners = plan.summary.iter().filter(|_| plan.downstream_of.is_none());
    match of_scanners.map(|summary| summary.findings.len()).sum() {
        0 => {}
        1 => remarks += "; 1 finding",
        count => remarks += &format!("; {count} findings"),
    }
    if plan
        .findings
        .iter()
        .any(|finding| finding.level == Level::Approval)
    {
        remarks += "; needs an approval";
    }
    // The runner reports these, so they are not trusted to be what they should.
    let cost = plan.cost.as_ref().map(ToString::to_string);
    let is_plain = |text: &String| {
        text.chars()
            .all(|one| one.is_ascii_alphanumeric() || " .+-()".contains(one))
    };
    if let Some(cost) = cost.filter(is_plain) {
        remarks += &format!("; {cost}");
    }
    remarks
}

fn row<'a>(run: &'a RunView, step: &'a StepView) -> Option<Row<'a>> {
    let provisioner = step
        .provisioner
        .as_ref()
        .filter(|_| step.kind == Kind::Plan)?;
    let plan = run
        .plans
        .iter()
        .find(|plan| plan.stage == step.stage && plan.step == step.id);
    let result = match (&step.error, plan) {
        (Some(error), _) => RowResult::Failed(error.code, plan),
        (None, Some(plan)) if step.status.has_ended() => RowResult::Planned(plan),
        // Most of those that could be affected turn out not to be.
        _ if step.is_downstream => return None,
        _ if let Some(word) = step.unplanned_as() => RowResult::Skipped(word),
        _ if step.status == StepStatus::Skipped && step.note.is_some() => return None,
        _ if step.status.has_ended() => RowResult::NotPlanned,
        _ => RowResult::Planning,
    };
    Some(Row {
        provisioner,
        downstream_of: plan.and_then(|plan| plan.downstream_of.as_ref()),
        result,
    })
}

impl PreviewView {
    /// `runs` are oldest first.
    pub fn new(pipeline: PipelineName, failure: Option<Failure>, mut runs: Vec<RunView>) -> Self {
        let mut later = BTreeSet::new();
        for run in runs.iter_mut().rev() {
            run.steps
                .retain(|step| later.insert((step.stage.clone(), step.id.clone())));
            let steps = &run.steps;
            run.plans.retain(|plan| {
                steps
                    .iter()
                    .any(|step| step.stage == plan.stage && step.id == plan.step)
            });
            run.downstream_unknown.retain(|unknown| {
                let is_its = |step: &StepView| {
                    step.is_downstream && step.provisioner.as_ref() == Some(&unknown.provisioner)
                };
                unknown.downstream_of.is_none() || steps.iter().any(is_its)
            });
        }
        runs.retain(|run| !run.steps.is_empty());
        Self {
            pipeline,
            failure,
            runs,
        }
    }

    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        for run in &self.runs {
            rows.extend(run.steps.iter().filter_map(|step| row(run, step)));
            let unknown = run
                .downstream_unknown
                .iter()
                .filter(|unknown| unknown.downstream_of.is_some());
            rows.extend(unknown.map(|unknown| Row {
                provisioner: &unknown.provisioner,
                downstream_of: unknown.downstream_of.as_ref(),
                result: RowResult::CannotBeTold,
            }));
        }
        rows
    }

    fn failed_steps(&self) -> impl Iterator<Item = (String, &Failure)> {
        self.runs
            .iter()
            .flat_map(|run| &run.steps)
            .filter_map(|step| {
                let name = step.provisioner.as_ref().map(ToString::to_string);
                Some((
                    name.unwrap_or_else(|| format!("downstream of {}", step.id)),
                    step.error.as_ref()?,
                ))
            })
    }

    /// Each with the provisioner that it is of.
    pub(super) fn errors(&self) -> Vec<String> {
        let of_start = self
            .failure
            .iter()
            .map(|failure| format!("{}: {failure}; {}", self.pipeline, failure.hint));
        let of_steps = self
            .failed_steps()
            .map(|(name, failure)| format!("{name}: {failure}"));
        of_start.chain(of_steps).collect()
    }

    fn is_under_way(&self) -> bool {
        self.runs.iter().any(|run| !run.line.status.has_ended())
    }

    pub fn status(&self) -> (CommitState, String) {
        if let Some(failure) = &self.failure {
            return match failure.code {
                Code::Conflict => (
                    CommitState::Failure,
                    format!("It could not start: {failure}"),
                ),
                code => (CommitState::Failure, format!("It could not start: {code}")),
            };
        }
        if self.runs.is_empty() {
            return (
                CommitState::Success,
                "Nothing that it plans has changed".to_owned(),
            );
        }
        if self.is_under_way() {
            return (CommitState::Pending, "Planning".to_owned());
        }
        if let Some((name, failure)) = self.failed_steps().next() {
            return (
                CommitState::Failure,
                format!("The preview of {name} failed: {}", failure.code),
            );
        }
        let rows = self.rows();
        if let Some(row) = rows
            .iter()
            .find(|row| matches!(row.result, RowResult::NotPlanned))
        {
            return (
                CommitState::Failure,
                format!("The preview stopped before {}", row.provisioner),
            );
        }
        // Its last run may have been stopped while it looked downstream.
        if let Some(run) = self
            .runs
            .last()
            .filter(|run| run.line.status != Status::Succeeded)
        {
            return (
                CommitState::Failure,
                format!("The preview ended as {}", run.line.status),
            );
        }
        let in_words = |row: &Row<'_>| match row.result {
            RowResult::Skipped(word) => Some(format!("{}: {word}", row.provisioner)),
            _ => Some(format!("{}: {}", row.provisioner, headline(row.plan()?))),
        };
        let each: Vec<String> = rows.iter().filter_map(in_words).collect();
        (CommitState::Success, each.join("; "))
    }
}
