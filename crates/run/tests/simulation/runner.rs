//! A runner: it claims, works, keeps its lease and reports, unless it dies first.

use plangate_base::{Code, Digest, Failure, Secret, Time};
use plangate_run::{
    commit::{Backend, handle},
    event::{Event, RunnerCall, StageEvent},
    stage::Stage,
    steps::Step,
    transition::Reply,
};
use plangate_spec::{
    job::Purpose,
    protocol::{Caller, Launch},
    report::{Artefact, PlanFacts, Rechecked, Report},
};

use crate::{
    cloud::{Cloud, Down, LIMITS, Service},
    promises,
    scheduler::{Process, SECOND},
};

struct Runner {
    cloud: Cloud,
    caller: Caller,
    /// When its platform ends it.
    deadline: Time,
}

/// Boxed, since a runner's commit may start a runner.
pub fn serve(cloud: Cloud, launch: Launch) -> Process {
    Box::pin(live(cloud, launch))
}

async fn live(cloud: Cloud, launch: Launch) {
    let caller = Caller {
        launch,
        runner: Secret::new(cloud.unique()),
    };
    let runner = Runner {
        deadline: cloud.now() + LIMITS.runner_timeout,
        cloud,
        caller,
    };
    let claim = RunnerCall::Claim {
        caller: runner.caller.clone(),
        deadline: runner.deadline,
        is_the_build: false,
    };
    let Some(stage) = runner.insist(claim).await else {
        return;
    };
    if let Some(report) = runner.work(&stage).await {
        runner
            .insist(RunnerCall::Finish {
                caller: runner.caller.clone(),
                report: Box::new(report),
            })
            .await;
    }
}

impl Runner {
    /// `None` if the broker turns it away.
    async fn call(&self, call: RunnerCall) -> Result<Option<Stage>, Down> {
        self.cloud.reach(Service::Broker).await?;
        let committed = handle(
            &self.cloud,
            Event::of_stage(&self.caller.launch.step.stage(), StageEvent::Runner(call)),
        )
        .await?;
        Ok(committed.stage.filter(|_| committed.reply == Reply::Taken))
    }

    async fn insist(&self, call: RunnerCall) -> Option<Stage> {
        // With less time left, it would be ended before it could stop an engine.
        while self.cloud.now() + LIMITS.intervals.lease < self.deadline {
            match self.call(call.clone()).await {
                Ok(stage) => return stage,
                Err(_) => self.cloud.sleep(5 * SECOND).await,
            }
        }
        None
    }

    /// `None` if it dies.
    async fn work(&self, stage: &Stage) -> Option<Report> {
        let (cloud, key) = (&self.cloud, &self.caller.launch.step);
        let purpose = stage.job().unwrap().purpose;
        promises::at_a_claim(&mut cloud.state(), stage, purpose);
        let is_fatal = cloud.mishap(15);
        let stopped = self.keep_lease(cloud.below(60)).await;
        let mut state = cloud.state();
        state.truth.stop_writing(key);
        if is_fatal {
            state.truth.died(key, purpose);
            return None;
        }
        if purpose == Purpose::Recover {
            let undelivered = state.truth.kept_reports.get(key).cloned().map(Box::new);
            return Some(Report {
                applied: state.truth.has_begun(key),
                undelivered,
                ..Report::default()
            });
        }
        let failed = (stopped.is_none() && cloud.mishap(7)).then_some(Code::ApplyFailed);
        if stopped.is_none() {
            state.truth.end(key, failed.is_none());
        }
        let report = Report {
            failure: stopped.or(failed).map(|code| Failure::new(code, "", "")),
            artefacts: [Artefact::Plan, Artefact::Summary]
                .map(|artefact| (artefact, Digest::of(key.to_string())))
                .into(),
            plan: Some(PlanFacts {
                has_changes: true,
                ..PlanFacts::default()
            })
            .filter(|_| purpose == Purpose::Plan),
            applied: purpose == Purpose::Apply,
            rechecked: (stage.current().and_then(Step::recheck))
                .map(|_| [Rechecked::Same, Rechecked::Different][cloud.below(2) as usize]),
            ..Report::default()
        };
        if purpose == Purpose::Apply {
            state.truth.kept_reports.insert(key.clone(), report.clone());
        }
        // It may still die before it has told the broker.
        Some(report).filter(|_| !cloud.mishap(15))
    }

    /// Works for so many seconds. Returns why it stopped early, if it did.
    async fn keep_lease(&self, seconds: u64) -> Option<Code> {
        let mut renewed = self.cloud.now();
        for _ in 0..seconds / 15 {
            self.cloud.sleep(15 * SECOND).await;
            if self.cloud.now() + LIMITS.intervals.lease >= self.deadline {
                return Some(Code::RunnerLost);
            }
            let asked = self.cloud.now();
            match self
                .call(RunnerCall::Heartbeat {
                    caller: self.caller.clone(),
                    renews_credentials: false,
                })
                .await
            {
                Ok(Some(stage)) if stage.current().unwrap().stop().is_none() => renewed = asked,
                Ok(_) => return Some(Code::Interrupted),
                Err(_) if self.cloud.now() >= renewed + LIMITS.intervals.lease => {
                    return Some(Code::RunnerLost);
                }
                Err(_) => {}
            }
        }
        None
    }
}
