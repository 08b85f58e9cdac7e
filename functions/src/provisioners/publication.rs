//! Takes a provisioner's outputs outward: to Parameter Store, and then to the event bus.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail};
use backon::{ConstantBuilder, Retryable};
use futures::future::try_join_all;
use plangate_aws::Unavailable;
use plangate_base::{
    ProvisionerId, StepKey,
    sealed::{Protects, Scope, Sealed},
};
use plangate_expression::Outputs;
use plangate_fleet::provisioner::{Deliveries, Provisioner};
use plangate_run::records::{
    outbox::{Message, MessageKind},
    publication::Publication,
};
use plangate_spec::layout;
use serde_json::json;

use super::parameters;
use crate::control::{Control, transaction::Transaction};

/// A delivery that takes longer goes on in a later try, since each writes only what is still missing.
const MOST_TIME: Duration = Duration::from_secs(170);

impl Control {
    /// Seals outputs under a key of their own, so that those who may read outputs cannot open plans.
    pub async fn seal_outputs(
        &self,
        step: &StepKey,
        provisioner: Option<&ProvisionerId>,
        outputs: &Outputs,
    ) -> Result<Sealed> {
        if let Some(provisioner) = provisioner {
            let publication = self.publication(provisioner, step, outputs);
            let objects: Vec<_> = publication
                .by_reference()
                .map(|(name, output)| (layout::output(step, name), output.value.to_string()))
                .collect();
            let stores: Vec<_> = objects
                .iter()
                .map(|(key, text)| self.objects.put(key, text.clone().into_bytes()))
                .collect();
            try_join_all(stores).await?;
        }
        let scope = Scope {
            protects: Protects::Outputs,
            step: step.clone(),
            provisioner: provisioner.cloned(),
        };
        let (key, wrapped) = self.keys.generate(scope).await?;
        self.seal(
            &format!("{}sealed", layout::outputs(step)),
            &key,
            wrapped,
            outputs,
        )
        .await
    }

    pub fn publication<'a>(
        &'a self,
        provisioner: &'a ProvisionerId,
        step: &'a StepKey,
        outputs: &'a Outputs,
    ) -> Publication<'a> {
        Publication {
            stack: &self.settings.stack,
            bucket: &self.settings.bucket,
            provisioner,
            step,
            outputs,
        }
    }

    /// Makes the first try at a message of outputs that was written as [taken](Message::taken), so that in the usual case
    /// they are there when the step ends. Returns a note for the step. If the try fails, the dispatcher has the message.
    pub async fn deliver_at_once(&self, message: &Message) -> Option<String> {
        let delivered = self.deliver_outputs(&message.kind, 0).await;
        let missing = *delivered.as_ref().unwrap_or(&0);
        if let Err(error) = self.close_try(message, delivered.map(|_| Vec::new())).await {
            tracing::warn!("leaving outputs for the dispatcher: {error:#}");
        }
        (missing > 0).then(|| format!("Parameter Store is full, and lacks {missing} of the outputs; the stack's OutputParameters can leave provisioners out"))
    }

    /// Returns how many of them Parameter Store had no room for. It waits up to `patience` seconds for earlier ones to go first.
    pub async fn deliver_outputs(&self, work: &MessageKind, most_seconds: u32) -> Result<usize> {
        let MessageKind::Outputs {
            provisioner: id,
            sequence,
            pipeline,
            outputs: sealed,
        } = work
        else {
            bail!("the message has no outputs")
        };
        let record = self
            .await_turn(
                id,
                |deliveries| deliveries.parameters + 1 >= *sequence,
                *sequence,
                most_seconds,
            )
            .await?;
        // It has been delivered, or its provisioner has been erased.
        if record.deliveries.events >= *sequence || record.deliveries.written < *sequence {
            return Ok(0);
        }
        let outputs: Outputs = self.open(sealed).await?;
        let step = &sealed.key.scope.step;
        let publication = self.publication(id, step, &outputs);
        // After a try that got only this far, a later apply's values may be there, so the event points to the API alone.
        let mut stored = BTreeSet::new();
        let mut missing = 0;
        if record.deliveries.parameters < *sequence {
            let mirrored =
                tokio::time::timeout(MOST_TIME, parameters::mirror(self, &record, &publication))
                    .await;
            stored = mirrored
                .map_err(|_| Unavailable::new("Parameter Store", Some("ThrottlingException")))??;
            missing = if self.settings.has_parameters(id) {
                outputs.len() - stored.len()
            } else {
                0
            };
        }
        let detail = json!({
            "pipeline": pipeline, "run": step.run, "stage": step.stage, "step": step.step, "provisioner": id,
            "outputs": publication.event_outputs(&stored),
        });
        let sent = async {
            if record.deliveries.events + 1 < *sequence {
                self.await_turn(
                    id,
                    |deliveries| deliveries.events + 1 >= *sequence,
                    *sequence,
                    most_seconds,
                )
                .await?;
            }
            self.emit("Outputs Published", detail).await
        };
        let sent = sent.await;
        let note = |record: &mut Provisioner, _: &mut Transaction<'_>| {
            let deliveries = &mut record.deliveries;
            deliveries.parameters = deliveries.parameters.max(*sequence);
            deliveries.events = deliveries
                .events
                .max(if sent.is_ok() { *sequence } else { 0 });
            Ok(())
        };
        self.change(record, note).await?;
        sent.map(|()| missing)
    }

    async fn await_turn(
        &self,
        id: &ProvisionerId,
        is_turn: impl Fn(&Deliveries) -> bool,
        sequence: u32,
        most_seconds: u32,
    ) -> Result<Provisioner> {
        let look = || async {
            let record = self.provisioner(id).await?;
            let may_go = is_turn(&record.deliveries) || record.deliveries.written < sequence;
            may_go
                .then_some(record)
                .context("earlier outputs of the provisioner must go first")
        };
        look.retry(ConstantBuilder::new().with_max_times(most_seconds as usize))
            .await
    }
}
