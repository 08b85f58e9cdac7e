//! Has the engine write a plan out, as JSON and as text.

use anyhow::{Result, ensure};

use super::schemas::{REATTACH, Schemas};
use crate::{engine::Engine, session::job::Job};

/// Of a plan file, which is compressed. One of 10,000 small resources has a third of this.
const MODEST_BYTES: u64 = 256 << 10;

/// Both have sensitive values in the clear.
pub struct Written {
    pub json: Vec<u8>,
    pub text: Result<Vec<u8>>,
}

/// With stand-ins for the providers if that works without a hitch, and otherwise with the providers themselves.
pub async fn run(job: &Job, engine: &Engine, schemas: Option<Schemas>) -> Result<Written> {
    if let Some(schemas) = schemas {
        match with_stand_ins(engine, schemas).await {
            Ok(written) => return Ok(written),
            Err(error) => {
                job.supervisor.check()?;
                let cause = job.log.redact(&format!("{error:#}"));
                tracing::warn!("`show` has to start the providers: {cause}");
            }
        }
    }
    both(engine, &[]).await
}

async fn with_stand_ins(engine: &Engine, schemas: Schemas) -> Result<Written> {
    let stand_ins = schemas.stand_in().await?;
    let mut more = vec![(REATTACH, stand_ins.addresses.as_str())];
    // Go then collects garbage less often, which saves a quarter of the time for a third more memory.
    more.extend((engine.plan_file().metadata()?.len() <= MODEST_BYTES).then_some(("GOGC", "300")));
    let written = both(engine, &more).await;
    // The engine's own words may quote a value that is not yet known to be sensitive.
    let written = written.ok().filter(|written| written.text.is_ok());
    ensure!(!stand_ins.fell_short(), "it wants more than their schemas");
    written.ok_or_else(|| anyhow::anyhow!("it fails with their schemas alone"))
}

async fn both(engine: &Engine, more: &[(&str, &str)]) -> Result<Written> {
    let (json, text) = tokio::join!(engine.show(true, more), engine.show(false, more));
    Ok(Written { json: json?, text })
}
