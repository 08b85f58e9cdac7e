//! A run as Markdown. Others' words stand only inside code fences, where they are no markup, mention or command.

use super::{Line, cautions, headline, lines, needs, resource_lines};
use crate::{
    api::{PlanView, RunView},
    stage::Verdict,
    summary::Effect,
    text::shorten,
};

/// For a block's fences and its note of what is left out.
const MARGIN: usize = 100;

/// As many of `lines` as fit in `room` bytes. Each is indented or signed, so none can close the fence.
fn fenced(language: &str, lines: impl Iterator<Item = String>, room: usize) -> String {
    let (mut body, mut left_out) = (String::new(), 0);
    for line in lines {
        let line = line.replace("```", "`\u{200b}`\u{200b}`").replace(char::is_control, " ");
        if left_out > 0 || body.len() + line.len() + MARGIN > room {
            left_out += 1;
        } else {
            body += &format!("{line}\n");
        }
    }
    let note =
        if left_out > 0 { format!("\n{left_out} more lines do not fit here.\n") } else { String::new() };
    if body.is_empty() { note } else { format!("\n````{language}\n{body}````\n{note}") }
}

fn words<'a>(texts: impl IntoIterator<Item = &'a String>, room: usize) -> String {
    fenced("text", texts.into_iter().flat_map(|text| text.lines()).map(|line| format!("  {line}")), room)
}

fn signed(Line { effect, text }: Line) -> String {
    let Some(effect) = effect else { return format!("              {text}") };
    let sign = match effect {
        Effect::Delete | Effect::Replace => '-',
        Effect::Create | Effect::Import => '+',
        _ => '!',
    };
    format!("{sign} {:<7} {text}", effect.to_string())
}

fn plan(view: &PlanView, room: usize) -> String {
    let destroys = view.changes.delete + view.changes.replace > 0;
    let mut text =
        format!("\n#### {}`{}`: {}\n", if destroys { "⚠️ " } else { "" }, view.provisioner, headline(view));
    text += &words(&cautions(view), room / 3);
    let Some(summary) = &view.summary else { return text };
    // Which resources change matters more than how, so attributes are the first to go.
    let room = room.saturating_sub(text.len());
    let whole = lines(summary).map(|line| signed(line).len() + 1).sum::<usize>() + 2 * MARGIN < room;
    let changes =
        fenced("diff", lines(summary).filter(|line| whole || line.effect.is_some()).map(signed), room);
    let drift = fenced(
        "diff",
        summary.drift.iter().flat_map(resource_lines).map(signed),
        room.saturating_sub(changes.len() + MARGIN),
    );
    text + &changes + if drift.is_empty() { "" } else { "\nChanged outside:\n" } + &drift
}

/// At most `room` bytes. `url` is the run's review page.
pub fn markdown(run: &RunView, url: Option<&str>, room: usize) -> String {
    let line = &run.line;
    let name = url.map_or(format!("`{}`", line.id), |url| format!("[`{}`]({url})", line.id));
    let mut text =
        format!("### `{}`: {}\n\nRun {name}\n", line.pipeline, line.status.to_string().replace('_', " "));
    text += &words(line.error.iter().map(|error| &error.message), room / 5);
    let mut gates = String::new();
    for approval in &run.approvals {
        let decisions = approval.decisions.iter().map(|decision| {
            format!(
                "{} by {}",
                if decision.verdict == Verdict::Approve { "approved" } else { "rejected" },
                decision.by
            )
        });
        let said: Vec<String> = [shorten(&approval.message, 1000)]
            .into_iter()
            .chain(approval.gates.iter().map(needs))
            .chain(decisions)
            .collect();
        gates += &format!("\n#### Approval `{}/{}`\n{}", approval.stage, approval.step, words(&said, 4000));
    }
    let mut plans: Vec<&PlanView> = run.plans.iter().collect();
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.changes.delete + plan.changes.replace));
    for (index, view) in plans.iter().enumerate() {
        let left = room.saturating_sub(text.len() + gates.len() + MARGIN);
        let part = plan(view, left / (plans.len() - index));
        if part.len() > left {
            return text + &format!("\n{} more plans do not fit here.\n", plans.len() - index);
        }
        text += &part;
    }
    text + &gates
}
