//! A run as one Markdown document.

use super::{
    approval_lines, downstream_lines, headline, outcome, status_lines, variable_lines,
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
    for plan in plans {
        writer.text += &format!(
            "\n#### {}`{}`: {}\n",
            warning_of(plan),
            plan.provisioner,
            headline(plan)
        );
        writer.words(&Vec::from_iter(outcome(plan).map(str::to_owned)), room);
        writer.add(Writer::plan(plan, room));
    }
    for approval in &run.approvals {
        writer.text += &format!("\n#### Approval `{}/{}`\n", approval.stage, approval.step);
        writer.words(
            &[vec![approval.message.clone()], approval_lines(approval)].concat(),
            room,
        );
    }
    writer.text
}
