//! A run as Markdown. Others' words stand only inside code fences, where they are no markup, mention or command.

use plangate_plan::summary::Effect;

use super::{
    approval_lines,
    blocks::{Block, Detail, Verb, blocks, of_resource},
    cautions, headline, variable_lines,
};
use crate::run::{PlanView, RunView};

/// For a block's fences and its note of what is left out.
const MARGIN: usize = 100;

/// Writes within a budget of bytes, and counts the lines that it has to leave out.
#[derive(Default)]
struct Writer {
    text: String,
    left_out: usize,
}

/// Each line is indented or signed, so none can close the fence.
fn fence_safe(line: &str) -> String {
    line.replace("```", "`\u{200b}`\u{200b}`")
        .replace(char::is_control, " ")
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
    fn fence(&mut self, language: &str, body: &str, left_out: usize) {
        if !body.is_empty() {
            self.text += &format!("\n````{language}\n{body}````\n");
        }
        if left_out > 0 {
            self.text += &format!("\n⚠️ **{left_out} more lines do not fit here.**\n");
            self.left_out += left_out;
        }
    }

    fn words(&mut self, texts: &[String], room: usize) {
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

    fn plan(view: &PlanView, room: usize) -> Self {
        let warning = if view.changes.delete + view.changes.replace > 0 {
            "⚠️ "
        } else {
            ""
        };
        let text = format!(
            "\n#### {warning}`{}`: {}\n",
            view.provisioner,
            headline(view)
        );
        let mut writer = Self { text, left_out: 0 };
        writer.words(&cautions(view), room / 3);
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

    fn add(&mut self, part: Self) {
        self.text += &part.text;
        self.left_out += part.left_out;
    }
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
        writer.text += "### ⚠️ This weakens a gate\n";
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

/// At most `room` bytes. `url` is the run's review page.
pub fn markdown(run: &RunView, url: Option<&str>, room: usize) -> String {
    let line = &run.line;
    let name = url.map_or(format!("`{}`", line.id), |url| {
        format!("[`{}`]({url})", line.id)
    });
    let title = format!(
        "### `{}`: {}\n\nRun {name}\n",
        line.pipeline,
        line.status.to_string().replace('_', " ")
    );
    let page = url
        .map(|url| format!("on [the review page]({url}) or "))
        .unwrap_or_default();
    let warning = format!(
        "\n> ⚠️ **This is NOT the whole change: some of it does not fit here.** Before you approve, read all of it \
         {page}with `plangate show {}`.\n",
        line.id
    );
    let room = room.saturating_sub(title.len() + warning.len());

    let mut body = Writer::default();
    body.words(
        &Vec::from_iter(run.errors().iter().map(ToString::to_string)),
        room / 5,
    );
    body.words(&variable_lines(run), room / 10);
    body.words(&Vec::from_iter(run.note_of_scripts()), room / 10);
    let mut gates = Writer::default();
    for approval in &run.approvals {
        gates.text += &format!("\n#### Approval `{}/{}`\n", approval.stage, approval.step);
        let said = [vec![approval.message.clone()], approval_lines(approval)].concat();
        gates.words(&said, room / 5 / run.approvals.len());
    }
    let mut plans: Vec<&PlanView> = run.plans.iter().collect();
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.changes.delete + plan.changes.replace));
    for (index, view) in plans.iter().enumerate() {
        let (left, to_come) = (
            room.saturating_sub(body.text.len() + gates.text.len() + MARGIN),
            plans.len() - index,
        );
        let part = Writer::plan(view, left / to_come);
        if part.text.len() > left {
            body.add(Writer {
                text: format!("\n⚠️ **{to_come} more plans do not fit here.**\n"),
                left_out: to_come,
            });
            break;
        }
        body.add(part);
    }
    body.add(gates);
    title + if body.left_out > 0 { &warning } else { "" } + &body.text
}
