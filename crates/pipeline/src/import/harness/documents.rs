//! A Harness pipeline and its templates. They are registered as one text, with each template as a further YAML document.

use std::cell::OnceCell;

use super::node::Node;
use crate::yaml::{self, Fault, Numbers, Place, Positions, Problem};

/// A place in a template is that of its use, then this with the template's number, and then the way within it.
const MARK: &str = "\0template ";

pub struct Document<'a> {
    /// The file that a template came from.
    pub name: &'a str,
    pub text: &'a str,
    numbers: OnceCell<Numbers>,
    positions: OnceCell<Positions>,
}

impl<'a> Document<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self {
            name,
            text,
            numbers: OnceCell::new(),
            positions: OnceCell::new(),
        }
    }

    pub fn top(&self, place: Place) -> Node<'_> {
        Node::new(
            self.numbers
                .get_or_init(|| Numbers::of(self.text))
                .document(),
            place,
        )
    }

    fn positions(&self) -> &Positions {
        self.positions.get_or_init(|| Positions::of(self.text))
    }
}

pub struct Documents<'a> {
    pub pipeline: Document<'a>,
    pub templates: Vec<Document<'a>>,
}

/// What follows the `---` of a line that begins a document.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---")?;
    (rest.trim().is_empty() || rest.starts_with(" #")).then_some(rest)
}

fn has_content(line: &str) -> bool {
    let line = plangate_base::utf8::without_mark(line).trim();
    !line.is_empty()
        && !line.starts_with(['#', '%'])
        && line != "..."
        && after_marker(line).is_none()
}

/// The first document with all that is before it, and the rest from its marker on.
pub fn split_first(text: &str) -> (&str, &str) {
    let (mut end, mut has_begun) = (0, false);
    for line in text.split_inclusive('\n') {
        if has_begun && after_marker(line).is_some() {
            break;
        }
        has_begun |= has_content(line);
        end += line.len();
    }
    text.split_at(end)
}

impl<'a> Documents<'a> {
    pub fn of(text: &'a str) -> Self {
        let (pipeline, mut rest) = split_first(text);
        let mut templates = Vec::new();
        while let Some((marker, after)) = rest.split_once('\n') {
            let name = marker.trim_start_matches(['-', ' ', '#']).trim();
            let (own, more) = split_first(after);
            if own.lines().any(has_content) {
                templates.push(Document::new(
                    if name.is_empty() {
                        "the template"
                    } else {
                        name
                    },
                    own,
                ));
            }
            rest = more;
        }
        Self {
            pipeline: Document::new("", pipeline),
            templates,
        }
    }

    /// The template of this number, for the use of it at `place`.
    pub fn template(&self, number: usize, place: &Place) -> Node<'_> {
        self.templates[number]
            .top(place.at(format!("{MARK}{number}")))
            .get("template")
    }

    /// The template that `place` is in, and its line and column there.
    fn within_template(&self, place: &Place) -> Option<(&Document<'a>, (u64, u64))> {
        let mark = place.keys().iter().rposition(|key| key.starts_with(MARK))?;
        let number: usize = place.keys()[mark][MARK.len()..].parse().ok()?;
        let template = self.templates.get(number)?;
        Some((
            template,
            template.positions().find(&place.keys()[mark + 1..]),
        ))
    }

    /// The line and column, in whichever document it is.
    pub fn position(&self, place: &Place) -> (u64, u64) {
        let in_template = self.within_template(place).map(|(_, position)| position);
        in_template.unwrap_or_else(|| self.pipeline.positions().find(place.keys()))
    }

    /// A fault in a template is put at the template's use, and names its own line.
    pub fn locate(&self, faults: Vec<Fault>) -> Vec<Problem> {
        let locate = |mut fault: Fault| {
            if let Some((template, (line, _))) = self.within_template(&fault.place) {
                fault.message += &format!(" (line {line} of {})", template.name);
            }
            self.pipeline.positions().locate(fault)
        };
        yaml::in_order(faults.into_iter().map(locate).collect())
    }
}
