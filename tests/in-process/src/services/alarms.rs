//! CloudWatch's alarms. Any session may read them all.

use anyhow::Result;
use async_trait::async_trait;
use plangate_functions::ports::Alarms;
use plangate_run::steps::watch::Alarm;
use plangate_spec::credentials::Credentials;

use super::{Client, Service, refusal};
use crate::account::REGION;

const CLOUDWATCH: Service = ("monitoring", "CloudWatch");

#[async_trait]
impl Alarms for Client {
    async fn starting_with(
        &self,
        prefix: &str,
        region: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Vec<Alarm>> {
        let account = self.reach(CLOUDWATCH, "DescribeAlarms", prefix).await?;
        let state = account.state();
        if !state.principals.contains_key(&credentials.access_key_id) {
            return Err(refusal(CLOUDWATCH, 403, "InvalidClientTokenId"));
        }
        let mut alarms = Vec::new();
        for ((its_region, name), value) in &state.alarms {
            if its_region == region.unwrap_or(REGION) && name.starts_with(prefix) {
                alarms.push(Alarm {
                    alarm_name: name.clone(),
                    state_value: value.to_string(),
                    state_reason: "it was set so".to_owned(),
                });
            }
        }
        Ok(alarms)
    }
}
