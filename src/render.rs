//! Runs, plans and lists as text. All of it reads the same without colour.

use console::{Color, measure_text_width, style};
use plangate_model::{
    api::{PlanView, RunLine, RunView, StepView, UnrecordedView},
    checks::Finding,
    gate::Gate,
    intent::Intent,
    rollback::Creation,
    stage::{StepStatus, Verdict},
    summary::{Changes, Effect, ResourceSummary, Summary},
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

fn difference(before: &Option<String>, after: &Option<String>) -> String {
    match (before, after) {
        (None, Some(after)) => after.clone(),
        _ => format!("{} -> {}", before.as_deref().unwrap_or("null"), after.as_deref().unwrap_or("null")),
    }
}

fn remarks(resource: &ResourceSummary) -> String {
    let mut remarks = Vec::new();
    if resource.forced_by.is_empty() {
        remarks.extend(
            resource
                .reason
                .as_ref()
                .map(|reason| reason.rsplit("_because_").next().unwrap_or(reason).replace('_', " ")),
        );
    } else {
        remarks.push(format!("forced by {}", resource.forced_by.join(", ")));
    }
    remarks.extend(resource.moved_from.as_ref().map(|from| format!("moved from {from}")));
    remarks.extend((resource.imported && resource.action != Effect::Import).then(|| "imported".to_owned()));
    remarks.extend(resource.deposed.as_ref().map(|key| format!("deposed object {key}")));
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) }
}

fn counts(plan: &PlanView) -> String {
    let Changes { create, update, replace, delete, import, r#move, forget } = plan.changes;
    let all = [
        (delete, "delete"),
        (replace, "replace"),
        (forget, "forget"),
        (update, "update"),
        (create, "create"),
        (import, "import"),
        (r#move, "move"),
    ];
    let mut parts: Vec<String> = all
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verb)| format!("{count} to {verb}"))
        .collect();
    parts.extend((plan.output_changes > 0).then(|| {
        format!("{} output change{}", plan.output_changes, if plan.output_changes == 1 { "" } else { "s" })
    }));
    match (parts.is_empty(), plan.has_changes) {
        (false, _) => parts.join(", "),
        (true, true) => "changes to the state only".to_owned(),
        (true, false) => "no changes".to_owned(),
    }
}

pub fn finding(finding: &Finding) -> String {
    plain(&format!(
        "{} {}: {}",
        format!("{:?}", finding.level).to_uppercase(),
        finding.source,
        finding.message
    ))
}

fn needs(gate: &Gate) -> String {
    let groups =
        if gate.groups.is_empty() { String::new() } else { format!(" from {}", gate.groups.join(" or ")) };
    format!(
        "  needs {}{groups}{}",
        gate.minimum,
        if gate.allow_starter { "" } else { ", and not the starter" }
    )
}

pub fn plan(plan: &PlanView, summary: &Summary, to_stderr: bool) -> String {
    let entry = |effect: Effect, rest: String| {
        let (sign, colour) = sign(effect);
        let label = style(format!("{sign} {:<7}", effect.to_string())).fg(colour);
        format!("  {} {}", if to_stderr { label.for_stderr() } else { label }, plain(&rest))
    };
    let mut lines = vec![format!("Plan for {}: {}", plan.provisioner, counts(plan))];
    for resource in &summary.resources {
        lines.push(entry(resource.action, format!("{}{}", resource.address, remarks(resource))));
        // What is unknown until a new resource exists tells a reviewer nothing.
        let telling = resource
            .attributes
            .iter()
            .filter(|attribute| attribute.before.is_some() || !attribute.is_unknown());
        for attribute in telling {
            let forces = if attribute.forces_replacement { "  # forces replacement" } else { "" };
            lines.push(plain(&format!(
                "              {}: {}{forces}",
                attribute.path,
                difference(&attribute.before, &attribute.after)
            )));
        }
        lines.extend(
            (resource.omitted_attributes > 0)
                .then(|| format!("              and {} more attributes", resource.omitted_attributes)),
        );
    }
    lines.extend(summary.outputs.iter().map(|output| {
        entry(output.action, format!("output {}: {}", output.name, difference(&output.before, &output.after)))
    }));
    lines.extend(plan.findings.iter().map(|found| format!("  {}", finding(found))));
    lines.extend(plan.hazards.iter().map(|hazard| format!("  ! {}", plain(hazard))));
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
                .chain(options.r#ref.iter().map(|name| format!("--ref {name}")))
                .collect()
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
        lines.extend(approval.gates.iter().map(needs));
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
