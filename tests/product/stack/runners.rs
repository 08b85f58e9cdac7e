//! Runners in CodeBuild and on the user's own hosts.

use std::process::Command;

use plangate_spec::protocol::Protocol;
use serde_json::{Value, json};

use crate::support::*;

const SOURCE: &str = "source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>}";

/// `plangate runner`, with credentials that can only call functions.
fn runner(case: &Case, token: &str) -> Command {
    let exports = stack().session_of(&case.id, "host");
    stack().role_that_may(&case.id, json!("lambda:InvokeFunction"));
    let mut command = case.command(
        &exports,
        &[
            "--stack",
            "plangate",
            "runner",
            "--pool",
            "@ID@",
            "--poll-seconds",
            "1",
        ],
    );
    command
        .env("PLANGATE_POOL_TOKEN", token)
        .env("TMPDIR", case.path(""));
    command
}

fn pool(case: &Case) {
    case.create_secret("pool", "the pool's token");
    stack().amend(
        json!({"pools": {&case.id: {"token": case.fill("<+secrets.getValue('@ID@-pool')>")}}}),
    );
}

fn builds_of(run: &Run) -> Vec<Value> {
    let ids = stack().aws.call("CodeBuild_20161006.ListBuilds", json!({}));
    let builds = stack().aws.call(
        "CodeBuild_20161006.BatchGetBuilds",
        json!({"ids": ids["ids"]}),
    );
    items(&builds["builds"])
        .iter()
        .filter(|build| build.to_string().contains(&run.id))
        .cloned()
        .collect()
}

#[test]
fn auto_takes_codebuild_for_a_slow_type_and_says_why() {
    let case = Case::with(
        "slow",
        &applying(SOURCE),
        "variable \"value\" {}\nresource \"random_shuffle\" \"x\" { input = [path.cwd] }",
    );
    let run = case.run("succeeded", &[]);
    assert_eq!(
        column(&run.view["steps"], "runner"),
        ["lambda", "codebuild"]
    );
    assert_eq!(
        run.view["steps"][1]["note"],
        "on CodeBuild, because the plan changes random_shuffle, which is slow"
    );
    assert_eq!(builds_of(&run).len(), 1);
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_plan_that_runs_out_of_time_on_lambda_is_planned_again_in_codebuild() {
    let stuck = "data \"local_command\" \"slow\" {\n command = \"sh\"\n arguments = [\"-c\", \"echo once >> @DIR@/plans; [ $(wc -l < @DIR@/plans) -gt 1 ] || exec sleep 600\"]\n}\n";
    let case = Case::with("again", &applying(SOURCE), &format!("{stuck}{RECORDER}"));
    let _short = case.inject(json!({"function": "plan-runner", "fault": "hurry", "timeout": 40}));
    let run = case.run("succeeded", &[]);
    assert_eq!(
        run.view["steps"][0]["note"],
        "on CodeBuild, because the plan ran out of time on Lambda"
    );
    assert_eq!(
        [case.read("plans"), case.read("applied")],
        ["once\nonce\n", "v1\n"]
    );
}

#[test]
fn a_plan_whose_engine_is_killed_for_memory_is_planned_again_in_codebuild_and_applied_there() {
    // The script's parent is the provider, whose parent is the engine.
    let script = "echo once >> @DIR@/plans; [ $(wc -l < @DIR@/plans) -gt 1 ] || kill -KILL $(cut -d ' ' -f 4 /proc/$PPID/stat)";
    let greedy = format!(
        "data \"local_command\" \"greedy\" {{\n command = \"sh\"\n arguments = [\"-c\", \"{script}\"]\n}}\n"
    );
    let case = Case::with("memory", &applying(SOURCE), &format!("{greedy}{RECORDER}"));
    let run = case.run("succeeded", &[]);
    assert_eq!(
        column(&run.view["steps"], "note"),
        ["on CodeBuild, because the plan ran out of memory on Lambda"; 2]
    );
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_apply_stops_and_saves_its_state_before_a_build_that_was_cut_short_is_ended() {
    // The fault finds the build by the name of its stage.
    let stage = "stages: [{id: @ID@, steps: [{apply: @ID@}]}]";
    let pipeline =
        applying(&format!("{SOURCE}\nrunner: codebuild")).replace("steps: [{apply: @ID@}]", stage);
    let case = Case::with("cut", &pipeline, RECORDER);
    case.write("hold", "");
    let _short = case.inject(json!({"service": "codebuild", "fault": "hurry", "minutes": 1}));
    let run = case.detach(&[]).ends("failed");
    let failure = &run.view["error"];
    assert_eq!(failure["code"], "timeout", "{failure}");
    assert_has(text(&failure["hint"]), "45 minutes");
    assert_has(case.state().to_string(), "tainted");
}

#[test]
fn process_substitution_works_in_a_sandbox_that_like_lambda_has_no_dev_fd() {
    let configuration = r#"
        variable "value" {}
        resource "terraform_data" "one" {
          provisioner "local-exec" {
            interpreter = ["/bin/bash", "-c"]
            command     = "cat <(echo local-exec) >> @DIR@/seen"
          }
        }"#;
    let hook = "hooks: {before_plan: 'cat <(echo hook) >> @DIR@/seen'}";
    let script = r#"
        [ ! -e /dev/fd ]
        while read -r line; do echo "$line"; done < <(echo script) >> @DIR@/seen
        printf '#!/bin/bash -eu\ncat <(echo "$# $1") -' > own && chmod +x own
        echo piped | ./own 'two words' '' >> @DIR@/seen"#;
    let steps = format!("[{{apply: @ID@}}, {{script: {}}}]", json!(script));
    let pipeline = applying(&format!("{SOURCE}\n{hook}")).replace("[{apply: @ID@}]", &steps);
    let case = Case::with("substitution", &pipeline, configuration);
    case.run("succeeded", &[]);
    assert_eq!(
        case.read("seen"),
        "hook\nlocal-exec\nscript\n2 two words\npiped\n"
    );
}

/// Waits until the role's credentials are replaced.
const RENEWAL: &str = "key() { grep -o 'ASIA[A-Z0-9]*' $(dirname $AWS_CONFIG_FILE)/cloud.json; }; first=$(key); while [ $(key) = $first ]; do sleep 0.2; done";

/// An apply is cancelled and saves its state, and a script sees its credentials renewed.
fn cancels_and_renews<'a>(case: &'a Case, keys: &str) -> Run<'a> {
    let script = format!(
        "[{{apply: @ID@}}, {{script: {}, role: 'arn:aws:iam::000000000000:role/@ID@-script', timeout: 3m, {keys}}}]",
        json!(RENEWAL)
    );
    case.write(
        "pipeline.yaml",
        &applying(&format!("{SOURCE}\n{}", keys.replace(", ", "\n")))
            .replace("[{apply: @ID@}]", &script),
    );
    stack().role_that_may(&case.fill("@ID@-script"), json!("ssm:Get*"));
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    case.json(&["cancel", &run.id]).exits(0);
    run.ends("cancelled");
    assert_eq!(
        case.state()["resources"][0]["instances"][0]["status"],
        "tainted"
    );
    case.remove("hold");
    let _short = case.inject(json!({"service": "sts", "fault": "shorten"}));
    case.run("succeeded", &[])
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn in_codebuild_a_job_has_the_users_image_and_can_be_cancelled_and_renewed() {
    let case = Case::with("build", "", RECORDER);
    let run = cancels_and_renews(&case, "runner: codebuild, image: example.com/tools:1");
    assert_eq!(
        builds_of(&run)
            .iter()
            .map(|build| text(&build["environment"]["image"]))
            .collect::<Vec<_>>(),
        ["example.com/tools:1"; 3]
    );
    case.write(
        "pipeline.yaml",
        "name: @ID@\nteam: trusted\nsteps: [{script: 'true', image: no such thing}]",
    );
    assert_has(
        case.run("failed", &[]).message(),
        "CodeBuild refused the job",
    );
}

#[test]
fn a_pool_serves_only_its_token_and_its_teams_and_can_be_cancelled_and_renewed() {
    let case = Case::with(
        "pool",
        "name: @ID@\nteam: trusted\nsteps: [{script: 'true', runner: @ID@, timeout: 2s}]",
        RECORDER,
    );
    pool(&case);
    assert_has(
        case.finish(runner(&case, "a guess")).exits(1).stderr,
        "with this token",
    );
    assert_has(case.run("failed", &[]).message(), "no runner of pool");
    case.write(
        "other.yaml",
        "name: @ID@-web\nteam: web\nsteps: [{script: 'true', runner: @ID@}]",
    );
    assert_has(
        case.json(&["run", "other.yaml"]).exits(1).stderr,
        "is not granted to team `web`",
    );

    let host = case.background(runner(&case, "the pool's token"));
    let run = cancels_and_renews(&case, "runner: @ID@");
    assert_eq!(column(&run.view["steps"], "runner"), [case.id.as_str(); 3]);
    assert_has(
        case.run("failed", &["--preview"]).message(),
        "takes no previews",
    );
    assert_eq!(host.signal("-TERM"), Some(0));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn off_lambda_a_dead_runner_loses_its_lease_leaves_no_engine_and_keeps_the_lock_until_it_is_broken()
{
    // The provisioner block's shell is the engine's child, and the engine is the job's.
    let configuration = RECORDER.replace(
        "echo ",
        "echo $PPID > @DIR@/engine; cut -d ' ' -f 4 /proc/$PPID/stat > @DIR@/job; echo ",
    );
    let cases = ["codebuild", "@ID@"].map(|kind| {
        Case::with(
            "dead",
            &applying(&format!("{SOURCE}\nrunner: {kind}")),
            &configuration,
        )
    });
    pool(&cases[1]);
    let _host = cases[1].background(runner(&cases[1], "the pool's token"));
    let runs = cases.each_ref().map(|case| {
        case.write("hold", "");
        case.detach(&[])
    });
    for case in &cases {
        case.await_file("applied", "v1");
        kill("-KILL", case.read("job").trim());
    }
    for (case, run) in cases.iter().zip(runs) {
        eventually("the lease to lapse", || {
            run.show()["steps"][1]["note"]
                .as_str()
                .map(|note| assert_has(note, "stopped renewing its lease"))
        });
        let engine = std::fs::read_to_string(format!("/proc/{}/stat", case.read("engine").trim()))
            .unwrap_or_default();
        assert!(engine.is_empty() || engine.contains(") Z "), "{engine}");
        assert_eq!(case.locks()[0]["holder"]["run"], run.id);
        case.json(&["unlock", "@ID@"]).exits(0);
        assert_eq!(
            column(&run.ends("cancelled").view["unrecorded"], "address"),
            ["terraform_data.recorder"]
        );
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_builds_launch_token_claims_nothing_for_whoever_reads_it_and_a_queued_build_is_not_started_twice()
 {
    // A script's grandparent is the build's shell, which has the build's credentials.
    let script = "tr '\\\\0' '\\\\n' < /proc/$(cut -d ' ' -f 4 /proc/$PPID/stat)/environ > @DIR@/build.env; \
                  while [ -e @DIR@/hold ]; do sleep 0.1; done";
    let thief = Case::with(
        "thief",
        &format!("name: @ID@\nsteps: [{{script: \"{script}\", runner: codebuild}}]"),
        "",
    );
    thief.write("hold", "");
    let stealing = thief.detach(&[]);
    thief.await_file("build.env", "AWS_SESSION_TOKEN");

    let pipeline = "name: @ID@\nstages: [{id: @ID@, steps: [{script: echo ran >> @DIR@/ran, runner: codebuild}]}]";
    let case = Case::with("queued", pipeline, "");
    let queue = case.inject(json!({"service": "codebuild", "fault": "swallow"}));
    let run = case.detach(&[]);
    eventually("the wait", || {
        (run.show()["steps"][0]["waits_for"] == "build_host").then_some(())
    });
    let [build] = builds_of(&run).try_into().unwrap();
    let mut variables = items(&build["environment"]["environmentVariables"]).iter();
    let launch = variables.find(|variable| variable["name"] == "PLANGATE_LAUNCH");
    let launch: Value = serde_json::from_str(text(&launch.unwrap()["value"])).unwrap();

    let another_build = exports_in(&thief.read("build.env"));
    let lookalike = stack().session_of(
        &case.id,
        &format!(
            "AWSCodeBuild-{}",
            text(&build["id"]).split(':').nth(1).unwrap()
        ),
    );
    let identities = [another_build, lookalike].map(|exports| {
        json!({
            "access_key_id": exports["AWS_ACCESS_KEY_ID"], "secret_access_key": exports["AWS_SECRET_ACCESS_KEY"],
            "session_token": exports["AWS_SESSION_TOKEN"], "expires": "2100-01-01T00:00:00Z",
        })
    });
    for identity in identities.into_iter().chain([Value::Null]) {
        let claim = json!({"claim": {"deadline": "2100-01-01T00:00:00Z", "protocol": Protocol::CURRENT, "identity": identity}});
        let call = json!({"caller": {"launch": launch, "runner": "thief"}, "request": claim});
        assert_eq!(stack().aws.invoke("broker", &call).json(), "refused");
    }
    drop(queue);
    thief.remove("hold");
    run.ends("succeeded");
    stealing.ends("succeeded");
    assert_eq!(case.read("ran"), "ran\n");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_pool_runner_of_another_protocol_gets_no_job_and_is_told_what_to_upgrade() {
    let case = Case::with(
        "protocol",
        "name: @ID@\nteam: trusted\nsteps: [{script: 'true', runner: @ID@}]",
        "",
    );
    pool(&case);
    let run = case.detach(&[]);
    let ask = |event: Value| stack().aws.invoke("broker", &event).json();
    let poll = |protocol: Value| {
        ask(json!({"pool": case.id, "token": "the pool's token", "protocol": protocol}))
    };
    let hint = |reply: Value| text(&reply["incompatible"]["hint"]).to_owned();
    assert_has(hint(poll(json!(99))), "upgrade the deployment");
    assert_has(hint(poll(json!(4))), "on this host");

    let launch = eventually("the job", || {
        Some(poll(json!(Protocol::CURRENT))["offer"].take()).filter(Value::is_object)
    });
    let call = |request: Value| {
        ask(json!({"caller": {"launch": launch, "runner": "by hand"}, "request": request}))
    };
    let claim = |protocol: Value| {
        call(json!({"claim": {"deadline": "2100-01-01T00:00:00Z", "protocol": protocol}}))
    };
    assert_has(hint(claim(json!(4))), "on this host");
    assert_eq!(
        claim(json!(Protocol::CURRENT))["assignment"]["purpose"],
        "script"
    );
    assert_eq!(
        call(json!({"finish": {"artefacts": {}, "applied": false, "unsettled": false}})),
        "recorded"
    );
    run.ends("succeeded");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_pool_that_is_taken_from_a_team_does_not_run_the_job_that_was_waiting() {
    let case = Case::with(
        "revoked",
        "name: @ID@\nteam: @ID@\nsteps: [{script: touch @DIR@/ran, runner: @ID@}]",
        "",
    );
    pool(&case);
    stack().amend(json!({"teams": {&case.id: {"members": ["platform"], "pools": [case.id]}}}));
    let run = case.detach(&[]);
    eventually("the job", || {
        (run.show()["steps"][0]["runner"] == case.id).then_some(())
    });
    stack().edit_project(|project| project["teams"][&case.id]["pools"] = json!([]));
    let _host = case.background(runner(&case, "the pool's token"));
    assert_has(run.ends("failed").message(), "is not granted to team");
    assert!(!case.path("ran").exists());
}
