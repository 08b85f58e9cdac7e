//! Rights, grants and the audit trail.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    fixtures::access::{SECRET_OUTPUT, of_web},
    support::*,
};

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

    const ANY: &str = "admin auditor member viewer approver reader bob ci";
    const VIEW: &str = "admin auditor member viewer approver ci";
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
        ("GET /find?engine=opentofu", Value::Null, ANY),
        ("GET /provisioners/{id}/history", Value::Null, VIEW),
        ("GET /provisioners/{id}", Value::Null, VIEW),
        ("GET /provisioners/{id}/resources", Value::Null, VIEW),
        ("GET /provisioners/{id}/actions", Value::Null, VIEW),
        (
            "GET /provisioners/{id}/revisions/{number}/variables",
            Value::Null,
            VIEW,
        ),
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
        ("GET /project", Value::Null, "admin auditor"),
        ("PUT /project", json!({"text": "wrong: key"}), "admin"),
        ("GET /audit", Value::Null, "admin auditor"),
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
        ("POST /runs/{waiting}/rollback", json!({}), START),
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
        (
            "PUT /provisioners/{id}/drift/waiver",
            json!({"address": "", "seconds": 1, "comment": ""}),
            OWN,
        ),
        (
            "DELETE /provisioners/{id}/drift/waiver?address=a.b",
            Value::Null,
            OWN,
        ),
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
        (
            "POST /states/push",
            json!({"uploads": {&case.id: nothing}}),
            OWN,
        ),
        ("GET /repositories", Value::Null, ANY),
        ("POST /repositories/{name}/sync", json!({}), ANY),
        ("GET /branches", Value::Null, ANY),
        ("POST /branches/{id}/sync", json!({}), ANY),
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
        ("POST /destroy", json!({"provisioners": [case.id]}), OWN),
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
        [
            "bob", "auditor", "viewer", "approver", "reader", "member", "admin",
        ]
        .map(|name| {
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
            ("{number}", "1"),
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
