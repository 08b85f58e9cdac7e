//! Follows a run: its steps as they change, the engine's log, and its approvals.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use plangate_api::{ApprovalView, Decide, LogView, PlanView, RunView, StepView, SummaryPage};
use plangate_base::{Code, Digest, Failure, RunId, StageId, StepId, visible::visible};
use plangate_plan::summary::Summary;
use plangate_run::records::{
    job::Shortage,
    status::{Status, StepStatus},
};
use plangate_spec::Kind;
use reqwest::Method;
use tokio::sync::mpsc;

use crate::{
    client::Client,
    render,
    terminal::{explain, log_text, progress},
};

const QUICKEST: Duration = Duration::from_millis(200);
/// For the moment between the last runner's report and the run's end.
const AT_THE_END: Duration = Duration::from_millis(50);
const SLOWEST: Duration = Duration::from_secs(2);

/// What to do when the run awaits approval.
#[derive(Clone, Copy, PartialEq)]
pub enum AtApproval {
    Return,
    Wait,
    Ask,
    Approve,
}

type StepName = (StageId, StepId);

pub struct Follower<'a> {
    client: &'a Client,
    at_approval: AtApproval,
    /// Whether to print logs and plans, besides the steps.
    verbose: bool,
    shown: BTreeMap<StepName, StepStatus>,
    cursors: BTreeMap<StepName, Option<String>>,
    /// The end of an engine's log, from its first error on. It is shown when the step's own error is known.
    held_back: BTreeMap<StepName, Vec<String>>,
    summarised: BTreeSet<Digest>,
    /// The plan that was printed last, if nothing has been printed since.
    on_screen: Option<Digest>,
    /// What each step's job was last said to wait for.
    shortages: BTreeMap<StepName, Shortage>,
    said_queued: bool,
    said_stuck: BTreeSet<String>,
    /// The approval whose question is on the screen.
    asking: Option<ApprovalView>,
    answers: Option<mpsc::Receiver<String>>,
}

fn is_ending(run: &RunView) -> bool {
    let is_done = |step: &StepView| step.status.has_ended() || !step.phases.is_empty();
    run.steps.iter().all(is_done)
}

pub fn step_path(run: &RunId, stage: &StageId, step: &StepId) -> String {
    format!("/runs/{run}/stages/{stage}/steps/{step}")
}

/// Reads a step's log from `cursor` to its present end, and moves `cursor` there.
pub async fn read_log(
    client: &Client,
    run: &RunId,
    step: &StepView,
    cursor: &mut Option<String>,
) -> Result<String> {
    let mut text = String::new();
    loop {
        let page: LogView = client
            .get(
                &format!("{}/log", step_path(run, &step.stage, &step.id)),
                &[("cursor", cursor.clone())],
            )
            .await?;
        text.push_str(&page.text);
        *cursor = page.cursor;
        if !page.more {
            return Ok(text);
        }
    }
}

pub async fn read_summary(client: &Client, run: &RunId, plan: &PlanView) -> Result<Summary> {
    let (mut summary, mut cursor) = (Summary::default(), None);
    loop {
        let page: SummaryPage = client
            .get(
                &format!("{}/plan", step_path(run, &plan.stage, &plan.step)),
                &[("cursor", cursor)],
            )
            .await?;
        summary.append(page.summary);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(summary);
        }
    }
}

async fn show_plan(client: &Client, run: &RunId, plan: &PlanView) -> Result<()> {
    let whole = PlanView {
        summary: Some(read_summary(client, run, plan).await?),
        ..plan.clone()
    };
    progress(format!("\n{}\n ", render::plan(&whole, true)));
    Ok(())
}

/// Prints the plans that an approval lets through.
pub async fn show_plans(client: &Client, run: &RunView, approval: &ApprovalView) -> Result<()> {
    let is_its =
        |plan: &&PlanView| plan.stage == approval.stage && approval.plans.contains(&plan.step);
    for plan in run.plans.iter().filter(is_its) {
        show_plan(client, &run.line.id, plan).await?;
    }
    Ok(())
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, at_approval: AtApproval, verbose: bool) -> Self {
        Self {
            client,
            at_approval,
            verbose,
            shown: BTreeMap::new(),
            cursors: BTreeMap::new(),
            held_back: BTreeMap::new(),
            summarised: BTreeSet::new(),
            on_screen: None,
            shortages: BTreeMap::new(),
            said_queued: false,
            said_stuck: BTreeSet::new(),
            asking: None,
            answers: None,
        }
    }

    pub fn for_another_run(&self) -> Self {
        Self::new(self.client, self.at_approval, self.verbose)
    }

    /// Returns the run when it has ended, or is left awaiting approval.
    pub async fn follow(mut self, mut run: RunView) -> Result<RunView> {
        let mut pause = QUICKEST;
        loop {
            let mut waiting = (run.approvals.iter())
                .filter(|approval| approval.waiting && run.line.status == Status::AwaitingApproval);
            let asked = waiting.clone().find(|approval| self.is_asking(approval));
            // Nothing comes between a question and its answer.
            if asked.is_none() {
                if self.asking.take().is_some() {
                    progress("\nThat has been decided elsewhere");
                }
                pause = match self.show_news(&run).await? {
                    true => QUICKEST,
                    false => SLOWEST.min(pause * 11 / 10),
                };
            }
            let waiting = asked.or(waiting.next());
            match (waiting, self.at_approval) {
                _ if run.line.status.has_ended() => return Ok(run),
                (Some(_), AtApproval::Return) => return Ok(run),
                (Some(approval), AtApproval::Approve) => {
                    self.decide(&run.line.id, approval, "approve").await?
                }
                (Some(approval), AtApproval::Ask) => self.ask(&run, approval).await?,
                _ if pause < 2 * QUICKEST && is_ending(&run) => {
                    tokio::time::sleep(AT_THE_END).await
                }
                _ => tokio::time::sleep(pause).await,
            }
            // Only a run that has been quiet for a while can be stuck.
            run = match pause == SLOWEST && run.line.status != Status::AwaitingApproval {
                true => self.client.run_with_troubles(&run.line.id).await?,
                false => self.client.run(&run.line.id).await?,
            };
        }
    }

    fn is_asking(&self, approval: &ApprovalView) -> bool {
        let asked = self.asking.as_ref();
        asked
            .is_some_and(|asked| asked.name() == approval.name() && asked.digest == approval.digest)
    }

    /// Returns whether there was any.
    async fn show_news(&mut self, run: &RunView) -> Result<bool> {
        let mut news = false;
        for step in run
            .steps
            .iter()
            .filter(|step| step.status != StepStatus::Pending)
        {
            let name = (step.stage.clone(), step.id.clone());
            let before = self.shown.insert(name.clone(), step.status);
            let changed = before != Some(step.status);
            let opening = step.kind == Kind::Approval && step.status == StepStatus::Running;
            let asks = step.kind == Kind::Approval && step.status.is_active();
            if changed && !asks {
                self.on_screen = None;
            }
            let reads_log = self.verbose && step.has_log && (changed || step.status.is_active());
            if before.is_none() && reads_log || changed && step.status.is_active() && !opening {
                progress(render::step_began(step));
            }
            if let Some(shortage) = step.waits_for
                && self.shortages.insert(name.clone(), shortage) != Some(shortage)
            {
                progress(format!(
                    "{}/{} waits for {}",
                    step.stage,
                    step.id,
                    shortage.awaited()
                ));
                progress(format!("hint: {}", shortage.hint()));
            }
            if reads_log {
                let text = read_log(
                    self.client,
                    &run.line.id,
                    step,
                    self.cursors.entry(name.clone()).or_default(),
                )
                .await?;
                news |= !text.is_empty();
                self.on_screen.take_if(|_| !text.is_empty());
                self.show_log(step, &log_text(&text));
            }
            if changed && step.status.has_ended() {
                progress(render::step_ended(step));
            }
            if let Some(plan) = run
                .plans
                .iter()
                .find(|plan| plan.stage == step.stage && plan.step == step.id)
                && self.verbose
                && step.status.has_ended()
                && self.summarised.insert(plan.digest)
            {
                show_plan(self.client, &run.line.id, plan).await?;
                self.on_screen = Some(plan.digest);
            }
            step.error
                .iter()
                .filter(|_| changed && step.status.has_ended())
                .for_each(explain);
            news |= changed;
        }
        for stuck in &run.stuck {
            if self.said_stuck.insert(stuck.to_string()) {
                progress(visible(&stuck.to_string()));
            }
        }
        if run.line.status == Status::Queued && !std::mem::replace(&mut self.said_queued, true) {
            progress("Waiting for a lock; `plangate locks` shows who holds it");
        }
        Ok(news)
    }

    /// Leaves out the lines that the step's error is about to repeat.
    fn show_log(&mut self, step: &StepView, text: &str) {
        let show = |line: &str| progress(format!("  {} | {line}", step.stage));
        let held_back = self
            .held_back
            .entry((step.stage.clone(), step.id.clone()))
            .or_default();
        for line in text.lines() {
            if step.kind != Kind::Script && (line.starts_with("Error: ") || !held_back.is_empty()) {
                held_back.push(line.to_owned());
            } else {
                show(line);
            }
        }
        if step.status.has_ended() {
            let error = visible(step.error.as_ref().map_or("", |error| &error.message));
            let repeated: BTreeSet<&str> = error.lines().collect();
            held_back
                .drain(..)
                .filter(|line| !repeated.contains(line.as_str()))
                .for_each(|line| show(&line));
        }
    }

    /// Returns after a while even with no answer, since someone else may decide meanwhile.
    async fn ask(&mut self, run: &RunView, approval: &ApprovalView) -> Result<()> {
        let is_new = !self.is_asking(approval);
        // Other stages may have printed plans of their own since.
        if is_new && self.on_screen.take() != approval.digest {
            show_plans(self.client, run, approval).await?;
        }
        let answers = self.answers.get_or_insert_with(|| {
            let (sender, answers) = mpsc::channel(16);
            std::thread::spawn(move || {
                io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.blocking_send(line))
            });
            answers
        });
        if is_new {
            // What was typed before the question is no answer to it.
            tokio::time::sleep(Duration::from_millis(50)).await;
            while answers.try_recv().is_ok() {}
            write!(
                io::stderr(),
                "{}\nType yes to approve, no to reject, or just Enter to decide later: ",
                render::question(run, approval)
            )?;
            self.asking = Some(approval.clone());
        }
        let Ok(answer) = tokio::time::timeout(SLOWEST, answers.recv()).await else {
            return Ok(());
        };
        self.asking = None;
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "yes" | "y" => self.decide(&run.line.id, approval, "approve").await?,
            "no" | "n" => self.decide(&run.line.id, approval, "reject").await?,
            "" => self.at_approval = AtApproval::Return,
            _ => {}
        }
        Ok(())
    }

    /// The decision is bound to the digest that was shown.
    async fn decide(&mut self, run: &RunId, approval: &ApprovalView, verdict: &str) -> Result<()> {
        let request = Decide {
            step: Some(approval.name()),
            digest: approval.digest,
            ..Decide::default()
        };
        let decided = self
            .client
            .send::<RunView>(Method::POST, &format!("/runs/{run}/{verdict}"), &request)
            .await;
        // The run is still there if the decision is refused, or is not the only one needed.
        let closed = match decided.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(run) => !run.approvals.iter().any(|other| {
                other.waiting && other.name() == approval.name() && other.digest == approval.digest
            }),
            Err(Ok(refusal)) => {
                explain(&refusal);
                refusal.code == Code::NotAwaitingApproval
            }
            Err(Err(error)) => return Err(error),
        };
        if !closed {
            self.at_approval = AtApproval::Return;
        }
        Ok(())
    }
}
