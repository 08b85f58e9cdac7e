//! Runs, plans and lists as text. All of it reads the same without colour.

use console::{Color, Style, measure_text_width, style};
use plangate_api::{
    ApprovalView, OwedView, PhaseView, Question, RunLine, RunView, StageResult, StepView,
    UnrecordedView,
    review::{self, Block, Detail, Entry, StageRow, Verb},
};
use plangate_base::{Failure, text::list, visible::visible};
use plangate_plan::{
    changes::Creation,
    summary::{Effect, Mark},
};
use plangate_run::records::status::StepStatus;

/// `show` gives a run with more stages a row for each stage, and not for each step.
const MOST_STAGES_BY_STEP: usize = 10;

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(
        [header.map(str::to_owned)]
            .into_iter()
            .chain(rows)
            .map(Vec::from),
    )
}

/// The rows are of one length, and the first is the header.
pub fn grid(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let in_one_line = |cell: &String| visible(cell).replace('\n', " ");
    let rows: Vec<Vec<String>> = (rows.into_iter())
        .map(|row| row.iter().map(in_one_line).collect())
        .collect();
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len))
        .map(|column| {
            rows.iter()
                .map(|row| measure_text_width(&row[column]))
                .max()
                .unwrap_or(0)
        })
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn took(step: &StepView) -> String {
    or_blank(
        &step
            .started_at
            .zip(step.ended_at)
            .map(|(start, end)| format!("{:.1}s", start.until(end).as_secs_f64())),
    )
}

pub fn step_began(step: &StepView) -> String {
    let status = if step.status.is_active() {
        step.status
    } else {
        StepStatus::Running
    };
    format!(
        "{} {status}",
        style(format!("{}/{}", step.stage, step.id))
            .for_stderr()
            .bold()
    )
}

pub fn step_ended(step: &StepView) -> String {
    let colour = match step.status {
        StepStatus::Succeeded => Color::Green,
        StepStatus::Skipped => Color::Yellow,
        _ => Color::Red,
    };
    let note = or_blank(
        &step
            .note
            .as_ref()
            .map(|note| format!(" ({})", visible(note))),
    );
    let name = style(format!("{}/{}", step.stage, step.id))
        .for_stderr()
        .bold();
    format!(
        "{name} {}{note} {}",
        style(step.status).for_stderr().fg(colour),
        took(step)
    )
    .trim_end()
    .to_owned()
}

pub fn stage(row: &StageRow<'_>) -> String {
    let name = style(row.stage).for_stderr().bold();
    let result = or_blank(&row.result);
    match row.changes.as_str() {
        changes if changes.is_empty() || changes == result => format!("{name} {result}"),
        changes => format!("{name} {result} ({changes})"),
    }
}

fn results(run: &RunView) -> impl Iterator<Item = (StageRow<'_>, StageResult)> {
    run.stage_rows().into_iter().map(|row| {
        let result = row.result.unwrap_or(StageResult::Waiting);
        (row, result)
    })
}

/// How each stage of a run of many provisioners stands.
pub fn stages(run: &RunView) -> String {
    let rows = results(run).map(|(row, result)| {
        [
            row.stage.to_string(),
            row.place,
            row.changes,
            result.to_string(),
        ]
    });
    match run.rollout.is_empty() {
        true => table(
            ["STAGE", "PLAN", "RESULT"],
            rows.map(|[stage, _, plan, result]| [stage, plan, result]),
        ),
        false => table(["STAGE", "PHASE", "PLAN", "RESULT"], rows),
    }
}

/// Such as `11 applied, 1 rejected`.
pub fn tally(run: &RunView) -> String {
    let of_provisioners =
        results(run).filter(|(row, _)| run.rollout.is_empty() || !row.is_of_others);
    plangate_api::tally(of_provisioners.map(|(_, result)| result))
}

fn sign(verb: Verb) -> (&'static str, Color) {
    match verb {
        Verb::Change(Effect::Unknown) => ("?", Color::Red),
        Verb::Change(Effect::Delete) => ("-", Color::Red),
        Verb::Change(Effect::Replace) => ("±", Color::Red),
        Verb::Change(Effect::Forget) => (".", Color::Yellow),
        Verb::Change(Effect::Update) => ("~", Color::Yellow),
        Verb::Change(Effect::Create) => ("+", Color::Green),
        Verb::Change(Effect::Import) => ("←", Color::Cyan),
        Verb::Change(Effect::Move) => ("→", Color::Cyan),
        Verb::Invoke => ("!", Color::Magenta),
        Verb::Read => ("?", Color::Cyan),
    }
}

fn block_lines(
    Block {
        verb,
        title,
        details,
    }: Block,
    base: &Style,
) -> Vec<String> {
    let (sign, colour) = sign(verb);
    let label = base
        .clone()
        .fg(colour)
        .apply_to(format!("{sign} {:<7}", verb.word()));
    let line = |detail: &Detail| {
        let style = match detail.mark {
            Mark::Added => base.clone().green(),
            Mark::Removed => base.clone().red(),
            Mark::Changed => base.clone(),
            Mark::Unchanged | Mark::Folded => base.clone().dim(),
        };
        let indent = if detail.is_nested { 16 } else { 12 };
        format!(
            "{:indent$}{}",
            "",
            style.apply_to(format!("{} {}", detail.sign(), visible(&detail.text)))
        )
    };
    [format!("  {label} {}", visible(&title))]
        .into_iter()
        .chain(details.iter().map(line))
        .collect()
}

/// Its plan must have been given its summary.
pub fn plan(entry: &Entry<'_>, to_stderr: bool) -> String {
    let plan = entry.plan;
    let base = if to_stderr {
        Style::new().for_stderr()
    } else {
        Style::new()
    };
    let show = |block| block_lines(block, &base);
    let mut lines = Vec::new();
    if let Some(summary) = plan
        .summary
        .as_ref()
        .filter(|summary| !summary.drift.is_empty())
    {
        lines.push(format!("Changed outside {}:", plan.provisioner));
        lines.extend(summary.drift.iter().map(review::of_resource).flat_map(show));
    }
    lines.push(format!(
        "Plan for {}: {}",
        entry.name(["", ""]),
        review::headline(plan)
    ));
    lines.extend(plan.summary.iter().flat_map(review::blocks).flat_map(show));
    lines.extend(
        review::cautions(plan)
            .iter()
            .map(|caution| format!("  {}", visible(caution))),
    );
    let about = [entry.members(), entry.outcomes()].concat();
    lines.extend(about.iter().map(|line| format!("  {}", visible(line))));
    lines.extend(
        plan.commit
            .iter()
            .map(|commit| format!("  commit {}", visible(commit))),
    );
    lines.push(match entry.group {
        Some(group) => format!("  group {}", group.digest),
        None => format!("  digest {}", plan.digest),
    });
    lines.join("\n")
}

/// A question, after the variables and the inputs that bear on it.
pub fn question(run: &RunView, question: Question<'_>) -> String {
    let inputs = run.approvals.iter().flat_map(review::input_lines);
    let lines: Vec<String> = review::variable_lines(run)
        .into_iter()
        .chain(inputs)
        .chain([question.message()])
        .collect();
    visible(&lines.join("\n"))
}

pub fn downstream(run: &RunView) -> Option<String> {
    Some(visible(&review::downstream_lines(run).join("\n"))).filter(|lines| !lines.is_empty())
}

pub fn unrecorded(run: &RunView) -> Option<String> {
    let entry = |UnrecordedView {
                     provisioner,
                     resource,
                 }: &UnrecordedView| {
        let outcome = match resource.creation {
            Creation::Finished => "was created",
            Creation::Started => "was being created",
            Creation::Unknown => "may not have been begun",
        };
        format!(
            "\n# {} of {} {outcome}\n{}",
            resource.address,
            or_blank(provisioner),
            or_blank(&resource.import_block)
        )
    };
    let entries: String = run.unrecorded.iter().map(entry).collect();
    (!entries.is_empty()).then(|| {
        visible(&format!(
            "The apply was cut off, and the state lacks these planned creates:\n{}",
            entries.trim_end()
        ))
    })
}

/// How the run departs from a plain one of its pipeline.
fn departures(line: &RunLine) -> String {
    let mut words = plangate_api::as_typed(&line.intent);
    words.extend(
        line.retry_of
            .iter()
            .map(|earlier| format!("(a retry of {earlier})")),
    );
    if words.is_empty() {
        String::new()
    } else {
        visible(&format!(", with {}", words.join(" ")))
    }
}

/// Where the time of each step with a job went.
fn phases(run: &RunView) -> Option<String> {
    let in_words = |phase: &PhaseView| format!("{} {:.1}s", phase.name, phase.ms as f64 / 1000.0);
    let row = |step: &StepView| {
        [
            format!("{}/{}", step.stage, step.id),
            list(step.phases.iter().map(in_words)),
        ]
    };
    let timed = run.steps.iter().filter(|step| !step.phases.is_empty());
    let rows: Vec<_> = timed.map(row).collect();
    (!rows.is_empty()).then(|| table(["STEP", "PHASES"], rows))
}

fn steps(run: &RunView) -> String {
    let row = |step: &StepView| {
        [
            format!("{}/{}", step.stage, step.id),
            or_blank(&step.provisioner),
            step.status.to_string(),
            took(step),
            or_blank(&step.note),
        ]
    };
    table(
        ["STEP", "PROVISIONER", "STATUS", "TOOK", "NOTE"],
        run.steps.iter().map(row),
    )
}

/// `alike` is how many others of its group stand as it does.
fn approval(approval: &ApprovalView, alike: usize) -> String {
    let others = match alike {
        0 => String::new(),
        _ => format!(" and {alike} more alike"),
    };
    let mut lines = review::approval_lines(approval);
    let holds = approval.holds.iter();
    lines.extend(holds.map(|hold| format!("{hold}. Its apply waits for a release.")));
    let obstacles = approval.obstacles.iter();
    lines
        .extend(obstacles.map(|obstacle| format!("{obstacle}. Its apply fails while that lasts.")));
    if approval.waiting {
        lines.push(format!("waiting until {}", or_blank(&approval.expires_at)));
    }
    let lines: String = lines.iter().map(|line| format!("\n  {line}")).collect();
    visible(&format!(
        "Approval {}{others}: {}{lines}",
        approval.name(),
        approval.message
    ))
}

/// Why the run exists, to follow other words.
pub fn reason(line: &RunLine) -> String {
    let reason = line.reason.as_ref().map(|reason| format!(" for {reason}"));
    visible(&reason.unwrap_or_default())
}

/// With `is_verbose`, nothing stands for others.
pub fn run(run: &RunView, is_verbose: bool) -> String {
    let line = &run.line;
    let mut parts = vec![format!(
        "Run {} of {}: {}\nStarted at {} by {}{}{}",
        line.id,
        line.pipeline,
        line.status,
        line.created_at,
        visible(&line.starter),
        reason(line),
        departures(line)
    )];
    parts.extend(
        Some(visible(&review::variable_lines(run).join("\n"))).filter(|lines| !lines.is_empty()),
    );
    parts.extend(
        Some(visible(&review::status_lines(run).join("\n"))).filter(|lines| !lines.is_empty()),
    );
    let is_by_step = is_verbose || run.stage_rows().len() <= MOST_STAGES_BY_STEP;
    if is_by_step {
        parts.push(steps(run));
        parts.extend(phases(run));
    }
    if !is_by_step || !run.rollout.is_empty() {
        parts.push(stages(run));
    }
    let groups = if is_verbose { &[][..] } else { &run.groups };
    let entries = review::entries(&run.plans, groups);
    parts.extend(entries.iter().map(|entry| plan(entry, false)));
    parts.extend(downstream(run));
    match is_verbose {
        true => parts.extend(run.approvals.iter().map(|one| approval(one, 0))),
        false => {
            let entries = review::approval_entries(run);
            parts.extend(
                entries
                    .iter()
                    .map(|alike| approval(alike[0], alike.len() - 1)),
            );
        }
    }
    parts.extend(unrecorded(run));
    for OwedView { what, tries, error } in &run.owed {
        parts.push(visible(&format!(
            "plangate still owes {what}. Try {tries} failed: {}",
            or_blank(error)
        )));
    }
    for error in run.errors() {
        let place = or_blank(&error.step.map(|step| format!(" in {step}")));
        let Failure {
            code,
            message,
            hint,
        } = error.failure;
        parts.push(visible(&format!(
            "error ({code}){place}: {message}\nhint: {hint}"
        )));
    }
    parts.join("\n\n")
}
