//! A runner on Lambda.

use anyhow::Result;
use aws_config::SdkConfig;
use plangate_model::Time;

use crate::settings::{function, variable};

pub async fn serve(config: &SdkConfig) -> Result<()> {
    let broker = &function(&variable::<String>("PLANGATE_STACK")?, "broker");
    crate::each(|launch, context| async move {
        let deadline = Time(jiff::Timestamp::from_millisecond(context.deadline.try_into()?)?);
        plangate_runner::serve(config, broker, launch, deadline).await
    })
    .await
}
