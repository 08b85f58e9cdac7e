//! The local stack refuses what AWS refuses. Every other test leans on that.

use std::{process::Command, time::Duration};

use serde_json::{Value, json};

use crate::support::*;

const LOOK_AROUND: &str = r#"
try() { if "$@" >/dev/null 2>&1; then echo "can $*"; else echo "cannot $*"; fi; }
try @DIR@/prctl dumpable
try @DIR@/prctl pdeathsig
try @DIR@/prctl no-new-privs
try touch /tmp/file
for folder in / /var/task /usr/bin /etc /dev /home; do try touch $folder/file; done
try ls /dev/shm
for program in sed tar gzip find jq python3; do try ls /usr/bin/$program; done
echo "user $(id -u), handler $PPID, $(ulimit -n) descriptors"
"#;

fn looking_around(name: &str) -> Case {
    let case = Case::with(
        name,
        "name: @ID@\nsteps: [{script: bash @DIR@/look > @DIR@/seen}]",
        "",
    );
    case.write(
        "look",
        &LOOK_AROUND.replace("$PPID", "$(cut -d ' ' -f 4 /proc/$PPID/stat)"),
    );
    let mut compiler = Command::new("cc");
    compiler.arg(format!("{TOP}/tests/product/stack/prctl.c"));
    compiler.arg("-o").arg(case.path("prctl"));
    case.finish(compiler).exits(0);
    case
}

#[test]
fn a_function_has_lambdas_system_calls_user_files_and_programs() {
    let case = looking_around("sandbox");
    case.run("succeeded", &[]);
    let seen = case.read("seen");
    let allowed: Vec<&str> = seen
        .lines()
        .filter_map(|line| line.strip_prefix("can "))
        .collect();
    assert_eq!(
        allowed,
        [
            &case.fill("@DIR@/prctl dumpable"),
            "touch /tmp/file",
            "ls /usr/bin/sed"
        ]
    );
    assert_has(seen, "user 993, handler 2, 1024 descriptors");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn without_user_namespaces_the_stack_starts_says_what_is_off_and_still_refuses_lambdas_system_calls()
 {
    let options = "--unshare-user --disable-userns";
    let machine = Machine::changed(looking_around("unconfined"), options);
    assert_has(
        machine.types("plangate local up --port=0").exits(0).stderr,
        "less strict than AWS: functions run as you, share one /tmp",
    );

    machine
        .types_at_stack("plangate run pipeline.yaml")
        .exits(0);
    let case = &machine.case;
    assert_has(
        case.read("seen"),
        &case.fill("can @DIR@/prctl dumpable\ncannot @DIR@/prctl pdeathsig"),
    );
}

/// A function that ticks in the background. It answers no event that says `hang`.
const TICKER: &str = r#"#!/bin/sh
api=http://$AWS_LAMBDA_RUNTIME_API/2018-06-01/runtime/invocation
bash -c 'while :; do echo >> @DIR@/ticks; sleep 0.02; done # @ID@-ticker' &
while event=$(curl -sf -D /tmp/headers "$api/next"); do
  id=$(sed -n 's/^Lambda-Runtime-Aws-Request-Id: \([a-z0-9-]*\).*/\1/p' /tmp/headers)
  before=$(wc -l < @DIR@/ticks)
  until [ "$(wc -l < @DIR@/ticks)" -gt "${before:-0}" ]; do sleep 0.02; done
  case $event in *hang*) sleep 600; esac
  curl -s -d '"ticked"' "$api/$id/response"
done
"#;

#[test]
fn a_function_is_stopped_between_invocations_and_gone_at_its_timeout() {
    let case = Case::new("frozen");
    case.create_function_from(TICKER, 15);
    let invoke = |event: &str| {
        let path = format!("/2015-03-31/functions/{}/invocations", case.id);
        stack()
            .aws
            .request(
                "lambda",
                "POST",
                &path,
                &[],
                json!([event]).to_string().into_bytes(),
            )
            .json()
    };
    for _ in 0..2 {
        assert_eq!(invoke("tick"), "ticked");
        std::thread::sleep(Duration::from_millis(200));
        let ticks = case.read("ticks");
        std::thread::sleep(Duration::from_millis(500));
        assert_eq!(case.read("ticks"), ticks);
    }
    assert!(is_running(&case.fill("@ID@-ticker")));
    assert_eq!(invoke("hang")["errorType"], "Sandbox.Timedout");
    eventually("the ticker to end", || {
        (!is_running(&case.fill("@ID@-ticker"))).then_some(())
    });
}

#[test]
fn a_request_that_breaks_its_services_model_is_refused() {
    let aws = &stack().aws;
    let said = |body: Vec<u8>| String::from_utf8(body).unwrap();
    let stop = json!({"executionArn": "arn:aws:states:us-east-1:000000000000:execution:a:b", "error": "x".repeat(257)});
    assert_has(
        said(aws.try_call("AWSStepFunctions.StopExecution", stop).body),
        "StopExecution.error is over",
    );
    let session = [
        ("Action", "AssumeRole"),
        ("RoleArn", "arn:aws:iam::000000000000:role/x"),
        ("RoleSessionName", "a b"),
    ];
    assert_has(
        said(aws.query("sts", &session).body),
        "AssumeRole.RoleSessionName does not match",
    );
    let path = "/2015-03-31/functions/plangate-plan-runner/invocations";
    let invoked = aws.request(
        "lambda",
        "POST",
        path,
        &[("x-amz-tenant-id", "a#b")],
        b"{}".to_vec(),
    );
    assert_has(said(invoked.body), "Invoke.TenantId does not match");
}

#[test]
fn s3_needs_the_right_to_its_key_and_admits_a_missing_object_only_to_those_who_may_list() {
    let case = Case::new("rights");
    let key = case.fill("sources/@ID@");
    stack().put_object(&key, b"content".to_vec());
    let statuses = |actions: Value| {
        let session = stack()
            .aws
            .with(Keys::of(&stack().session_of(&case.id, "reader")));
        stack().role_that_may(&case.id, actions);
        [
            ("GET", key.as_str()),
            ("PUT", &key),
            ("GET", "sources/missing"),
        ]
        .map(|(method, key)| session.s3(method, &stack().bucket, key, Vec::new()).status)
    };
    assert_eq!(
        statuses(json!(["s3:GetObject", "s3:PutObject"])),
        [403, 403, 403]
    );
    assert_eq!(
        statuses(json!(["s3:GetObject", "s3:PutObject", "kms:Decrypt"])),
        [200, 403, 403]
    );
    assert_eq!(
        statuses(json!(["s3:*", "kms:Decrypt", "kms:GenerateDataKey"])),
        [200, 200, 404]
    );
}

#[test]
fn parameter_store_throttles_and_will_not_make_a_name_that_was_just_deleted() {
    let case = Case::new("store");
    let answer = |operation: &str, request: &Value| {
        String::from_utf8(
            case.stack()
                .aws
                .try_call(&format!("AmazonSSM.{operation}"), request.clone())
                .body,
        )
        .unwrap()
    };
    let unthrottled = |operation: &str, request: &Value| {
        eventually(operation, || {
            Some(answer(operation, request)).filter(|said| !said.contains("Throttling"))
        })
    };
    let put =
        json!({"Name": case.fill("/@ID@"), "Type": "String", "Value": "x", "Overwrite": true});
    assert_has(unthrottled("PutParameter", &put), "Version");
    let throttled = std::thread::scope(|scope| {
        let calls = [(); 30].map(|()| scope.spawn(|| answer("PutParameter", &put)));
        calls.map(|call| call.join().unwrap().contains("ThrottlingException"))
    });
    assert!(throttled.contains(&true));
    unthrottled("DeleteParameter", &json!({"Name": put["Name"]}));
    assert_has(
        unthrottled("PutParameter", &put),
        "less than 30 seconds ago",
    );
}
