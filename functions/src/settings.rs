//! What the template tells the functions.

use std::{collections::BTreeMap, str::FromStr};

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, RunId, Span, arn::Arn, pattern::fits};
use plangate_run::records::slots::Slots;
use plangate_spec::job::Intervals;

#[derive(Clone)]
pub struct Settings {
    pub stack: String,
    pub partition: String,
    pub account: String,
    pub region: String,
    pub table: String,
    pub bucket: String,
    pub key: String,
    pub event_bus: String,
    pub admins: Vec<String>,
    pub intervals: Intervals,
    pub runner_timeout: Span,
    pub slots: Slots,
    pub provider_downloads: bool,
    pub tenant_isolation: bool,
    /// Patterns for the provisioners whose outputs go to Parameter Store.
    output_parameters: Vec<String>,
    /// Where people find the review page, if it is served.
    pub review_url: Option<String>,
    /// The URL of the OIDC issuer, if the stack is one.
    pub issuer: Option<String>,
    variables: Variables,
}

/// A function's environment.
#[derive(Clone)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of_this_process() -> Self {
        Self(std::env::vars().collect())
    }

    pub fn get<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        name: &str,
    ) -> Result<T> {
        let text = self
            .0
            .get(name)
            .with_context(|| format!("{name} is not set"))?;
        text.parse().with_context(|| name.to_owned())
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        self.0.get(name).filter(|text| !text.is_empty()).cloned()
    }

    /// The entries of a comma-separated variable.
    fn list(&self, name: &str) -> Vec<String> {
        let text = self.optional(name).unwrap_or_default();
        text.split(',')
            .map(|entry| entry.trim().to_owned())
            .collect()
    }
}

/// Functions and the state machine name each other, so their names are built from the stack's rather than passed.
pub fn function(stack: &str, name: &str) -> String {
    format!("{stack}-{name}")
}

impl Settings {
    pub fn read(variables: Variables) -> Result<Self> {
        let seconds = |name| variables.get(name).map(Span::seconds);
        Ok(Self {
            stack: variables.get("PLANGATE_STACK")?,
            partition: variables.get("PLANGATE_PARTITION")?,
            account: variables.get("PLANGATE_ACCOUNT")?,
            region: variables.get("AWS_REGION")?,
            table: variables.get("PLANGATE_TABLE")?,
            bucket: variables.get("PLANGATE_BUCKET")?,
            key: variables.get("PLANGATE_KEY")?,
            event_bus: variables.get("PLANGATE_EVENT_BUS")?,
            admins: variables.list("PLANGATE_ADMINS"),
            intervals: Intervals {
                heartbeat: seconds("PLANGATE_HEARTBEAT")?,
                lease: seconds("PLANGATE_LEASE")?,
            },
            runner_timeout: seconds("PLANGATE_RUNNER_TIMEOUT")?,
            slots: Slots {
                runners: variables.get("PLANGATE_SLOTS")?,
                checks: variables.get("PLANGATE_CHECK_SLOTS")?,
                builds: variables.get("PLANGATE_BUILD_SLOTS")?,
            },
            provider_downloads: variables.get("PLANGATE_PROVIDER_DOWNLOADS")?,
            tenant_isolation: variables.get("PLANGATE_TENANT_ISOLATION")?,
            output_parameters: variables.list("PLANGATE_OUTPUT_PARAMETERS"),
            review_url: variables.optional("PLANGATE_REVIEW_URL"),
            issuer: variables.optional("PLANGATE_ISSUER"),
            variables,
        })
    }

    /// One that only some functions are given.
    pub fn variable<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        name: &str,
    ) -> Result<T> {
        self.variables.get(name)
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        self.variables.optional(name)
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        Arn {
            partition: &self.partition,
            service,
            region: &self.region,
            account: &self.account,
            resource,
        }
        .to_string()
    }

    pub fn page_of(&self, run: &RunId) -> Option<String> {
        self.review_url
            .as_ref()
            .map(|url| format!("{url}#/runs/{run}"))
    }

    pub fn has_parameters(&self, provisioner: &ProvisionerId) -> bool {
        self.output_parameters
            .iter()
            .any(|pattern| fits(pattern, provisioner.as_str()))
    }
}
