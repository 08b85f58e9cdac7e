//! One run as a file with no script and no control, for an email, an archive or a change ticket.

use html_escape::encode_text;
use plangate_api::{
    ApprovalView, PlanView, RunView,
    review::{self, Block, Verb},
};
use plangate_base::visible::visible;
use plangate_plan::summary::{Effect, Mark};

fn text(words: impl ToString) -> String {
    encode_text(&visible(&words.to_string())).into_owned()
}

/// `name` is one of plangate's own words, such as a status.
fn badge(name: impl ToString, label: impl ToString) -> String {
    format!(
        "<span class=\"badge {}\">{}</span>",
        name.to_string(),
        text(label)
    )
}

fn notes(lines: impl IntoIterator<Item = String>) -> String {
    let items: String = lines
        .into_iter()
        .map(|line| format!("<li>{}</li>", text(line)))
        .collect();
    if items.is_empty() {
        items
    } else {
        format!("<ul class=\"notes\">{items}</ul>")
    }
}

fn card(title: impl ToString, body: &str) -> String {
    format!(
        "<section class=\"card plan\"><h2>{}</h2>{body}</section>\n",
        text(title)
    )
}

fn block(
    Block {
        verb,
        title,
        details,
    }: Block,
) -> String {
    let line = |detail: &review::Detail| {
        let class = match detail.mark {
            Mark::Added => "added",
            Mark::Removed => "removed",
            Mark::Changed => "changed",
            Mark::Unchanged | Mark::Folded => "unchanged",
        };
        let indent = if detail.is_nested { "    " } else { "" };
        format!(
            "<div class=\"{class}\">{indent}{} {}</div>",
            detail.sign(),
            text(&detail.text)
        )
    };
    format!(
        "<div class=\"resource\"><div class=\"head\">{} <span class=\"address\">{}</span></div><div class=\"lines mono\">{}</div></div>\n",
        badge(verb.word(), verb.word()),
        text(title),
        details.iter().map(line).collect::<String>()
    )
}

fn section(title: &str, blocks: impl IntoIterator<Item = Block>) -> String {
    let body: String = blocks.into_iter().map(block).collect();
    if body.is_empty() {
        body
    } else {
        format!("<h3>{title}</h3>{body}")
    }
}

fn plan(view: &PlanView) -> String {
    let facts = [
        Some(format!("stage {} / {}", view.stage, view.step)),
        view.engine.clone(),
        view.commit
            .as_ref()
            .map(|commit| format!("commit {commit}")),
        Some(view.digest.to_string()),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(" · ");
    let mut body = format!("<p class=\"quiet mono facts\">{}</p>", text(facts));
    body += &notes(
        review::outcome(view)
            .map(str::to_owned)
            .into_iter()
            .chain(review::cautions(view)),
    );
    if let Some(summary) = &view.summary {
        let destroys =
            |block: &Block| matches!(block.verb, Verb::Change(Effect::Delete | Effect::Replace));
        let (destruction, rest): (Vec<Block>, Vec<Block>) =
            review::blocks(summary).partition(destroys);
        body += &section("Destroys", destruction);
        body += &section("Changes", rest);
        body += &section(
            "Changed outside",
            summary.drift.iter().map(review::of_resource),
        );
    }
    card(
        format!("{}: {}", view.provisioner, review::headline(view)),
        &body,
    )
}

fn approval(view: &ApprovalView) -> String {
    let waiting = view
        .waiting
        .then(|| "It was still waiting when this file was made.".to_owned());
    let lines = [view.message.clone()]
        .into_iter()
        .chain(review::approval_lines(view))
        .chain(waiting);
    card(format!("Approval for stage {}", view.stage), &notes(lines))
}

fn steps(run: &RunView) -> String {
    let items = run.steps.iter().map(|step| {
        let note = step
            .note
            .as_ref()
            .map(|note| format!(" · {note}"))
            .unwrap_or_default();
        let status = step.status.to_string();
        format!(
            "<li class=\"{status}\"><div><b>{}</b><span class=\"quiet\">{}</span></div></li>",
            text(format!("{} / {}", step.stage, step.id)),
            text(status.replace('_', " ") + &note)
        )
    });
    card(
        "Steps",
        &format!("<ol class=\"timeline\">{}</ol>", items.collect::<String>()),
    )
}

/// The title and the body. Its plans have been given their summaries.
pub(crate) fn parts(run: &RunView) -> (String, String) {
    let line = &run.line;
    let result = &line.result;
    let tone = line
        .drift
        .map_or(line.status.to_string(), |drift| drift.to_string());
    let mut body = format!(
        "<main>\n<h1>{} {}</h1><p class=\"quiet\">{}</p>\n",
        text(&line.pipeline),
        badge(tone, result),
        text(format!(
            "{} · {} · started by {} · {:.19} UTC",
            line.title,
            line.id,
            line.starter,
            line.created_at.to_string().replace('T', " ")
        ))
    );
    for error in run.errors() {
        body += &format!(
            "<div class=\"callout bad\"><pre>{}</pre></div>\n",
            text(error)
        );
    }
    let unrecorded = run.unrecorded.iter().map(|one| {
        format!(
            "! The state lacks {}, which may exist",
            one.resource.address
        )
    });
    let about = [
        review::status_lines(run),
        review::variable_lines(run),
        review::downstream_lines(run),
    ];
    let about = notes(
        about
            .into_iter()
            .flatten()
            .chain(run.note_of_scripts())
            .chain(unrecorded),
    );
    if !about.is_empty() {
        body += &card("About this run", &about);
    }
    body.extend(run.approvals.iter().map(approval));
    body.extend(run.plans.iter().map(plan));
    (
        text(format!("{}: {result}", line.pipeline)),
        body + &steps(run) + "</main>",
    )
}
