//! A summary as blocks of lines, which the terminal and Markdown each dress in their own way.

use plangate_plan::summary::{
    Attribute, Effect, Mark, Operation, OutputSummary, ResourceSummary, Summary,
};

/// One resource, output, action or read.
pub struct Block {
    pub verb: Verb,
    pub title: String,
    pub details: Vec<Detail>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Change(Effect),
    Invoke,
    Read,
}

pub struct Detail {
    pub mark: Mark,
    /// It belongs to the attribute above it.
    pub is_nested: bool,
    pub text: String,
}

impl Verb {
    pub fn word(self) -> String {
        match self {
            Self::Change(effect) => effect.to_string(),
            Self::Invoke => "invoke".to_owned(),
            Self::Read => "read".to_owned(),
        }
    }
}

impl Detail {
    fn folded(text: String) -> Self {
        Self {
            mark: Mark::Folded,
            is_nested: false,
            text,
        }
    }

    /// An attribute that changes has none, since its arrow says so.
    pub fn sign(&self) -> char {
        match self.mark {
            Mark::Added => '+',
            Mark::Removed => '-',
            Mark::Changed if self.is_nested => '~',
            Mark::Changed | Mark::Unchanged | Mark::Folded => ' ',
        }
    }
}

fn details(attributes: &[Attribute]) -> Vec<Detail> {
    let mut details = Vec::new();
    for attribute in attributes {
        details.push(Detail {
            mark: attribute.mark(),
            is_nested: false,
            text: attribute.heading(),
        });
        let lines = attribute.lines.iter();
        details.extend(lines.map(|line| Detail {
            mark: line.mark,
            is_nested: true,
            text: line.text.clone(),
        }));
    }
    details
}

fn with_remarks(name: &str, remarks: impl IntoIterator<Item = Option<String>>) -> String {
    let remarks: Vec<String> = remarks
        .into_iter()
        .flatten()
        .filter(|remark| !remark.is_empty())
        .collect();
    if remarks.is_empty() {
        name.to_owned()
    } else {
        format!("{name} ({})", remarks.join("; "))
    }
}

/// The engine's reason for a replacement or a delete, in words.
fn reason(resource: &ResourceSummary) -> Option<String> {
    let words = match resource.reason.as_deref() {
        Some(actions) if resource.action == Effect::Unknown => {
            format!("the engine calls it: {actions}")
        }
        _ if !resource.forced_by.is_empty() => {
            format!("forced by {}", resource.forced_by.join(", "))
        }
        _ if !resource.triggered_by.is_empty() => {
            format!("triggered by {}", resource.triggered_by.join(", "))
        }
        Some("replace_by_triggers") => "triggered by its replace_triggered_by".to_owned(),
        Some("replace_by_request") => "as the run asked".to_owned(),
        other => other?.rsplit("_because_").next()?.replace('_', " "),
    };
    Some(words)
}

pub fn of_resource(resource: &ResourceSummary) -> Block {
    let remarks = [
        resource.resource_outcome.map(|resource_outcome| {
            resource_outcome
                .to_string()
                .replace('_', " ")
                .to_uppercase()
        }),
        resource
            .may_be_replaced
            .then(|| "may be replaced".to_owned()),
        resource
            .undoes_drift
            .then(|| "only undoes drift".to_owned()),
        reason(resource),
        resource
            .moved_from
            .as_ref()
            .map(|from| format!("moved from {from}")),
        (resource.imported && resource.action != Effect::Import).then(|| "imported".to_owned()),
        resource
            .deposed
            .as_ref()
            .map(|key| format!("deposed object {key}")),
        resource.continued.then(|| "continued".to_owned()),
    ];
    let mut details = details(&resource.attributes);
    details.extend(
        resource
            .identity
            .iter()
            .map(|identity| Detail::folded(format!("({identity})"))),
    );
    if resource.omitted_attributes > 0 {
        let count = resource.omitted_attributes;
        details.push(Detail::folded(format!(
            "! {count} MORE ATTRIBUTES CHANGE; plan again to see them"
        )));
    }
    Block {
        verb: Verb::Change(resource.action),
        title: with_remarks(&resource.address, remarks),
        details,
    }
}

fn of_output(output: &OutputSummary) -> Block {
    let name = format!("output {}", output.name);
    let title = match (output.before.as_deref(), output.after.as_deref()) {
        _ if !output.attributes.is_empty() => {
            with_remarks(&name, [output.continued.then(|| "continued".to_owned())])
        }
        (None, Some(after)) => format!("{name}: {after}"),
        (before, after) => format!(
            "{name}: {} -> {}",
            before.unwrap_or("null"),
            after.unwrap_or("null")
        ),
    };
    Block {
        verb: Verb::Change(output.action),
        title,
        details: details(&output.attributes),
    }
}

fn of_operation(verb: Verb, operation: &Operation) -> Block {
    let when = (verb == Verb::Read).then(|| "during the apply".to_owned());
    let title = with_remarks(&operation.address, [when, Some(operation.cause.clone())]);
    Block {
        verb,
        title,
        details: details(&operation.attributes),
    }
}

/// Actions, which can do anything, and then destruction come first. Outputs come last.
pub fn blocks(summary: &Summary) -> impl Iterator<Item = Block> {
    let actions = summary
        .actions
        .iter()
        .map(|action| of_operation(Verb::Invoke, action));
    let reads = summary
        .reads
        .iter()
        .map(|read| of_operation(Verb::Read, read));
    actions
        .chain(summary.resources.iter().map(of_resource))
        .chain(reads)
        .chain(summary.outputs.iter().map(of_output))
}
