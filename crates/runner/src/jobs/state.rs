//! Reads the state that a job works against.

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_plan::state::{Envelope, StateFile};
use plangate_spec::{job::PlanJobSpec, layout};

use crate::{engine::Engine, session::job::Job};

/// The state in the clear. Only the engine can decrypt one.
pub async fn read(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    managed: bool,
) -> Result<Vec<u8>> {
    if managed {
        let bytes = job
            .objects
            .get(&layout::state(
                &job_spec.provisioner,
                &job_spec.inputs.workspace,
            ))
            .await?;
        if !Envelope::of(&bytes).is_encrypted() {
            return Ok(bytes);
        }
    }
    engine.pull_state().await
}

/// A plan against a state that lacks the last apply would make its resources a second time.
pub async fn require_pushed(
    job: &Job,
    job_spec: &PlanJobSpec,
    state: &StateFile,
    managed: bool,
) -> Result<()> {
    let Some(version) = &job_spec.unsaved_state else {
        return Ok(());
    };
    let id = &job_spec.provisioner;
    let unsaved = job
        .objects
        .get(&format!("{}{version}", layout::snapshots(id)))
        .await?;
    if state.serial >= Envelope::of(&unsaved).serial.max(1) {
        return Ok(());
    }
    let message = format!(
        "the state that the last apply of `{id}` left was refused by its backend, and has not been pushed"
    );
    Err(Failure::new(Code::InvalidState, message, push_hint(id, version, managed)).into())
}

pub fn push_hint(id: &ProvisionerId, version: &str, managed: bool) -> String {
    let how = if managed {
        format!("`plangate state restore {id} --version {version}` puts it in place")
    } else {
        format!(
            "get it with `plangate state pull {id} --version {version}`, and push it with the engine"
        )
    };
    format!("when the backend works, {how}; `plangate state dismiss {id}` goes on without it")
}
