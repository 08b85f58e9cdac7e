//! Why a run exists, in words.

use plangate_base::text::list;

use super::{
    intent::{Cause, Intent},
    run::Run,
};

impl Run {
    /// What follows "for". `None` if its starter simply asked for it.
    pub fn reason(&self) -> Option<String> {
        let of_cause = self.intent.cause().map(Cause::in_words);
        of_cause.or(match &self.intent {
            Intent::Rollback {
                pull_request: Some(closed),
                ..
            } => Some(format!("pull request {}, which was closed", closed.number)),
            Intent::RollbackRun { run } => Some(format!("undoing run {run}")),
            _ => None,
        })
    }

    /// One line for a notice.
    pub fn origin_line(&self) -> String {
        let reason = self.reason().map(|reason| format!(" for {reason}"));
        format!(
            "Run {}, started by {}{}",
            self.id,
            self.starter,
            reason.unwrap_or_default()
        )
    }
}

impl Cause {
    fn in_words(&self) -> String {
        match self {
            Self::PullRequest {
                pull_request,
                commit,
                ..
            }
            | Self::BeforeMerge {
                pull_request,
                commit,
                ..
            } => {
                format!("commit {commit:.8} of pull request {}", pull_request.number)
            }
            Self::Push {
                commit,
                merged,
                headline,
                ..
            } => {
                let headline = headline
                    .as_ref()
                    .map(|said| format!(" ({}, by {})", said.subject, said.author));
                let merged = merged
                    .as_ref()
                    .map(|merged| format!(", which brings pull request {}", merged.number));
                format!(
                    "commit {commit:.8}{}{}",
                    headline.unwrap_or_default(),
                    merged.unwrap_or_default()
                )
            }
            Self::Outputs {
                provisioner, names, ..
            } if names.is_empty() => format!("a change to the outputs of {provisioner}"),
            Self::Outputs {
                provisioner, names, ..
            } => {
                let names = names.iter().map(|name| format!("{provisioner}.{name}"));
                format!("a change to {}", list(names))
            }
        }
    }
}
