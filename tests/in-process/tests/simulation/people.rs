//! What people do, through the API and in the console of Step Functions.

use axum::http::Method;
use plangate_base::{Code, Failure};
use plangate_functions::ports::Machines;
use plangate_in_process::arn;
use plangate_run::{machine::stage::Stage, records::run::Run};
use serde_json::json;

use crate::{
    weather::{SECOND, Weather},
    world::World,
};

/// A run of a pipeline with these `stages`, and the provisioners `a` and `b`. A plan of `a` that waits a minute is made again.
pub async fn start(world: &World, stages: &str) {
    let provisioners = "{a: {source: {git: /r}, recheck_after: 1m}, b: {source: {git: /r}}}";
    register_and_run(
        world,
        &format!("name: p\nprovisioners: {provisioners}\nstages: {stages}"),
    )
    .await;
}

pub async fn register_and_run(world: &World, text: &str) {
    let _turn = world.pipeline.lock().await;
    world
        .insist(Method::PUT, "/pipelines/p", &json!({"text": text}))
        .await;
    world
        .insist(Method::POST, "/runs", &json!({"pipeline": "p"}))
        .await;
}

/// It never ends.
pub async fn look_after_runs(world: &World) {
    loop {
        world.weather.sleep_below(90 * SECOND).await;
        let runs = Vec::from_iter(world.weather.records().runs.values().cloned());
        for run in runs.iter().filter(|run| run.ended_at.is_none()) {
            meddle_in_the_console(world, run).await;
            act_on(world, run).await;
        }
    }
}

async fn meddle_in_the_console(
    World {
        deployment,
        weather,
        ..
    }: &World,
    run: &Run,
) {
    let execution = arn(
        "states",
        &format!("execution:plangate-run:{}", run.execution_name(0)),
    );
    if weather.one_in(40) {
        let status = ["ABORTED", "TIMED_OUT", "FAILED"][weather.below(3) as usize];
        deployment.account.end_execution(&execution, status, None);
    }
    if weather.one_in(10) {
        let cursors = stages_of(weather, run)
            .into_iter()
            .filter_map(|stage| stage.cursor);
        for token in cursors.flat_map(|cursor| cursor.tokens) {
            _ = deployment.client().answer(&token, None).await;
        }
    }
}

fn stages_of(weather: &Weather, run: &Run) -> Vec<Stage> {
    let records = weather.records();
    records
        .stages
        .values()
        .filter(|stage| stage.key.run == run.id)
        .cloned()
        .collect()
}

pub async fn act_on(world: &World, run: &Run) {
    let (weather, stages) = (&world.weather, stages_of(&world.weather, run));
    let post = async |path: String, body| _ = world.call(Method::POST, &path, &body).await;
    if weather.one_in(160) {
        return post(format!("/runs/{}/cancel", run.id), json!({})).await;
    }
    if weather.one_in(160) {
        // As a newer run or a closed pull request does.
        let reason = Failure::new(Code::Cancelled, "", "");
        _ = world
            .deployment
            .control("api")
            .cancel(&run.id, &reason)
            .await;
        return;
    }
    // An admin breaks a lock only of a runner that is really dead.
    let dead = stages.iter().find_map(|stage| {
        let step = stage.current()?;
        let is_dead = weather.records().truth.is_dead(&stage.key.step(&step.id));
        step.provisioner.as_ref().filter(|_| is_dead)
    });
    if let Some(provisioner) = dead.filter(|_| weather.one_in(20)) {
        return post(
            format!("/locks/{provisioner}/break"),
            json!({"comment": "it is dead"}),
        )
        .await;
    }
    let waiting = stages.iter().find_map(|stage| {
        Some((
            stage,
            stage.current().filter(|step| step.awaits_approval())?,
        ))
    });
    if let Some((stage, step)) = waiting {
        let verdict = if weather.one_in(5) {
            "reject"
        } else {
            "approve"
        };
        let decision = json!({"step": format!("{}/{}", stage.key.stage, step.id)});
        post(format!("/runs/{}/{verdict}", run.id), decision).await;
    }
}
