//! How a run that applies or undoes a pull request is getting on.

use plangate_run::records::{
    intent::Cause,
    status::{Status, StepStatus},
};
use plangate_spec::Kind;

use super::CommitState;
use crate::{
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
    /// The parts of its run that have begun.
    pub runs: Vec<RunView>,
}

impl ProgressView {
    /// The part that it has come to.
    pub(super) fn decisive(&self) -> Option<&RunView> {
        self.runs.last()
    }

    fn state(&self) -> (CommitState, &'static str) {
        let Some(run) = self.decisive() else {
            return (CommitState::Pending, "queued");
        };
        match run.line.status {
            Status::Queued => (CommitState::Pending, "queued"),
            Status::AwaitingApproval => (CommitState::Pending, "waiting for approval"),
            Status::Running => (CommitState::Pending, "running"),
            Status::Succeeded if run.continued_by.is_some() => (CommitState::Pending, "running"),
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
        let pipeline = self
            .decisive()
            .map(|run| run.line.pipeline.as_str())
            .unwrap_or_default();
        format!("{occasion}, `{pipeline}`: {}", self.state().1)
    }

    pub fn status(&self) -> (CommitState, String) {
        let (state, words) = self.state();
        let detail = self.decisive().and_then(|run| {
            let waiting = run.approvals.iter().filter(|approval| approval.waiting);
            let mut gates = waiting.flat_map(|approval| &approval.gates);
            let error = run
                .line
                .error
                .as_ref()
                .filter(|_| state == CommitState::Failure);
            gates
                .next()
                .map(needs)
                .or(error.map(|error| error.code.to_string()))
        });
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
        for run in self.runs.iter().rev() {
            for approval in run.approvals.iter().filter(|approval| approval.waiting) {
                let (stage, step) = (&approval.stage, &approval.step);
                lines.push(format!(
                    "{stage}/{step} {}",
                    approval_lines(approval).join("; ")
                ));
                lines.push(format!("  read it with `plangate show {0}`, then `plangate approve {0} --step {stage}/{step}`", run.line.id));
            }
            lines.extend(run.errors().iter().map(ToString::to_string));
        }
        let reviews = self
            .decisive()
            .and_then(|run| run.line.intent.cause())
            .and_then(Cause::reviews);
        let passed_over = reviews.iter().flat_map(|reviews| &reviews.passed_over);
        lines.extend(passed_over.map(|reason| format!("A review does not count: {reason}")));
        lines.extend(self.runs.iter().flat_map(outcomes));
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
