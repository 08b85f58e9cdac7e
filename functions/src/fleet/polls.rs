//! Asks a branch's host for its head and its open pull requests, so that a webhook only makes things sooner.

use anyhow::Result;
use plangate_base::text::shorten;
use plangate_fleet::branch::{BranchState, OpenPullRequests};
use plangate_pipeline::git_host::PullRequestKey;
use plangate_run::records::outbox::{Message, MessageKind};
use plangate_store::schema::{Collection, Key};

use crate::{
    connectors::git_host::{BranchHead, GitHost},
    control::Control,
};

/// The series ends with the branch's record. `id` is the message's.
pub async fn poll(control: &Control, id: &str, name: &str) -> Result<Vec<Message>> {
    let Some(mut state) = control
        .records
        .get::<BranchState>(Key::branch(name))
        .await?
    else {
        return Ok(Vec::new());
    };
    let mut work = Vec::new();
    let mut error = None;
    match ask(control, &state).await {
        Ok((head, open)) => {
            let head = head.map(|BranchHead { commit, author }| (commit, author));
            work.extend(state.scan_for_poll(head, control.now()));
            let changed = open
                .map(|open| state.note_pull_requests(open))
                .unwrap_or_default();
            let key = |number| PullRequestKey {
                repository: state.repository.clone(),
                number,
            };
            work.extend(changed.into_iter().map(key).map(MessageKind::Preview));
        }
        // Git may answer where the API does not, and a connector that is gone is found out by a scan.
        Err(cause) => {
            work.extend(state.scan_for_poll(None, control.now()));
            error = Some(shorten(&format!("{cause:#}"), 300));
        }
    }
    // They are sent before the record says that they are known.
    let messages: Vec<Message> = work
        .into_iter()
        .map(|work| Message::new(id, control.now(), work))
        .collect();
    control.send(&messages).await?;
    let note = |stored: &mut BranchState| {
        stored.pull_requests = state.pull_requests.clone();
        stored.poll_error = error.clone();
    };
    control.update(Key::branch(name), note).await?;
    Ok(vec![state.next_poll(control.now())])
}

async fn ask(
    control: &Control,
    state: &BranchState,
) -> Result<(Option<BranchHead>, Option<OpenPullRequests>)> {
    if !state.repository.has_host() {
        return Ok((None, None));
    }
    let git_host = GitHost::open(control, &*control.configured().await?, &state.repository).await?;
    let head = git_host.head(&state.branch).await?;
    let open = match state.has_previews {
        true => Some(git_host.open_pull_requests(&state.branch).await?),
        false => None,
    };
    Ok((Some(head), open))
}

/// The polls that soon follow a pull request's webhook, for the others of a burst that were turned away.
pub async fn after_webhook(
    control: &Control,
    key: &PullRequestKey,
    base: &str,
) -> Result<Vec<Message>> {
    let mut branches: Vec<BranchState> = control.records.all(Collection::branches()).await?;
    branches.retain(|state| {
        state.branch == base
            && state.repository.connector == key.repository.connector
            && state
                .repository
                .path
                .eq_ignore_ascii_case(&key.repository.path)
    });
    Ok(branches
        .iter()
        .map(|state| state.poll_after_webhook(control.now()))
        .collect())
}
