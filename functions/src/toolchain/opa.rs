//! OPA for the functions that read policies. It comes from the toolchain, and is kept while the function is warm.

use std::{collections::BTreeMap, env, fs, sync::Arc};

use anyhow::Result;
use plangate_base::Digest;
use plangate_policy::{Files, Opa, Policies};
use plangate_spec::toolchain::{Toolchain, opa_not_pushed};
use tokio::sync::Mutex;

use crate::control::Control;

/// A project has one set for plans, and a few for policy steps.
const MOST_KEPT: usize = 16;

impl Control {
    /// The policies as OPA takes them. Loading is most of the work for a small plan, so it is done once.
    pub async fn policies(&self, sources: &Files, data: &Files) -> Result<Arc<Policies>> {
        static LOADED: Mutex<BTreeMap<Digest, Arc<Policies>>> = Mutex::const_new(BTreeMap::new());
        let archive = self
            .records
            .get_or(Toolchain::default())
            .await?
            .opa
            .ok_or_else(opa_not_pushed)?;
        let key = Digest::of(serde_json::to_vec(&(archive, sources, data))?);
        let mut loaded = LOADED.lock().await;
        if let Some(policies) = loaded.get(&key) {
            return Ok(policies.clone());
        }
        if loaded.len() >= MOST_KEPT {
            loaded.clear();
        }
        let policies =
            Arc::new(Policies::load(self.install_opa(&archive).await?, sources, data).await?);
        loaded.insert(key, policies.clone());
        Ok(policies)
    }

    async fn install_opa(&self, archive: &Digest) -> Result<Opa> {
        let folder = env::temp_dir().join(archive.hex());
        if !folder.exists() {
            let staging = tempfile::tempdir()?;
            let unpacked = staging.path().join("unpacked");
            plangate_runner::unpack(&self.objects, archive, &unpacked).await?;
            fs::rename(unpacked, &folder)?;
        }
        Ok(Opa::new(folder.join("bin/opa")))
    }
}
