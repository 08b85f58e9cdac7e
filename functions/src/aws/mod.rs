//! The [ports](crate::ports) on AWS. Each function's role decides which of them work.

mod cloudwatch;
mod codebuild;
mod eventbridge;
mod lambda;
mod parameter_store;
mod secrets_manager;
mod step_functions;
mod sts;

use std::sync::Arc;

use aws_config::SdkConfig;
use plangate_aws::{Client, Lambda, Service};
use plangate_store::{
    Objects,
    aws::{AwsKms, DynamoDb, S3},
    ports::Bucket,
};

use self::{
    cloudwatch::CloudWatch, codebuild::CodeBuild, eventbridge::EventBridge,
    parameter_store::ParameterStore, secrets_manager::SecretsManager,
    step_functions::StepFunctions, sts::Sts,
};
use crate::{
    control::http::Network,
    ports::Ports,
    settings::{Settings, function},
};

pub use self::step_functions::task_event;

pub fn ports(config: &SdkConfig, settings: &Settings) -> Ports {
    let client = |service| Client::new(service, config);
    let s3 = |name: String| -> Arc<dyn Bucket> { Arc::new(S3::new(config, name)) };
    let bucket = s3(settings.bucket.clone());
    Ports {
        clock: Arc::new(plangate_runner::now),
        random: Arc::new(rand::random),
        metrics: Arc::new(|line| println!("{line}")),
        table: Arc::new(DynamoDb::new(config, settings.table.clone())),
        issuer_bucket: settings.optional("PLANGATE_ISSUER_BUCKET").map(s3),
        kms: Arc::new(AwsKms::new(config)),
        functions: Arc::new(Lambda::new(config)),
        machines: Arc::new(StepFunctions(client(Service::STEP_FUNCTIONS))),
        builds: Arc::new(CodeBuild {
            client: client(Service::CODEBUILD),
            project: function(&settings.stack, "runner"),
            objects: Objects::new(bucket.clone()),
            source: Default::default(),
        }),
        roles: Arc::new(Sts::new(config)),
        secrets: Arc::new(SecretsManager(client(Service::SECRETS_MANAGER))),
        parameters: Arc::new(ParameterStore {
            client: client(Service::PARAMETER_STORE),
            key: settings.key.clone(),
        }),
        bus: Arc::new(EventBridge {
            client: client(Service::EVENTBRIDGE),
            bus: settings.event_bus.clone(),
        }),
        alarms: Arc::new(CloudWatch(config.clone())),
        git_hosts: Arc::new(Network),
        bucket,
    }
}
