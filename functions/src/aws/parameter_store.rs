use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use plangate_aws::{Client, cause};
use plangate_run::records::publication::Parameter;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ports::Parameters;

pub struct ParameterStore {
    pub client: Client,
    /// Encrypts the secure ones.
    pub key: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    parameters: Vec<Found>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    name: String,
    value: String,
    r#type: String,
    version: i64,
}

impl ParameterStore {
    /// The whole account shares Parameter Store's rate, so a throttle can outlast the SDK's own retries.
    async fn call(&self, operation: &str, input: &Value) -> Result<Page> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_millis(500))
            .with_max_times(40)
            .with_jitter();
        (|| self.client.call(operation, input.clone()))
            .retry(pauses)
            .when(|error| matches!(cause(error), Some("ThrottlingException" | "TooManyUpdates")))
            .await
    }

    async fn read_all(&self, operation: &str, mut input: Value) -> Result<Vec<Found>> {
        input["WithDecryption"] = true.into();
        let mut all = Vec::new();
        loop {
            let page = self.call(operation, &input).await?;
            all.extend(page.parameters);
            match page.next_token {
                Some(token) => input["NextToken"] = token.into(),
                None => return Ok(all),
            }
        }
    }
}

#[async_trait]
impl Parameters for ParameterStore {
    async fn get(&self, name: &str) -> Result<Option<String>> {
        let mut found = self
            .read_all("GetParameters", json!({"Names": [name]}))
            .await?;
        Ok(found.pop().map(|found| found.value))
    }

    async fn under(&self, path: &str) -> Result<BTreeMap<String, Parameter>> {
        let entry = |Found {
                         name,
                         value,
                         r#type,
                         ..
                     }| {
            let secure = r#type == "SecureString";
            (name, Parameter { value, secure })
        };
        let found = self
            .read_all("GetParametersByPath", json!({"Path": path}))
            .await?;
        Ok(found.into_iter().map(entry).collect())
    }

    async fn history(&self, name: &str) -> Result<BTreeMap<i64, String>> {
        let versions = match self
            .read_all("GetParameterHistory", json!({"Name": name}))
            .await
        {
            Err(error) if cause(&error) == Some("ParameterNotFound") => Vec::new(),
            versions => versions?,
        };
        Ok(versions
            .into_iter()
            .map(|found| (found.version, found.value))
            .collect())
    }

    async fn put(&self, name: &str, Parameter { value, secure }: &Parameter) -> Result<()> {
        let input = json!({
            "Name": name,
            "Value": value,
            "Type": if *secure { "SecureString" } else { "String" },
            "KeyId": secure.then_some(&self.key),
            "Tier": "Standard",
            "Overwrite": true,
        });
        self.call("PutParameter", &input).await.map(drop)
    }

    async fn delete(&self, names: &[String]) -> Result<()> {
        self.call("DeleteParameters", &json!({"Names": names}))
            .await
            .map(drop)
    }
}
