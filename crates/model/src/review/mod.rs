//! A plan in words, for the terminal, a pull request and a notification.

mod blocks;
mod markdown;

pub use self::{
    blocks::{Block, Detail, Verb, blocks, of_resource},
    markdown::markdown,
};
use crate::{
    api::{ApprovalView, PlanView, RunView},
    checks::Finding,
    gate::Gate,
    job::PlanFacts,
    stage::Verdict,
    summary::{Changes, Summary},
    text::list,
};

pub fn counts(facts: &PlanFacts) -> String {
    in_words(facts.changes, facts.output_changes, facts.actions, facts.has_changes)
}

fn in_words(changes: Changes, outputs: u32, actions: u32, has_changes: bool) -> String {
    let Changes { create, update, replace, delete, import, r#move, forget } = changes;
    let all = [
        (delete, "delete"),
        (replace, "replace"),
        (forget, "forget"),
        (update, "update"),
        (create, "create"),
        (import, "import"),
        (r#move, "move"),
    ];
    let mut parts: Vec<String> = all
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verb)| format!("{count} to {verb}"))
        .collect();
    let plural = |count: u32| if count == 1 { "" } else { "s" };
    parts.extend((actions > 0).then(|| format!("{actions} action{} to invoke", plural(actions))));
    parts.extend((outputs > 0).then(|| format!("{outputs} output change{}", plural(outputs))));
    match (parts.is_empty(), has_changes) {
        (false, _) => parts.join(", "),
        (true, true) => "changes to the state only".to_owned(),
        (true, false) => "no changes".to_owned(),
    }
}

pub fn headline(plan: &PlanView) -> String {
    in_words(plan.changes, plan.output_changes, plan.actions, plan.has_changes)
}

pub fn finding(finding: &Finding) -> String {
    format!("{} {}: {}", format!("{:?}", finding.level).to_uppercase(), finding.source, finding.message)
}

pub fn needs(gate: &Gate) -> String {
    let groups =
        if gate.groups.is_empty() { String::new() } else { format!(" from {}", gate.groups.join(" or ")) };
    format!("needs {}{groups}{}", gate.minimum, if gate.allow_starter { "" } else { ", and not the starter" })
}

/// What a reviewer should know besides the changes.
pub fn cautions(plan: &PlanView) -> Vec<String> {
    let previewed = plan.previewed.iter().map(|previewed| match previewed.same {
        Some(true) => {
            format!("The same changes as were previewed in pull request {}", previewed.pull_request)
        }
        Some(false) => {
            format!("! These changes DIFFER from those previewed in pull request {}", previewed.pull_request)
        }
        None => format!("! These changes were not previewed in pull request {}", previewed.pull_request),
    });
    let undone = plan
        .undoes
        .iter()
        .map(|undone| format!("Undoes revision {}, of run {}", undone.revision, undone.run));
    let mut of_summary = Vec::new();
    if let Some(Summary { targets, replace, failed_checks, .. }) = &plan.summary {
        of_summary
            .extend((!targets.is_empty()).then(|| format!("! Limited to the targets {}", list(targets))));
        of_summary.extend((!replace.is_empty()).then(|| format!("! Told to replace {}", list(replace))));
        of_summary.extend(
            failed_checks.iter().map(|check| format!("! FAILED {}: {}", check.address, check.message)),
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
    run.variables.iter().map(|(name, value)| format!("variable {name}: {value}")).collect()
}

/// What its first approver gave, which the others approve along with the plan.
pub fn input_lines(approval: &ApprovalView) -> impl Iterator<Item = String> {
    approval.inputs.iter().map(|(name, value)| format!("input {name}: {value}"))
}

/// What an approval needs, and what it has so far.
pub fn approval_lines(approval: &ApprovalView) -> Vec<String> {
    let mut lines: Vec<String> = approval.gates.iter().map(needs).collect();
    if approval.inputs.is_empty() && !approval.asks_for.is_empty() {
        lines.push(format!("asks for --input {}", approval.asks_for.join(", ")));
    }
    lines.extend(input_lines(approval));
    for decision in &approval.decisions {
        let verdict = if decision.verdict == Verdict::Approve { "approved" } else { "rejected" };
        let comment = decision.comment.as_ref().map(|comment| format!(": {comment:?}")).unwrap_or_default();
        lines.push(format!("{verdict} by {} at {}{comment}", decision.by, decision.at));
    }
    lines
}
