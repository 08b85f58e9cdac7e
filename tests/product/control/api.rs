use std::thread;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn an_idempotency_key_starts_one_run_even_when_raced() {
    let case = Case::with("idempotent", APPROVAL_ALONE, "");
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let start = |note: &str| {
        case.stack().api(
            "POST",
            "/runs",
            &[("idempotency-key", &case.id)],
            json!({"pipeline": case.id, "variables": {"note": note}}),
        )
    };
    let replies = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| start("same")))
            .map(|starter| starter.join().unwrap())
    });
    assert!(
        replies
            .iter()
            .all(|(status, run)| *status == 200 && run["id"] == replies[0].1["id"]),
        "{replies:?}"
    );
    assert_eq!(start("different").0, 409);
    let run = case.run(
        "awaiting_approval",
        &["--var", "note=same", "--idempotency-key", "@ID@"],
    );
    assert_eq!(
        column(
            &case.json(&["runs", "--pipeline", "@ID@"]).exits(0).json(),
            "id"
        ),
        [text(&replies[0].1["id"])]
    );
    run.approve().reaches("succeeded");
}

#[test]
fn bad_requests_get_a_code_a_message_and_a_hint() {
    let requests = [
        ("GET", "/nothing", Value::Null, 404, "not_found"),
        ("GET", "/runs/unknown", Value::Null, 404, "not_found"),
        (
            "GET",
            "/runs/not.an.id",
            Value::Null,
            400,
            "invalid_request",
        ),
        ("GET", "/runs?limit=0", Value::Null, 400, "invalid_request"),
        (
            "POST",
            "/runs",
            json!({"pipeline": "x", "steps": []}),
            400,
            "invalid_request",
        ),
        (
            "POST",
            "/runs",
            json!({"pipeline": "unregistered"}),
            404,
            "not_found",
        ),
        (
            "PUT",
            "/pipelines/x",
            json!({"text": "name: x\nsteps: [{apply: nowhere}]"}),
            400,
            "invalid_pipeline",
        ),
    ];
    for (method, path, body, status, code) in requests {
        let (got, reply) = stack().api(method, path, &[], body);
        assert_eq!(
            (got, text(&reply["error"]["code"])),
            (status, code),
            "{method} {path}"
        );
        assert!(
            !text(&reply["error"]["message"]).is_empty()
                && !text(&reply["error"]["hint"]).is_empty()
        );
    }
    let unsigned = Aws::new(&stack().exports["PLANGATE_URL"], Keys(None));
    assert_eq!(unsigned.api("GET", "/runs", &[], Value::Null).0, 403);
}

#[test]
fn the_openapi_document_in_the_docs_is_the_one_served() {
    let (_, served) = stack().api("GET", "/openapi.json", &[], Value::Null);
    let kept: Value = serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap();
    assert!(
        served == kept,
        "run: cargo run -- openapi > docs/openapi.json"
    );
    for reference in served.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(
            served["components"]["schemas"].get(name).is_some(),
            "{name} is referred to, but not defined"
        );
    }
}
