//! The runner: claims one job from the broker, does it, and reports.
//!
//! Users' code runs here, so the runner is trusted with nothing but what the
//! broker gives it for this job. It packs and parses on the calling thread, and
//! needs a runtime with workers to keep its lease meanwhile.

pub mod download;
mod engine;
mod identity;
mod inputs;
mod jobs;
pub mod pool;
#[cfg(test)]
mod released;
mod sandbox;
mod session;
mod sources;
mod terragrunt;
mod tools;
mod unknown;

use std::{pin::pin, time::Duration};

use anyhow::Result;
use aws_config::SdkConfig;
use futures::FutureExt;
use plangate_base::{Failure, Span, Time};
use plangate_spec::{
    credentials::Credentials,
    job::Purpose,
    layout,
    protocol::{Launch, Protocol, Reply, Request},
    report::{Artefact, JobReport},
};

use self::{
    jobs::{apply, plan, recover, script, workspace},
    sandbox::memory,
    session::{
        broker::Broker,
        errors::{failure, with_paths_from},
        job::Job,
        lease::Lease,
        retry::persist,
        stopwatch::Stopwatch,
    },
};

pub use self::{
    jobs::scan::serve as serve_scan, sandbox::orphans, session::lease::for_sdk,
    tools::toolchain::unpack,
};

pub fn now() -> Time {
    Time(jiff::Timestamp::now())
}

/// Serves one launch. `deadline` is when the platform will kill this process. A build gives its `identity`, and is told.
pub async fn serve(
    config: &SdkConfig,
    broker_function: &str,
    launch: Launch,
    deadline: Time,
    identity: Option<Credentials>,
) -> Result<()> {
    let (broker, began) = (Broker::new(config, broker_function, launch), now());
    let stopwatch = Stopwatch::start();
    let claim = Request::Claim {
        deadline,
        protocol: Protocol::CURRENT,
        identity,
    };
    let assignment = match broker.insist(claim, deadline).await? {
        Reply::Assignment(assignment) => assignment,
        Reply::Incompatible(failure) => return Err(failure.into()),
        _ => {
            tracing::info!("the job is void, or another runner has it");
            return Ok(());
        }
    };
    let deadline = assignment.build_ends.unwrap_or(deadline);
    let lease = Lease::keep(broker.clone(), &assignment, deadline);
    let kills_before = memory::kills();
    let mut job = Job::new(config, *assignment, &lease, stopwatch);
    let outcome = tokio::time::timeout(now().until(lease.report_by), work(&mut job)).await;
    let outcome = outcome.unwrap_or_else(|_| Err(lease.out_of_time().into()));
    let (objects, key) = (job.objects.clone(), job.assignment.key.clone());
    let is_apply = job.assignment.purpose == Purpose::Apply;
    let mut report = JobReport {
        took: Some(Span::seconds(began.until(now()).as_secs())),
        ..job.close(outcome, lease.report_by).await
    };
    // A job that was told to stop has failed for that reason.
    if let Some(failure) = &mut report.failure
        && lease.supervisor.check().is_ok()
        && memory::kills() > kills_before
    {
        // The hint of an apply that has begun says what to do about its changes.
        failure.hint = match report.applied {
            true => format!("{}; {}", memory::HINT, failure.hint),
            false => memory::HINT.to_owned(),
        };
        report.out_of_memory = true;
    }

    // If the broker never hears of it, the recovery finds this copy, and does not take a finished apply for a killed one.
    let object = layout::artefact(&key.scope.step, Artefact::Report);
    let keep = async {
        if is_apply {
            _ = persist(|| objects.put_sealed(&object, &key, &report)).await;
        }
    };
    let mut keep = pin!(keep.fuse());
    _ = tokio::time::timeout(Duration::from_secs(3), &mut keep).await;
    let mut deliver = pin!(broker.insist(Request::Finish(Box::new(report.clone())), deadline));
    loop {
        tokio::select! {
            reply = &mut deliver => return reply.map(drop),
            () = &mut keep => {}
        }
    }
}

async fn work(job: &mut Job) -> Result<()> {
    let outcome = match job.assignment.purpose {
        Purpose::Plan | Purpose::Preview => plan::run(job).await,
        Purpose::CreateWorkspace => workspace::create(job).await,
        Purpose::Apply => apply::run(job).await,
        Purpose::Recover => recover::run(job).await,
        Purpose::Script => script::run(job).await,
    };
    let sent = job.finish_sending().await;
    outcome.and(sent)
}

impl Job {
    /// Ends every process, wipes the disk and sends the last of the log.
    async fn close(self, outcome: Result<()>, report_by: Time) -> JobReport {
        orphans::kill();
        let Self {
            sandbox,
            log,
            mut report,
            stopwatch,
            background,
            vault,
            ..
        } = self;
        drop(background);
        let source = sandbox.as_ref().map(|sandbox| sandbox.folders.source());
        drop(sandbox);
        if let Some(session) = vault {
            _ = tokio::time::timeout(now().until(report_by), session.log_out(&log)).await;
        }
        // It is masked whole, since a secret could lie across the place where it is cut.
        let masked = |failure: Failure| {
            Failure {
                message: (source.iter()).fold(log.redact(&failure.message), |text, source| {
                    with_paths_from(source, &text)
                }),
                ..failure
            }
            .bounded()
        };
        report.failure = outcome.err().map(failure).map(masked);
        report.log_cut = !log.close(now().until(report_by)).await;
        report.phases = stopwatch.stop();
        report
    }
}
