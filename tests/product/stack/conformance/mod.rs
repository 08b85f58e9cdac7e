//! Each check runs on the ports in memory, and then on the real adapters over the emulator, so that the two cannot drift apart.

mod bucket;
mod machines;
mod services;
mod table;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use plangate_functions::{
    ports::Ports,
    settings::{Settings, Variables},
};
use serde_json::{Value, json};

use crate::support::*;

/// What a check is given. The table and the bucket are its own.
struct Subject {
    ports: Ports,
    /// For the names that it makes up.
    id: String,
    /// The ARN of a symmetric key.
    key: String,
    /// The ARN of a role that it may assume.
    role: String,
    /// The ARN of a machine that waits for its input's `seconds`, and then fails if that has `fail`.
    machine: String,
}

fn conforms<Check: Future<Output = ()> + Send + 'static>(check: fn(Subject) -> Check) {
    let in_memory = Case::in_process("conforms");
    let own = in_memory.stack().in_process();
    let ports = own.deployment.client().ports();
    eprintln!("in memory");
    own.run(check(subject(&in_memory, ports, plangate_in_process::KEY)));

    let emulated = Case::new("conforms");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (settings, config) = (settings_of_its_own(&emulated), runtime.block_on(config()));
    let ports = plangate_functions::aws::ports(&config, &settings);
    eprintln!("on the emulator");
    runtime.block_on(check(subject(&emulated, ports, &settings.key)));
}

fn subject(case: &Case, ports: Ports, key: &str) -> Subject {
    case.create_machine();
    Subject {
        ports,
        id: case.id.clone(),
        key: key.to_owned(),
        role: case.stack().role_that_may(&case.id, json!("s3:GetObject")),
        machine: case.fill("arn:aws:states:us-east-1:000000000000:stateMachine:@ID@"),
    }
}

async fn config() -> SdkConfig {
    let export = |name: &str| stack().exports[name].clone();
    let keys = Credentials::new(
        export("AWS_ACCESS_KEY_ID"),
        export("AWS_SECRET_ACCESS_KEY"),
        None,
        None,
        "the admin",
    );
    aws_config::defaults(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .endpoint_url(export("AWS_ENDPOINT_URL"))
        .credentials_provider(SharedCredentialsProvider::new(keys))
        .load()
        .await
}

/// The API function's, with a new table that has the template's keys and indexes, and a new bucket.
fn settings_of_its_own(case: &Case) -> Settings {
    let (aws, name) = (&stack().aws, json!({"TableName": stack().table}));
    let table = aws.call("DynamoDB_20120810.DescribeTable", name)["Table"].take();
    let index = |index: &Value| json!({"IndexName": index["IndexName"], "KeySchema": index["KeySchema"], "Projection": index["Projection"]});
    let like_it = json!({
        "TableName": case.id,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": table["KeySchema"],
        "AttributeDefinitions": table["AttributeDefinitions"],
        "GlobalSecondaryIndexes": Vec::from_iter(items(&table["GlobalSecondaryIndexes"]).iter().map(index)),
    });
    aws.call("DynamoDB_20120810.CreateTable", like_it);
    let versioning = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    aws.s3("PUT", &case.id, "", Vec::new()).ok();
    aws.s3("PUT", &case.id, "?versioning", versioning.to_vec())
        .ok();

    let mut variables = aws.variables_of("plangate-api");
    variables["AWS_REGION"] = json!("us-east-1");
    let variables = serde_json::from_value(variables).unwrap();
    let mut settings = Settings::read(Variables(variables)).unwrap();
    (settings.table, settings.bucket) = (case.id.clone(), case.id.clone());
    settings
}

/// The name that the service gave its refusal.
#[track_caller]
fn refusal<T>(result: anyhow::Result<T>) -> String {
    let error = result.err().expect("it was not refused");
    plangate_aws::cause(&error)
        .unwrap_or_else(|| panic!("{error:#}"))
        .to_owned()
}
