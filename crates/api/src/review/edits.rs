//! What a pull request does to pipelines and their files, as Markdown.

use plangate_base::{ProvisionerId, text::list};
use plangate_run::records::intent::MOST_NAMED;

use super::writer::{Writer, fence_safe};

/// What starts with it goes before the plans.
pub(super) const WARNING: &str = "### ⚠️ ";

/// A provisioner that a pull request takes out of its pipeline.
pub struct Removed {
    pub provisioner: ProvisionerId,
    pub holds_anything: bool,
    /// The first few, and how many more it has. `None` if that is not known.
    pub resources: Option<(Vec<String>, usize)>,
}

impl Removed {
    fn in_words(&self) -> String {
        let standing = match &self.resources {
            _ if !self.holds_anything => "nothing".to_owned(),
            None => format!("what `plangate state list {}` shows", self.provisioner),
            Some((first, _)) if first.is_empty() => "its outputs".to_owned(),
            Some((first, 0)) => list(first),
            Some((first, more)) => format!("{}, and {more} more", list(first)),
        };
        format!("{} leaves standing: {standing}", self.provisioner)
    }
}

/// For those of each pipeline. About `room` bytes at most, and empty if there are none.
pub fn removals(all: &[Vec<Removed>], room: usize) -> String {
    let lines: Vec<String> = all.iter().flatten().map(Removed::in_words).collect();
    if lines.is_empty() {
        return String::new();
    }
    let mut writer = Writer::default();
    writer.text += &format!("{WARNING}This removes provisioners, and destroys nothing\n");
    writer.words(&lines, room / 2);
    let mut commands = Vec::new();
    for of_pipeline in all {
        let standing = of_pipeline.iter().filter(|removed| removed.holds_anything);
        let ids = Vec::from_iter(standing.map(|removed| removed.provisioner.as_str()));
        commands.extend(
            ids.chunks(MOST_NAMED)
                .map(|some| format!("plangate destroy {}", some.join(" "))),
        );
    }
    if !commands.is_empty() {
        writer.text += "\nAfter the merge, this destroys what is left, the readers first:\n";
        writer.words(&commands, room / 2);
    }
    writer.text
}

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
        writer.text += &format!("{WARNING}This weakens a gate\n");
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
