//! How long one run of many root modules takes, when each job takes a fixed time and nothing goes wrong.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use axum::http::Method;
use plangate_base::Time;
use plangate_in_process::{
    Deployment, Setup,
    faults::{Call, Faults, Mishap, Refused},
    runners::{Ending, Job, Script, Scripted},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::upload_toolchain;

/// Of each plan, and of each apply.
const JOB: Duration = Duration::from_secs(30);
/// Of each call to a service.
const CALL: Duration = Duration::from_millis(20);

struct Steady;

#[async_trait]
impl Faults for Steady {
    async fn before(&self, _: &Call<'_>) -> Result<(), Refused> {
        sleep(CALL).await;
        Ok(())
    }

    fn mishap(&self, _: &str, _: Option<&str>, _: &Value) -> Mishap {
        Mishap::default()
    }
}

#[async_trait]
impl Script for Steady {
    async fn work(&self, _: &Job) -> Ending {
        sleep(JOB).await;
        Ending::Done
    }
}

/// The seconds from the start of the run to its end, on a clock that only waiting moves.
async fn run_of(roots: u64, slots: u64) -> u64 {
    let deployment = Deployment::start(Setup {
        parameters: &[("RunnerSlots", &slots.to_string())],
        now: Time(jiff::Timestamp::UNIX_EPOCH),
        seed: 0,
        faults: Arc::new(Steady),
        runners: Arc::new(Scripted(Arc::new(Steady))),
    });
    let call = async |method: Method, path: &str, body: Value| {
        let (status, answer) = deployment.call("admin", method, path, &body).await;
        assert!(status.is_success(), "{path}: {answer}");
        answer
    };
    let toolchain = upload_toolchain(&deployment).await;
    call(Method::POST, "/toolchain", toolchain).await;
    let root = |number| format!("  p{number}: {{source: {{git: /r}}, environment: all}}\n");
    let text = format!(
        "name: p\nrollout: [{{environments: [all], approval: none}}]\nprovisioners:\n{}",
        String::from_iter((0..roots).map(root))
    );
    call(Method::PUT, "/pipelines/p", json!({"text": text})).await;

    let began = Instant::now();
    call(Method::POST, "/runs", json!({"pipeline": "p"})).await;
    loop {
        sleep(Duration::from_secs(1)).await;
        let run = call(Method::GET, "/runs", Value::Null).await["items"][0].take();
        if !run["ended_at"].is_null() {
            assert_eq!(run["status"], "succeeded");
            return began.elapsed().as_secs();
        }
    }
}

/// `PLANGATE_ROOTS` says how many there are.
#[test]
fn a_run_of_many_roots_keeps_its_slots_busy() {
    let roots: u64 = std::env::var("PLANGATE_ROOTS").map_or(16, |text| text.parse().unwrap());
    for slots in [4, 100] {
        fastrand::seed(0);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true);
        let runtime = runtime.build_local(Default::default()).unwrap();
        let seconds = runtime.block_on(run_of(roots, slots));
        // All the plans, and then all the applies, with no gap between two jobs of a slot.
        let least = 2 * roots.div_ceil(slots) * JOB.as_secs();
        println!("{slots} slots: {seconds} seconds, of at least {least}");
        assert!(seconds < least * 3 / 2);
    }
}
