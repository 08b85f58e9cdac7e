//! Lambda, whose operations have paths.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{client::Client, service::Service};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub struct Lambda(Client);

#[derive(Clone, Debug)]
pub struct Invocation {
    /// A name, or an ARN of any region.
    pub function: String,
    pub tenant: Option<String>,
    pub delivery: Delivery,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// Lambda queues the event, and the caller does not wait.
    Event,
    /// The caller waits. A call that fails or is slow is made again.
    Answer,
    /// The caller waits however long it takes. A call that fails is made again.
    SlowAnswer,
    /// The caller waits however long it takes, and the function runs at most once.
    AnswerOnce,
}

pub struct Invoked {
    /// The payload is then the function's error.
    pub has_failed: bool,
    pub payload: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FunctionSettings {
    /// In seconds.
    pub timeout: u64,
    #[serde(default)]
    pub environment: Environment,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
}

impl Invocation {
    pub fn new(function: String, delivery: Delivery, event: &impl Serialize) -> Result<Self> {
        Ok(Self {
            function,
            tenant: None,
            delivery,
            payload: serde_json::to_vec(event)?,
        })
    }
}

impl Invoked {
    /// What one of the deployment's own functions answered.
    pub fn reply<T: DeserializeOwned>(&self, function: &str) -> Result<T> {
        ensure!(!self.has_failed, "{function} failed");
        Ok(serde_json::from_slice(&self.payload)?)
    }
}

fn path(function: &str, last: &str) -> String {
    format!(
        "/2015-03-31/functions/{}/{last}",
        utf8_percent_encode(function, ENCODED)
    )
}

impl Lambda {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(Service::LAMBDA, config))
    }

    pub async fn invoke(&self, invocation: Invocation) -> Result<Invoked> {
        let Invocation {
            function,
            tenant,
            delivery,
            payload,
        } = invocation;
        let client = self.0.for_resource(&function);
        let (client, kind) = match delivery {
            Delivery::Event => (client, "Event"),
            Delivery::Answer => (client, "RequestResponse"),
            Delivery::SlowAnswer => (client.without_timeouts(), "RequestResponse"),
            Delivery::AnswerOnce => (client.once(), "RequestResponse"),
        };
        let mut headers = vec![("x-amz-invocation-type", kind)];
        headers.extend(tenant.as_deref().map(|tenant| ("x-amz-tenant-id", tenant)));
        let answer = client
            .send("POST", &path(&function, "invocations"), &headers, payload)
            .await?;
        Ok(Invoked {
            has_failed: answer.headers.contains_key("x-amz-function-error"),
            payload: answer.body,
        })
    }

    /// Calls one of the deployment's functions, and reads its reply.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        function: &str,
        event: &impl Serialize,
    ) -> Result<T> {
        let invocation = Invocation::new(function.to_owned(), Delivery::Answer, event)?;
        let invoked = self.invoke(invocation).await;
        invoked
            .with_context(|| format!("calling {function}"))?
            .reply(function)
    }

    pub async fn settings(&self, function: &str) -> Result<FunctionSettings> {
        let client = self.0.for_resource(function);
        let answer = client
            .send("GET", &path(function, "configuration"), &[], Vec::new())
            .await?;
        Ok(serde_json::from_slice(&answer.body)?)
    }

    /// How many executions the account may have at once, less those that are reserved.
    pub async fn unreserved_concurrency(&self) -> Result<u64> {
        let answer = self
            .0
            .send("GET", "/2016-08-19/account-settings", &[], Vec::new())
            .await?;
        let settings: Value = serde_json::from_slice(&answer.body)?;
        Ok(settings["AccountLimit"]["UnreservedConcurrentExecutions"]
            .as_u64()
            .unwrap_or(0))
    }
}
