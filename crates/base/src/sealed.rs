//! References to objects under envelope encryption.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    ids::{ProvisionerId, StepKey},
    secret::Secret,
};

/// What a data key protects. Roles are allowed to unwrap by purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protects {
    Job,
    Outputs,
}

/// What a data key is bound to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub protects: Protects,
    pub step: StepKey,
    pub provisioner: Option<ProvisionerId>,
}

impl Scope {
    /// Names the job's folder on a runner, which is the same for every job of a provisioner.
    pub fn folder(&self) -> String {
        self.provisioner.as_ref().map_or_else(
            || format!("{}/{}", self.step.run, self.step.stage),
            ProvisionerId::to_string,
        )
    }

    /// The KMS encryption context. It shows in CloudTrail, so it holds only ids.
    pub fn context(&self) -> BTreeMap<&'static str, String> {
        let purpose = match self.protects {
            Protects::Job => "job",
            Protects::Outputs => "outputs",
        };
        let StepKey { run, stage, step } = &self.step;
        [
            ("purpose", purpose),
            ("run", run.as_str()),
            ("stage", stage.as_str()),
            ("step", step.as_str()),
        ]
        .into_iter()
        .chain(
            self.provisioner
                .iter()
                .map(|id| ("provisioner", id.as_str())),
        )
        .map(|(name, value)| (name, value.to_owned()))
        .collect()
    }
}

/// A data key as it is stored: wrapped by KMS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrappedKey {
    pub wrapped: String,
    pub scope: Scope,
}

/// A data key in the clear, in base64.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataKey {
    pub plaintext: Secret,
    pub scope: Scope,
}

impl DataKey {
    /// The associated data of an object. It holds the object's own name but not
    /// its folder, so that a copy opens while a sibling put in its place does not.
    pub fn binding(&self, object: &str) -> String {
        let name = object.rsplit('/').next().unwrap_or(object);
        let context = self
            .scope
            .context()
            .into_iter()
            .map(|(name, value)| format!("{name}={value};"));
        context.chain([name.to_owned()]).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed<Key = WrappedKey> {
    pub object: String,
    /// Of the ciphertext.
    pub digest: Digest,
    pub key: Key,
}

impl<Key> Sealed<Key> {
    pub fn with<Other>(&self, key: Other) -> Sealed<Other> {
        Sealed {
            object: self.object.clone(),
            digest: self.digest,
            key,
        }
    }
}
