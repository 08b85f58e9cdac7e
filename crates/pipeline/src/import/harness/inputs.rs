//! Pairs the values of `templateInputs`, or of an input set, with the `<+input>` fields that they are for.

use serde_json::Value;

use super::{node::Node, variables::is_input};
use crate::yaml::Place;

#[derive(Default)]
pub struct Paired<'a> {
    /// Each field's place, with the value that it is given.
    pub inputs: Vec<(Place, Node<'a>)>,
    /// The values that are for no input.
    pub unmatched: Vec<Node<'a>>,
}

/// What tells an item of a list from the others, if anything does.
fn identity(item: &Node<'_>) -> Option<String> {
    let wrapped = ["stage", "step", "stepGroup", "varFile"]
        .into_iter()
        .find_map(|key| item.get(key).given());
    let item = wrapped.unwrap_or(item.clone());
    let key = ["identifier", "name", "commandType"]
        .into_iter()
        .find_map(|key| item.get(key).given());
    key.map(|key| key.raw())
}

/// With those of each `parallel` in its place.
fn flat_items<'a>(list: &Node<'a>) -> Vec<Node<'a>> {
    let spread = |item: Node<'a>| {
        item.get("parallel")
            .given()
            .map_or(vec![item], |inner| inner.items())
    };
    list.items().into_iter().flat_map(spread).collect()
}

impl<'a> Paired<'a> {
    /// `given` has the shape of `holder`, with only the inputs and the keys that lead to them.
    pub fn of(holder: &Node<'_>, given: &Node<'a>) -> Self {
        let mut paired = Self::default();
        paired.add(holder, given);
        paired
    }

    fn add(&mut self, holder: &Node<'_>, given: &Node<'a>) {
        match (holder.value, given.value) {
            (_, Value::Null) => {}
            _ if is_input(holder) => self.inputs.push((holder.place.clone(), given.clone())),
            (Value::Object(_), Value::Object(_)) => {
                for key in given.keys() {
                    self.add(&holder.get(key), &given.get(key));
                }
            }
            (Value::Array(_), Value::Array(_)) => {
                let own: Vec<_> = flat_items(holder)
                    .into_iter()
                    .map(|item| (identity(&item), item))
                    .collect();
                for (index, item) in flat_items(given).into_iter().enumerate() {
                    let counterpart = match identity(&item) {
                        None => own.get(index),
                        wanted => own.iter().find(|(identity, _)| *identity == wanted),
                    };
                    match counterpart {
                        Some((_, counterpart)) => self.add(counterpart, &item),
                        None => self.unmatched.push(item),
                    }
                }
            }
            _ if given.is_empty() || given.raw() == holder.raw() => {}
            _ => self.unmatched.push(given.clone()),
        }
    }
}
