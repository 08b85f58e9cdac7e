//! A run as one Markdown document.

use super::{
    approval_entries, approval_lines, downstream_lines, entries, headline, status_lines,
    variable_lines,
    writer::{Writer, warning_of},
};
use crate::{plan::PlanView, run::RunView};

pub fn markdown(run: &RunView) -> String {
    let line = &run.line;
    let room = usize::MAX;
    let mut writer = Writer::default();
    let status = line.status.to_string().replace('_', " ");
    writer.text = format!("### `{}`: {status}\n\nRun `{}`\n", line.pipeline, line.id);
    writer.words(
        &Vec::from_iter(run.errors().iter().map(ToString::to_string)),
        room,
    );
    writer.words(&status_lines(run), room);
    writer.words(&variable_lines(run), room);
    writer.words(&Vec::from_iter(run.note_of_scripts()), room);
    writer.words(&downstream_lines(run), room);
    let mut plans: Vec<&PlanView> = run.plans.iter().collect();
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.changes.delete + plan.changes.replace));
    for entry in entries(plans, &run.groups) {
        writer.text += &format!(
            "\n#### {}{}: {}\n",
            warning_of(entry.plan),
            entry.name(["`", "`"]),
            headline(entry.plan)
        );
        writer.words(&entry.outcomes(), room);
        writer.add(Writer::plan(&entry, room));
        let digest = entry.group.map(|group| format!("group {}", group.digest));
        writer.words(&Vec::from_iter(digest), room);
    }
    for alike in approval_entries(run) {
        let approval = alike[0];
        let others = match alike.len() {
            1 => String::new(),
            count => format!(" and {} more alike", count - 1),
        };
        writer.text += &format!("\n#### Approval `{}`{others}\n", approval.name());
        writer.words(
            &[vec![approval.message.clone()], approval_lines(approval)].concat(),
            room,
        );
    }
    writer.text
}
