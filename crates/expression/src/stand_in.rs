//! In a preview, a text stands in for each part of an output that is known only after apply.
//!
//! It can so pass through expressions, var files and Terragrunt. Whatever holds one at the end is made unknown to the engine.

use std::collections::BTreeSet;

use serde_json::Value;

const START: &str = "plangate-unknown:";
const END: char = ';';
/// The regular expression for one.
pub const PATTERN: &str = "plangate-unknown:[^;]*;";

/// `origin` is the output, as in `network.id`.
pub fn of(origin: &str) -> String {
    format!("{START}{origin}{END}")
}

/// The outputs that the stand-ins in `text` are for.
pub fn origins(text: &str) -> BTreeSet<String> {
    let after_starts = text.split(START).skip(1);
    after_starts
        .filter_map(|rest| Some(rest.split_once(END)?.0.to_owned()))
        .collect()
}

pub fn origins_in(value: &Value) -> BTreeSet<String> {
    origins(&value.to_string())
}

/// Whether nothing at all is known of the value.
pub fn is_one(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains(START))
}
