//! What a deploy step passes by reference: where its target finds each value, and the values themselves, to keep them
//! out of what the target says.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, RunId};
use plangate_expression::{Expression, Known, Outputs, Producer};
use plangate_plan::redact::Sensitive;
use plangate_run::machine::deploy::{self, Location, Locations};
use plangate_spec::layout;

use crate::{
    control::{Control, errors::refusal},
    provisioners::outputs::published_by,
};

impl Control {
    /// A later run may have published other values by the time that the target looks, so each location names one for good.
    pub async fn locate(
        &self,
        run: &RunId,
        input: &Expression,
        known: &Known,
    ) -> Result<Locations> {
        let mut locations = Locations::new();
        let wanted = deploy::sensitive_outputs(input, known);
        if wanted.is_empty() {
            return Ok(locations);
        }
        let stages = self.stages.all(run, &*self.spec(run).await?).await?;
        for (provisioner, name) in wanted {
            let sealed = match published_by(&stages, &provisioner) {
                Some(own) => own,
                None => self
                    .provisioner(&provisioner)
                    .await?
                    .outputs
                    .context("the outputs are gone")?,
            };
            let (stack, step) = (&self.settings.stack, &sealed.key.scope.step);
            let outputs: Outputs = self.open(&sealed).await?;
            let publication = self.publication(&provisioner, step, &outputs);
            let parameter = layout::parameter(stack, &provisioner, &name);
            let version = match publication.parameters().get(&parameter) {
                Some(wanted) => self.version_with(&parameter, &wanted.value).await?,
                None => None,
            };
            let parameter = version.map(|version| format!("{parameter}:{version}"));
            let location = Location {
                api: publication.api_path(),
                parameter,
            };
            locations.insert((provisioner, name), location);
        }
        Ok(locations)
    }

    /// A provisioner that `input` reads or the run has applied, whose outputs have yet to reach Parameter Store.
    pub async fn owed_parameters(
        &self,
        run: &RunId,
        input: &Expression,
    ) -> Result<Option<ProvisionerId>> {
        let stages = self.stages.all(run, &*self.spec(run).await?).await?;
        let published = stages
            .iter()
            .flat_map(|stage| &stage.steps)
            .filter(|step| step.outputs().is_some());
        let mut ids: BTreeSet<ProvisionerId> = published
            .filter_map(|step| step.provisioner.clone())
            .collect();
        ids.extend(input.outputs().filter_map(|output| match &output.producer {
            Producer::Provisioner(id) => Some(id.clone()),
            Producer::Step { .. } => None,
        }));
        for id in ids {
            if self.settings.has_parameters(&id) && self.provisioner(&id).await?.owes_parameters() {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The parameter's last version that holds `value`. Parameter Store keeps a hundred.
    async fn version_with(&self, parameter: &str, value: &str) -> Result<Option<i64>> {
        let history = self.ports.parameters.history(parameter).await;
        let mut versions = history
            .context("reading a parameter's history")?
            .into_iter();
        Ok(versions
            .rfind(|(_, held)| held == value)
            .map(|(version, _)| version))
    }

    /// `said` is a target's own words, after it was given `input`.
    pub async fn without_secrets(
        &self,
        run: &RunId,
        input: &Expression,
        said: &str,
    ) -> Result<String> {
        let mut sensitive = Sensitive::default();
        // A reference's `api` gives all the provisioner's outputs, and not only the one.
        let known = self.known(run, vec![input]).await?;
        for output in known
            .values()
            .flat_map(Outputs::values)
            .filter(|output| output.sensitive)
        {
            sensitive.declare(&output.value);
        }
        for name in input.secrets() {
            match refusal(self.secret(name).await)? {
                Ok(secret) => sensitive.declare_secret(&secret),
                Err(failure) => {
                    return Ok(format!(
                        "its message is withheld, because {failure} and so cannot be masked"
                    ));
                }
            }
        }
        Ok(sensitive.redactor().redact(said))
    }
}
