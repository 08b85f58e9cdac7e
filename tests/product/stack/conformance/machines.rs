use std::time::Duration;

use plangate_aws::{Delivery, Invocation};
use plangate_functions::ports::{Execution, Machines};
use serde_json::json;

use super::{Subject, conforms, refusal};

async fn ended(machines: &dyn Machines, execution: &str) -> Execution {
    for _ in 0..1800 {
        match machines.describe(execution).await.unwrap().unwrap() {
            found if found.status != "RUNNING" => return found,
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    panic!("{execution} did not end")
}

async fn executions(Subject { ports, machine, .. }: Subject) {
    let machines = &*ports.machines;
    let arn = |name: &str| {
        format!(
            "{}:{name}",
            machine.replace(":stateMachine:", ":execution:")
        )
    };
    assert!(machines.is_standard(&machine).await.unwrap());
    assert_eq!(machines.describe(&arn("none")).await.unwrap(), None);
    machines.stop(&arn("none"), "").await.unwrap();
    machines.answer("no-such-token", None).await.unwrap();

    for (name, input) in [
        ("good", json!({"seconds": 0})),
        ("bad", json!({"seconds": 0, "fail": true})),
        ("long", json!({"seconds": 3600})),
        ("long", json!({"seconds": 0})),
    ] {
        machines
            .start(&machine, name, input.to_string())
            .await
            .unwrap();
    }
    assert_eq!(ended(machines, &arn("good")).await.status, "SUCCEEDED");
    let failed = Execution {
        status: "FAILED".to_owned(),
        error: Some("Unhealthy".to_owned()),
        cause: Some("the release is unhealthy".to_owned()),
    };
    assert_eq!(ended(machines, &arn("bad")).await, failed);
    assert_eq!(
        Vec::from_iter(machines.running(&machine).await.unwrap()),
        ["long"]
    );

    for name in ["long", "good"] {
        machines.stop(&arn(name), "enough").await.unwrap();
    }
    assert_eq!(ended(machines, &arn("long")).await.status, "ABORTED");
    assert_eq!(ended(machines, &arn("good")).await.status, "SUCCEEDED");
    assert!(machines.running(&machine).await.unwrap().is_empty());
    assert!(
        machines
            .latest_task_events(&arn("good"))
            .await
            .unwrap()
            .is_empty()
    );
}

async fn invocations(Subject { ports, .. }: Subject) {
    let invoke = async |function: &str, delivery| {
        let invocation = Invocation::new(function.to_owned(), delivery, &json!({})).unwrap();
        ports.functions.invoke(invocation).await
    };
    assert_eq!(
        refusal(invoke("nowhere", Delivery::Event).await),
        "ResourceNotFoundException"
    );
    let invoked = invoke("plangate-broker", Delivery::Answer).await.unwrap();
    let error: serde_json::Value = serde_json::from_slice(&invoked.payload).unwrap();
    assert!(invoked.has_failed);
    assert_eq!(
        error["errorType"],
        plangate_run::records::directive::INTERNAL
    );
    let timeout = ports
        .functions
        .timeout("plangate-apply-runner")
        .await
        .unwrap();
    assert_eq!(timeout.duration().as_secs(), 900);
}

#[test]
fn an_execution_starts_once_by_its_name_and_what_has_ended_stays_so() {
    conforms(executions);
}

#[test]
fn a_function_that_fails_answers_with_its_error() {
    conforms(invocations);
}
