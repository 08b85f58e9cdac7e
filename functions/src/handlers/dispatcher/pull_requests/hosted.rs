//! A pull request as its host has it, and as plangate does.

use anyhow::Result;
use plangate_fleet::pull_request::PullRequestState;
use plangate_pipeline::{branch::Branch, git_host::PullRequestKey};

use crate::{
    access::caller::Caller,
    connectors::git_host::{GitHost, PullRequest, up_to_date},
    control::{Control, random_hex},
};

pub struct HostedPullRequest<'a> {
    /// plangate itself.
    pub caller: &'a Caller,
    pub key: PullRequestKey,
    pub git_host: GitHost,
    pub request: PullRequest,
}

impl<'a> HostedPullRequest<'a> {
    /// `None` if its commits cannot be fetched from the repository.
    pub async fn at(caller: &'a Caller, key: &PullRequestKey) -> Result<Option<Self>> {
        let git_host = GitHost::open(caller.control, &caller.configured, &key.repository).await?;
        let request = git_host.pull_request(key.number).await?;
        Ok(request.map(|request| Self {
            caller,
            key: key.clone(),
            git_host,
            request,
        }))
    }

    /// The branch that it is to be merged into.
    pub fn branch(&self) -> Branch<'_> {
        Branch {
            project: self.caller.project(),
            repository: &self.key.repository,
            name: &self.request.base,
        }
    }
}

/// Runs `work` on the state, whose key it brings up to date, and keeps what it changed even if it then fails.
/// The message's group keeps other dispatchers from it.
pub async fn with_state<T>(
    control: &Control,
    key: &PullRequestKey,
    work: impl AsyncFnOnce(&mut PullRequestState) -> Result<T>,
) -> Result<T> {
    let key = PullRequestKey {
        repository: up_to_date(control, &key.repository).await?,
        number: key.number,
    };
    let fresh = || PullRequestState::new(key.clone(), random_hex()[..16].to_owned(), control.now());
    let mut state = control
        .pull_request_state(&key)
        .await?
        .unwrap_or_else(fresh);
    state.key = key;
    let result = work(&mut state).await;
    state.touched_at = control.now();
    control.save_pull_request_state(&state).await?;
    result
}
