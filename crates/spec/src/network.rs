//! How a job reaches the hosts that the project file names. The broker gives it at claim, and nothing stores it.

use std::collections::BTreeMap;

use plangate_base::{Failure, Secret, urls::within};
use serde::{Deserialize, Serialize};

use crate::credentials::Credentials;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// Certificates in PEM, trusted besides the usual ones.
    pub ca_bundle: String,
    /// By the connector's name.
    pub connections: BTreeMap<String, Connection>,
    /// By host.
    pub registries: BTreeMap<String, RegistryAccess>,
}

/// A connector, with its secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub url: String,
    pub username: Option<String>,
    pub token: Option<Secret>,
    pub ssh_key: Option<Secret>,
    pub known_hosts: Option<String>,
    pub session: Option<Credentials>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegistryAccess {
    pub token: Option<Secret>,
    pub mirror: Option<String>,
}

impl Network {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let connections = self
            .connections
            .values()
            .flat_map(|connection| connection.token.iter().chain(&connection.ssh_key));
        connections.chain(
            self.registries
                .values()
                .filter_map(|registry| registry.token.as_ref()),
        )
    }

    /// The whole URL of a source, and what to sign in with.
    pub fn locate(
        &self,
        url: &str,
        connector: Option<&str>,
    ) -> Result<(String, Option<&Connection>), Failure> {
        let Some(name) = connector else {
            return Ok((url.to_owned(), None));
        };
        let missing = || Failure::internal(format!("connector `{name}` was not given to this job"));
        let connection = self.connections.get(name).ok_or_else(missing)?;
        Ok((within(&connection.url, url)?, Some(connection)))
    }
}
