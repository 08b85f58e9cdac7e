//! Markdown within a budget. Others' words stand only inside code fences, where they are no markup, mention or command.

use plangate_base::visible::visible;
use plangate_plan::summary::Effect;

use super::{
    blocks::{Block, Detail, Verb, blocks, of_resource},
    cautions,
    groups::Entry,
};
use crate::plan::PlanView;

/// For a block's fences and its note of what is left out.
pub const MARGIN: usize = 100;

/// Writes within a budget of bytes, and counts the lines that it has to leave out.
#[derive(Default)]
pub struct Writer {
    pub text: String,
    pub left_out: usize,
}

/// Each line is indented or signed, so none can close the fence.
pub fn fence_safe(line: &str) -> String {
    visible(line)
        .replace("```", "`\u{200b}`\u{200b}`")
        .replace(['\n', '\t'], " ")
        + "\n"
}

fn heading(Block { verb, title, .. }: &Block) -> String {
    let sign = match verb {
        Verb::Change(Effect::Delete | Effect::Replace) => '-',
        Verb::Change(Effect::Create | Effect::Import) => '+',
        _ => '!',
    };
    fence_safe(&format!("{sign} {:<7} {title}", verb.word()))
}

/// Hosts colour a line by its first character.
fn detail(detail: &Detail) -> String {
    let indent = if detail.is_nested { 17 } else { 13 };
    fence_safe(&format!("{}{:indent$}{}", detail.sign(), "", detail.text))
}

impl Writer {
    pub fn fence(&mut self, language: &str, body: &str, left_out: usize) {
        if !body.is_empty() {
            self.text += &format!("\n````{language}\n{body}````\n");
        }
        if left_out > 0 {
            self.text += &format!("\n⚠️ **{left_out} more lines do not fit here.**\n");
            self.left_out += left_out;
        }
    }

    pub fn words(&mut self, texts: &[String], room: usize) {
        let (mut body, mut left_out) = (String::new(), 0);
        for line in texts
            .iter()
            .flat_map(|text| text.lines())
            .map(|line| fence_safe(&format!("  {line}")))
        {
            if left_out > 0 || body.len() + line.len() + MARGIN > room {
                left_out += 1;
            } else {
                body += &line;
            }
        }
        self.fence("text", &body, left_out);
    }

    /// Which resources change matters more than how. So every heading gets its room first, and then each block that
    /// still fits gets all its details.
    fn diff(&mut self, blocks: &[Block], room: usize) {
        let mut room = room.saturating_sub(MARGIN);
        let mut take = |text: String| {
            Some(text)
                .filter(|text| text.len() <= room)
                .inspect(|text| room -= text.len())
        };
        let headings: Vec<String> = blocks
            .iter()
            .map_while(|block| take(heading(block)))
            .collect();
        let (mut body, mut left_out) = (String::new(), blocks.len() - headings.len());
        for (index, block) in blocks.iter().enumerate() {
            let heading = headings.get(index);
            let details = heading.and_then(|_| take(block.details.iter().map(detail).collect()));
            left_out += if details.is_some() {
                0
            } else {
                block.details.len()
            };
            body.extend(heading.cloned().into_iter().chain(details));
        }
        self.fence("diff", &body, left_out);
    }

    /// All but its heading.
    pub fn plan(entry: &Entry<'_>, room: usize) -> Self {
        let view = entry.plan;
        let mut writer = Self::default();
        writer.words(&cautions(view), room / 3);
        writer.words(&entry.members(), room / 3);
        let Some(summary) = &view.summary else {
            return writer;
        };
        writer.diff(
            &Vec::from_iter(blocks(summary)),
            room.saturating_sub(writer.text.len() + MARGIN),
        );
        if !summary.drift.is_empty() {
            writer.text += "\nChanged outside:\n";
            writer.diff(
                &Vec::from_iter(summary.drift.iter().map(of_resource)),
                room.saturating_sub(writer.text.len()),
            );
        }
        writer
    }

    pub fn add(&mut self, part: Self) {
        self.text += &part.text;
        self.left_out += part.left_out;
    }
}

/// A sign, if the plan destroys anything, or may.
pub fn warning_of(plan: &PlanView) -> &'static str {
    if plan.changes.delete + plan.changes.replace + plan.changes.put_off + plan.changes.unknown > 0
    {
        "⚠️ "
    } else {
        ""
    }
}
