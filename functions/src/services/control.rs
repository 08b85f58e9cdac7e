//! The clients that control functions share. Each function's role decides which of them work.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use plangate_base::{
    Code, Digest, Failure, RunId,
    sealed::{DataKey, Sealed, WrappedKey},
};
use plangate_pipeline::project::{Configuration, Project};
use plangate_run::run::Run;
use plangate_spec::{RunSpec, layout};
use plangate_store::{
    Keys, Objects, Records, ServiceResult, Stages, Stored, Unavailable, schema::Key,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{cache::Cache, settings::Settings};

const CACHED_SPECS: usize = 64;
const CACHED_DEFINITION_BYTES: usize = 32 << 20;

pub struct Control {
    pub settings: Settings,
    /// The function that this process serves.
    pub handler: String,
    pub config: SdkConfig,
    pub records: Records,
    pub objects: Objects,
    pub stages: Stages,
    pub keys: Keys,
    pub machines: aws_sdk_sfn::Client,
    pub lambda: aws_sdk_lambda::Client,
    pub sts: aws_sdk_sts::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub secrets: aws_sdk_secretsmanager::Client,
    events: aws_sdk_eventbridge::Client,
    pub configured: Mutex<Arc<Configured>>,
    specs: Cache<RunId, Arc<RunSpec>>,
    /// Pipelines' definitions as the bucket has them, by their keys. Every webhook reads many.
    pub definitions: Cache<String, Arc<[u8]>>,
}

impl Control {
    pub fn new(config: &SdkConfig, handler: &str) -> Result<Self> {
        let settings = Settings::read()?;
        let records = Records::new(config, settings.table.clone());
        let objects = Objects::new(config, settings.bucket.clone());
        Ok(Self {
            stages: Stages::new(records.clone(), objects.clone()),
            records,
            objects,
            keys: Keys::new(config, settings.key.clone()),
            machines: aws_sdk_sfn::Client::new(config),
            lambda: aws_sdk_lambda::Client::new(config),
            sts: aws_sdk_sts::Client::new(config),
            ssm: aws_sdk_ssm::Client::new(config),
            secrets: aws_sdk_secretsmanager::Client::new(config),
            events: aws_sdk_eventbridge::Client::new(config),
            specs: Cache::new(CACHED_SPECS),
            definitions: Cache::new(CACHED_DEFINITION_BYTES),
            configured: Mutex::default(),
            config: config.clone(),
            handler: handler.to_owned(),
            settings,
        })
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
        let detail = self.stamp(detail);
        let entry = PutEventsRequestEntry::builder()
            .event_bus_name(&self.settings.event_bus)
            .source("plangate");
        let entry = entry.detail_type(kind).detail(detail.to_string()).build();
        let sent = self
            .events
            .put_events()
            .entries(entry)
            .send()
            .await
            .blame("EventBridge")
            .context("sending an event")?;
        match sent.entries().iter().find_map(|entry| entry.error_code()) {
            Some(code) => Err(Unavailable::new("EventBridge", Some(code)).into()),
            None => Ok(()),
        }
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
