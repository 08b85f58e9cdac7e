//! Compares two texts line by line.

use std::ops::Range;

use plangate_base::visible::visible;
use plangate_mask::Redactor;
use similar::DiffTag;

use super::{DiffLine, Mark, lists};
use crate::redact;

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 3;
const LONGEST_LINE: usize = 32 << 10;

struct Text<'a> {
    whole: &'a str,
    /// Each with its line break.
    lines: Vec<&'a str>,
    starts: Vec<usize>,
    /// Found in the whole text, since a secret may run over several lines.
    secrets: Vec<Range<usize>>,
}

impl<'a> Text<'a> {
    fn new(whole: &'a str, redactor: &Redactor) -> Self {
        let lines: Vec<&str> = whole.split_inclusive('\n').collect();
        let starts = lines
            .iter()
            .scan(0, |end, line| {
                Some(std::mem::replace(end, *end + line.len()))
            })
            .collect();
        Self {
            whole,
            lines,
            starts,
            secrets: redactor.spans(whole),
        }
    }

    /// What could not be seen, such as a carriage return, is spelt out.
    fn line(&self, index: usize) -> String {
        let (start, line) = (self.starts[index], self.lines[index]);
        let masked = redact::mask(
            self.whole,
            start..start + line.trim_end_matches('\n').len(),
            &self.secrets,
        );
        visible(&masked)
    }

    fn marked(&self, mark: Mark, lines: Range<usize>) -> impl Iterator<Item = DiffLine> {
        lines.map(move |index| DiffLine::new(mark, self.line(index)))
    }
}

/// A side that is `None` has no lines.
pub fn compare([before, after]: [Option<&str>; 2], redactor: &Redactor) -> Vec<DiffLine> {
    let [old, new] = [before, after].map(|text| Text::new(text.unwrap_or_default(), redactor));
    let mut lines = Vec::new();
    for operation in lists::operations(&old.lines, &new.lines) {
        let (tag, from, to) = operation.as_tag_tuple();
        if tag != DiffTag::Equal {
            lines.extend(
                old.marked(Mark::Removed, from)
                    .chain(new.marked(Mark::Added, to)),
            );
            continue;
        }
        let is_first = from.start == 0 && to.start == 0;
        let is_last = from.end == old.lines.len() && to.end == new.lines.len();
        let lead = if is_first { 0 } else { CONTEXT };
        let trail = if is_last { 0 } else { CONTEXT };
        if to.len() <= lead + trail + 1 {
            lines.extend(new.marked(Mark::Unchanged, to));
        } else {
            lines.extend(new.marked(Mark::Unchanged, to.start..to.start + lead));
            lines.push(DiffLine::new(
                Mark::Folded,
                format!("({} unchanged lines)", to.len() - lead - trail),
            ));
            lines.extend(new.marked(Mark::Unchanged, to.end - trail..to.end));
        }
    }
    match before
        .zip(after)
        .map(|(before, after)| (before.ends_with('\n'), after.ends_with('\n')))
    {
        Some((false, true)) => lines.push(DiffLine::new(
            Mark::Changed,
            "(it now ends with a line break)",
        )),
        Some((true, false)) => lines.push(DiffLine::new(
            Mark::Changed,
            "(it no longer ends with a line break)",
        )),
        _ => {}
    }
    lines
}

/// A very long line in several, each but the last ending in `↩`.
pub fn wrapped(DiffLine { mark, text }: DiffLine) -> Vec<DiffLine> {
    let (mut lines, mut rest) = (Vec::new(), text.as_str());
    while rest.len() > LONGEST_LINE {
        let (part, more) = rest.split_at(rest.floor_char_boundary(LONGEST_LINE));
        lines.push(DiffLine::new(mark, format!("{part}↩")));
        rest = more;
    }
    lines.push(DiffLine::new(mark, rest));
    lines
}
