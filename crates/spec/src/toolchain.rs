//! The programs that runners and functions fetch from the bucket, because Lambda has none of them.

use std::collections::BTreeMap;

use plangate_base::{Code, Digest, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::engine::{EngineName, Release};

/// The version of one of the programs of `infra/toolchain.json`.
pub fn pinned_version(program: &str) -> String {
    let recipe: Value = serde_json::from_str(include_str!("../../../infra/toolchain.json"))
        .expect("the recipe is JSON");
    let version = recipe[program].as_str();
    version.expect("the recipe has the program").to_owned()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    /// OpenTofu by version. Each archive holds `bin/tofu`.
    pub opentofu: BTreeMap<String, Digest>,
    pub default_opentofu: Option<String>,
    /// Its archive also holds ssh, and under `utilities` what scripts expect.
    pub git: Option<Digest>,
    /// It evaluates policies. Its archive holds `bin/opa`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opa: Option<Digest>,
    /// By the path in a provider mirror, such as
    /// `registry.opentofu.org/hashicorp/null/3.3.0/linux_amd64`. Each archive holds the path's last part.
    pub providers: BTreeMap<String, Digest>,
}

/// The part of the toolchain that one job uses. An apply uses its plan's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    pub engine_version: String,
    pub engine: Digest,
    pub git: Digest,
    pub providers: BTreeMap<String, Digest>,
    #[serde(default)]
    pub engine_name: EngineName,
    /// Whether `engine` is its makers' archive, rather than one that an admin pushed.
    #[serde(default)]
    pub released: bool,
    /// What `tools` names.
    #[serde(default)]
    pub packages: Vec<Package>,
}

/// A file as it was published: an archive, or one program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub digest: Digest,
    /// The archive's folder that goes on the PATH.
    pub bin: String,
}

impl Tools {
    pub fn release(&self) -> Release {
        Release {
            name: self.engine_name,
            version: self.engine_version.clone(),
        }
    }
}

pub fn not_pushed() -> Failure {
    Failure::new(
        Code::ToolchainMissing,
        "this deployment has no toolchain yet",
        "an admin adds it with `plangate toolchain push`",
    )
}

pub fn opa_not_pushed() -> Failure {
    Failure {
        message: "this deployment's toolchain has no OPA, which policies need".to_owned(),
        ..not_pushed()
    }
}

impl Toolchain {
    /// A push adds and replaces, and never takes away what a revision may need.
    pub fn merge(&mut self, pushed: Toolchain) {
        self.opentofu.extend(pushed.opentofu);
        self.providers.extend(pushed.providers);
        self.default_opentofu = pushed.default_opentofu.or(self.default_opentofu.take());
        self.git = pushed.git.or(self.git);
        self.opa = pushed.opa.or(self.opa);
    }

    pub fn digests(&self) -> impl Iterator<Item = &Digest> {
        self.opentofu
            .values()
            .chain(&self.git)
            .chain(&self.opa)
            .chain(self.providers.values())
    }

    pub fn check(&self) -> Result<(), Failure> {
        let is_mirror_path = |path: &&String| {
            let parts: Vec<&str> = path.split('/').collect();
            (4..=5).contains(&parts.len())
                && parts
                    .iter()
                    .all(|part| !part.is_empty() && !part.starts_with('.'))
        };
        match self.providers.keys().find(|path| !is_mirror_path(path)) {
            None => Ok(()),
            Some(path) => Err(Failure::new(
                Code::InvalidRequest,
                format!("`{path}` is not a path in a provider mirror"),
                "expected HOST/NAMESPACE/TYPE/VERSION/linux_amd64, or a zip under HOST/NAMESPACE/TYPE",
            )),
        }
    }

    pub fn pushed(&self, release: &Release) -> Option<Digest> {
        self.opentofu
            .get(&release.version)
            .copied()
            .filter(|_| release.name == EngineName::OpenTofu)
    }

    /// Terraform's default is its last open-source version.
    pub fn default_version(&self, name: EngineName) -> Option<&str> {
        if name == EngineName::OpenTofu {
            self.default_opentofu.as_deref()
        } else {
            Some(name.oldest())
        }
    }
}
