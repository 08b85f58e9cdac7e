//! The project file in force, and the audit trail.

use std::sync::{Arc, PoisonError};

use anyhow::{Result, anyhow};
use plangate_pipeline::project::{Configuration, InForce, Project};
use plangate_spec::layout;

use super::{Configured, Control};

impl Control {
    /// Which one is in force is read each time, so that a right that is taken away is gone at once.
    pub async fn configured(&self) -> Result<Arc<Configured>> {
        let digest = self.records.get_or(InForce::default()).await?.digest;
        let cached = self
            .configured
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let Some(current) = digest.filter(|_| digest != cached.digest) else {
            return Ok(cached);
        };
        let configuration: Configuration = self
            .objects
            .get_document(&layout::configuration(&current))
            .await?;
        let project = Project::read(&configuration.text)
            .map_err(|problems| anyhow!("the stored project file: {problems:?}"))?;
        let fresh = Arc::new(Configured {
            digest,
            configuration,
            project,
        });
        *self
            .configured
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = fresh.clone();
        Ok(fresh)
    }

    /// For a deed that writes no record. It is called before that, so that nothing is done or read off the record.
    pub async fn audit(
        &self,
        by: &str,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> Result<()> {
        let (subject, detail) = (subject.to_string(), detail.to_string());
        self.write(|transaction| transaction.audit(by, action, &subject, &detail))
            .await
    }
}
