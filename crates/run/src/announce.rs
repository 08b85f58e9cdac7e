//! The notices that runs and drift checks give rise to.

use std::collections::BTreeSet;

use plangate_base::{
    Time,
    text::{list, shorten},
};
use plangate_pipeline::project::{Project, Topic};
use plangate_spec::{RunSpec, StageSpec, notify::Milestone};
use serde_json::{Value, json};

use crate::{
    drift::{DriftCheck, DriftStatus, SCHEDULE},
    intent::Intent,
    notice::Notice,
    outbox::{Message, Work},
    provisioner::Provisioner,
    run::Run,
    stage::Stage,
    status::Status,
};

impl Notice {
    fn of_run(topic: Topic, run: &Run, title: String, text: &str, more: Value) -> Self {
        let (pipeline, team) = (Some(run.pipeline.clone()), run.team.clone());
        Self {
            topic,
            pipeline,
            team,
            run: Some(run.id.clone()),
            title,
            text: shorten(text, 2500),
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

    pub fn drift(provisioner: &Provisioner, check: &DriftCheck) -> Self {
        let id = &provisioner.id;
        let (title, text) = match (&check.drifted, &check.error) {
            (Some(drifted), _) => (
                format!("{id} has drifted"),
                format!(
                    "Changed outside, {} in all: {}\nplangate drift revert {id}, or plangate drift accept {id}",
                    drifted.count,
                    list(&drifted.addresses)
                ),
            ),
            _ if check.status == DriftStatus::Clean => (
                format!("{id} is clean again"),
                "It matches its state.".to_owned(),
            ),
            (_, error) => (
                format!("{id} cannot be checked for drift"),
                error.as_ref().map(ToString::to_string).unwrap_or_default(),
            ),
        };
        Self {
            topic: Topic::Drift,
            pipeline: provisioner
                .owner
                .as_ref()
                .map(|owner| owner.pipeline.clone()),
            team: provisioner.team().map(str::to_owned),
            run: check.run.clone(),
            title,
            text: shorten(&text, 2500),
            more: json!({"provisioner": id, "status": check.status, "drifted": check.drifted, "changes": check.changes, "error": check.error}),
        }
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
) -> Vec<Work> {
    let (milestone, what) = match status {
        _ if run.intent.only_looks() => return Vec::new(),
        Status::Succeeded if spec.next.is_none() => {
            (Milestone::Succeeded, "has succeeded".to_owned())
        }
        Status::Succeeded => return Vec::new(),
        _ if status.has_ended() => (Milestone::Failed, format!("ended as {status}")),
        Status::AwaitingApproval => (Milestone::AwaitingApproval, "awaits approval".to_owned()),
        _ if sequence == 1 => (Milestone::Started, "has started".to_owned()),
        _ => return Vec::new(),
    };
    let text = match run
        .error
        .as_ref()
        .filter(|_| milestone == Milestone::Failed)
    {
        Some(error) => error.message.clone(),
        None => format!("Run {}, started by {}", run.id, run.starter),
    };
    let notice = Notice::of_run(
        Topic::Run,
        run,
        format!("{} {what}", run.pipeline),
        &text,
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
    let send = |name: &String| Work::Send {
        channel: name.clone(),
        notice: notice.clone(),
    };
    names.into_iter().map(send).collect()
}

impl Provisioner {
    /// Keeps the result, unless a later check has already come to one. Returns what follows from it.
    pub fn record_check(&mut self, check: DriftCheck, now: Time) -> Vec<Message> {
        if self.drift.as_ref().is_some_and(|known| known.at > check.at) {
            return Vec::new();
        }
        let mut next = Vec::new();
        if check.differs_from(self.drift.as_ref()) {
            next.push(Work::Announce(Notice::drift(self, &check)));
            let remedy = self
                .watch()
                .and_then(|watch| watch.remedy)
                .filter(|_| check.status == DriftStatus::Drifted);
            let intent = remedy.map(|remedy| Intent::RemedyDrift {
                provisioner: self.id.clone(),
                remedy,
            });
            next.extend(intent.map(|intent| Work::Start {
                intent,
                by: SCHEDULE.to_owned(),
            }));
        }
        let cause = format!("{} {}", self.id, check.at.0);
        if self
            .current_drift()
            .is_none_or(|known| known.status != check.status)
        {
            self.history.drift_since = Some(check.at);
        }
        self.drift = Some(check);
        next.into_iter()
            .map(|work| Message::new(&cause, now, work))
            .collect()
    }
}
