//! `show` starts every provider, only to ask for its schema. That takes seconds for a large one.
//!
//! So each is asked beforehand, while the engine plans, and its answer is kept on the runner's disk. During `show` the
//! runner stands in for the providers, and repeats their answers. The engine still writes all the JSON and text itself.

mod answers;
mod ask;
mod stand_in;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use plangate_base::{Digest, ProvisionerId};
use plangate_plan::state::StateFile;
use plangate_scan::configuration::Module;
use tokio::task::JoinSet;

use self::answers::Answers;
use crate::{
    engine::Engine,
    sandbox::{
        Environment, Folders,
        bundle::{PROVIDERS, installed_providers},
    },
    tools::toolchain::cached,
};

pub use self::stand_in::{REATTACH, StandIns};

/// The plan has asked the same of each provider by then, so an answer that is still missing will not come soon.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The providers' answers, on their way. Dropping it ends the providers that were started for them.
pub struct Schemas {
    asking: JoinSet<Result<BTreeMap<String, Answers>>>,
    folders: Folders,
}

/// The types of resource and data source that a plan of these can hold.
pub fn types_in(modules: &[(String, Module)], state: &StateFile) -> BTreeSet<String> {
    let declared = modules.iter().flat_map(|(_, module)| {
        let in_checks = module
            .blocks("check")
            .flat_map(|check| check.nested("data"));
        let blocks = module.blocks("resource").chain(module.blocks("data"));
        blocks.chain(in_checks).map(|block| block.label(0))
    });
    declared.chain(state.types()).map(str::to_owned).collect()
}

/// Asks the toolchain's providers while `init` runs, which leaves a core idle. They are an admin's, and no source's.
#[derive(Default)]
pub struct AskedAhead(JoinSet<()>);

impl AskedAhead {
    /// `paths` are in the job's mirror. The answers go to the cache.
    pub fn start(engine: &Engine, provisioner: &ProvisionerId, paths: Vec<String>) -> Self {
        let (asker, mut asking) = (Asker::new(engine, provisioner), JoinSet::new());
        asking.spawn(async move {
            for path in paths {
                _ = asker.answers(&asker.folders.mirror(), &path).await;
            }
        });
        Self(asking)
    }
}

impl Schemas {
    /// This starts providers that a source has chosen, so it comes no sooner than the plan. The answers will cover only these `types`.
    pub fn ask(
        engine: &Engine,
        provisioner: &ProvisionerId,
        types: BTreeSet<String>,
        AskedAhead(ahead): AskedAhead,
    ) -> Self {
        let (asker, mut asking) = (Asker::new(engine, provisioner), JoinSet::new());
        // One at a time, so that the plan has the memory of all but one.
        asking.spawn(async move {
            ahead.join_all().await;
            let mut all = BTreeMap::new();
            for path in installed_providers(&asker.module) {
                let address = Vec::from_iter(path.split('/').take(3)).join("/");
                let answers = asker.answers(&asker.module.join(PROVIDERS), &path).await;
                all.insert(address, answers.context(path)?.only_for(&types)?);
            }
            Ok(all)
        });
        Self {
            asking,
            folders: engine.folders.clone(),
        }
    }

    pub async fn stand_in(mut self) -> Result<StandIns> {
        let asked = tokio::time::timeout(TIMEOUT, self.asking.join_next()).await?;
        StandIns::start(asked.context("nothing was asked")???, &self.folders)
    }
}

struct Asker {
    folders: Folders,
    module: PathBuf,
    environment: Environment,
    provisioner: ProvisionerId,
}

impl Asker {
    fn new(engine: &Engine, provisioner: &ProvisionerId) -> Self {
        Self {
            folders: engine.folders.clone(),
            module: engine.module.clone(),
            environment: engine.environment.clone(),
            provisioner: provisioner.clone(),
        }
    }

    /// Of the provider at `path` under `top`.
    async fn answers(&self, top: &Path, path: &str) -> Result<Answers> {
        let folder = top.join(path).canonicalize()?;
        let ask = || ask::provider(&folder, path, &self.module, &self.environment);
        if !self.folders.cache.has(&folder) {
            return ask().await;
        }
        // The cache names a folder by its content. A provider may read switches for its schema from the environment.
        let asked_of = (&self.provisioner, &folder, &self.environment.0);
        let name = format!(
            "schema-{}",
            Digest::of(serde_json::to_vec(&asked_of)?).hex()
        );
        let fill = async |_: &Path, into: &Path| ask().await?.write(into);
        Answers::read(&cached(&self.folders, &name, fill).await?)
    }
}
