//! What a provisioner runs around the engine, and whom it depends on: `hooks`, `depends_on` and `remote_state`.

use std::collections::BTreeMap;

use plangate_base::ProvisionerId;
use plangate_expression::rewrite_script;
use plangate_spec::{
    Action, Inputs, Links, MOST_STAGES, Origin, PlanSpec, StageSpec,
    hooks::{Hook, Moment},
};

use super::scope::Scope;
use crate::{
    definition::way,
    yaml::{OneOrMore, Place},
};

/// `written` has one entry for each moment that has hooks.
pub fn hooks(written: Vec<(Place, &Moment, &OneOrMore)>, scope: &Scope<'_>) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for (place, moment, OneOrMore(commands)) in written {
        for (index, command) in commands.iter().enumerate() {
            let read = scope.read(&place.at(index), |names| rewrite_script(command, names));
            hooks.extend(read.map(|(text, env)| Hook {
                moment: *moment,
                text,
                env,
            }));
        }
    }
    hooks
}

/// What the file says goes over what was `surveyed`. A starter must not choose whose outputs a job is given.
pub fn read(
    scanned: Option<&Links>,
    depends_on: Option<(Place, &Vec<String>)>,
    remote_state: Vec<(Place, &String, &String)>,
    scope: &Scope<'_>,
) -> Links {
    let mut links = scanned.cloned().unwrap_or_default();
    for (place, names) in depends_on.iter() {
        let named = names.iter().enumerate();
        links.depends_on.extend(
            named.filter_map(|(index, name)| scope.parsed::<ProvisionerId>(&place.at(index), name)),
        );
    }
    for (place, name, id) in remote_state {
        if !name
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
        {
            scope.fault(
                &place,
                format!("{name:?} cannot name a data source"),
                "give the last part of data.terraform_remote_state.NAME",
            );
        }
        links.remote_state.extend(
            scope
                .fixed(|| scope.parsed(&place, id))
                .map(|id| (name.clone(), id)),
        );
    }
    links
}

/// A source that was not scanned does not say which units a unit reads. Each is then served the outputs of those in its
/// source that it depends on or, if it names none, of all the others there.
pub fn serve_units(stages: &mut [StageSpec], scope: &Scope<'_>) {
    let steps = stages.iter().flat_map(|stage| &stage.steps);
    let units: BTreeMap<ProvisionerId, Inputs> = steps
        .filter_map(|step| step.planned())
        .filter(|(id, inputs)| {
            inputs.uses_terragrunt() && !scope.files.source_scan.units.contains(id)
        })
        .map(|(id, inputs)| (id.clone(), inputs.clone()))
        .collect();
    for step in stages.iter_mut().flat_map(|stage| &mut stage.steps) {
        let Action::Plan(PlanSpec {
            provisioner,
            origin: Origin::Inputs(inputs),
            ..
        }) = &mut step.action
        else {
            continue;
        };
        if !units.contains_key(provisioner) {
            continue;
        }
        let takes_all = inputs.links.depends_on.is_empty() && units.len() <= MOST_STAGES;
        let wanted: Vec<(&ProvisionerId, &Inputs)> = match takes_all {
            true => units.iter().collect(),
            false => (inputs.links.depends_on.iter())
                .filter_map(|id| units.get_key_value(id))
                .collect(),
        };
        for (id, other) in wanted {
            if id != provisioner && other.source == inputs.source {
                inputs
                    .links
                    .units
                    .insert(way(&inputs.folder, &other.folder), id.clone());
            }
        }
    }
}
