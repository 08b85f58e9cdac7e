//! The AWS sessions that a job is given.

use plangate_base::{Secret, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sessions {
    /// Reaches the job's artefacts and state.
    pub job: Credentials,
    /// Of the role that the pipeline names.
    pub cloud: Option<Credentials>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Secret,
    pub expires: Time,
}
