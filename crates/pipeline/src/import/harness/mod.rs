//! Reads a Harness pipeline by writing it out in plangate's own form, so that the two cannot come to differ.
//! Every key is either converted, noted or refused.

mod approvals;
mod conditions;
mod converted;
mod converter;
mod documents;
mod expressions;
mod failures;
mod formulas;
mod input_sets;
mod inputs;
mod loops;
mod node;
mod notifications;
mod outline;
mod references;
mod scan;
mod scripts;
mod stages;
mod stores;
mod templates;
mod terraform;
#[cfg(test)]
mod tests;
mod tickets;
mod variables;

use plangate_base::utf8::without_mark;

use self::documents::{Document, Documents};
pub use self::input_sets::InputSet;
pub(crate) use self::{converted::Converted, documents::split_first};
use crate::yaml::tree;

/// It goes by the lines alone, so that it works for a file that is not valid YAML.
pub fn has_top_key(text: &str, key: &str) -> bool {
    let mut lines = without_mark(text).lines();
    lines.any(|line| {
        line.strip_prefix(key)
            .is_some_and(|rest| rest.starts_with(':'))
    })
}

pub fn is_template(text: &str) -> bool {
    has_top_key(split_first(text).0, "template")
}

/// Whether it is a file that goes with a pipeline, and is none itself: a template, an input set or an overlay.
pub fn is_accessory(text: &str) -> bool {
    is_template(text) || has_top_key(text, "inputSet") || has_top_key(text, "overlayInputSet")
}

pub fn uses_templates(text: &str) -> bool {
    text.contains("templateRef")
}

/// `text` with the templates that it uses after it, so that it stands alone. `files` are templates, each with its path.
pub fn with_templates(text: &str, files: &[(String, String)]) -> String {
    let mut documents = Documents::of(text);
    if !documents.templates.is_empty() {
        return text.to_owned();
    }
    documents.templates = files
        .iter()
        .map(|(path, text)| Document::new(path, split_first(text).0))
        .collect();
    let wanted = templates::fill(&documents).wanted;
    if wanted.is_empty() {
        return text.to_owned();
    }
    let mut whole = documents.pipeline.text.to_owned();
    for number in wanted {
        let Document { name, text, .. } = &documents.templates[number];
        let break_line = if whole.ends_with('\n') { "" } else { "\n" };
        whole += &format!(
            "{break_line}--- # {}\n{}",
            name.replace(char::is_control, " "),
            without_mark(text)
        );
    }
    whole
}
