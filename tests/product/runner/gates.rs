use jiff::{SignedDuration, Timestamp};

use crate::support::*;

#[test]
fn a_set_time_approves_its_step_but_not_the_provisioners_gate_and_a_newer_run_supersedes() {
    let at = Timestamp::now() + SignedDuration::from_secs(5);
    let pipeline = format!(
        "{PIPELINE}steps: [{{plan: @ID@}}, {{approval: Later, approve_at: '{at}'}}, {{apply: @ID@}}]"
    );
    let case = Case::with(
        "timed",
        &pipeline.replace("    vars:", "    approval: {groups: [security]}\n    vars:"),
        RECORDER,
    );
    let run = case.detach(&[]);
    let approvals = eventually("the second approval", || {
        Some(run.show()["approvals"].clone()).filter(|approvals| items(approvals).len() == 2)
    });
    assert_eq!(
        [
            &approvals[0]["decisions"][0]["by"],
            &approvals[1]["gates"][0]["groups"][0]
        ],
        ["approve_at", "security"]
    );
    assert!(
        text(&approvals[0]["decisions"][0]["at"])
            .parse::<Timestamp>()
            .unwrap()
            >= at
    );
    case.json_as(&stack().exports_of("dave"), &["approve", &run.id])
        .exits(0);
    run.ends("succeeded");
    for command in [
        &["destroy", "@ID@"][..],
        &["state", "push", "@ID@", "same.tfstate"],
    ] {
        case.write("same.tfstate", &case.state().to_string());
        let run = case.expect("awaiting_approval", command);
        assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
        case.json(&["reject", &run.id]).exits(0);
    }

    let case = Case::with(
        "newer",
        &format!(
            "{PIPELINE}steps: [{{plan: @ID@}}, {{approval: Go, supersede: true}}, {{apply: @ID@}}]"
        ),
        RECORDER,
    );
    let older = case.run("awaiting_approval", &[]);
    let newer = case.run("awaiting_approval", &["--var", "value=v2"]);
    assert_eq!(
        older.ends("rejected").message(),
        format!("rejected by the newer run {}", newer.id)
    );
    newer.approve().ends("succeeded");
    assert_eq!(case.read("applied"), "v2\n");
}
