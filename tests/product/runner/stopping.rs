//! Cancel, timeouts, and the options for an urgent fix.

use serde_json::json;

use crate::support::*;

const WITH_ROLLBACK: &str = "steps: [{apply: @ID@}]\non_failure: [{rollback: @ID@}]\n";

#[test]
fn cancel_interrupts_the_engine_saves_state_and_only_then_passes_the_lock_on() {
    let case = Case::with("cancel", &format!("{PIPELINE}{WITH_ROLLBACK}"), RECORDER);
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let (queued, behind) = (case.detach(&[]), case.detach(&["--var", "value=v2"]));
    case.json(&["cancel", &queued.id]).exits(0);
    assert_eq!(
        queued.ends("cancelled").steps(),
        ["plan:skipped", "apply:skipped"]
    );

    case.json(&["cancel", &run.id, "--comment", "wrong window"])
        .exits(0);
    let run = run.ends("cancelled");
    assert_has(run.message(), "user/admin: wrong window");
    assert_eq!(run.steps(), ["plan:succeeded", "apply:cancelled"]);
    assert_eq!(run.logs().matches("Interrupt received").count(), 1);
    case.remove("hold");
    let behind = behind.ends("succeeded").show();
    assert_eq!(
        behind["plans"][0]["summary"]["resources"][0]["reason"], "replace_because_tainted",
        "the interrupted apply saved its state first"
    );
    assert_eq!(
        case.json(&["cancel", &run.id]).exits(1).refusal(),
        "conflict"
    );
}

#[test]
fn a_steps_timeout_and_the_functions_deadline_interrupt_the_engine_and_roll_back() {
    let timed = Case::with(
        "timeout",
        &format!(
            "{PIPELINE}steps: [{{plan: @ID@}}, {{apply: @ID@, timeout: 25s}}]\non_failure: [{{rollback: @ID@}}]"
        ),
        RECORDER,
    );
    let hurried = Case::with("deadline", &format!("{PIPELINE}{WITH_ROLLBACK}"), RECORDER);
    let _short =
        hurried.inject(json!({"function": "apply-runner", "fault": "hurry", "timeout": 45}));
    let runs = [&timed, &hurried].map(|case| {
        case.write("hold", "");
        case.detach(&[])
    });
    for (run, said) in runs
        .iter()
        .zip(["did not finish within 25s", "about to reach its time limit"])
    {
        let run = run.ends("rolled_back");
        assert_eq!(run.code(), "timeout");
        assert_has(run.message(), said);
        assert_eq!(
            run.view["plans"][1]["changes"]["delete"], 1,
            "the rollback saw what the interrupted apply saved"
        );
    }
}

#[test]
fn an_urgent_fix_supersedes_skips_and_targets_through_the_gate_and_on_the_record() {
    let pipeline = "
name: @ID@
allow_skip: ['arn:aws:iam::*:user/admin']
provisioners:
  @ID@: {source: {path: ./tf}, approval: {}}
stages:
  - {id: test, steps: [{script: 'true'}]}
  - {id: prod, steps: [{apply: @ID@}]}
";
    let case = Case::with(
        "urgent",
        pipeline,
        "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}",
    );
    case.run("awaiting_approval", &[])
        .approve()
        .reaches("succeeded");
    case.write("tf/more.tf", "resource \"terraform_data\" \"c\" {}");
    let waiting = case.run("awaiting_approval", &[]);
    let queued = case.detach(&["--stage", "prod"]);
    assert_eq!(
        case.json_as(
            &stack().exports_of("bob"),
            &["run", "@ID@", "--stage", "prod"]
        )
        .exits(1)
        .refusal(),
        "forbidden"
    );
    assert_eq!(
        case.json(&["run", "@ID@", "--stage", "prd"])
            .exits(2)
            .refusal(),
        "invalid_request"
    );

    let options = [
        "--stage",
        "prod",
        "--target",
        "terraform_data.a",
        "--replace",
        "terraform_data.a",
        "--supersede",
    ];
    let urgent = case.run("awaiting_approval", &options);
    for earlier in [waiting, queued] {
        assert_eq!(
            earlier.ends("cancelled").message(),
            format!("superseded by run {}", urgent.id)
        );
    }
    let urgent = urgent.approve().reaches("succeeded");
    assert_eq!(
        urgent.steps(),
        [
            "script:skipped",
            "plan:succeeded",
            "approval:succeeded",
            "apply:succeeded"
        ]
    );
    assert_eq!(
        column(
            &urgent.show()["plans"][0]["summary"]["resources"],
            "address"
        ),
        ["terraform_data.a"]
    );
    assert_has(
        case.plangate(&["show", &urgent.id]).stdout,
        &format!("with {}", options.join(" ")),
    );
}
