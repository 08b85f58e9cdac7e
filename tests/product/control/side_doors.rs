//! No command, and no edit by the person who is gated, reaches a provisioner through less than its ordinary change needs.

use serde_json::{Value, json};

use crate::support::*;

fn gates_of<'a>(run: &'a Run<'_>) -> &'a Value {
    &items(&run.view["approvals"]).last().unwrap()["gates"]
}

fn gate(group: &str, allow_starter: bool) -> Value {
    json!({"groups": [group], "minimum": 1, "allow_starter": allow_starter, "allow_console": false})
}

/// Each command that changes a provisioner must wait at `gates`, which the admin who starts it does not meet.
fn assert_commands_need(case: &Case, gates: Value) {
    let mut state = case.state();
    state["serial"] = 99.into();
    case.write("other.tfstate", &state.to_string());
    for command in [
        &["destroy", "@ID@"][..],
        &["state", "push", "@ID@", "other.tfstate"],
        &["run", "@ID@", "--destroy"],
    ] {
        let run = case.expect("awaiting_approval", command);
        assert_eq!(gates_of(&run), &gates, "{command:?}");
        assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
        case.json(&["reject", &run.id]).exits(0);
    }
}

fn approve_as(case: &Case, run: &Run<'_>, user: &str) {
    case.json_as(&stack().exports_of(user), &["approve", &run.id])
        .exits(0);
}

#[test]
fn a_projects_gate_holds_whatever_the_pipeline_file_says() {
    let undoing = "steps: [{apply: @ID@}, {script: test <+pipeline.variables.value> = v1}]\non_failure: [{rollback: @ID@}]";
    let case = Case::with("floor", &format!("{PIPELINE}{undoing}"), RECORDER);
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(gates_of(&run), &json!([gate("security", false)]));
    assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
    approve_as(&case, &run, "dave");
    run.reaches("succeeded");
    assert_commands_need(&case, json!([gate("security", false)]));

    // To undo just what an approved run did still needs nobody.
    case.write(
        "tf/main.tf",
        &format!("{RECORDER}resource \"terraform_data\" \"extra\" {{}}")
            .replace("= var.value", "= \"v1\""),
    );
    let run = case.run("awaiting_approval", &["--var", "value=v2"]);
    approve_as(&case, &run, "dave");
    run.reaches("rolled_back");
}

#[test]
fn a_gate_on_a_role_holds_for_applies_and_scripts() {
    let role = stack().role_that_may("behind-a-gate", json!("sts:GetCallerIdentity"));
    let reader = stack().role_that_may("before-a-gate", json!("sts:GetCallerIdentity"));
    let with_roles = |plan: &str, apply: &str| {
        applying(&format!(
            "source: {{path: ./tf}}\nroles: {{plan: '{plan}', apply: '{apply}'}}"
        ))
    };
    let case = Case::with("by-role", &with_roles(&role, &reader), RECORDER);
    assert_eq!(
        case.json(&["run", "pipeline.yaml", "--preview"]).refusal(),
        "forbidden"
    );
    case.write("pipeline.yaml", &with_roles(&reader, &role));
    let run = case.run("awaiting_approval", &[]);
    approve_as(&case, &run, "dave");
    run.reaches("succeeded");

    case.write(
        "pipeline.yaml",
        &trusted(&format!(
            "name: @ID@\nsteps: [{{script: touch @DIR@/ran, role: '{role}'}}]"
        )),
    );
    let run = case.run("awaiting_approval", &[]);
    assert!(!case.path("ran").exists());
    approve_as(&case, &run, "dave");
    run.reaches("succeeded");
    assert!(case.path("ran").exists());
}

#[test]
fn a_gated_script_that_is_rejected_does_not_keep_a_rollback_from_running() {
    let role = stack().role_that_may("behind-a-gate-too", json!("sts:GetCallerIdentity"));
    let steps = format!(
        "steps: [{{apply: @ID@}}, {{script: exit 1}}]
on_failure: [{{script: touch @DIR@/ran, role: '{role}'}}, {{rollback: @ID@}}]"
    );
    let case = Case::with(
        "gated-notice",
        &trusted(&format!("{PIPELINE}{steps}")),
        RECORDER,
    );
    let run = case.run("awaiting_approval", &[]);
    case.json(&["reject", &run.id]).exits(0);
    run.reaches("rolled_back");
    assert!(!case.path("ran").exists());
}

#[test]
fn a_command_needs_the_registered_pipelines_approvals_though_no_run_has_passed_them() {
    let case = Case::with("adopted", &unattended(), RECORDER);
    case.run("succeeded", &[]);
    let stages = "stages:
  - {id: first, steps: [{approval: Is it time?, groups: [platform]}]}
  - {id: second, steps: [{plan: @ID@}, {approval: Go, groups: [security]}, {approval: Never, groups: [viewers], when: false}, {apply: @ID@}]}";
    case.write(
        "pipeline.yaml",
        &format!(
            "{}{stages}",
            PIPELINE.replace("{value: v1}", "{value: {type: string}}")
        ),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    case.expect("succeeded", &["adopt", "@ID@", "--var", "value=v1"]);
    let destroy = case.expect("awaiting_approval", &["destroy", "@ID@"]);
    assert_eq!(
        gates_of(&destroy),
        &json!([gate("platform", true), gate("security", true)])
    );
}

#[test]
fn after_a_ticket_or_a_set_time_a_command_needs_an_admin_other_than_its_starter() {
    let automatic = [
        "approve_at: '2020-01-01T00:00:00Z'",
        "jira: {connector: tracker, ticket: @ID@, approve: {status: '10001'}}",
    ];
    for (name, keys) in ["timed", "TICKETED"].into_iter().zip(automatic) {
        let pipeline =
            format!("{PIPELINE}steps: [{{plan: @ID@}}, {{approval: Go, {keys}}}, {{apply: @ID@}}]");
        let case = Case::with(name, &trusted(&pipeline), RECORDER);
        outside().ticket(&case.id, |ticket| {
            ticket.fields = Some(json!({"status": {"id": "10001", "name": "Approved"}}))
        });
        case.detach(&[]).ends("succeeded");
        if name == "timed" {
            assert_commands_need(&case, json!([gate("plangate:admins", false)]));
        }
        // Nor does it help to take the step out of the file.
        case.write("pipeline.yaml", &trusted(&unattended()));
        case.json(&["register", "pipeline.yaml"]).exits(0);
        let [alice, carol] = ["alice", "carol"].map(|name| stack().exports_of(name));
        let run = case.found(case.json_as(&alice, &["destroy", "@ID@"]).exits(3).json());
        assert_eq!(
            [alice, carol].map(|who| case.json_as(&who, &["approve", &run.id]).refusal()),
            ["forbidden"; 2]
        );
        run.approve().ends("succeeded");
    }
}

#[test]
fn an_outsider_can_neither_approve_nor_reject_at_a_provisioners_gate() {
    let case = Case::with(
        "implied",
        &PIPELINE.replace("    vars:", "    approval: {groups: [security]}\n    vars:"),
        RECORDER,
    );
    let (run, outsider) = (
        case.run("awaiting_approval", &[]),
        stack().exports_of("bob"),
    );
    assert_eq!(
        ["approve", "reject"].map(|verdict| case.json_as(&outsider, &[verdict, &run.id]).refusal()),
        ["forbidden"; 2]
    );
    approve_as(&case, &run, "dave");
    assert_eq!(
        column(
            &run.ends("succeeded").view["approvals"][0]["decisions"],
            "person"
        ),
        ["dave"]
    );
}

#[test]
fn one_person_with_two_accounts_is_one_approver_and_the_starter_in_both() {
    let case = Case::with(
        "twice",
        "name: @ID@\nsteps: [{approval: Go, minimum: 2, allow_starter: false}]",
        "",
    );
    let [work, spare] = ["erin", "on-call"].map(|name| stack().exports_of(name));
    let own = case.found(
        case.json_as(&work, &["run", "pipeline.yaml"])
            .exits(3)
            .json(),
    );
    assert_eq!(
        case.json_as(&spare, &["approve", &own.id]).refusal(),
        "forbidden"
    );

    let run = case.run("awaiting_approval", &[]);
    case.json_as(&work, &["approve", &run.id]).exits(0);
    assert_eq!(
        case.json_as(&spare, &["approve", &run.id]).refusal(),
        "conflict"
    );
    approve_as(&case, &run, "bob");
    run.reaches("succeeded");
}

#[test]
fn a_gate_on_a_role_holds_for_a_revision_that_has_it_though_the_pipeline_no_longer_does() {
    let case = Case::with("old-role", "", RECORDER);
    let [plan, apply] = ["read", "write"].map(|kind| {
        stack().role_that_may(
            &format!("{}-{kind}", case.id),
            json!("sts:GetCallerIdentity"),
        )
    });
    case.write(
        "pipeline.yaml",
        &applying(&format!(
            "source: {{path: ./tf}}\nroles: {{plan: '{plan}', apply: '{apply}'}}"
        )),
    );
    case.run("succeeded", &[]);
    stack().amend(json!({"gates": [{"roles": [apply], "groups": ["security"]}]}));
    case.write("pipeline.yaml", &applying("source: {path: ./tf}"));
    case.json(&["register", "pipeline.yaml"]).exits(0);
    assert_eq!(
        gates_of(&case.expect("awaiting_approval", &["destroy", "@ID@"])),
        &json!([gate("security", true)])
    );
}
