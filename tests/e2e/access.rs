//! Rights, grants and the audit trail.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const SECRET_OUTPUT: &str = "variable \"value\" {}\noutput \"plain\" { value = 1 }\noutput \"hidden\" {\n value = \"hidden-value\"\n sensitive = true\n}";

fn of_web(pipeline: &str) -> String {
    pipeline.replace("name: @ID@\n", "name: @ID@\nteam: web\n")
}

#[test]
fn every_route_answers_each_kind_of_caller_by_its_rights() {
    let case = Case::with("routes", &of_web(&unattended()), SECRET_OUTPUT);
    let run = case.run("succeeded", &[]);
    let definition = stack()
        .api("GET", &case.fill("/pipelines/@ID@"), &[], Value::Null)
        .1;
    let gated = Case::with("gated", &of_web("name: @ID@\nsteps: [{approval: Go}]"), "");
    let waiting = gated.run("awaiting_approval", &[]);
    let nothing = format!("sha256:{}", "0".repeat(64));

    const ANY: &str = "admin member viewer approver reader bob ci";
    const VIEW: &str = "admin member viewer approver ci";
    const START: &str = "admin member ci";
    const OWN: &str = "admin member";
    // Most requests that change something are wrong in a way that shows only once the caller is let in.
    let table = [
        ("GET /openapi.json", Value::Null, ANY),
        ("GET /pipelines", Value::Null, ANY),
        ("GET /runs", Value::Null, ANY),
        ("GET /locks", Value::Null, ANY),
        ("GET /provisioners", Value::Null, ANY),
        ("GET /fleet", Value::Null, ANY),
        ("GET /me", Value::Null, ANY),
        ("GET /provisioners/{id}", Value::Null, VIEW),
        ("GET /provisioners/{id}/resources", Value::Null, VIEW),
        ("GET /pipelines/{name}/form", Value::Null, VIEW),
        ("GET /toolchain", Value::Null, ANY),
        (
            "POST /uploads",
            json!({"kind": "source", "digest": nothing}),
            "admin member bob ci",
        ),
        (
            "POST /uploads",
            json!({"kind": "tool", "digest": nothing}),
            "admin",
        ),
        (
            "POST /toolchain",
            json!({"opentofu": {}, "providers": {}}),
            "admin",
        ),
        ("GET /project", Value::Null, "admin"),
        ("PUT /project", json!({"text": "wrong: key"}), "admin"),
        ("GET /audit", Value::Null, "admin"),
        ("GET /health", Value::Null, "admin"),
        ("GET /selftests/{id}", Value::Null, "admin"),
        ("DELETE /selftests/{id}", Value::Null, "admin"),
        ("GET /approvals", Value::Null, ANY),
        ("POST /locks/{id}/break", json!({}), "admin"),
        (
            "PUT /secrets",
            json!({"name": "web-routes", "value": ""}),
            OWN,
        ),
        (
            "PUT /secrets",
            json!({"name": "other", "value": ""}),
            "admin",
        ),
        ("GET /pipelines/{name}", Value::Null, VIEW),
        ("PUT /pipelines/{name}", definition, OWN),
        (
            "POST /runs",
            json!({"pipeline": case.id, "variables": {"unknown": 1}}),
            START,
        ),
        ("GET /runs/{run}", Value::Null, VIEW),
        (
            "GET /runs/{run}/stages/{stage}/steps/{step}/log",
            Value::Null,
            VIEW,
        ),
        (
            "GET /runs/{run}/stages/{stage}/steps/{step}/plan",
            Value::Null,
            VIEW,
        ),
        (
            "GET /runs/{run}/stages/{stage}/steps/{step}/exports/{export}",
            Value::Null,
            "admin member reader",
        ),
        ("POST /runs/{run}/cancel", json!({}), START),
        ("POST /runs/{waiting}/retry", json!({}), START),
        (
            "POST /runs/{waiting}/approve",
            json!({"digest": nothing}),
            "admin member approver",
        ),
        (
            "POST /runs/{waiting}/reject",
            json!({"digest": nothing}),
            "admin member approver",
        ),
        ("GET /provisioners/{id}/outputs", Value::Null, VIEW),
        ("DELETE /provisioners/{id}/state/unsaved", Value::Null, OWN),
        (
            "GET /provisioners/{id}/outputs?sensitive=true",
            Value::Null,
            "admin member reader",
        ),
        (
            "GET /provisioners/{id}/state",
            Value::Null,
            "admin member reader",
        ),
        ("GET /provisioners/{id}/state/versions", Value::Null, VIEW),
        ("GET /provisioners/{id}/revisions", Value::Null, VIEW),
        (
            "POST /provisioners/{id}/adopt",
            json!({"variables": {"unknown": 1}}),
            START,
        ),
        ("POST /provisioners/{id}/rollback", json!({"to": 99}), START),
        ("POST /provisioners/{id}/drift/check", json!({}), START),
        ("POST /provisioners/{id}/extend", json!({}), START),
        (
            "POST /provisioners/{id}/drift/remedy",
            json!({"remedy": "revert"}),
            START,
        ),
        (
            "POST /provisioners/{id}/state/push",
            json!({"upload": nothing}),
            OWN,
        ),
        (
            "POST /provisioners/{id}/state/restore",
            json!({"version": "none"}),
            OWN,
        ),
        ("GET /repositories", Value::Null, ANY),
        ("POST /repositories/{name}/sync", json!({}), ANY),
        ("GET /pipelines/{name}/versions", Value::Null, VIEW),
        (
            "POST /pipelines/{name}/adopt",
            json!({"variables": {"unknown": 1}}),
            START,
        ),
        (
            "POST /provisioners/{id}/state/surgery",
            json!({"surgery": {"remove": {"addresses": ["no.such"]}}}),
            OWN,
        ),
        (
            "POST /provisioners/{id}/rename",
            json!({"to": case.id}),
            OWN,
        ),
        (
            "PUT /provisioners/{id}/hold",
            json!({"comment": "for the requests that follow"}),
            OWN,
        ),
        ("POST /provisioners/{id}/forget", json!({}), OWN),
        ("DELETE /provisioners/{id}/hold", Value::Null, OWN),
        ("POST /provisioners/{id}/destroy", json!({}), OWN),
        ("DELETE /pipelines/{name}", Value::Null, OWN),
    ];
    let shape = |route: &str| {
        route
            .replace("{waiting}", "{run}")
            .split('?')
            .next()
            .unwrap()
            .to_lowercase()
    };
    let tried: BTreeSet<String> = table.iter().map(|(route, ..)| shape(route)).collect();
    for (path, methods) in stack().api("GET", "/openapi.json", &[], Value::Null).1["paths"]
        .as_object()
        .unwrap()
    {
        methods.as_object().unwrap().keys().for_each(|method| {
            assert!(
                tried.contains(&format!("{method} {path}")),
                "{method} {path} is not in the table"
            )
        });
    }

    let url = &stack().exports["PLANGATE_URL"];
    let main = json!({"repository": "acme/infra", "ref": "refs/heads/main"});
    let with = |name: &str, value: Value| {
        let mut claims = main.clone();
        claims[name] = value;
        claims
    };
    let tokens = [
        ("fork", with("repository", "fork/infra".into())),
        ("expired", with("exp", 1.into())),
        ("misdirected", with("aud", "other".into())),
        ("ci", main.clone()),
    ];
    let mut callers = vec![("anonymous", Aws::new(url, Keys(None)), None)];
    callers.extend(tokens.map(|(name, claims)| {
        (
            name,
            Aws::new(&format!("{url}/jwt"), Keys(None)),
            Some(format!("Bearer {}", outside().token(claims))),
        )
    }));
    callers.extend(
        ["bob", "viewer", "approver", "reader", "member", "admin"].map(|name| {
            (
                name,
                Aws::new(url, Keys::of(&stack().exports_of(name))),
                None,
            )
        }),
    );
    for (route, body, allowed) in table {
        let (method, path) = route.split_once(' ').unwrap();
        let names = [
            ("{id}", case.id.as_str()),
            ("{name}", &case.id),
            ("{run}", &run.id),
            ("{waiting}", &waiting.id),
            ("{stage}", "main"),
            ("{step}", "plan"),
            ("{export}", "json"),
        ];
        let path = names.iter().fold(path.to_owned(), |path, (name, value)| {
            path.replace(name, value)
        });
        for (name, api, token) in &callers {
            let headers: Vec<(&str, &str)> = token
                .iter()
                .map(|token| ("authorization", token.as_str()))
                .collect();
            let (status, reply) = api.api(method, &path, &headers, body.clone());
            assert_eq!(
                ![401, 403].contains(&status),
                allowed.split(' ').any(|one| one == *name),
                "{name}: {route}: {status} {reply}"
            );
            assert!(status < 500, "{name}: {route}: {reply}");
        }
    }
    let listed = |name: &str| {
        items(
            &gated
                .json_as(&stack().exports_of(name), &["runs", "--pipeline", "@ID@"])
                .json(),
        )
        .len()
    };
    assert_eq!([listed("viewer"), listed("bob")], [1, 0]);
    waiting.approve();
}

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

    let broker = stack()
        .aws
        .request(
            "lambda",
            "GET",
            "/2015-03-31/functions/plangate-broker/configuration",
            &[],
            Vec::new(),
        )
        .json();
    let job_role = text(&broker["Environment"]["Variables"]["PLANGATE_JOB_ROLE"]);
    case.write(
        "pipeline.yaml",
        &format!("name: @ID@\nteam: trusted\nsteps: [{{script: 'true', role: '{job_role}'}}]"),
    );
    assert_eq!(case.run("failed", &[]).code(), "role_unavailable");
}

#[test]
fn a_state_that_someone_else_uploaded_cannot_be_taken_by_its_digest() {
    let [theirs, mine] =
        ["uploaded", "taker"].map(|name| Case::with(name, PIPELINE, SECRET_OUTPUT));
    [&theirs, &mine]
        .iter()
        .for_each(|case| _ = case.json(&["register", "pipeline.yaml"]).exits(0));
    theirs.write(
        "old.tfstate",
        r#"{"version": 4, "serial": 7, "lineage": "@ID@"}"#,
    );
    let request = json!({"upload": theirs.expect("awaiting_approval", &["state", "push", "@ID@", "old.tfstate"]).view["intent"]["upload"]});
    let bob = Aws::new(
        &stack().exports["PLANGATE_URL"],
        Keys::of(&stack().exports_of("bob")),
    );
    let (status, reply) = bob.api(
        "POST",
        &mine.fill("/provisioners/@ID@/state/push"),
        &[],
        request,
    );
    assert_eq!(status, 400);
    assert_has(text(&reply["error"]["message"]), "has not been uploaded");
}
