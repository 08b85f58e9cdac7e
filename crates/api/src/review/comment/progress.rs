//! How a run that applies or undoes a pull request is getting on.

use plangate_run::records::{
    intent::Cause,
    status::{Status, StepStatus},
};
use plangate_spec::Kind;

use super::CommitState;
use crate::{
    question::Question,
    review::{approval_lines, headline, needs},
    run::RunView,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    BeforeMerge,
    AfterMerge,
    /// The pull request was applied, and then closed.
    Closed,
}

pub struct ProgressView {
    pub occasion: Occasion,
    pub run: RunView,
}

impl ProgressView {
    fn state(&self) -> (CommitState, &'static str) {
        match self.run.line.status {
            Status::Queued => (CommitState::Pending, "queued"),
            Status::AwaitingApproval => (CommitState::Pending, "waiting for approval"),
            Status::Running => (CommitState::Pending, "running"),
            Status::Succeeded if self.occasion == Occasion::Closed => {
                (CommitState::Success, "rolled back")
            }
            Status::Succeeded => (CommitState::Success, "applied"),
            Status::RolledBack => (CommitState::Failure, "failed, and rolled back"),
            Status::RollbackFailed => (CommitState::Failure, "failed, and NOT rolled back in full"),
            Status::Failed => (CommitState::Failure, "failed"),
            Status::Rejected => (CommitState::Failure, "rejected"),
            Status::Expired => (CommitState::Failure, "not approved in time"),
            Status::Cancelled => (CommitState::Failure, "cancelled"),
        }
    }

    pub(super) fn heading(&self) -> String {
        let occasion = match self.occasion {
            Occasion::BeforeMerge => "Before the merge",
            Occasion::AfterMerge => "After the merge",
            Occasion::Closed => "Closed without a merge",
        };
        let pipeline = &self.run.line.pipeline;
        format!("{occasion}, `{pipeline}`: {}", self.state().1)
    }

    pub fn status(&self) -> (CommitState, String) {
        let (state, words) = self.state();
        let waiting = self
            .run
            .approvals
            .iter()
            .filter(|approval| approval.waiting);
        let gate = waiting.flat_map(|approval| &approval.gates).next();
        let error = (self.run.line.error.as_ref()).filter(|_| state == CommitState::Failure);
        let detail = gate
            .map(needs)
            .or(error.map(|error| error.code.to_string()));
        let detail = detail
            .map(|detail| format!(": {detail}"))
            .unwrap_or_default();
        (
            state,
            format!("{}{}{detail}", words[..1].to_uppercase(), &words[1..]),
        )
    }

    /// Whom it waits for, what went wrong, and what became of each plan.
    pub(super) fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let run = &self.run;
        for question in run.questions() {
            let (what, which) = match question {
                Question::Approval(approval) => (
                    format!(
                        "{} {}",
                        approval.name(),
                        approval_lines(approval).join("; ")
                    ),
                    format!("--step {}", approval.name()),
                ),
                Question::Group { group, first, more } => (
                    format!("{} and {more} more alike wait", first.name()),
                    format!("--group {}", group.digest),
                ),
            };
            lines.push(what);
            lines.push(format!(
                "  read it with `plangate show {0}`, then `plangate approve {0} {which}`",
                run.line.id
            ));
        }
        lines.extend(run.errors().iter().map(ToString::to_string));
        let reviews = run.line.intent.cause().and_then(Cause::reviews);
        let passed_over = reviews.iter().flat_map(|reviews| &reviews.passed_over);
        lines.extend(passed_over.map(|reason| format!("A review does not count: {reason}")));
        lines.extend(outcomes(run));
        lines
    }
}

fn outcomes(run: &RunView) -> impl Iterator<Item = String> {
    run.plans.iter().map(|plan| {
        let in_stage = run.steps.iter().filter(|step| step.stage == plan.stage);
        let mut later = in_stage.skip_while(|step| step.id != plan.step);
        let apply = later.find(|step| {
            matches!(step.kind, Kind::Apply | Kind::Destroy)
                && step.provisioner.as_ref() == Some(&plan.provisioner)
        });
        let outcome = match apply.map(|step| step.status) {
            Some(StepStatus::Succeeded) => "applied",
            Some(StepStatus::Running) => "being applied",
            Some(StepStatus::Failed | StepStatus::Cancelled) => "its apply did not finish",
            _ => "not applied",
        };
        let is_other = plan.has_changes
            && plan
                .previewed
                .as_ref()
                .is_some_and(|previewed| previewed.same != Some(true));
        let remark = if is_other {
            " (NOT what was previewed)"
        } else {
            ""
        };
        let undoing = if plan.undoes.is_empty() {
            ""
        } else {
            "rollback, "
        };
        format!(
            "{}: {undoing}{}{remark}: {outcome}",
            plan.provisioner,
            headline(plan)
        )
    })
}
