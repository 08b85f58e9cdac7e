//! Parameter Store and EventBridge. Neither has a rate or a quota.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use plangate_functions::ports::{Bus, Parameters};
use plangate_run::records::publication::Parameter;
use serde_json::Value;

use super::{Client, Service};

const PARAMETER_STORE: Service = ("ssm", "Parameter Store");
const EVENTBRIDGE: Service = ("events", "EventBridge");
const KEPT_VERSIONS: usize = 100;

#[async_trait]
impl Parameters for Client {
    async fn get(&self, name: &str) -> Result<Option<String>> {
        let account = self.reach(PARAMETER_STORE, "GetParameters", name).await?;
        let state = account.state();
        let latest = state
            .parameters
            .get(name)
            .and_then(|versions| versions.last());
        Ok(latest.map(|parameter| parameter.value.clone()))
    }

    async fn under(&self, path: &str) -> Result<BTreeMap<String, Parameter>> {
        let account = self
            .reach(PARAMETER_STORE, "GetParametersByPath", path)
            .await?;
        let is_under = |name: &str| {
            name.rsplit_once('/')
                .is_some_and(|(parent, _)| parent == path)
        };
        let state = account.state();
        let found = state.parameters.iter().filter(|(name, _)| is_under(name));
        Ok(found
            .map(|(name, versions)| (name.clone(), versions.last().unwrap().clone()))
            .collect())
    }

    async fn history(&self, name: &str) -> Result<BTreeMap<i64, String>> {
        let account = self
            .reach(PARAMETER_STORE, "GetParameterHistory", name)
            .await?;
        let versions = account
            .state()
            .parameters
            .get(name)
            .cloned()
            .unwrap_or_default();
        let dropped = versions.len().saturating_sub(KEPT_VERSIONS);
        Ok((1..)
            .zip(versions.into_iter().map(|version| version.value))
            .skip(dropped)
            .collect())
    }

    async fn put(&self, name: &str, parameter: &Parameter) -> Result<()> {
        let account = self.reach(PARAMETER_STORE, "PutParameter", name).await?;
        account
            .state()
            .parameters
            .entry(name.to_owned())
            .or_default()
            .push(parameter.clone());
        Ok(())
    }

    async fn delete(&self, names: &[String]) -> Result<()> {
        let account = self
            .reach(PARAMETER_STORE, "DeleteParameters", &names.join(", "))
            .await?;
        account
            .state()
            .parameters
            .retain(|name, _| !names.contains(name));
        Ok(())
    }
}

#[async_trait]
impl Bus for Client {
    async fn emit(&self, kind: &str, detail: &Value) -> Result<()> {
        let account = self
            .reach(EVENTBRIDGE, "PutEvents", &format!("{kind} {detail}"))
            .await?;
        account
            .state()
            .events
            .push((kind.to_owned(), detail.clone()));
        Ok(())
    }
}
