//! What the template tells the functions.

use std::str::FromStr;

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, RunId, Span, arn::Arn, pattern::fits};
use plangate_run::slots::Slots;
use plangate_spec::job::Intervals;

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
}

pub fn variable<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    name: &str,
) -> Result<T> {
    std::env::var(name)
        .with_context(|| name.to_owned())?
        .parse()
        .with_context(|| name.to_owned())
}

fn optional(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

/// The entries of a comma-separated variable.
fn list(name: &str) -> Vec<String> {
    std::env::var(name)
        .unwrap_or_default()
        .split(',')
        .map(|entry| entry.trim().to_owned())
        .collect()
}

/// Functions and the state machine name each other, so their names are built from the stack's rather than passed.
pub fn function(stack: &str, name: &str) -> String {
    format!("{stack}-{name}")
}

impl Settings {
    pub fn read() -> Result<Self> {
        let seconds = |name| variable(name).map(Span::seconds);
        Ok(Self {
            stack: variable("PLANGATE_STACK")?,
            partition: variable("PLANGATE_PARTITION")?,
            account: variable("PLANGATE_ACCOUNT")?,
            region: variable("AWS_REGION")?,
            table: variable("PLANGATE_TABLE")?,
            bucket: variable("PLANGATE_BUCKET")?,
            key: variable("PLANGATE_KEY")?,
            event_bus: variable("PLANGATE_EVENT_BUS")?,
            admins: list("PLANGATE_ADMINS"),
            intervals: Intervals {
                heartbeat: seconds("PLANGATE_HEARTBEAT")?,
                lease: seconds("PLANGATE_LEASE")?,
            },
            runner_timeout: seconds("PLANGATE_RUNNER_TIMEOUT")?,
            slots: Slots {
                runners: variable("PLANGATE_SLOTS")?,
                checks: variable("PLANGATE_CHECK_SLOTS")?,
                builds: variable("PLANGATE_BUILD_SLOTS")?,
            },
            provider_downloads: variable("PLANGATE_PROVIDER_DOWNLOADS")?,
            tenant_isolation: variable("PLANGATE_TENANT_ISOLATION")?,
            output_parameters: list("PLANGATE_OUTPUT_PARAMETERS"),
            review_url: optional("PLANGATE_REVIEW_URL"),
            issuer: optional("PLANGATE_ISSUER"),
        })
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
