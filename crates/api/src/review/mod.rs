//! A plan in words, for the terminal, a pull request and a notification.

mod blocks;
pub mod comment;
mod edits;
mod groups;
mod markdown;
mod outline;
mod stages;
#[cfg(test)]
mod tests;
mod writer;

pub use self::{
    blocks::{Block, Detail, Verb, blocks, of_resource},
    edits::{Edit, Removed, edits, removals},
    groups::{Entry, entries},
    markdown::markdown,
    stages::StageRow,
};

use std::collections::BTreeSet;

use plangate_base::text::{list, shorten};
use plangate_plan::{
    checks::{Finding, MESSAGE_BYTES},
    drift::DriftClass,
    gate::Gate,
    summary::{Summary, in_words},
};
use plangate_run::records::status::StepStatus;
use plangate_spec::{Kind, ticket::Verdict};

use crate::{
    approval::ApprovalView,
    group::{GroupView, GroupedPlan},
    plan::PlanView,
    run::RunView,
    run_status::PlanOutcome,
};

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

/// The scanners' findings that the run's record had no room for.
fn further_findings(plan: &PlanView) -> Vec<String> {
    let judged: BTreeSet<&String> = plan
        .findings
        .iter()
        .map(|finding| &finding.message)
        .collect();
    let own = plan.summary.iter().filter(|_| plan.downstream_of.is_none());
    own.flat_map(|summary| &summary.findings)
        .filter(|found| !judged.contains(&shorten(&found.to_string(), MESSAGE_BYTES)))
        .map(|found| format!("{}: {found}", found.tool))
        .collect()
}

/// What a preview does downstream, in short, with what cannot be told and what the policies say of it.
pub fn downstream_lines(run: &RunView) -> Vec<String> {
    let planned = run.plans.iter().filter_map(|plan| {
        let of = plan.downstream_of.as_ref()?;
        Some(format!(
            "Downstream of {of}, in {}: {}",
            plan.provisioner,
            headline(plan)
        ))
    });
    planned.chain(downstream_notes(run)).collect()
}

fn downstream_notes(run: &RunView) -> impl Iterator<Item = String> {
    let unknown = run.downstream_unknown.iter().map(|unknown| {
        format!(
            "! The effect on {} cannot be told: {}",
            unknown.provisioner, unknown.reason
        )
    });
    // A preview has no policy steps of its pipeline's.
    let judged = run.steps.iter().filter(|step| {
        run.line.intent.options().downstream
            && step.kind == Kind::Policy
            && step.status == StepStatus::Succeeded
    });
    let warnings = judged.filter_map(|step| {
        Some(format!(
            "WARN downstream of {}: {}",
            step.id,
            step.note.as_ref()?
        ))
    });
    let unplanned = run.steps.iter().filter_map(|step| {
        let (id, why) = step.provisioner.as_ref().zip(step.why_unplanned())?;
        Some(format!("! {id} is {why}"))
    });
    unplanned.chain(unknown).chain(warnings)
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
        excludes,
        put_off,
        versions,
        replace,
        failed_checks,
        differences,
        ..
    }) = &plan.summary
    {
        of_summary.extend(
            (!targets.is_empty()).then(|| format!("! Limited to the targets {}", list(targets))),
        );
        of_summary
            .extend((!excludes.is_empty()).then(|| format!("! Leaves out {}", list(excludes))));
        of_summary.extend(
            (put_off.iter()).map(|one| format!("! PUT OFF {}: {}", one.address, one.reason)),
        );
        of_summary.extend(versions.iter().map(|change| format!("Version of {change}")));
        of_summary
            .extend((!replace.is_empty()).then(|| format!("! Told to replace {}", list(replace))));
        of_summary.extend(
            failed_checks
                .iter()
                .map(|check| format!("! FAILED {}: {}", check.address, check.message)),
        );
        of_summary.extend(differences.iter().map(|one| {
            let sign = if one.class == DriftClass::Drifted {
                "! "
            } else {
                ""
            };
            format!("{sign}{}", one.in_words())
        }));
    }
    let downstream = plan.downstream_of.iter().map(|of| {
        let whose = if plan.counts_only {
            "; it is another team's, so only counts are shown"
        } else {
            ""
        };
        format!("Downstream of {of}: its live revision, with the outputs that are planned{whose}")
    });
    let unknown = (!plan.unknown_inputs.is_empty()).then(|| {
        format!(
            "! These inputs are not known yet, so this plan can never be applied: {}",
            list(&plan.unknown_inputs)
        )
    });
    downstream
        .chain(unknown)
        .chain(plan.findings.iter().map(finding))
        .chain(further_findings(plan))
        .chain(plan.cost.iter().map(|cost| format!("Cost: {cost}")))
        .chain(of_summary)
        .chain(plan.hazards.iter().map(|hazard| format!("! {hazard}")))
        .chain(previewed)
        .chain(undone)
        .collect()
}

/// Whether a plan was applied, once that is settled. A plan with no changes has nothing to say.
pub fn outcome(plan: &PlanView) -> Option<&'static str> {
    match plan.outcome.filter(|_| plan.has_changes)? {
        PlanOutcome::NotYetApplied | PlanOutcome::BeingApplied => None,
        PlanOutcome::Applied => Some("It was applied."),
        PlanOutcome::PartlyApplied => Some("! It was applied only in part."),
        PlanOutcome::NotApplied => Some("It was not applied."),
    }
}

/// What the run waits behind, and what is live after its rollback.
pub fn status_lines(run: &RunView) -> Vec<String> {
    let stuck = run.stuck.iter().map(ToString::to_string);
    stuck
        .chain(run.queued.iter().map(ToString::to_string))
        .chain(run.live.iter().map(ToString::to_string))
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

/// The approvals of a group's plans that stand alike, as one. Each entry has the approvals that it stands for.
pub fn approval_entries(run: &RunView) -> Vec<Vec<&ApprovalView>> {
    let mut entries: Vec<(_, Vec<&ApprovalView>)> = Vec::new();
    for approval in &run.approvals {
        let has_its_plan = |group: &GroupView| {
            let is_its = |plan: &GroupedPlan| Some(plan.digest) == approval.digest;
            group.plans.iter().any(is_its)
        };
        let group = run.groups.iter().position(has_its_plan);
        let key = group.map(|group| {
            (
                group,
                approval.waiting,
                approval.message_for_any(),
                &approval.holds,
                approval_lines(approval),
            )
        });
        match entries
            .iter_mut()
            .find(|(other, _)| key.is_some() && *other == key)
        {
            Some((_, alike)) => alike.push(approval),
            None => entries.push((key, vec![approval])),
        }
    }
    entries.into_iter().map(|(_, alike)| alike).collect()
}

/// What an approval needs, and what it has so far.
pub fn approval_lines(approval: &ApprovalView) -> Vec<String> {
    let progress = |(index, gate): (usize, &Gate)| match approval.counted.get(index) {
        Some(counted) => format!("{}: has {} of {}", needs(gate), counted.len(), gate.minimum),
        None => needs(gate),
    };
    let mut lines: Vec<String> = approval.gates.iter().enumerate().map(progress).collect();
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
