//! `status`: what is broken, what is deployed where, and what waits for you.

mod deployed;

use anyhow::Result;
use plangate_api::{ProvisionerView, RunView};
use plangate_base::{
    Digest, PipelineName, ProvisionerId, RunId, StageId, StepId, Time, text::list,
};
use plangate_fleet::provisioner::health::{Health, HealthStatus};
use plangate_runner::now;
use serde::Serialize;

use super::Session;
use crate::{
    render::{or_blank, table},
    terminal::Exit,
};

#[derive(Serialize)]
struct Status {
    /// How many are stuck, half applied, failing, rolled back or drifted.
    unwell: usize,
    /// The worst first.
    provisioners: Vec<ProvisionerView>,
    deployed: Vec<deployed::Root>,
    waiting_for_you: Vec<Request>,
}

#[derive(Serialize)]
struct Request {
    run: RunId,
    pipeline: PipelineName,
    stage: StageId,
    step: StepId,
    provisioners: Vec<ProvisionerId>,
    since: Option<Time>,
    message: String,
    digest: Option<Digest>,
}

fn requests(
    RunView {
        line, approvals, ..
    }: RunView,
) -> impl Iterator<Item = Request> {
    approvals.into_iter().map(move |approval| Request {
        run: line.id.clone(),
        pipeline: line.pipeline.clone(),
        stage: approval.stage,
        step: approval.step,
        provisioners: approval.provisioners,
        since: approval.since,
        message: approval.message,
        digest: approval.digest,
    })
}

pub async fn show(
    Session { client, terminal }: &Session,
    pipeline: Option<PipelineName>,
) -> Result<Exit> {
    let query = [("pipeline", pipeline.as_ref().map(ToString::to_string))];
    let (mut provisioners, mut runs) = tokio::try_join!(
        client.list::<ProvisionerView>("/provisioners", &query, usize::MAX),
        client.list::<RunView>("/approvals", &[], usize::MAX)
    )?;
    provisioners.sort_by_key(|view| view.health.status);
    runs.retain(|run| {
        pipeline
            .as_ref()
            .is_none_or(|wanted| run.line.pipeline == *wanted)
    });
    let status = Status {
        unwell: provisioners
            .iter()
            .filter(|view| view.health.status.is_unwell())
            .count(),
        deployed: deployed::roots(&provisioners),
        provisioners,
        waiting_for_you: runs.into_iter().flat_map(requests).collect(),
    };
    terminal.print(&status, text)?;
    Ok(if status.unwell > 0 {
        Exit::Failed
    } else {
        Exit::Succeeded
    })
}

fn age(since: Option<Time>) -> String {
    or_blank(&since.map(|since| match since.until(now()).as_secs() / 60 {
        minutes @ ..120 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }))
}

/// What holds for it besides its health.
fn marks(view: &ProvisionerView) -> String {
    let status = view.health.status;
    let mut marks = Vec::new();
    if status != HealthStatus::Held {
        marks.extend(view.hold.iter().map(|hold| format!("held by {}", hold.by)));
        marks.extend(
            view.held_by
                .iter()
                .map(|hold| format!("held by pull request {}", hold.number)),
        );
    }
    marks.extend(
        view.frozen
            .iter()
            .map(|frozen| format!("frozen until {}", frozen.until)),
    );
    marks.extend(
        view.left_behind
            .then(|| "no longer in its pipeline".to_owned()),
    );
    marks.extend(
        view.renamed_to
            .iter()
            .map(|new| format!("renamed to {new}")),
    );
    if status.is_unwell() {
        marks.extend(view.behind.iter().map(|behind| behind.reason.clone()));
    }
    marks.join("; ")
}

fn text(status: &Status) -> String {
    let rows = status.provisioners.iter().map(|view| {
        let Health {
            status,
            since,
            run,
            reason,
        } = &view.health;
        [
            view.id.to_string(),
            status.to_string().replace('_', " "),
            age(*since),
            or_blank(&run.as_ref().map(RunId::short)),
            or_blank(&view.pipeline),
            or_blank(reason),
            marks(view),
        ]
    });
    let mut parts = vec![table(
        [
            "PROVISIONER",
            "HEALTH",
            "FOR",
            "RUN",
            "PIPELINE",
            "WHY",
            "ALSO",
        ],
        rows,
    )];
    parts.extend(deployed::tables(&status.deployed));
    if !status.waiting_for_you.is_empty() {
        let rows = status.waiting_for_you.iter().map(|request| {
            [
                request.run.short().to_owned(),
                request.pipeline.to_string(),
                request.stage.to_string(),
                list(&request.provisioners),
                age(request.since),
                request.message.clone(),
            ]
        });
        let header = ["RUN", "PIPELINE", "STAGE", "PROVISIONERS", "FOR", "ASKS"];
        parts.push(format!("Waiting for you:\n{}", table(header, rows)));
    }
    let expiring: Vec<_> = (status.provisioners.iter())
        .filter_map(|view| Some([view.id.to_string(), view.expires_at?.to_string()]))
        .collect();
    if !expiring.is_empty() {
        parts.push(table(["PROVISIONER", "EXPIRES AT"], expiring));
    }
    parts.push(format!(
        "Unwell: {} of {}",
        status.unwell,
        status.provisioners.len()
    ));
    parts.join("\n\n")
}
