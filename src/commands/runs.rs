//! `show`, `logs`, `runs`, `approve`, `reject` and `cancel`.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{ApprovalView, PlanView, Question, RunLine, RunView, StepView, review};
use plangate_base::{Code, Failure, RunId, StageId, text::list as names, visible::visible};
use plangate_spec::{export::Export, ticket::Verdict};
use reqwest::Method;
use serde_json::json;

use super::Session;
use crate::{
    arguments::{Decide, Format, Runs, Show},
    client::Client,
    follow::{read_log, read_summary, show_plans, step_path},
    render::{self, or_blank, table},
    terminal::{self, Exit},
};

/// Of a run's plans.
const AT_ONCE: usize = 4;

/// The id of the one run that `start` is the start of.
pub async fn whole_id(client: &Client, start: &RunId) -> Result<RunId> {
    if start.as_str().len() == RunId::LIMIT {
        return Ok(start.clone());
    }
    match &client
        .list::<RunLine>("/runs", &[("prefix", Some(start.to_string()))], 50)
        .await?[..]
    {
        [] => Ok(start.clone()),
        [only] => Ok(only.id.clone()),
        _ => Err(Failure::new(
            Code::Conflict,
            format!("the ids of several runs start with `{start}`"),
            "give more of it, as `plangate runs` shows it",
        )
        .into()),
    }
}

pub async fn show(Session { client, terminal }: &Session, options: Show) -> Result<Exit> {
    let id = &options.run;
    let mut run: RunView = client.run_with_troubles(id).await?;
    if let Some(export) = options.export {
        let plan = run.plan(options.step.as_deref())?;
        if export == Export::Text && !plan.exports.contains(&export) {
            // No engine made this plan, or an older release did not keep its text.
            let plan = PlanView {
                summary: Some(read_summary(client, id, plan).await?),
                ..plan.clone()
            };
            return terminal.print(
                &render::plan(&review::Entry::of(&plan), false),
                String::clone,
            );
        }
        let link = client
            .get(
                &format!(
                    "{}/exports/{export}",
                    step_path(id, &plan.stage, &plan.step)
                ),
                &[],
            )
            .await?;
        let text = String::from_utf8(client.download(&link).await?)?;
        return match export {
            Export::Json => terminal::write(text + "\n").map(|()| Exit::Succeeded),
            Export::Text => terminal.print(&text, |text| visible(text)),
        };
    }
    let reads: Vec<_> = run
        .plans
        .iter()
        .map(|plan| read_summary(client, id, plan))
        .collect();
    let summaries: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    for (plan, summary) in run.plans.iter_mut().zip(summaries) {
        plan.summary = Some(summary);
    }
    match options.format {
        Some(Format::Html) => {
            terminal::write(plangate_page::export(&run)).map(|()| Exit::Succeeded)
        }
        Some(Format::Markdown) => terminal.print(&run, |run| visible(&review::markdown(run))),
        None => terminal.print(&run, |run| render::run(run, options.verbose)),
    }
}

pub async fn logs(
    Session { client, terminal }: &Session,
    id: &RunId,
    only: Option<&str>,
) -> Result<Exit> {
    let run = client.run(id).await?;
    let name = |step: &StepView| format!("{}/{}", step.stage, step.id);
    let chosen: Vec<&StepView> = run
        .steps
        .iter()
        .filter(|step| only.is_none_or(|only| only == step.id.as_str() || only == name(step)))
        .collect();
    if chosen.is_empty() {
        let hint = format!("its steps are: {}", names(run.steps.iter().map(name)));
        return Err(
            Failure::new(Code::NotFound, format!("run {id} has no such step"), hint).into(),
        );
    }
    let (mut entries, mut text) = (Vec::new(), String::new());
    for step in chosen.into_iter().filter(|step| step.has_log) {
        let log = read_log(client, id, step, &mut None).await?;
        text += &format!("==> {}\n{}", name(step), terminal::log_text(&log));
        entries.push(json!({"stage": step.stage, "step": step.id, "text": log}));
    }
    terminal.print(&entries, |_| text)
}

pub async fn list(session: &Session, options: Runs) -> Result<Exit> {
    let query = [
        ("pipeline", options.pipeline.map(|name| name.to_string())),
        ("status", options.status.map(|status| status.to_string())),
        ("provisioner", options.provisioner.map(|id| id.to_string())),
        ("kind", options.kind.map(|kind| kind.to_string())),
        ("by", options.by),
    ];
    let runs: Vec<RunLine> = session
        .client
        .list_after(
            "/runs",
            &[&query[..], &options.period.query()].concat(),
            options.before.map(|id| id.to_string()),
            options.limit,
        )
        .await?;
    let row = |run: &RunLine| {
        [
            run.id.short().to_owned(),
            run.pipeline.to_string(),
            run.title.clone(),
            run.status.to_string(),
            // Only where it says more.
            or_blank(
                &Some(&run.result)
                    .filter(|result| **result != run.status.to_string().replace('_', " ")),
            ),
            run.created_at.to_string(),
            run.starter.clone(),
        ]
    };
    session.terminal.print(&runs, |runs| {
        table(
            [
                "RUN", "PIPELINE", "WHAT", "STATUS", "RESULT", "STARTED", "BY",
            ],
            runs.iter().map(row),
        )
    })
}

/// At a terminal and with no digest, it shows what waits and asks. The approval is then for that alone.
pub async fn approve(session: &Session, mut options: Decide) -> Result<Exit> {
    if options.digest.is_none() && options.group.is_none() && terminal::is_interactive() {
        let run = session.client.run(&options.run).await?;
        let question = match (&run.questions()[..], options.step.as_deref()) {
            ([only], None) => *only,
            (_, step) => Question::Approval(run.waiting(step, None)?),
        };
        show_plans(&session.client, &run, |plan| question.is_about(plan)).await?;
        if !terminal::confirm(&render::question(&run, question))? {
            terminal::progress("Not approved; the run still waits");
            return Ok(Exit::AwaitingApproval);
        }
        let request = question.request();
        (options.step, options.digest, options.group) =
            (request.step, request.digest, request.group);
    }
    decide(session, options, Verdict::Approve).await
}

pub async fn decide(session: &Session, options: Decide, verdict: Verdict) -> Result<Exit> {
    let request = plangate_api::Decide {
        step: options.step,
        digest: options.digest,
        group: options.group,
        comment: options.comment,
        inputs: super::start::values(options.inputs),
    };
    let action = match verdict {
        Verdict::Approve => "approve",
        Verdict::Reject => "reject",
    };
    let run: RunView = session
        .client
        .send(
            Method::POST,
            &format!("/runs/{}/{action}", options.run),
            &request,
        )
        .await?;
    let left = match request.group {
        Some(_) => run.left_of(&request),
        None => Vec::new(),
    };
    let lacking = run
        .approvals
        .iter()
        .any(|approval| approval.waiting && !approval.decisions.is_empty());
    let done = match verdict {
        Verdict::Approve if lacking || !left.is_empty() => {
            "Approved, and more approvals are needed"
        }
        Verdict::Approve => "Approved",
        Verdict::Reject => "Rejected",
    };
    let left = still_waiting(&left, verdict);
    session.terminal.print(&run, |run| {
        let holds = run
            .approvals
            .iter()
            .flat_map(|approval| &approval.holds)
            .filter(|_| verdict == Verdict::Approve);
        let waits: String = holds
            .map(|hold| format!("\n{hold}. Its apply waits for a release."))
            .collect();
        format!(
            "{done}; `plangate wait {}` follows the run{}",
            run.line.id,
            visible(&(left + &waits))
        )
    })
}

/// For the approvals of a group that a decision has not ended: a line for each reason.
fn still_waiting(left: &[&ApprovalView], verdict: Verdict) -> String {
    let mut by_reason: BTreeMap<String, Vec<&StageId>> = BTreeMap::new();
    for approval in left {
        let reason = approval.why_not_with_its_group(verdict);
        let reason = reason.unwrap_or("the decision is still being recorded".to_owned());
        by_reason.entry(reason).or_default().push(&approval.stage);
    }
    let line = |(reason, stages)| format!("\nStill waiting, as {reason}: {}", names(stages));
    by_reason.into_iter().map(line).collect()
}

/// For `cancel` and `unlock`.
pub async fn stop(session: &Session, path: &str, comment: Option<String>) -> Result<Exit> {
    let run: RunView = session
        .client
        .send(Method::POST, path, &plangate_api::Remark { comment })
        .await?;
    session.terminal.print(&run, |run| {
        format!(
            "Stopping; `plangate wait {}` returns once its locks are free",
            run.line.id
        )
    })
}
