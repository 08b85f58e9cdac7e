//! Stages: an item each, and objects for the steps that the item has no room for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Digest, RunId, StageKey};
use plangate_run::machine::stage::{
    Stage,
    format1::StageFormat1,
    item::{self, Overflow, StageItem},
};
use plangate_spec::{RunSpec, StageSpec, layout};

use crate::{
    document,
    objects::Objects,
    ports::{Item, Write},
    records::Records,
    schema::{Collection, Key},
    versioned::{RecordVersion, Versioned},
};

const CACHE_BYTES: usize = 64 << 20;
const AT_ONCE: usize = 32;

/// The body of a stage's item, in any released format.
pub enum StoredStage {
    Format1(StageFormat1),
    Item(StageItem),
}

impl StoredStage {
    pub fn decode(body: &str) -> Result<Self> {
        match document::unwrap(body.as_bytes(), item::FORMAT)? {
            (1, value) => document::parse(value).map(Self::Format1),
            (_, value) => document::parse(value).map(Self::Item),
        }
    }

    pub fn key(&self) -> &StageKey {
        match self {
            Self::Format1(stage) => &stage.key,
            Self::Item(item) => &item.key,
        }
    }
}

pub struct Stages {
    records: Records,
    objects: Objects,
    /// The objects that are known to be in the bucket, by key. None ever changes.
    cache: Mutex<BTreeMap<String, Arc<str>>>,
}

impl Stages {
    pub fn new(records: Records, objects: Objects) -> Self {
        Self {
            records,
            objects,
            cache: Mutex::default(),
        }
    }

    /// A stage has no item until something happens to it.
    pub async fn get(&self, key: &StageKey, spec: &StageSpec) -> Result<Versioned<Stage>> {
        match self.records.get_item(Key::stage(key)).await? {
            Some(item) => Ok(Versioned {
                value: self.open(StoredStage::decode(&item.body)?, spec).await?,
                version: Some(item.version),
            }),
            None => Ok(Versioned {
                value: Stage::new(&key.run, spec),
                version: None,
            }),
        }
    }

    /// Every stage of a run, in the spec's order.
    pub async fn all(&self, run: &RunId, spec: &RunSpec) -> Result<Vec<Stage>> {
        let mut stored = BTreeMap::new();
        for item in self
            .records
            .all_items(Collection::stages(run), None)
            .await?
        {
            let stage = StoredStage::decode(&item.body)?;
            stored.insert(stage.key().stage.clone(), stage);
        }
        let mut stages = Vec::new();
        for written in spec.waves.iter().flatten() {
            stages.push(match stored.remove(&written.id) {
                Some(stage) => self.open(stage, written).await?,
                None => Stage::new(run, written),
            });
        }
        Ok(stages)
    }

    /// Stores the objects that the stage's item will name, and returns the item's write.
    pub async fn write(&self, stage: &Stage, version: RecordVersion) -> Result<Write> {
        let (item, overflow) = StageItem::of(stage)?;
        let objects: Vec<_> = overflow
            .into_iter()
            .map(|(digest, json)| self.store(layout::step_record(&stage.key.run, &digest), json))
            .collect();
        stream::iter(objects)
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>()
            .await?;
        let body = document::encode_as(item::FORMAT, &item)?;
        Ok(Write::of_item(
            Item::new(Key::stage(&stage.key), body),
            version,
        ))
    }

    async fn open(&self, stored: StoredStage, spec: &StageSpec) -> Result<Stage> {
        match stored {
            StoredStage::Format1(stage) => Ok(stage.open(spec)),
            StoredStage::Item(item) => {
                let objects: Vec<_> = item
                    .in_bucket()
                    .map(|digest| self.fetch(&item.key.run, digest))
                    .collect();
                let overflow: Overflow = stream::iter(objects)
                    .buffer_unordered(AT_ONCE)
                    .try_collect()
                    .await?;
                item.open(spec, &overflow).context("not a stored stage")
            }
        }
    }

    async fn fetch(&self, run: &RunId, digest: Digest) -> Result<(Digest, Arc<str>)> {
        let key = layout::step_record(run, &digest);
        if let Some(json) = self.cache().get(&key) {
            return Ok((digest, json.clone()));
        }
        let json: Arc<str> =
            String::from_utf8(self.objects.get_exactly(&key, &digest).await?)?.into();
        self.remember(key, json.clone());
        Ok((digest, json))
    }

    async fn store(&self, key: String, json: Arc<str>) -> Result<()> {
        if !self.cache().contains_key(&key) {
            self.objects.put(&key, json.as_bytes().to_vec()).await?;
            self.remember(key, json);
        }
        Ok(())
    }

    fn remember(&self, key: String, json: Arc<str>) {
        let mut cache = self.cache();
        if cache.values().map(|json| json.len()).sum::<usize>() > CACHE_BYTES {
            cache.clear();
        }
        cache.insert(key, json);
    }

    fn cache(&self) -> MutexGuard<'_, BTreeMap<String, Arc<str>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
