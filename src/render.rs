//! Runs, plans and lists as text. All of it reads the same without colour.

use console::{Color, measure_text_width, style};
use plangate_model::{
    api::{PlanView, RunLine, RunView, StepView, UnrecordedView},
    intent::Intent,
    review::{self, Line},
    rollback::Creation,
    stage::{StepStatus, Verdict},
    summary::{Effect, Summary},
};

use crate::terminal::plain;

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| plain(&cell).replace('\n', " ")));
    let rows: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: Vec<usize> = (0..N)
        .map(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0))
        .collect();
    let line = |row: &[String; N]| {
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
    let status = if step.status.is_active() { step.status } else { StepStatus::Running };
    format!("{} {status}", style(format!("{}/{}", step.stage, step.id)).for_stderr().bold())
}

pub fn step_ended(step: &StepView) -> String {
    let colour = match step.status {
        StepStatus::Succeeded => Color::Green,
        StepStatus::Skipped => Color::Yellow,
        _ => Color::Red,
    };
    let note = or_blank(&step.note.as_ref().map(|note| format!(" ({})", plain(note))));
    let name = style(format!("{}/{}", step.stage, step.id)).for_stderr().bold();
    format!("{name} {}{note} {}", style(step.status).for_stderr().fg(colour), took(step))
        .trim_end()
        .to_owned()
}

fn sign(effect: Effect) -> (&'static str, Color) {
    match effect {
        Effect::Delete => ("-", Color::Red),
        Effect::Replace => ("±", Color::Red),
        Effect::Forget => (".", Color::Yellow),
        Effect::Update => ("~", Color::Yellow),
        Effect::Create => ("+", Color::Green),
        Effect::Import => ("←", Color::Cyan),
        Effect::Move => ("→", Color::Cyan),
    }
}

pub fn plan(plan: &PlanView, summary: &Summary, to_stderr: bool) -> String {
    let show = |Line { effect, text }| {
        let Some(effect) = effect else { return format!("              {}", plain(&text)) };
        let (sign, colour) = sign(effect);
        let label = style(format!("{sign} {:<7}", effect.to_string())).fg(colour);
        format!("  {} {}", if to_stderr { label.for_stderr() } else { label }, plain(&text))
    };
    let mut lines = Vec::new();
    if !summary.drift.is_empty() {
        lines.push(format!("Changed outside {}:", plan.provisioner));
        lines.extend(summary.drift.iter().flat_map(review::resource_lines).map(show));
    }
    lines.push(format!("Plan for {}: {}", plan.provisioner, review::headline(plan)));
    lines.extend(review::lines(summary).map(show));
    lines.extend(review::cautions(plan).iter().map(|caution| format!("  {}", plain(caution))));
    lines.extend(plan.commit.iter().map(|commit| format!("  commit {}", plain(commit))));
    lines.push(format!("  digest {}", plan.digest));
    lines.join("\n")
}

pub fn unrecorded(run: &RunView) -> Option<String> {
    let entry = |UnrecordedView { provisioner, resource }: &UnrecordedView| {
        let fate = match resource.creation {
            Creation::Finished => "was created",
            Creation::Started => "was being created",
            Creation::Unknown => "may not have been begun",
        };
        format!(
            "\n# {} of {} {fate}\n{}",
            resource.address,
            or_blank(provisioner),
            or_blank(&resource.import_block)
        )
    };
    let entries: String = run.unrecorded.iter().map(entry).collect();
    (!entries.is_empty()).then(|| {
        plain(&format!(
            "The apply was cut off, and the state lacks these planned creates:\n{}",
            entries.trim_end()
        ))
    })
}

/// How the run departs from a plain one of its pipeline.
fn departures(line: &RunLine) -> String {
    let mut words = match &line.intent {
        Intent::Run { options, .. } => {
            let stages = options.stages.iter().map(|stage| format!("--stage {stage}"));
            let targets = options.targets.iter().map(|address| format!("--target {address}"));
            let replaced = options.replace.iter().map(|address| format!("--replace {address}"));
            stages
                .chain(targets)
                .chain(replaced)
                .chain(options.supersede.then(|| "--supersede".to_owned()))
                .chain(options.preview.then(|| "--preview".to_owned()))
                .chain(options.destroy.then(|| "--destroy".to_owned()))
                .chain(options.r#ref.iter().map(|name| format!("--ref {name}")))
                .collect()
        }
        Intent::CheckDrift { provisioner } => vec![format!("drift check {provisioner}")],
        Intent::RemedyDrift { provisioner, remedy } => {
            vec![format!("drift {} {provisioner}", format!("{remedy:?}").to_lowercase())]
        }
        Intent::Adopt { provisioner, .. } => vec![format!("adopt {provisioner}")],
        Intent::Rollback { provisioner, to } => {
            vec![format!("rollback {provisioner}{}", or_blank(&to.map(|to| format!(" --to {to}"))))]
        }
        Intent::Destroy { provisioner } => vec![format!("destroy {provisioner}")],
        Intent::PushState { provisioner, .. } => vec![format!("state push {provisioner}")],
        Intent::RestoreState { provisioner, version } => {
            vec![format!("state restore {provisioner} --version {version}")]
        }
    };
    words.extend(line.retry_of.iter().map(|earlier| format!("(a retry of {earlier})")));
    if words.is_empty() { String::new() } else { plain(&format!(", with {}", words.join(" "))) }
}

pub fn run(run: &RunView) -> String {
    let line = &run.line;
    let mut parts = vec![format!(
        "Run {} of {}: {}\nStarted at {} by {}{}",
        line.id,
        line.pipeline,
        line.status,
        line.created_at,
        plain(&line.starter),
        departures(line)
    )];
    let row = |step: &StepView| {
        [
            format!("{}/{}", step.stage, step.id),
            or_blank(&step.provisioner),
            step.status.to_string(),
            took(step),
            or_blank(&step.note),
        ]
    };
    parts.push(table(["STEP", "PROVISIONER", "STATUS", "TOOK", "NOTE"], run.steps.iter().map(row)));
    parts.extend(run.plans.iter().filter_map(|view| Some(plan(view, view.summary.as_ref()?, false))));
    for approval in &run.approvals {
        let mut lines = vec![format!("Approval {}/{}: {}", approval.stage, approval.step, approval.message)];
        lines.extend(approval.gates.iter().map(|gate| format!("  {}", review::needs(gate))));
        lines.extend(
            (!approval.asks_for.is_empty())
                .then(|| format!("  asks for --input {}", approval.asks_for.join(", "))),
        );
        for decision in &approval.decisions {
            let verdict = if decision.verdict == Verdict::Approve { "approved" } else { "rejected" };
            let comment = or_blank(&decision.comment.as_ref().map(|comment| format!(": {comment:?}")));
            lines.push(format!("  {verdict} by {} at {}{comment}", decision.by, decision.at));
        }
        lines.extend(approval.waiting.then(|| format!("  waiting until {}", or_blank(&approval.expires_at))));
        parts.push(plain(&lines.join("\n")));
    }
    parts.extend(unrecorded(run));
    parts.extend(
        line.error
            .iter()
            .map(|error| plain(&format!("error ({}): {}\nhint: {}", error.code, error.message, error.hint))),
    );
    parts.join("\n\n")
}
