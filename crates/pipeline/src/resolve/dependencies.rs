//! The order that provisioners' outputs put them in.

use std::collections::BTreeSet;

use plangate_base::ProvisionerId;
use plangate_expression::Producer;

use super::{inputs::Declared, scope::Scope};

/// For each declared provisioner, the others whose outputs it reads.
pub fn of_provisioners(declared: &Declared<'_>, scope: &Scope<'_>) -> Vec<Vec<ProvisionerId>> {
    let of = |id: &ProvisionerId| {
        let inputs = declared.inputs(id, scope);
        let outputs = inputs
            .iter()
            .flat_map(|inputs| inputs.expressions())
            .flat_map(|expression| expression.outputs());
        let producers: BTreeSet<&Producer> = outputs.map(|output| &output.producer).collect();
        let others = declared
            .entries()
            .map(|(other, _)| other)
            .filter(|other| *other != id);
        others
            .filter(|other| producers.contains(&Producer::Provisioner((*other).clone())))
            .cloned()
            .collect()
    };
    declared.entries().map(|(id, _)| of(id)).collect()
}
