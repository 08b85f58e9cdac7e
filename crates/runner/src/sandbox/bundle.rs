//! What a plan job leaves beside the plan file for the apply, inside the sealed plan.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::Digest;
use plangate_expression::{Outputs, as_text};
use plangate_plan::{
    redact::Sensitive,
    state::StateFile,
    summary::{PlanJson, PlannedOutput, PlannedOutputs},
};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::sandbox::Folders;

const FILE: &str = "manifest.json";
/// Where `init` puts providers, under the root module.
pub const PROVIDERS: &str = ".terraform/providers";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The fingerprint of the state that the plan was made against.
    pub state: Digest,
    pub managed_state: bool,
    /// By their path under [`PROVIDERS`]. The binaries are not packed.
    pub providers: Vec<String>,
    /// Those of them that `init` downloaded or unzipped. What the toolchain has at such a path is another build.
    #[serde(default)]
    pub unpacked_providers: Vec<String>,
    pub sensitive: Sensitive,
    pub makes_secrets: bool,
    pub null_outputs: Outputs,
    #[serde(default)]
    pub sensitive_outputs: bool,
    /// Where Terragrunt ran the root module, relative to the source.
    #[serde(default)]
    pub module: Option<PathBuf>,
    /// Whether the plan has found that the engine will start neither git nor a utility.
    #[serde(default)]
    pub needs_no_git: bool,
}

impl Manifest {
    /// The outputs to publish from `state`.
    pub fn outputs(&self, state: StateFile, sensitive: &Sensitive) -> Outputs {
        let mut outputs = self.null_outputs.clone();
        outputs.extend(state.outputs);
        sensitive.promote(&mut outputs);
        outputs
            .values_mut()
            .for_each(|output| output.sensitive |= self.sensitive_outputs);
        outputs
    }

    /// What [`Self::outputs`] would give after the apply, for those that change.
    pub fn planned_outputs(&self, plan: &PlanJson) -> PlannedOutputs {
        let redactor = self.sensitive.declared_redactor();
        let mut outputs = plan.planned_outputs(&self.null_outputs);
        for planned in outputs.values_mut() {
            if let PlannedOutput::Known(output) | PlannedOutput::PartlyKnown(output, _) = planned {
                output.sensitive |=
                    self.sensitive_outputs || redactor.finds(&as_text(&output.value));
            }
        }
        outputs
    }

    pub fn write(&self, folders: &Folders) -> Result<()> {
        Ok(fs::write(
            folders.work().join(FILE),
            serde_json::to_vec(self)?,
        )?)
    }

    pub fn read(folders: &Folders) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(
            folders.work().join(FILE),
        )?)?)
    }
}

pub fn installed_providers(module: &Path) -> Vec<String> {
    let root = module.join(PROVIDERS);
    let platforms = WalkDir::new(&root)
        .min_depth(5)
        .max_depth(5)
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    platforms
        .filter_map(|entry| Some(entry.path().strip_prefix(&root).ok()?.to_str()?.to_owned()))
        .collect()
}
