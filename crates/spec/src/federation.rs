//! Who a job is at Google Cloud, Azure and Vault. It shows each a token of the stack's own, so no key is stored.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Secret, Time};
use serde::{Deserialize, Serialize};

/// For one of plan and apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Federation {
    pub gcp: Option<Gcp>,
    pub azure: Option<Azure>,
    pub vault: Option<Vault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gcp {
    /// The resource name of a workload identity pool's provider.
    pub provider: String,
    pub service_account: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Azure {
    pub tenant: String,
    pub subscription: Option<String>,
    pub client: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vault {
    pub address: String,
    pub namespace: Option<String>,
    /// The path of the JWT auth method.
    pub mount: String,
    pub role: String,
}

impl Gcp {
    pub const AUDIENCE_PREFIX: &str = "//iam.googleapis.com/";

    /// What the provider takes if it lists no audiences of its own.
    pub fn audience(&self) -> String {
        format!("{}{}", Self::AUDIENCE_PREFIX, self.provider)
    }
}

impl Azure {
    pub const AUDIENCE: &str = "api://AzureADTokenExchange";
}

impl Federation {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each gets a token of its own, which none of the others takes.
    pub fn audiences(&self) -> BTreeSet<String> {
        let gcp = self.gcp.as_ref().map(Gcp::audience);
        let azure = self.azure.as_ref().map(|_| Azure::AUDIENCE.to_owned());
        let vault = self.vault.as_ref().map(|vault| vault.address.clone());
        [gcp, azure, vault].into_iter().flatten().collect()
    }
}

/// A job's OIDC tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdentityTokens {
    pub by_audience: BTreeMap<String, Secret>,
    /// Halfway through their life.
    pub renew_at: Time,
}
