//! Follows a run until it has ended or awaits approval, and asks its questions.

mod news;
mod reading;

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use plangate_api::{Decide, Question, RunView, StepView};
use plangate_base::{Code, Failure, RunId};
use plangate_run::records::status::Status;
use reqwest::Method;
use tokio::{sync::mpsc, time::Instant};

use self::news::News;
pub use self::{
    news::Detail,
    reading::{read_log, read_summary, show_plans, step_path},
};
use crate::{
    client::Client,
    render,
    terminal::{explain, progress},
};

const QUICKEST: Duration = Duration::from_millis(200);
/// For the moment between the last runner's report and the run's end.
const AT_THE_END: Duration = Duration::from_millis(50);
const SLOWEST: Duration = Duration::from_secs(2);
/// A question waits for the plans that may join its group, but no longer than this after the last news.
const FOR_THE_NEXT_PLAN: Duration = Duration::from_secs(60);

/// What to do when the run awaits approval.
#[derive(Clone, Copy, PartialEq)]
pub enum AtApproval {
    Return,
    Wait,
    Ask,
    Approve,
}

pub struct Follower<'a> {
    client: &'a Client,
    at_approval: AtApproval,
    news: News<'a>,
    /// What an answer to the question on the screen is for.
    asking: Option<Decide>,
    answers: Option<mpsc::Receiver<String>>,
}

fn is_ending(run: &RunView) -> bool {
    let is_done = |step: &StepView| step.status.has_ended() || !step.phases.is_empty();
    run.steps.iter().all(is_done)
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, at_approval: AtApproval, detail: Detail) -> Self {
        Self {
            client,
            at_approval,
            news: News::new(client, detail),
            asking: None,
            answers: None,
        }
    }

    /// Returns the run when it has ended, or is left awaiting approval.
    pub async fn follow(mut self, mut run: RunView) -> Result<RunView> {
        let mut pause = QUICKEST;
        let mut last_news = Instant::now();
        loop {
            let awaits = run.line.status == Status::AwaitingApproval;
            let is_decided = |asked: &mut Decide| !awaits || run.left_of(asked).is_empty();
            if self.asking.take_if(is_decided).is_some() {
                progress("\nThat has been decided elsewhere");
            }
            // Nothing comes between a question and its answer.
            if self.asking.is_none() {
                pause = SLOWEST.min(pause * 11 / 10);
                if self.news.show(&run).await? {
                    (pause, last_news) = (QUICKEST, Instant::now());
                }
            }
            let has_its_plans =
                run.planning == 0 || !run.is_of_many() || last_news.elapsed() > FOR_THE_NEXT_PLAN;
            let question = (run.questions().first().copied()).filter(|_| awaits && has_its_plans);
            match (question, self.at_approval) {
                _ if run.line.status.has_ended() => break,
                _ if self.asking.is_some() => self.take_answer(&run.line.id).await?,
                (Some(_), AtApproval::Return) => break,
                (Some(question), AtApproval::Approve) => {
                    self.decide(&run.line.id, &question.request(), "approve")
                        .await?
                }
                (Some(question), AtApproval::Ask) => self.ask(&run, question).await?,
                _ if pause < 2 * QUICKEST && is_ending(&run) => {
                    tokio::time::sleep(AT_THE_END).await
                }
                _ => tokio::time::sleep(pause).await,
            }
            // Only a run that has been quiet for a while can be stuck.
            run = match pause == SLOWEST && !awaits {
                true => self.client.run_with_troubles(&run.line.id).await?,
                false => self.client.run(&run.line.id).await?,
            };
        }
        self.news.conclude(&run).await?;
        Ok(run)
    }

    fn answers(&mut self) -> &mut mpsc::Receiver<String> {
        self.answers.get_or_insert_with(|| {
            let (sender, answers) = mpsc::channel(16);
            std::thread::spawn(move || {
                io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.blocking_send(line))
            });
            answers
        })
    }

    async fn ask(&mut self, run: &RunView, question: Question<'_>) -> Result<()> {
        self.news.show_plans_of(run, question).await?;
        // What was typed before the question is no answer to it.
        let answers = self.answers();
        tokio::time::sleep(Duration::from_millis(50)).await;
        while answers.try_recv().is_ok() {}
        write!(
            io::stderr(),
            "{}\nType yes to approve, no to reject, or just Enter to decide later: ",
            render::question(run, question)
        )?;
        self.asking = Some(question.request());
        Ok(())
    }

    /// Returns after a while even with no answer, since someone else may decide meanwhile.
    async fn take_answer(&mut self, run: &RunId) -> Result<()> {
        let Ok(answer) = tokio::time::timeout(SLOWEST, self.answers().recv()).await else {
            return Ok(());
        };
        let Some(request) = self.asking.take() else {
            return Ok(());
        };
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "yes" | "y" => self.decide(run, &request, "approve").await?,
            "no" | "n" => self.decide(run, &request, "reject").await?,
            "" => self.at_approval = AtApproval::Return,
            _ => {}
        }
        Ok(())
    }

    /// The decision is bound to the digest that was shown.
    async fn decide(&mut self, run: &RunId, request: &Decide, verdict: &str) -> Result<()> {
        let decided = self
            .client
            .send::<RunView>(Method::POST, &format!("/runs/{run}/{verdict}"), request)
            .await;
        // The run is still there if the decision is refused, or is not the only one needed.
        let is_closed = match decided.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(run) => run.left_of(request).is_empty(),
            Err(Ok(refusal)) => {
                explain(&refusal);
                refusal.code == Code::NotAwaitingApproval
            }
            Err(Err(error)) => return Err(error),
        };
        if !is_closed {
            self.at_approval = AtApproval::Return;
        }
        Ok(())
    }
}
