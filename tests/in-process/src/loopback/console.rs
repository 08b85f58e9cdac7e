//! The calls of AWS's JSON APIs with which a test looks at an account, or does what a person might in the console.

use axum::{Json, body::Bytes, extract::State, http::HeaderMap};
use plangate_base::Secret;
use plangate_functions::ports::Machines;
use plangate_run::records::publication::Parameter;
use plangate_store::ports::Item;
use serde_json::{Value, json};

use crate::{
    account::{Account, ExecutionState},
    deployment::Deployment,
};

pub async fn call(
    State(deployment): State<Deployment>,
    headers: HeaderMap,
    body: Bytes,
) -> Json<Value> {
    let input: Value = serde_json::from_slice(&body).unwrap();
    let given = |name: &str| {
        input[name]
            .as_str()
            .unwrap_or_else(|| panic!("no {name} in {input}"))
    };
    let (account, client) = (&deployment.account, deployment.client());
    let (_, operation) = headers["x-amz-target"]
        .to_str()
        .unwrap()
        .split_once('.')
        .unwrap();
    Json(match operation {
        "CreateStateMachine" => {
            let definition = serde_json::from_str(given("definition")).unwrap();
            json!({"stateMachineArn": deployment.add_machine(given("name"), definition, None)})
        }
        "StartExecution" => {
            let (machine, name) = (given("stateMachineArn"), account.new_id());
            client
                .start(machine, &name, given("input").to_owned())
                .await
                .unwrap();
            json!({"executionArn": format!("{}:{name}", machine.replace(":stateMachine:", ":execution:"))})
        }
        "StopExecution" => json!(client.stop(given("executionArn"), "").await.unwrap()),
        "SendTaskSuccess" => json!(client.answer(given("taskToken"), None).await.unwrap()),
        "DescribeExecution" => described(&account.state().executions[given("executionArn")]),
        "GetExecutionHistory" => {
            json!({"events": account.state().executions[given("executionArn")].history})
        }
        "ListExecutions" => executions(account, given("stateMachineArn")),
        "GetParametersByPath" => {
            let state = account.state();
            let under = state
                .parameters
                .iter()
                .filter(|(name, _)| name.starts_with(given("Path")));
            let latest = under.map(|(name, versions)| parameter(name, versions, versions.len()));
            json!({"Parameters": Vec::from_iter(latest)})
        }
        "GetParameter" => {
            let (name, version) = given("Name").split_once(':').unwrap();
            json!({"Parameter": parameter(name, &account.state().parameters[name], version.parse().unwrap())})
        }
        "CreateSecret" => {
            let secrets = &mut account.state().data.secrets;
            secrets.insert(given("Name").to_owned(), Secret::new(given("SecretString")));
            json!({})
        }
        "Scan" => json!({"Items": Vec::from_iter(account.state().data.items.values().map(item))}),
        other => panic!("{other} is not served in process"),
    })
}

fn described(execution: &ExecutionState) -> Value {
    let thrown = execution.thrown.as_ref();
    json!({
        "stateMachineArn": execution.machine,
        "input": execution.input.to_string(),
        "status": execution.status,
        "error": thrown.map(|thrown| &thrown.error),
        "cause": thrown.map(|thrown| &thrown.cause),
    })
}

/// The newest first.
fn executions(account: &Account, machine: &str) -> Value {
    let state = account.state();
    let mut found = Vec::from_iter(
        state
            .executions
            .iter()
            .filter(|(_, execution)| execution.machine == machine),
    );
    found.sort_by_key(|(_, execution)| std::cmp::Reverse(execution.started_at));
    json!({"executions": Vec::from_iter(found.iter().map(|(arn, _)| json!({"executionArn": arn})))})
}

fn parameter(name: &str, versions: &[Parameter], version: usize) -> Value {
    let Parameter { value, secure } = &versions[version - 1];
    let kind = if *secure { "SecureString" } else { "String" };
    json!({"Name": name, "Value": value, "Type": kind, "Version": version})
}

fn item(item: &Item) -> Value {
    json!({"pk": {"S": item.key.partition}, "sk": {"S": item.key.sort}, "body": {"S": item.body}})
}
