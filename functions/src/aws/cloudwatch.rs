use anyhow::Result;
use async_trait::async_trait;
use aws_config::{Region, SdkConfig, identity::IdentityCache};
use aws_credential_types::provider::SharedCredentialsProvider;
use plangate_aws::{Client, Service};
use plangate_run::steps::watch::Alarm;
use plangate_spec::credentials::Credentials;
use serde::Deserialize;
use serde_json::json;

use crate::ports::Alarms;

/// The most that one call gives.
const PAGE: u32 = 100;

pub struct CloudWatch(pub SdkConfig);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    metric_alarms: Vec<Alarm>,
    composite_alarms: Vec<Alarm>,
    next_token: Option<String>,
}

#[async_trait]
impl Alarms for CloudWatch {
    async fn starting_with(
        &self,
        prefix: &str,
        region: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Vec<Alarm>> {
        let mut config = (self.0.to_builder())
            .credentials_provider(SharedCredentialsProvider::new(plangate_runner::for_sdk(
                credentials,
            )))
            .identity_cache(IdentityCache::no_cache());
        if let Some(region) = region {
            config = config.region(Region::new(region.to_owned()));
        }
        let client = Client::new(Service::CLOUDWATCH, &config.build());
        let mut input = json!({
            "AlarmNamePrefix": Some(prefix).filter(|prefix| !prefix.is_empty()),
            "AlarmTypes": ["MetricAlarm", "CompositeAlarm"],
            "MaxRecords": PAGE,
        });
        let mut alarms = Vec::new();
        loop {
            let page: Page = client.call("DescribeAlarms", input.clone()).await?;
            alarms.extend(page.metric_alarms.into_iter().chain(page.composite_alarms));
            let Some(token) = page.next_token else {
                return Ok(alarms);
            };
            input["NextToken"] = token.into();
        }
    }
}
