//! Starts the drift checks that are due.

use anyhow::Result;
use plangate_base::{ProvisionerId, Span, Time};
use plangate_fleet::registry::registration::Registration;
use plangate_run::records::{
    drift::{DriftCheck, SCHEDULE},
    intent::Intent,
    outbox::Message,
    slots::SlotKind,
};
use plangate_store::schema::Key;
use serde_json::json;

use crate::{
    control::{Control, errors::refusal},
    runs::drift,
};

/// Returns the message of the next check, or this one again if it must wait.
pub async fn start(
    control: &'static Control,
    message: &Message,
    id: &ProvisionerId,
    generation: Option<u32>,
    due: Time,
) -> Result<Vec<Message>> {
    let provisioner = control.provisioner(id).await?;
    let Some(owner) = provisioner
        .owner
        .as_ref()
        .filter(|_| generation.is_none_or(|own| own == provisioner.generation))
    else {
        return Ok(Vec::new());
    };
    let registered = control
        .records
        .get::<Registration>(Key::pipeline(&owner.pipeline))
        .await?;
    if registered.is_none_or(|entry| entry.created_at != owner.created_at) {
        return Ok(Vec::new());
    }
    if provisioner.live.is_some() {
        // A short line keeps the slots busy from one tick to the next.
        let longest = 4 * control.settings.slots.checks;
        let line = control.read_line(&SlotKind::Checks, Some(longest)).await?;
        control.measure(
            "DriftCheckDelay",
            due.until(control.now()).as_secs(),
            json!({"provisioner": id}),
        );
        if line.len() >= longest || drift::is_changing(control, id).await? {
            // Each try is paid for, so a check that has waited long asks less often.
            let spread = (due.until(control.now()).as_secs() / 4).min(300);
            return Ok(vec![Message {
                at: control.now()
                    + Span::seconds(5 + (control.ports.random)() as u64 % (25 + spread)),
                tries: 0,
                error: None,
                is_taken: false,
                ..message.clone()
            }]);
        }
        let started = super::start(
            control,
            &message.id,
            Intent::CheckDrift {
                provisioner: id.clone(),
            },
            SCHEDULE,
        )
        .await;
        if let Err(failure) = refusal(started)? {
            drift::record(
                control,
                id,
                DriftCheck::of_error(None, failure, control.now()),
            )
            .await?;
        }
    }
    Ok(Vec::from_iter(
        generation.and_then(|_| provisioner.next_check(control.now())),
    ))
}
