//! A runner on Lambda.

use anyhow::Result;
use aws_config::SdkConfig;
use plangate_base::Time;
use plangate_spec::protocol::RunnerEvent;

use crate::services::settings::{function, variable};

pub async fn serve(config: &SdkConfig) -> Result<()> {
    let broker = &function(&variable::<String>("PLANGATE_STACK")?, "broker");
    // Lambda always sets it. An emulator that shares its host's processes must not.
    if std::env::var_os("AWS_LAMBDA_INITIALIZATION_TYPE").is_some() {
        plangate_runner::strays::own_the_sandbox();
    }
    crate::each(|event, context| async move {
        let launch = match event {
            RunnerEvent::Launch(launch) => launch,
            RunnerEvent::Survey { survey } => {
                return Ok(Some(plangate_runner::survey::serve(*survey).await));
            }
            RunnerEvent::Ping { .. } => return Ok(None),
        };
        let deadline = Time(jiff::Timestamp::from_millisecond(
            context.deadline.try_into()?,
        )?);
        plangate_runner::serve(config, broker, launch, deadline, None)
            .await
            .map(|()| None)
    })
    .await
}
