//! A plan in words, for the terminal, a pull request and a notification.

mod markdown;

pub use self::markdown::markdown;
use crate::{
    api::PlanView,
    checks::Finding,
    gate::Gate,
    summary::{Changes, Effect, ResourceSummary, Summary},
};

/// One line of a plan. It has an effect if it heads a resource or an output.
pub struct Line {
    pub effect: Option<Effect>,
    pub text: String,
}

pub fn counts(changes: Changes, outputs: u32, has_changes: bool) -> String {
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
    parts.extend(
        (outputs > 0).then(|| format!("{outputs} output change{}", if outputs == 1 { "" } else { "s" })),
    );
    match (parts.is_empty(), has_changes) {
        (false, _) => parts.join(", "),
        (true, true) => "changes to the state only".to_owned(),
        (true, false) => "no changes".to_owned(),
    }
}

pub fn headline(plan: &PlanView) -> String {
    counts(plan.changes, plan.output_changes, plan.has_changes)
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
    plan.findings
        .iter()
        .map(finding)
        .chain(plan.hazards.iter().map(|hazard| format!("! {hazard}")))
        .chain(previewed)
        .chain(undone)
        .collect()
}

fn difference(before: &Option<String>, after: &Option<String>) -> String {
    match (before, after) {
        (None, Some(after)) => after.clone(),
        _ => format!("{} -> {}", before.as_deref().unwrap_or("null"), after.as_deref().unwrap_or("null")),
    }
}

fn remarks(resource: &ResourceSummary) -> String {
    let reason = resource
        .reason
        .as_ref()
        .map(|reason| reason.rsplit("_because_").next().unwrap_or(reason).replace('_', " "));
    let remarks = [
        if resource.forced_by.is_empty() {
            reason
        } else {
            Some(format!("forced by {}", resource.forced_by.join(", ")))
        },
        resource.moved_from.as_ref().map(|from| format!("moved from {from}")),
        (resource.imported && resource.action != Effect::Import).then(|| "imported".to_owned()),
        resource.deposed.as_ref().map(|key| format!("deposed object {key}")),
    ];
    let remarks: Vec<String> = remarks.into_iter().flatten().collect();
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) }
}

pub fn resource_lines(resource: &ResourceSummary) -> impl Iterator<Item = Line> {
    // What is unknown until a new resource exists tells a reviewer nothing.
    let telling =
        resource.attributes.iter().filter(|attribute| attribute.before.is_some() || !attribute.is_unknown());
    let attributes = telling.map(|attribute| {
        let forces = if attribute.forces_replacement { "  # forces replacement" } else { "" };
        format!("{}: {}{forces}", attribute.path, difference(&attribute.before, &attribute.after))
    });
    let more = (resource.omitted_attributes > 0)
        .then(|| format!("and {} more attributes", resource.omitted_attributes));
    let head =
        Line { effect: Some(resource.action), text: format!("{}{}", resource.address, remarks(resource)) };
    [head].into_iter().chain(attributes.chain(more).map(|text| Line { effect: None, text }))
}

/// Destruction first, and outputs last.
pub fn lines(summary: &Summary) -> impl Iterator<Item = Line> {
    let outputs = summary.outputs.iter().map(|output| Line {
        effect: Some(output.action),
        text: format!("output {}: {}", output.name, difference(&output.before, &output.after)),
    });
    summary.resources.iter().flat_map(resource_lines).chain(outputs)
}
