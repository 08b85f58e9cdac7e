//! Keeps the job's lease and credentials fresh, and says when to stop.

use std::time::Duration;

use aws_credential_types::provider::{ProvideCredentials, future};
use plangate_base::{Code, Failure, Time};
use plangate_spec::{
    credentials::{Credentials, Sessions},
    job::Intervals,
    protocol::{Assignment, Reply, Request},
};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::broker::Broker;
use crate::{now, sandbox::process::Supervisor};

/// The most time kept back at the end, to stop the engine, save state and report.
const RESERVE: Duration = Duration::from_secs(150);
const RENEW_WITHIN: Duration = Duration::from_secs(20 * 60);

pub struct Lease {
    pub supervisor: Supervisor,
    pub credentials: Renewed,
    /// After this there is only time to report.
    pub report_by: Time,
    is_a_build: bool,
    /// Dropping these ends the heartbeats.
    _tasks: JoinSet<()>,
}

/// Credentials that heartbeats replace.
#[derive(Clone, Debug)]
pub struct Renewed(pub watch::Receiver<Sessions>);

impl ProvideCredentials for Renewed {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(Ok(for_sdk(&self.0.borrow().job)))
    }
}

pub fn for_sdk(
    Credentials {
        access_key_id,
        secret_access_key,
        session_token,
        ..
    }: &Credentials,
) -> aws_credential_types::Credentials {
    let token = Some(session_token.expose().to_owned());
    aws_credential_types::Credentials::new(
        access_key_id,
        secret_access_key.expose(),
        token,
        None,
        "broker",
    )
}

#[derive(Clone)]
struct Stopper(watch::Sender<Option<Failure>>);

impl Stopper {
    /// The first reason stands. The broker knows better why it asked, and puts its own reason for `Interrupted`.
    fn stop(&self, reason: Failure) {
        self.0
            .send_if_modified(|current| current.is_none() && current.replace(reason).is_none());
    }
}

fn interrupted() -> Failure {
    Failure::new(
        Code::Interrupted,
        "the step was stopped before it finished",
        "raise the step's `timeout` if it ran out",
    )
}

fn out_of_time(is_a_build: bool) -> Failure {
    let hint = if is_a_build {
        "CodeBuild may give a new account's builds only 45 minutes: ask AWS Support to lift that, or set `runner` to a pool"
    } else {
        "after an apply, `runner: auto` takes CodeBuild next time; or set `runner` to codebuild or a pool"
    };
    let message = "the runner was about to reach its time limit, and stopped the step";
    Failure::new(Code::Timeout, message, hint)
}

impl Lease {
    pub fn keep(broker: Broker, assignment: &Assignment, deadline: Time) -> Self {
        let (stopper, stop) = watch::channel(None);
        let (renewer, credentials) = watch::channel(assignment.sessions.clone());
        let (stopper, left) = (Stopper(stopper), now().until(deadline));
        let (reserve, end) = (RESERVE.min(left / 3), Instant::now() + left);
        let mut tasks = JoinSet::new();
        tasks.spawn(beat(broker, assignment.intervals, stopper.clone(), renewer));
        let step_end = sleep(now().until(assignment.deadline));
        let is_a_build = assignment.build_ends.is_some();
        tasks.spawn(async move {
            tokio::select! {
                () = step_end => stopper.stop(interrupted()),
                () = sleep_until(end - reserve) => stopper.stop(out_of_time(is_a_build)),
            }
        });
        Self {
            supervisor: Supervisor {
                stop,
                grace: reserve * 2 / 3,
            },
            credentials: Renewed(credentials),
            report_by: Time(deadline.0 - reserve / 10),
            is_a_build,
            _tasks: tasks,
        }
    }

    pub fn out_of_time(&self) -> Failure {
        self.supervisor
            .stop
            .borrow()
            .clone()
            .unwrap_or_else(|| out_of_time(self.is_a_build))
    }
}

fn is_due(Sessions { job, cloud, tokens }: &Sessions) -> bool {
    let ends_soon = |session: &Credentials| now().until(session.expires) < RENEW_WITHIN;
    [job].into_iter().chain(cloud).any(ends_soon)
        || tokens
            .as_ref()
            .is_some_and(|tokens| tokens.renew_at <= now())
}

async fn beat(
    broker: Broker,
    intervals: Intervals,
    stopper: Stopper,
    credentials: watch::Sender<Sessions>,
) {
    let lease = intervals.lease.duration();
    let mut renewed = Instant::now();
    loop {
        sleep(intervals.heartbeat.duration()).await;
        let asked = Instant::now();
        let renew_credentials = is_due(&credentials.borrow());
        let reply = timeout_at(
            asked + lease / 2,
            broker.call(Request::Heartbeat { renew_credentials }),
        )
        .await;
        match reply {
            Ok(Ok(Reply::Beat {
                stop,
                sessions: fresh,
            })) => {
                renewed = asked;
                if let Some(fresh) = fresh {
                    credentials.send_replace(*fresh);
                }
                if stop {
                    stopper.stop(interrupted());
                }
            }
            Ok(Ok(_)) => stopper.stop(interrupted()),
            _ if renewed.elapsed() >= lease => stopper.stop(Failure::new(
                Code::RunnerLost,
                "the runner could not renew its lease, and stopped the step",
                "check the account's Lambda concurrency and the stack's log group",
            )),
            _ => {}
        }
    }
}
