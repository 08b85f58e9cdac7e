//! An input set, as the variables that it gives a run.

use std::collections::BTreeMap;

use super::{
    converted::Converted, documents::Documents, inputs::Paired, node::Node, variables::is_input,
};
use crate::yaml::{self, Fault, Numbers, Place, Problem};

pub enum InputSet {
    Values {
        identifier: String,
    },
    /// The identifiers of the sets that it stands for. A later one goes over an earlier one.
    Overlay(Vec<String>),
}

impl InputSet {
    /// `None` for a file of any other kind.
    pub fn kind_of(text: &str) -> Option<Self> {
        let document: serde_json::Value = yaml::read(text).ok()?;
        let top = Node::new(&document, Place::default());
        if let Some(overlay) = top.get("overlayInputSet").given() {
            let references = overlay.get("inputSetReferences").items();
            return Some(Self::Overlay(references.iter().map(Node::raw).collect()));
        }
        let identifier = top.get("inputSet").given()?.get("identifier").raw();
        Some(Self::Values { identifier })
    }

    /// The problems are at their lines in `set`.
    pub fn variables(set: &str, pipeline: &str) -> Result<BTreeMap<String, String>, Vec<Problem>> {
        yaml::read::<serde::de::IgnoredAny>(set).map_err(|problem| vec![problem])?;
        let (numbers, documents) = (Numbers::of(set), Documents::of(pipeline));
        let given = Node::new(numbers.document(), Place::default())
            .get("inputSet")
            .get("pipeline");
        let fault = |node: &Node<'_>, message: &str, hint: &str| Fault {
            place: node.place.clone(),
            message: message.to_owned(),
            hint: hint.to_owned(),
        };
        let holder = documents.pipeline.top(Place::default()).get("pipeline");
        let converted = Converted::of(pipeline)
            .filter(|_| given.get("identifier").raw() == holder.get("identifier").raw());
        let Some(Converted { inputs, .. }) = converted else {
            let hint = "it needs `inputSet.pipeline`, with the identifier of the Harness pipeline that is run";
            let other = fault(
                &given.get("identifier"),
                "this is not an input set of this pipeline",
                hint,
            );
            return Err(yaml::locate(set, vec![other]));
        };

        let paired = Paired::of(&holder, &given);
        let unknown = |node: &Node<'_>| {
            let message = format!("the pipeline has no input for this `{}`", node.key());
            fault(
                node,
                &message,
                "remove it, or make that field `<+input>` in the pipeline",
            )
        };
        let mut faults: Vec<Fault> = paired
            .unmatched
            .iter()
            .filter(|node| !is_input(node))
            .map(unknown)
            .collect();
        let mut variables = BTreeMap::new();
        for (place, value) in paired.inputs.iter().filter(|(_, value)| !is_input(value)) {
            // A field that plangate has no use for has no variable.
            let Some(name) = inputs.get(place) else {
                continue;
            };
            if value.value.is_array() || value.value.is_object() || value.raw().contains("<+") {
                let hint =
                    "write it in the pipeline; a Secret variable takes the secret's name alone";
                faults.push(fault(
                    value,
                    "an input set gives only plain values, with no expression",
                    hint,
                ));
            }
            variables.insert(name.clone(), value.raw());
        }
        match faults.is_empty() {
            true => Ok(variables),
            false => Err(yaml::locate(set, faults)),
        }
    }
}
