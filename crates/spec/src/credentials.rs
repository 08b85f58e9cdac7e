//! The AWS sessions and the identity tokens that a job is given.

use plangate_base::{Secret, Time};
use serde::{Deserialize, Serialize};

use crate::federation::IdentityTokens;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sessions {
    /// Reaches the job's artefacts and state.
    pub job: Credentials,
    /// Of the role that the pipeline names.
    pub cloud: Option<Credentials>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<IdentityTokens>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Secret,
    pub expires: Time,
}
