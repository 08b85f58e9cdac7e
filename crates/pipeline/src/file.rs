//! Checks and resolves a pipeline's file, whether it is in plangate's form or in Harness's.

use plangate_base::Failure;
use plangate_spec::RunSpec;

use crate::{
    definition::Definition,
    import::harness::{Converted, has_top_key, split_first},
    resolve::{self, Checked, Files, Start},
    source_scan::SourceScan,
    yaml::{self, Problem},
};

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
            source_scan: &SourceScan::default(),
        },
    )
}

pub fn check_definition(definition: &Definition) -> Result<Checked, Failure> {
    let files = Files {
        locate: &|path| definition.locate(path),
        source_scan: &definition.source_scan,
    };
    Ok(check_with(&definition.text, files)
        .map_err(resolve::invalid)?
        .0)
}

/// Checks a pipeline in either form. Returns it with notes on what will differ from Harness.
pub fn check_with(text: &str, files: Files<'_>) -> Result<(Checked, Vec<Problem>), Vec<Problem>> {
    let Some(converted) = Converted::of(text) else {
        if has_top_key(text, "pipeline") {
            yaml::read::<serde::de::IgnoredAny>(split_first(text).0)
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
