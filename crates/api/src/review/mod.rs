//! A plan in words, for the terminal, a pull request and a notification.

mod blocks;
mod markdown;
#[cfg(test)]
mod tests;

pub use self::{
    blocks::{Block, Detail, Verb, blocks, of_resource},
    markdown::{Edit, edits, markdown},
};

use plangate_base::text::list;
use plangate_plan::{
    checks::Finding,
    gate::Gate,
    summary::{Summary, in_words},
};
use plangate_spec::ticket::Verdict;

use crate::run::{ApprovalView, PlanView, RunView};

pub fn headline(plan: &PlanView) -> String {
    in_words(
        plan.changes,
        plan.output_changes,
        plan.actions,
        plan.has_changes,
    )
}

pub fn finding(finding: &Finding) -> String {
    format!(
        "{} {}: {}",
        format!("{:?}", finding.level).to_uppercase(),
        finding.source,
        finding.message
    )
}

pub fn needs(gate: &Gate) -> String {
    let groups = if gate.groups.is_empty() {
        String::new()
    } else {
        format!(" from {}", gate.groups.join(" or "))
    };
    format!(
        "needs {}{groups}{}",
        gate.minimum,
        if gate.allow_starter {
            ""
        } else {
            ", and not the starter"
        }
    )
}

/// What a reviewer should know besides the changes.
pub fn cautions(plan: &PlanView) -> Vec<String> {
    let previewed = plan.previewed.iter().map(|previewed| match previewed.same {
        Some(true) => {
            format!(
                "The same changes as were previewed in pull request {}",
                previewed.pull_request
            )
        }
        Some(false) => {
            format!(
                "! These changes DIFFER from those previewed in pull request {}",
                previewed.pull_request
            )
        }
        None => format!(
            "! These changes were not previewed in pull request {}",
            previewed.pull_request
        ),
    });
    let undone = plan
        .undoes
        .iter()
        .map(|undone| format!("Undoes revision {}, of run {}", undone.revision, undone.run));
    let mut of_summary = Vec::new();
    if let Some(Summary {
        targets,
        replace,
        failed_checks,
        ..
    }) = &plan.summary
    {
        of_summary.extend(
            (!targets.is_empty()).then(|| format!("! Limited to the targets {}", list(targets))),
        );
        of_summary
            .extend((!replace.is_empty()).then(|| format!("! Told to replace {}", list(replace))));
        of_summary.extend(
            failed_checks
                .iter()
                .map(|check| format!("! FAILED {}: {}", check.address, check.message)),
        );
    }
    plan.findings
        .iter()
        .map(finding)
        .chain(of_summary)
        .chain(plan.hazards.iter().map(|hazard| format!("! {hazard}")))
        .chain(previewed)
        .chain(undone)
        .collect()
}

/// The run's variables, as it was given them.
pub fn variable_lines(run: &RunView) -> Vec<String> {
    run.variables
        .iter()
        .map(|(name, value)| format!("variable {name}: {value}"))
        .collect()
}

/// What its first approver gave, which the others approve along with the plan.
pub fn input_lines(approval: &ApprovalView) -> impl Iterator<Item = String> {
    approval
        .inputs
        .iter()
        .map(|(name, value)| format!("input {name}: {value}"))
}

/// What an approval needs, and what it has so far.
pub fn approval_lines(approval: &ApprovalView) -> Vec<String> {
    let mut lines: Vec<String> = approval.gates.iter().map(needs).collect();
    if approval.inputs.is_empty() && !approval.asks_for.is_empty() {
        lines.push(format!("asks for --input {}", approval.asks_for.join(", ")));
    }
    lines.extend(input_lines(approval));
    for decision in &approval.decisions {
        let verdict = if decision.verdict == Verdict::Approve {
            "approved"
        } else {
            "rejected"
        };
        let comment = decision
            .comment
            .as_ref()
            .map(|comment| format!(": {comment:?}"))
            .unwrap_or_default();
        lines.push(format!(
            "{verdict} by {} at {}{comment}",
            decision.by, decision.at
        ));
    }
    lines
}
