//! Rights, grants and the audit trail.

use serde_json::{Value, json};

use crate::{
    fixtures::access::{SECRET_OUTPUT, of_web},
    support::*,
};

#[test]
fn a_ci_job_runs_by_its_token_and_the_audit_trail_says_who_did_what() {
    let case = Case::with("audit", &of_web(PIPELINE), SECRET_OUTPUT);
    let [member, approver, reader] =
        ["member", "approver", "reader"].map(|name| stack().exports_of(name));
    case.json_as(&member, &["register", "pipeline.yaml"])
        .exits(0);
    let token = outside().token(
        json!({"repository": "acme/infra", "ref": "refs/heads/main", "sub": "repo:acme/infra"}),
    );
    let ci = [
        ("PLANGATE_URL", stack().exports["PLANGATE_URL"].as_str()),
        ("PLANGATE_TOKEN", &token),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    let run = case.found(
        case.json_as(
            &ci.map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
            &["run", "@ID@"],
        )
        .exits(3)
        .json(),
    );
    case.json_as(&approver, &["approve", &run.id]).exits(0);
    run.ends("succeeded");
    case.json_as(&reader, &["state", "pull", "@ID@"]).exits(0);
    case.json_as(&reader, &["outputs", "@ID@", "--sensitive"])
        .exits(0);

    let trail = case.json(&["audit", "--limit", "2000"]).exits(0).json();
    let ours = items(&trail)
        .iter()
        .rev()
        .filter(|entry| entry["subject"] == case.id || entry["subject"] == run.id);
    let ours: Vec<String> = ours
        .map(|entry| {
            format!(
                "{} {}",
                text(&entry["by"]).trim_start_matches("arn:aws:iam::000000000000:user/"),
                text(&entry["action"])
            )
        })
        .collect();
    assert_eq!(
        ours,
        [
            "member register",
            "jwt:repo:acme/infra start",
            "approver approve",
            "jwt:repo:acme/infra apply",
            "reader read_state",
            "reader read_sensitive_outputs"
        ]
    );

    // Another team can read the plain output, but neither the sensitive one nor, once it is freed, the state.
    let alice = stack().exports_of("alice");
    case.write("other.yaml", "name: @ID@-other\nteam: trusted\nsteps: [{script: echo <+provisioner.@ID@.plain>}, {script: echo <+provisioner.@ID@.hidden>}]");
    assert_has(
        case.json_as(&alice, &["run", "other.yaml"]).exits(1).stderr,
        "has no output `hidden`; its outputs are: plain",
    );
    case.json_as(&member, &["unregister", "@ID@"]).exits(0);
    case.write(
        "other.yaml",
        &PIPELINE.replace("name: @ID@", "name: @ID@-other\nteam: trusted"),
    );
    assert_eq!(
        case.json_as(&alice, &["register", "other.yaml"]).refusal(),
        "forbidden"
    );

    // That is on record, and a request that is only mistaken is not.
    case.json_as(&alice, &["outputs", "@ID@-other"]).exits(1);
    let trail = case.json(&["audit", "--limit", "2000"]).exits(0).json();
    let is_ours = |entry: &&Value| {
        entry["action"] == "refused" && text(&entry["subject"]).contains(&case.fill("@ID@-other"))
    };
    let [refused] = &Vec::from_iter(items(&trail).iter().filter(is_ours))[..] else {
        panic!("{trail}")
    };
    assert_eq!(refused["subject"], case.fill("PUT /pipelines/@ID@-other"));
    assert!(
        text(&refused["by"]).ends_with("user/alice")
            && text(&refused["detail"]).starts_with("forbidden: ")
    );
}

#[test]
fn a_team_can_use_only_what_is_granted_to_it() {
    let steps = [
        "{script: 'true', role: 'arn:aws:iam::000000000000:role/any'}",
        "{script: 'true', env: {A: '<+secrets.getValue(\"tracker\")>'}}",
        "{deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:any'}}",
        "{approval: Go, jira: {connector: tracker, ticket: A-1, approve: {status: Done}}}",
    ];
    let case = Case::new("grants");
    for (team, step) in ["team: web", ""]
        .iter()
        .flat_map(|team| steps.map(|step| (team, step)))
    {
        case.write(
            "pipeline.yaml",
            &format!("name: @ID@\n{team}\nsteps: [{step}]"),
        );
        assert_has(
            case.json(&["run", "pipeline.yaml"]).exits(1).stderr,
            "is not granted to",
        );
    }

    let variables = stack().aws.variables_of("plangate-broker");
    let job_role = text(&variables["PLANGATE_JOB_ROLE"]);
    case.write(
        "pipeline.yaml",
        &format!("name: @ID@\nteam: trusted\nsteps: [{{script: 'true', role: '{job_role}'}}]"),
    );
    assert_eq!(case.run("failed", &[]).code(), "role_unavailable");
}
