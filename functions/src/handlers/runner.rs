//! A runner on Lambda.

use anyhow::Result;
use aws_config::SdkConfig;
use lambda_runtime::LambdaEvent;
use plangate_base::Time;
use plangate_spec::protocol::RunnerEvent;
use serde_json::Value;

use crate::settings::{Variables, function};

pub struct Runner {
    config: SdkConfig,
    broker: String,
}

impl Runner {
    pub fn start(config: SdkConfig, variables: &Variables) -> Result<Self> {
        // Lambda always sets it. An emulator that shares its host's processes must not.
        if variables.0.contains_key("AWS_LAMBDA_INITIALIZATION_TYPE") {
            plangate_runner::orphans::own_the_sandbox();
        }
        let broker = function(&variables.get::<String>("PLANGATE_STACK")?, "broker");
        Ok(Self { config, broker })
    }

    pub async fn handle(&self, event: LambdaEvent<Value>) -> Result<Value> {
        match serde_json::from_value(event.payload)? {
            RunnerEvent::Launch(launch) => {
                let deadline =
                    jiff::Timestamp::from_millisecond(event.context.deadline.try_into()?)?;
                plangate_runner::serve(&self.config, &self.broker, launch, Time(deadline), None)
                    .await?;
                Ok(Value::Null)
            }
            RunnerEvent::SourceScan { source_scan } => Ok(serde_json::to_value(
                plangate_runner::serve_scan(*source_scan).await,
            )?),
            RunnerEvent::Ping { .. } => Ok(Value::Null),
        }
    }
}
