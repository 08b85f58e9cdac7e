//! What a pull request does to pipeline files, as Markdown.

use super::writer::{Writer, fence_safe};

pub(super) const WEAKENS: &str = "### ⚠️ This weakens a gate\n";

/// What a pull request does to one pipeline file.
pub struct Edit {
    pub file: String,
    /// Each way in which its gates would ask less.
    pub weakened: Vec<String>,
    pub notes: Vec<String>,
    /// Lines with their signs.
    pub diff: Vec<String>,
}

/// About `room` bytes at most. Whatever is weakened comes first.
pub fn edits(all: &[Edit], room: usize) -> String {
    let mut writer = Writer::default();
    let weakened: Vec<String> = all
        .iter()
        .flat_map(|edit| {
            edit.weakened
                .iter()
                .map(|line| format!("{}: {line}", edit.file))
        })
        .collect();
    if !weakened.is_empty() {
        writer.text += WEAKENS;
        writer.words(&weakened, room / 3);
    }
    if !all.is_empty() {
        writer.text += "\n### Changes to pipelines\n\nThey take effect when this is merged. The previews are of the pipelines in force.\n";
    }
    let (mut body, mut left_out) = (String::new(), 0);
    for Edit {
        file, notes, diff, ..
    } in all
    {
        let notes = notes
            .iter()
            .flat_map(|note| note.lines())
            .map(|line| format!("! {line}"));
        for line in [format!("=== {file}")]
            .into_iter()
            .chain(notes)
            .chain(diff.iter().cloned())
            .map(|line| fence_safe(&line))
        {
            if left_out == 0 && writer.text.len() + body.len() + line.len() <= room {
                body += &line;
            } else {
                left_out += 1;
            }
        }
    }
    writer.fence("diff", &body, left_out);
    writer.text
}
