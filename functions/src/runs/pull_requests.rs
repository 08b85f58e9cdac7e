//! Finds what is kept about a pull request, and what its previews have shown.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Digest, PipelineName, ProvisionerId, Time};
use plangate_fleet::pull_request::PullRequestState;
use plangate_pipeline::git_host::PullRequestKey;
use plangate_spec::layout;
use plangate_store::schema::Key;

use crate::control::Control;

/// What reviewers could see of one commit.
#[derive(Default)]
pub struct Shown {
    /// The digest of each provisioner's changes, as it was last planned.
    pub changes: BTreeMap<ProvisionerId, Digest>,
    /// When the last preview began whose changes were not those before it.
    pub changed_at: Option<Time>,
}

impl Control {
    /// Format 1 knows a repository only by its path.
    pub async fn pull_request_state(
        &self,
        key: &PullRequestKey,
    ) -> Result<Option<PullRequestState>> {
        let mut by_path = key.clone();
        by_path.repository.id = None;
        for key in [key, &by_path] {
            if let Some(state) = self
                .records
                .get::<PullRequestState>(Key::pull_request_state(key))
                .await?
            {
                return match state.is_in_bucket {
                    true => self
                        .objects
                        .get_document(&layout::pull_request_record(&state.nonce))
                        .await
                        .map(Some),
                    false => Ok(Some(state.into_inner())),
                };
            }
        }
        Ok(None)
    }

    /// Only for whoever has the pull request's message group.
    pub async fn save_pull_request_state(&self, state: &PullRequestState) -> Result<()> {
        let stub = state.stub();
        if stub.is_some() {
            self.objects
                .put_document(&layout::pull_request_record(&state.nonce), state)
                .await?;
        }
        self.write(|transaction| transaction.overwrite(stub.as_ref().unwrap_or(state)))
            .await
    }

    pub async fn shown(
        &self,
        key: &PullRequestKey,
        head: &str,
        pipeline: &PipelineName,
    ) -> Result<Shown> {
        let state = self
            .pull_request_state(key)
            .await?
            .filter(|state| state.head == head);
        let Some(preview) = state.and_then(|mut state| state.previews.remove(pipeline)) else {
            return Ok(Shown::default());
        };
        let mut shown = Shown {
            changed_at: preview.forgotten_at,
            ..Shown::default()
        };
        for run in preview.runs() {
            let mut changes = BTreeMap::new();
            let spec = self.spec(&run).await?;
            for (written, stage) in spec.stages().zip(self.stages.all(&run, &spec).await?) {
                let steps = written.steps.iter().zip(&stage.steps);
                changes.extend(steps.filter_map(|(written, step)| {
                    Some((written.planned()?.0.clone(), step.planned()?.facts.effect?))
                }));
            }
            if changes
                .iter()
                .any(|(id, effect)| shown.changes.get(id).is_some_and(|before| before != effect))
            {
                shown.changed_at = Some(self.run(&run).await?.created_at);
            }
            shown.changes.extend(changes);
        }
        Ok(shown)
    }
}
