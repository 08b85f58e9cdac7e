//! Reads a Harness pipeline by writing it out in plangate's own form, so that the two cannot come to differ.
//! Every key is either converted, noted or refused. A file in plangate's form passes through as it is.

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

use plangate_base::Failure;
use plangate_base::utf8::without_mark;
use plangate_spec::RunSpec;

pub use self::input_sets::InputSet;
use self::{
    converted::Converted,
    documents::{Document, Documents},
};
use crate::{
    definition::Definition,
    resolve::{self, Checked, Files, Start},
    survey::Survey,
    yaml::{self, Problem, tree},
};

/// It goes by the lines alone, so that it works for a file that is not valid YAML.
pub fn has_top_key(text: &str, key: &str) -> bool {
    let mut lines = without_mark(text).lines();
    lines.any(|line| {
        line.strip_prefix(key)
            .is_some_and(|rest| rest.starts_with(':'))
    })
}

pub fn is_template(text: &str) -> bool {
    has_top_key(documents::split_first(text).0, "template")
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
        .map(|(path, text)| Document::new(path, documents::split_first(text).0))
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

/// Checks a pipeline whose sources have not been looked into. `has_path` says whether a `path` source exists.
pub fn check(
    text: &str,
    has_path: &dyn Fn(&str) -> bool,
) -> Result<(Checked, Vec<Problem>), Vec<Problem>> {
    let locate = |path: &str| has_path(path).then(|| resolve::not_uploaded(path));
    check_with(
        text,
        Files {
            locate: &locate,
            survey: &Survey::default(),
        },
    )
}

pub fn check_definition(definition: &Definition) -> Result<Checked, Failure> {
    let files = Files {
        locate: &|path| definition.locate(path),
        survey: &definition.survey,
    };
    Ok(check_with(&definition.text, files)
        .map_err(resolve::invalid)?
        .0)
}

/// Checks a pipeline in either form. Returns it with notes on what will differ from Harness.
pub fn check_with(text: &str, files: Files<'_>) -> Result<(Checked, Vec<Problem>), Vec<Problem>> {
    let Some(converted) = Converted::of(text) else {
        if has_top_key(text, "pipeline") {
            yaml::read::<serde::de::IgnoredAny>(documents::split_first(text).0)
                .map_err(|problem| vec![problem])?;
        }
        return Ok((resolve::check(text, files)?, Vec::new()));
    };
    let mut problems = match resolve::check(&converted.text, files) {
        Ok(checked) if converted.refusals.is_empty() => return Ok((checked, converted.notes)),
        outcome => converted.trace(outcome.err().unwrap_or_default()),
    };
    // What is left of a refused part may well make no sense.
    problems.retain(|problem| {
        !converted
            .refusals
            .iter()
            .any(|refusal| refusal.place.keys().starts_with(problem.place.keys()))
    });
    problems.extend(converted.refusals);
    problems.sort_by_key(|problem| problem.line);
    Err(problems)
}

/// The text in plangate's own form.
pub fn convert(text: &str) -> Result<String, Vec<Problem>> {
    match Converted::of(text) {
        None => Ok(text.to_owned()),
        Some(converted) if converted.refusals.is_empty() => Ok(converted.text),
        Some(converted) => Err(converted.refusals),
    }
}

/// The variables that a file of either kind declares.
pub fn declared_variables(text: &str) -> Result<plangate_spec::variables::Variables, Failure> {
    match Converted::of(text) {
        None => resolve::declared_variables(text),
        Some(converted) => resolve::declared_variables(&converted.text),
    }
}

pub fn resolve(definition: Definition, start: &Start<'_>) -> Result<RunSpec, Failure> {
    match Converted::of(&definition.text) {
        None => resolve::resolve(&definition, start, &resolve::invalid),
        Some(converted) if converted.refusals.is_empty() => {
            let ours = Definition {
                text: converted.text.clone(),
                ..definition.clone()
            };
            resolve::resolve(&ours, start, &|problems| {
                resolve::invalid(converted.trace(problems))
            })
        }
        Some(converted) => Err(resolve::invalid(converted.refusals)),
    }
}
