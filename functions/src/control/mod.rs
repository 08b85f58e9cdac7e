//! What a control function works with, and keeps while it is warm.

pub mod cache;
pub mod errors;
pub mod http;
pub mod metrics;
pub mod outbox;
pub mod project;
pub mod transaction;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use plangate_aws::{Delivery, Invocation};
use plangate_base::{
    Code, Digest, Failure, RunId, StageKey, Time,
    sealed::{DataKey, Sealed, WrappedKey},
};
use plangate_pipeline::project::{Configuration, Project};
use plangate_run::records::run::Run;
use plangate_spec::{RunSpec, StageSpec, layout};
use plangate_store::{Keys, Objects, Records, Stages, Stored, schema::Key};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::cache::Cache;
use crate::{
    ports::Ports,
    settings::{Settings, function},
};

const CACHED_SPECS: usize = 64;
const CACHED_DEFINITION_BYTES: usize = 32 << 20;

pub struct Control {
    pub settings: Settings,
    /// The function that this process serves.
    pub handler: String,
    pub ports: Ports,
    pub records: Records,
    pub objects: Objects,
    pub stages: Stages,
    pub keys: Keys,
    pub configured: Mutex<Arc<Configured>>,
    specs: Cache<RunId, Arc<RunSpec>>,
    /// Pipelines' definitions as the bucket has them, by their keys. Every webhook reads many.
    pub definitions: Cache<String, Arc<[u8]>>,
}

impl Control {
    pub fn new(handler: &str, settings: Settings, ports: Ports) -> Self {
        let records = Records::new(ports.table.clone());
        let objects = Objects::new(ports.bucket.clone());
        Self {
            stages: Stages::new(records.clone(), objects.clone()),
            records,
            objects,
            keys: Keys::new(ports.kms.clone(), settings.key.clone()),
            specs: Cache::new(CACHED_SPECS),
            definitions: Cache::new(CACHED_DEFINITION_BYTES),
            configured: Mutex::default(),
            handler: handler.to_owned(),
            settings,
            ports,
        }
    }

    pub fn now(&self) -> Time {
        (self.ports.clock)()
    }

    /// Of another of the stack's functions.
    pub fn invocation(
        &self,
        name: &str,
        delivery: Delivery,
        event: &impl Serialize,
    ) -> Result<Invocation> {
        Invocation::new(function(&self.settings.stack, name), delivery, event)
    }

    /// Calls another of the stack's functions, and reads its reply.
    pub async fn ask<T: DeserializeOwned>(&self, name: &str, event: &impl Serialize) -> Result<T> {
        let invocation = self.invocation(name, Delivery::Answer, event)?;
        let invoked = self.ports.functions.invoke(invocation).await;
        invoked
            .with_context(|| format!("calling the {name} function"))?
            .reply(name)
    }

    pub async fn run(&self, id: &RunId) -> Result<Stored<Run>> {
        let missing = || {
            Failure::new(
                Code::NotFound,
                format!("there is no run `{id}`"),
                "`plangate runs` lists them",
            )
        };
        Ok(self.records.get(Key::run(id)).await?.ok_or_else(missing)?)
    }

    /// The run that this one is a retry of, through any number of retries, or else itself.
    pub async fn first_try(&self, run: &Run) -> Result<Run> {
        let mut run = run.clone();
        while let Some(earlier) = &run.retry_of {
            run = self.run(earlier).await?.into_inner();
        }
        Ok(run)
    }

    /// A spec never changes, so it is kept while the function is warm.
    pub async fn spec(&self, run: &RunId) -> Result<Arc<RunSpec>> {
        if let Some(spec) = self.specs.get(run) {
            return Ok(spec);
        }
        let spec: Arc<RunSpec> = Arc::new(self.objects.get_document(&layout::spec(run)).await?);
        self.specs.keep(run.clone(), spec.clone(), 1);
        Ok(spec)
    }

    pub async fn open<T: DeserializeOwned>(&self, sealed: &Sealed) -> Result<T> {
        self.objects
            .get_sealed(&self.keys.unlock(sealed).await?)
            .await
    }

    /// Twins of a call each write their own object, and the record names the one that counts.
    pub async fn seal(
        &self,
        stem: &str,
        key: &DataKey,
        wrapped: WrappedKey,
        value: &impl Serialize,
    ) -> Result<Sealed> {
        let object = format!("{stem}-{}", &random_hex()[..8]);
        Ok(Sealed {
            digest: self.objects.put_sealed(&object, key, value).await?,
            object,
            key: wrapped,
        })
    }

    /// Makes the managed state's object, unless it is there. It has no bytes, which every engine takes for no state,
    /// whether or not it encrypts one.
    pub async fn ensure_state(&self, key: &str) -> Result<()> {
        self.objects.put_new(key, Vec::new()).await
    }

    /// `detail` with the schema's version and the stack's name.
    pub fn stamp(&self, mut detail: Value) -> Value {
        (detail["version"], detail["stack"]) = (1.into(), self.settings.stack.as_str().into());
        detail
    }

    pub async fn emit(&self, kind: &str, detail: Value) -> Result<()> {
        let sent = self.ports.bus.emit(kind, &self.stamp(detail)).await;
        sent.context("sending an event")
    }
}

pub fn random_hex() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

#[derive(Default)]
pub struct Configured {
    pub digest: Option<Digest>,
    pub configuration: Configuration,
    pub project: Project,
}

pub fn stage_spec<'a>(spec: &'a RunSpec, key: &StageKey) -> Result<&'a StageSpec> {
    spec.stage(&key.stage)
        .with_context(|| format!("run {} has no stage {}", key.run, key.stage))
}
