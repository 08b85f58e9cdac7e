use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Client, Service, Unavailable};
use serde_json::{Value, json};

use crate::ports::Bus;

pub struct EventBridge {
    pub client: Client,
    pub bus: String,
}

#[async_trait]
impl Bus for EventBridge {
    async fn emit(&self, kind: &str, detail: &Value) -> Result<()> {
        let entry = json!({"EventBusName": self.bus, "Source": "plangate", "DetailType": kind, "Detail": detail.to_string()});
        let sent: Value = self
            .client
            .call("PutEvents", json!({"Entries": [entry]}))
            .await?;
        // The call succeeds even if its entry fails.
        match sent["Entries"][0]["ErrorCode"].as_str() {
            Some(code) => Err(Unavailable::new(Service::EVENTBRIDGE.name, Some(code)).into()),
            None => Ok(()),
        }
    }
}
