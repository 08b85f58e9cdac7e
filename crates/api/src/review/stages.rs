//! How each stage of a run stands, in a few words. Unless its pipeline spells out stages, a stage is a provisioner.

use std::collections::BTreeSet;

use plangate_base::StageId;
use plangate_run::records::status::StepStatus;
use plangate_spec::Kind;

use super::headline;
use crate::{
    kinds::RunKind,
    plan::PlanView,
    run::{RunView, StepView},
    run_status::PlanOutcome,
    stage_result::StageResult,
};

pub struct StageRow<'a> {
    pub stage: &'a StageId,
    /// In a rollout, such as `2, batch 1`.
    pub place: String,
    /// It tests or undoes what other stages of its rollout have applied.
    pub is_of_others: bool,
    /// What its first plan would change. Empty until it has one.
    pub changes: String,
    /// `None` before it begins, and between two steps.
    pub result: Option<StageResult>,
}

impl RunView {
    /// Whether it is easier to follow by provisioner than by step.
    pub fn is_of_many(&self) -> bool {
        let own = (self.steps.iter())
            .filter(|step| matches!(step.kind, Kind::Plan | Kind::Rollback) && !step.is_downstream);
        let stages: BTreeSet<_> = own.clone().map(|step| &step.stage).collect();
        let provisioners: BTreeSet<_> = own.map(|step| &step.provisioner).collect();
        stages.len() > 1 && provisioners.len() > 1
    }

    /// The plans downstream of a preview are left out.
    pub fn stage_rows(&self) -> Vec<StageRow<'_>> {
        let stages = self.steps.chunk_by(|one, other| one.stage == other.stage);
        let own = stages.filter(|steps| !steps[0].is_downstream);
        own.map(|steps| self.stage_row(steps)).collect()
    }

    fn stage_row<'a>(&'a self, steps: &'a [StepView]) -> StageRow<'a> {
        let stage = &steps[0].stage;
        let plans: Vec<&PlanView> = self
            .plans
            .iter()
            .filter(|plan| plan.stage == *stage)
            .collect();
        let mut members = self.rollout.iter().flat_map(|phase| &phase.provisioners);
        let member = members.find(|member| member.stage == *stage);
        let has_ended = self.line.status.has_ended();
        let has_begun = steps.iter().any(|step| step.started_at.is_some());
        let result = match steps.iter().find(|step| step.status.is_active()) {
            // With no changes, an apply only records that.
            Some(step)
                if step.kind == Kind::Apply && !plans.iter().any(|plan| plan.has_changes) =>
            {
                None
            }
            Some(step) => activity(step, steps),
            None if has_ended && !has_begun => Some(StageResult::NotRun),
            None if has_ended || steps.iter().all(|step| step.status.has_ended()) => {
                Some(match ending(steps, &plans) {
                    StageResult::NoChanges if self.line.kind == RunKind::Adopt => {
                        StageResult::Adopted
                    }
                    StageResult::Applied if member.is_some_and(|member| member.is_undone) => {
                        StageResult::Undone
                    }
                    StageResult::Applied | StageResult::NoChanges
                        if is_undoing(steps) && steps[0].kind == Kind::Rollback =>
                    {
                        StageResult::RolledBack
                    }
                    StageResult::Planned if member.is_some() => StageResult::Stopped,
                    other => other,
                })
            }
            None => member
                .filter(|member| member.awaits_batch)
                .map(|_| StageResult::AwaitingBatch),
        };
        StageRow {
            stage,
            place: self
                .rollout
                .iter()
                .find_map(|phase| phase.place_of(stage))
                .unwrap_or_default(),
            is_of_others: member.is_none(),
            changes: (plans.first().map(|plan| headline(plan)))
                .or(steps[0].unplanned_as().map(str::to_owned))
                .unwrap_or_default(),
            result,
        }
    }
}

fn is_undoing(steps: &[StepView]) -> bool {
    (steps.iter()).any(|step| step.kind == Kind::Rollback && step.started_at.is_some())
}

fn activity(step: &StepView, steps: &[StepView]) -> Option<StageResult> {
    Some(match step.kind {
        _ if step.status == StepStatus::AwaitingApproval => StageResult::AwaitingApproval,
        Kind::Approval => return None,
        _ if is_undoing(steps) => StageResult::RollingBack,
        Kind::Plan | Kind::Rollback => StageResult::Planning,
        Kind::Apply => StageResult::Applying,
        Kind::Destroy => StageResult::Destroying,
        Kind::Watch => StageResult::Watching,
        Kind::Script | Kind::Deploy | Kind::Policy | Kind::Infrastructure => StageResult::Running,
    })
}

fn ending(steps: &[StepView], plans: &[&PlanView]) -> StageResult {
    let has = |status: StepStatus| steps.iter().any(|step| step.status == status);
    let is_rollback = |plan: &&&PlanView| {
        (steps.iter()).any(|step| step.id == plan.step && step.kind == Kind::Rollback)
    };
    let is_applied = |plan: &&PlanView| plan.outcome == Some(PlanOutcome::Applied);
    let is_undone = plans.iter().filter(is_rollback).any(is_applied);
    let changing: Vec<&PlanView> = plans
        .iter()
        .copied()
        .filter(|plan| plan.has_changes)
        .collect();
    if has(StepStatus::Failed) && is_undone {
        StageResult::FailedAndRolledBack
    } else if has(StepStatus::Failed) {
        StageResult::Failed
    } else if has(StepStatus::Rejected) {
        StageResult::Rejected
    } else if has(StepStatus::Expired) {
        StageResult::Expired
    } else if has(StepStatus::Cancelled) {
        StageResult::Cancelled
    } else if steps.iter().all(|step| step.started_at.is_none()) {
        StageResult::NotRun
    } else if plans.is_empty() {
        StageResult::Succeeded
    } else if changing.is_empty() {
        StageResult::NoChanges
    } else if changing.iter().any(is_applied) {
        StageResult::Applied
    } else {
        StageResult::Planned
    }
}
