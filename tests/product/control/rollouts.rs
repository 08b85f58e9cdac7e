//! One change over a fleet: in order, a few first, watched, and taken back.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    fixtures::{
        from_git::{FILE, newest, repository},
        rollouts::*,
    },
    support::*,
};

const AN_HOUR: Duration = Duration::from_secs(3600);
const WATCH: &str = "then: [{watch: {alarms: ['@ID@-*'], for: 10m}}]";

/// `dev`, and `prod-a` to `prod-c`, all at `v1`. Then the pipeline gets this rollout, and the default `v2`.
fn fleet(name: &str, rollout: &str) -> Case {
    let case = Case::with(name, "", RECORDER);
    let pipeline = format!(
        "
name: @ID@
team: trusted
variables: {{version: v2}}
discover:
  - source: {{path: ./tf}}
    matrix: {{site: [dev, prod-a, prod-b, prod-c]}}
    with: {{{}, vars: {{value: '<+pipeline.variables.version> <+discover.site>'}}}}
rollout: ",
        roles(&case)
    );
    case.write(
        "pipeline.yaml",
        &format!("{pipeline}[{{environments: ['*'], approval: none}}]"),
    );
    case.run("succeeded", &["--var", "version=v1"]);
    case.write("pipeline.yaml", &format!("{pipeline}{rollout}"));
    case.remove("applied");
    set_alarm(&case, "OK");
    case
}

/// Two phases that ask nobody, with these further keys for production.
fn phases(keys: &str) -> String {
    format!(
        "[{{environments: [dev], approval: none}}, {{environments: ['prod-*'], approval: none, {keys}}}]"
    )
}

/// The version of each of [`fleet`]'s provisioners.
fn live(case: &Case) -> [String; 4] {
    ["dev", "prod-a", "prod-b", "prod-c"]
        .map(|site| text(&case.outputs_of(&format!("@ID@-{site}"))["value"])[..2].to_owned())
}

fn await_watch(run: &Run<'_>) {
    let is_watching = |step: &Value| step["kind"] == "watch" && step["status"] == "running";
    eventually("the watch", || {
        items(&run.view_now()["steps"])
            .iter()
            .any(is_watching)
            .then_some(())
    });
}

fn waiting(case: &Case, view: &Value) -> Vec<String> {
    let approvals = items(&view["approvals"])
        .iter()
        .filter(|approval| approval["waiting"] == true);
    approvals
        .map(|approval| text(&approval["stage"]).replace(&case.fill("@ID@-"), ""))
        .collect()
}

#[test]
fn a_change_to_200_is_five_outliers_and_one_decision_and_an_alarm_undoes_two_batches() {
    let case = Case::with("wide", "", RECORDER);
    an_alarm_in_the_second_batch_undoes_two(&case, 200, 5, [1, 110], "1m");
}

#[test]
fn a_question_about_a_group_shows_and_names_what_waits() {
    let case = fleet(
        "asked",
        "[{environments: [dev], approval: none}, {environments: ['prod-*']}]",
    );
    // Dev's plan is of the same group, and has been applied.
    let shown = case.plangate(&["run", "pipeline.yaml"]).exits(3);
    let shown = format!("{}{}", shown.stdout, shown.stderr);
    assert_has(&shown, &case.fill("Plan for @ID@-prod-a and 3 more alike"));
    assert_has(
        &shown,
        &case.fill("change to @ID@-prod-a and 2 more alike?"),
    );
}

#[test]
fn phases_go_in_order_and_each_asks_once() {
    let case = fleet(
        "order",
        "[{environments: [dev], approval: none}, {environments: ['prod-*'], batches: [1, 2]}]",
    );
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(waiting(&case, &run.view), ["prod-a", "prod-b", "prod-c"]);
    assert_eq!(live(&case), ["v2", "v1", "v1", "v1"]);
    let group = items(&run.view["groups"]).last().unwrap();
    case.json(&["approve", &run.id, "--group", text(&group["digest"])])
        .exits(0);
    let batches = members(&case, &run.ends("succeeded").view)
        .into_values()
        .map(|member| member["batch"].clone());
    assert_eq!(Vec::from_iter(batches), [1, 1, 2, 2]);
    assert!(case.read("applied").starts_with("v2 dev\nv2 prod-a\n"));
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied").lines().count(), 4);
}

#[test]
fn a_failed_test_undoes_what_undo_says_the_last_first() {
    let test = "batches: [1], then: [{script: '[ $PLANGATE_BATCH != @ID@-prod-b ]'}]";
    for (undo, status, undone) in [
        ("batch", "rolled_back", "v1 prod-b\n"),
        ("phase", "rolled_back", "v1 prod-b\nv1 prod-a\n"),
        ("run", "rolled_back", "v1 prod-b\nv1 prod-a\nv1 dev\n"),
        ("nothing", "failed", ""),
    ] {
        let case = fleet("undo", &phases(&format!("{test}, undo: {undo}")));
        assert_eq!(case.run(status, &[]).code(), "script_failed");
        assert_eq!(
            case.read("applied"),
            format!("v2 dev\nv2 prod-a\nv2 prod-b\n{undone}")
        );
        // Running it again is no way past the test.
        assert_eq!(case.run(status, &[]).code(), "script_failed");
        assert_eq!(live(&case)[3], "v1");
    }
}

#[test]
fn an_alarm_that_is_missing_or_has_no_data_does_not_pass() {
    let case = fleet("missing", &phases(&WATCH.replace("@ID@-*", "nothing-*")));
    assert_has(
        case.run("rolled_back", &[]).message(),
        "no alarm fits `nothing-*`",
    );

    let case = fleet("silent", &phases(WATCH));
    set_alarm(&case, "INSUFFICIENT_DATA");
    let run = case.detach(&[]);
    await_test(&run, "after-phase-2");
    stack().pass(Duration::from_secs(11 * 60));
    assert_has(run.ends("rolled_back").message(), "is INSUFFICIENT_DATA");
    assert_eq!(live(&case), ["v2", "v1", "v1", "v1"]);
}

#[test]
fn a_watch_in_a_written_stage_is_of_what_that_has_applied() {
    let case = Case::with("written", "", RECORDER);
    let pipeline = format!(
        "
name: @ID@
team: trusted
variables: {{version: v1}}
provisioners:
  @ID@: {{source: {{path: ./tf}}, {}, vars: {{value: <+pipeline.variables.version>}}}}
steps: [{{apply: @ID@}}, {{watch: {{alarms: ['<+discover.id>-*'], for: 10m}}}}]
on_failure: [{{rollback: @ID@}}]",
        roles(&case)
    );
    case.write("pipeline.yaml", &pipeline);
    set_alarm(&case, "OK");
    let run = case.detach(&[]);
    await_watch(&run);
    stack().pass(Duration::from_secs(11 * 60));
    run.ends("succeeded");

    let run = case.detach(&["--var", "version=v2"]);
    await_watch(&run);
    set_alarm(&case, "ALARM");
    stack().pass(Duration::from_secs(2 * 60));
    assert_eq!(run.ends("rolled_back").code(), "watch_failed");
    assert_eq!(case.read("applied"), "v1\nv2\nv1\n");
}

#[test]
fn an_urgent_run_waits_for_no_bake_and_is_not_undone_by_it() {
    for (site, after) in [
        ("prod-a", ["v2", "v3", "v1", "v1"]),
        ("prod-c", ["v2", "v2", "v1", "v3"]),
    ] {
        let case = fleet(
            "urgent",
            &format!("[{{environments: ['*'], approval: none, batches: [2], {WATCH}}}]"),
        );
        let baking = case.detach(&[]);
        await_test(&baking, "after-phase-1-batch-1");
        let fix = case.detach(&["--only", &format!("@ID@-{site}"), "--var", "version=v3"]);
        await_test(&fix, "after-phase-1-batch-1");
        assert!(case.read("applied").ends_with(&format!("v3 {site}\n")));
        stack().pass(AN_HOUR / 2);
        fix.ends("succeeded");
        let ended = case
            .json(&["wait", &baking.id, "--until-done"])
            .exits(1)
            .json();
        assert_eq!(ended["status"], "cancelled", "{}", ended["error"]);
        assert_eq!(live(&case), after);
    }
}

#[test]
fn only_does_not_pass_by_an_earlier_phase() {
    let case = fleet("only", &phases(""));
    let refused = case
        .plangate(&["run", "pipeline.yaml", "--only", "@ID@-prod-b"])
        .exits(1);
    assert_has(
        refused.stderr,
        &case.fill("has `@ID@-dev` go before `@ID@-prod-b`"),
    );
    case.run(
        "succeeded",
        &["--only", "@ID@-prod-b", "--only", "@ID@-dev"],
    );
    assert_eq!(case.read("applied"), "v2 dev\nv2 prod-b\n");
}

#[test]
fn rollback_of_a_run_goes_the_last_first_and_leaves_later_work_alone() {
    let case = fleet("back", &phases("batches: [1]"));
    let run = case.run("succeeded", &[]);
    case.remove("applied");
    let back = case
        .json(&["rollback", "--run", &run.id, "--detach"])
        .exits(0)
        .json();
    case.found(back).approve_all();
    assert_eq!(
        case.read("applied"),
        "v1 prod-c\nv1 prod-b\nv1 prod-a\nv1 dev\n"
    );

    let run = case.run("succeeded", &[]);
    case.run("succeeded", &["--var", "version=v3", "--only", "@ID@-dev"]);
    let back = case.expect("awaiting_approval", &["rollback", "--run", &run.id]);
    assert_eq!(waiting(&case, &back.view), ["dev"]);
    assert_eq!(live(&case), ["v3", "v1", "v1", "v1"]);
}

#[test]
fn provisioners_that_do_not_depend_on_each_other_neither_wait_nor_fail_together() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-a: {source: {path: ./tf}}
  @ID@-b: {source: {path: ./tf}}
  @ID@-on-a: {source: {path: ./tf}, depends_on: [@ID@-a]}
  @ID@-on-b: {source: {path: ./tf}, depends_on: [@ID@-b]}";
    let case = Case::with("apart", pipeline, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    case.json(&["approve", &run.id, "--step", "@ID@-b"])
        .exits(0);
    eventually("its dependent", || {
        (waiting(&case, &run.view_now()) == ["a", "on-b"]).then_some(())
    });
    case.json(&["reject", &run.id, "--step", "@ID@-a"]).exits(0);
    case.json(&["approve", &run.id, "--step", "@ID@-on-b"])
        .exits(0);
    assert_eq!(
        run.ends("rejected").planned(),
        ["@ID@-a", "@ID@-b", "@ID@-on-b"]
    );
    assert_eq!(case.outputs_of("@ID@-on-b"), json!({"value": "v1"}));
}

#[test]
fn a_newer_push_takes_over_a_rollout_that_is_half_done_and_says_why() {
    let case = Case::new("pushed");
    let pipeline = |version: &str| {
        format!("
name: @ID@
triggers: {{push: run}}
discover:
  - source: {{path: ../tf}}
    matrix: {{site: [dev, prod]}}
    with: {{{}, vars: {{value: '{version} <+discover.site>'}}}}
rollout: [{{environments: [dev], approval: none, {WATCH}}}, {{environments: [prod], approval: none}}]", roles(&case))
    };
    set_alarm(&case, "OK");
    let git_host = repository(&case, &[(FILE, &pipeline("v1")), ("tf/main.tf", RECORDER)]);
    let commit = git_host.push(&[(FILE, &pipeline("v2"))]);
    let first = case.await_run("@ID@", |run| run["intent"]["cause"]["commit"] == commit);
    assert_eq!(
        first.view["reason"],
        format!("commit {commit:.8} (change, by plangate)")
    );
    await_test(&first, "after-phase-1");

    git_host.push(&[(FILE, &pipeline("v3"))]);
    let second = newest(&case, "@ID@", &first);
    await_test(&second, "after-phase-1");
    stack().pass(Duration::from_secs(11 * 60));
    second.ends("succeeded");
    assert_has(
        text(&first.view_now()["error"]["message"]),
        "superseded by the push",
    );
    assert_eq!(case.read("applied"), "v2 dev\nv3 dev\nv3 prod\n");
}

#[test]
fn a_rollout_that_could_not_hold_is_refused() {
    for (rollout, fault) in [
        (
            "[{environments: [dev]}]",
            "no phase fits `@ID@-b`, of the environment `prod`",
        ),
        (
            "[{environments: [prod]}, {environments: [dev]}]",
            "depends on @ID@-a, of a later phase",
        ),
        (
            "[{environments: ['*'], batches: [0]}]",
            "a whole number from 1 on",
        ),
        (
            "[{environments: ['*'], then: [{apply: @ID@-a}]}]",
            "cannot make one",
        ),
        (
            "[{environments: ['*'], then: [{watch: {alarms: [x], for: 1m}}]}]",
            "has no plan role",
        ),
        (
            "[{environments: ['*']}]\nsteps: [{script: 'true'}]",
            "rollout",
        ),
    ] {
        let pipeline = format!(
            "
name: @ID@
provisioners:
  @ID@-a: {{source: {{path: ./tf}}, environment: dev}}
  @ID@-b: {{source: {{path: ./tf}}, environment: prod, depends_on: [@ID@-a]}}
rollout: {rollout}"
        );
        let case = Case::with("faulty", &pipeline, RECORDER);
        assert_has(
            case.plangate(&["validate", "pipeline.yaml"])
                .exits(2)
                .stderr,
            &case.fill(fault),
        );
    }
}
