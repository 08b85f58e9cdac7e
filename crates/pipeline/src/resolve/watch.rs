//! What a `watch` step says, and whose alarms and checks it reads.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, Span, StageId};
use plangate_spec::{
    Action, RunSpec, StageSpec, StepSpec,
    watch::{PerProvisioner, Piece, WatchSpec},
};

use super::{Draft, scope::Scope};
use crate::{syntax, yaml::Place};

const LONGEST: Span = Span::days(1);
const MOST_PATTERNS: usize = 20;

pub fn read(written: &syntax::Watch, place: &Place, scope: &Scope<'_>) -> Option<WatchSpec> {
    let patterns = written
        .alarms
        .as_ref()
        .map_or(&[][..], |patterns| &patterns.0);
    if patterns.is_empty() && !written.checks || patterns.len() > MOST_PATTERNS {
        scope.fault(
            place,
            format!("a watch needs `checks: true`, or from 1 to {MOST_PATTERNS} `alarms`"),
            "write {alarms: [\"api-*\"], for: 10m}",
        );
    }
    // Whoever may only start a run may not choose what it must pass.
    scope.fixed(|| {
        let duration: Span = scope.parsed(&place.at("for"), &written.r#for)?;
        if duration > LONGEST {
            scope.fault(
                &place.at("for"),
                "a watch lasts a day at most",
                "shorten it",
            );
        }
        let alarms = patterns.iter().enumerate();
        Some(WatchSpec {
            duration,
            alarms: alarms
                .map(|(index, text)| per_provisioner(&place.at("alarms").at(index), text, scope))
                .collect(),
            region: (written.region.as_ref())
                .map(|text| per_provisioner(&place.at("region"), text, scope)),
            checks: written.checks,
            provisioners: Vec::new(),
        })
    })
}

/// Keeps each `<+discover.NAME>` for later, and reads any other expression now.
fn per_provisioner(place: &Place, text: &str, scope: &Scope<'_>) -> PerProvisioner {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("<+discover.")
        && let Some((name, after)) = after.split_once('>')
    {
        pieces.extend(scope.text(place, before).map(Piece::Text));
        pieces.push(Piece::Fact(name.to_owned()));
        rest = after;
    }
    pieces.extend(scope.text(place, rest).map(Piece::Text));
    PerProvisioner(pieces)
}

fn applied_by(steps: &[StepSpec]) -> impl Iterator<Item = ProvisionerId> {
    let steps = steps.iter().filter(|step| !step.on_failure);
    steps.filter_map(|step| Some(step.action.applies()?.0.clone()))
}

/// In a stage that the file spells out, a watch is of what the stage has applied, or else of what the stages that it needs have.
pub fn find_provisioners(waves: &mut [Vec<StageSpec>]) {
    let mut of_stages = BTreeMap::<StageId, BTreeSet<ProvisionerId>>::new();
    for stage in waves.iter_mut().flatten() {
        let needed = stage.needs.iter().filter_map(|id| of_stages.get(id));
        let earlier: BTreeSet<ProvisionerId> = needed.flatten().cloned().collect();
        let own_or_earlier = |steps: &[StepSpec]| {
            let own = BTreeSet::from_iter(applied_by(steps));
            if own.is_empty() { earlier.clone() } else { own }
        };
        for index in 0..stage.steps.len() {
            let (before, rest) = stage.steps.split_at_mut(index);
            if let Action::Watch(watch) = &mut rest[0].action {
                watch.provisioners = Vec::from_iter(own_or_earlier(before));
            }
        }
        if stage.skipped.is_none() {
            of_stages.insert(stage.id.clone(), own_or_earlier(&stage.steps));
        }
    }
}

/// Finds the watches that could never pass.
pub fn check(spec: &RunSpec, drafts: &[Draft], scope: &Scope<'_>) {
    let inputs: BTreeMap<_, _> = spec.plans().collect();
    let is_first = |stage: &&StageSpec| stage.follows_batch().is_none_or(|(_, batch)| batch == 0);
    for stage in spec
        .stages()
        .filter(is_first)
        .filter(|stage| stage.skipped.is_none())
    {
        for step in &stage.steps {
            let Action::Watch(watch) = &step.action else {
                continue;
            };
            let mut ids: Vec<&ProvisionerId> = watch.provisioners.iter().collect();
            if let Some((phase, _)) = stage.follows_batch() {
                let members = spec
                    .stages()
                    .filter(|other| other.applies_in_phase() == Some(phase));
                ids.extend(members.flat_map(StageSpec::provisioners));
            }
            let draft = drafts.iter().find(|draft| draft.id == stage.id);
            let place = draft.map(Draft::place_of_steps).unwrap_or_default();
            if ids.is_empty() {
                let message = format!("step `{}` has nothing to watch", step.id);
                scope.fault(
                    &place,
                    message,
                    "put it after an apply, in that stage or the next",
                );
            }
            if let Some(cause) = ids
                .into_iter()
                .find_map(|id| watch.queries(spec, id, inputs.get(id)?).err())
            {
                let hint = "alarms are read with each provisioner's plan role, of its `roles` or its `credentials`, in its own region";
                scope.fault(&place, cause, hint);
            }
        }
    }
}
