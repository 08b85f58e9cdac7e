//! Refuses a plan against an empty state, if what it would create may already exist under another.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, ProvisionerId, text::list};
use plangate_plan::state::StateFile;
use plangate_spec::{
    job::{EarlierState, PlanJobSpec},
    layout,
};

use crate::{engine::Engine, session::job::Job};

/// Where the state that a plan has found empty is.
pub struct EmptyState {
    pub managed: bool,
    pub location: Option<Digest>,
}

impl EmptyState {
    /// `planned` are the resources of the plan, without instance keys.
    pub fn check(&self, job_spec: &PlanJobSpec, planned: &BTreeSet<String>) -> Result<(), Failure> {
        let id = &job_spec.provisioner;
        let mut predecessors = Vec::new();
        for earlier in &job_spec.earlier_states {
            match earlier {
                EarlierState::Own { managed, location } => {
                    let has_moved = location
                        .zip(self.location)
                        .is_some_and(|(was, is)| was != is);
                    if *managed != self.managed || has_moved {
                        return Err(moved(id));
                    }
                }
                EarlierState::LeftBehind {
                    provisioner,
                    folder,
                    resources,
                } => {
                    let is_same_root = !folder.is_empty() && *folder == job_spec.inputs.folder;
                    if is_same_root
                        || resources
                            .as_ref()
                            .is_none_or(|held| !held.is_disjoint(planned))
                    {
                        predecessors.push(provisioner);
                    }
                }
            }
        }
        let [first, others @ ..] = &predecessors[..] else {
            return Ok(());
        };
        let old = if others.is_empty() {
            first.as_str()
        } else {
            "OLD"
        };
        Err(Failure::new(
            Code::InvalidState,
            format!(
                "`{id}` has an empty state, and may be the successor of what its pipeline has left behind: {}",
                list(&predecessors)
            ),
            format!(
                "if it is, run `plangate rename {old} {id}`; if not, `plangate forget {old}` or `plangate destroy {old}`"
            ),
        ))
    }
}

fn moved(id: &ProvisionerId) -> Failure {
    Failure::new(
        Code::InvalidState,
        format!(
            "`{id}` now has its state elsewhere than at its last apply, and it is empty, so everything would be created again"
        ),
        format!(
            "put the backend back, or move the state: `plangate state pull {id}` gives the old one, and after `plangate forget {id}` you can push it"
        ),
    )
}

/// With `managed_state: true`, the configuration's own `backend` is passed over, and may hold what the new state lacks.
pub async fn check_passed_over(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    backend: &str,
) -> Result<()> {
    let id = &job_spec.provisioner;
    let key = layout::state(id, &job_spec.inputs.workspace);
    if backend == "local" || !job.objects.get(&key).await?.is_empty() {
        return Ok(());
    }
    // For these, `init` would create a workspace that is missing.
    let can_look = !["cloud", "remote"].contains(&backend)
        && engine
            .init(&job.objects, &job_spec.tools)
            .await?
            .exit
            .succeeded();
    job.supervisor.check()?;
    let found = match can_look {
        true if StateFile::parse(&engine.pull_state().await?)?.is_empty() => return Ok(()),
        true => "holds resources",
        false => "cannot be read from here, so it may hold resources",
    };
    Err(Failure::new(
        Code::InvalidState,
        format!("`{id}` has `managed_state: true` and no state yet, but the `{backend}` backend of its configuration {found}"),
        format!("move that state in with `plangate state push {id} FILE`; if there is none, take the backend out of the configuration"),
    )
    .into())
}
