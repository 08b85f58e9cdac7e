//! The notices that runs give rise to.

use std::collections::BTreeSet;

use plangate_base::text::shorten;
use plangate_pipeline::project::{Project, Topic};
use plangate_spec::{RunSpec, StageSpec, notify::Milestone};
use serde_json::{Value, json};

use super::stage::Stage;
use crate::records::{notice::Notice, outbox::MessageKind, run::Run, status::Status};

impl Notice {
    /// Its text begins with why the run exists.
    fn of_run(topic: Topic, run: &Run, title: String, text: &str, more: Value) -> Self {
        let text = format!(
            "{}\n{}",
            shorten(&run.origin_line(), 600),
            shorten(text, 2300)
        );
        let (pipeline, team) = (Some(run.pipeline.clone()), run.team.clone());
        Self {
            topic,
            pipeline,
            team,
            run: Some(run.id.clone()),
            title,
            text: text.trim_end().to_owned(),
            more,
        }
    }

    /// For the approval that `stage` has come to wait at since `before`, unless a ticket decides it.
    pub fn approval(run: &Run, spec: &StageSpec, stage: &Stage, before: &Stage) -> Option<Self> {
        let (id, asked) = stage
            .awaited(spec)
            .filter(|(_, asked)| asked.ticket.is_none())?;
        let approval = stage.step(id)?.approval().filter(|_| {
            before
                .step(id)
                .is_some_and(|step| step.approval().is_none())
        })?;
        let plans = approval.plans.keys().filter_map(|plan| {
            let step = stage.step(plan)?;
            let facts = &step.planned()?.facts;
            Some(format!(
                "{}: {}",
                step.provisioner.as_ref()?,
                facts.counts()
            ))
        });
        let which = approval
            .digest()
            .map_or(format!("--step {}/{id}", spec.id), |digest| {
                format!("--digest {digest}")
            });
        let lines: Vec<String> = [shorten(
            approval.message.as_ref().unwrap_or(&asked.message),
            800,
        )]
        .into_iter()
        .chain(plans)
        .collect();
        let text = format!(
            "{}\nplangate approve {} {which}",
            shorten(&lines.join("\n"), 2000),
            run.id
        );
        let more = json!({"stage": spec.id, "step": id, "digest": approval.digest(), "gates": approval.gates});
        Some(Self::of_run(
            Topic::Approval,
            run,
            format!("{} awaits approval", run.pipeline),
            &text,
            more,
        ))
    }

    /// A preview's failure is its pull request's business, and a check's is a drift result.
    pub fn failure(run: &Run, status: Status) -> Option<Self> {
        let failed = matches!(
            status,
            Status::Failed | Status::RolledBack | Status::RollbackFailed | Status::Expired
        );
        let error = run
            .error
            .as_ref()
            .filter(|_| failed && !run.intent.only_looks())?;
        let title = format!("{} ended as {status}", run.pipeline);
        Some(Self::of_run(
            Topic::Failure,
            run,
            title,
            &error.message,
            json!({"status": status, "error": error}),
        ))
    }
}

/// The notices of a run's `sequence`-th status: to the channels that its pipeline names, and to those that follow every run.
/// `detail` is that of the status's event.
pub fn of_milestone(
    run: &Run,
    spec: &RunSpec,
    project: &Project,
    status: Status,
    sequence: u32,
    detail: &Value,
) -> Vec<MessageKind> {
    let (milestone, what) = match status {
        _ if run.intent.only_looks() => return Vec::new(),
        Status::Succeeded => (Milestone::Succeeded, "has succeeded".to_owned()),
        _ if status.has_ended() => (Milestone::Failed, format!("ended as {status}")),
        Status::AwaitingApproval => (Milestone::AwaitingApproval, "awaits approval".to_owned()),
        _ if sequence == 1 => (Milestone::Started, "has started".to_owned()),
        _ => return Vec::new(),
    };
    let error = run
        .error
        .as_ref()
        .filter(|_| milestone == Milestone::Failed);
    let text = error.map_or("", |error| &error.message);
    let notice = Notice::of_run(
        Topic::Run,
        run,
        format!("{} {what}", run.pipeline),
        text,
        detail.clone(),
    );

    let (channels, team) = (&project.notifications, run.team.as_ref());
    let told_anyway = match milestone {
        Milestone::AwaitingApproval => Some(Topic::Approval),
        _ => Notice::failure(run, status).map(|notice| notice.topic),
    };
    // One that the project file lacks stays, so that its notice is given up where an alarm hears of it.
    let is_to_be_told = |name: &&String| {
        channels.get(*name).is_none_or(|channel| {
            channel.serves(team) && !told_anyway.is_some_and(|topic| channel.wants(topic, team))
        })
    };
    let named = spec
        .notify
        .iter()
        .filter(|rule| rule.on.contains(&milestone));
    let following = channels
        .iter()
        .filter(|(_, channel)| channel.wants(Topic::Run, team));
    let names: BTreeSet<&String> = named
        .map(|rule| &rule.channel)
        .chain(following.map(|(name, _)| name))
        .filter(is_to_be_told)
        .collect();
    let send = |name: &String| MessageKind::Send {
        channel: name.clone(),
        notice: notice.clone(),
    };
    names.into_iter().map(send).collect()
}
