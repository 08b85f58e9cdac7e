//! The review of a change that the control plane makes to a state itself, with no engine.

use anyhow::Result;
use plangate_base::{Digest, StepKey};
use plangate_plan::{
    checks,
    summary::{Changes, Effect, Summary},
};
use plangate_run::steps::{
    Planned,
    state::{StateResult, StateStep},
};
use plangate_spec::{
    layout,
    report::{Artefact, PlanFacts},
};

use crate::control::Control;

const SHOWN_ORPHANS: usize = 10;

fn count(summary: &Summary, effect: Effect) -> u32 {
    summary
        .resources
        .iter()
        .filter(|resource| resource.action == effect)
        .count() as u32
}

/// The hazards of what no state would hold any more.
pub fn orphans(summary: &Summary) -> Vec<String> {
    let forgotten = summary
        .resources
        .iter()
        .filter(|resource| resource.action == Effect::Forget);
    forgotten
        .take(SHOWN_ORPHANS)
        .map(|resource| format!("{} would be orphaned", resource.address))
        .collect()
}

/// Stores the `summary` for reviewers. `digest` is what an approval will name.
pub async fn show(
    control: &Control,
    step: &StepKey,
    summary: &Summary,
    facts: PlanFacts,
    digest: Digest,
) -> Result<StateResult> {
    let changes = Changes {
        forget: count(summary, Effect::Forget),
        import: count(summary, Effect::Import),
        ..Changes::default()
    };
    let failure = checks::denial(&facts.findings, "plan");
    let key = layout::artefact(step, Artefact::Summary);
    let planned = Planned {
        facts: PlanFacts { changes, ..facts },
        digest,
        summary: control.objects.put_document(&key, summary).await?,
        sensitive_variables: None,
    };
    Ok(StateResult {
        step: StateStep {
            planned: Some(planned),
            outputs: None,
        },
        failure,
        note: None,
    })
}
