//! A command in a comment on a pull request.

use std::collections::BTreeSet;

use plangate_base::{ProvisionerId, Time};
use serde::{Deserialize, Serialize};

use crate::git_host::PullRequestKey;

/// An outbox message holds them.
const MOST_NAMED: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommentCommand {
    pub pull_request: PullRequestKey,
    /// An account, such as `github:ada`.
    pub by: String,
    /// When its webhook arrived.
    pub at: Time,
    pub verb: Verb,
}

/// With no identifiers, it is for all that the pull request touches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Plan(BTreeSet<ProvisionerId>),
    Apply(BTreeSet<ProvisionerId>),
    Unlock,
    Help,
    /// It was meant as a command, and is none.
    Unknown,
}

impl Verb {
    /// A command is a comment's first line. `None` if that only speaks of plangate.
    pub fn read(comment: &str) -> Option<Self> {
        let line = comment.trim().lines().next()?.trim().trim_matches('`');
        let words: Vec<&str> = line.split_whitespace().collect();
        let (first, rest) = words.split_first()?;
        if !first
            .trim_start_matches('/')
            .eq_ignore_ascii_case("plangate")
        {
            return None;
        }
        let Some((verb, arguments)) = rest.split_first() else {
            return Some(Self::Help);
        };
        let named = || {
            let ids = arguments
                .iter()
                .map(|word| word.parse().ok().filter(|_| !word.starts_with('-')));
            ids.collect::<Option<BTreeSet<ProvisionerId>>>()
                .filter(|ids| ids.len() <= MOST_NAMED)
        };
        Some(match (verb.to_lowercase().as_str(), arguments) {
            ("plan", _) => named().map_or(Self::Unknown, Self::Plan),
            ("apply", _) => named().map_or(Self::Unknown, Self::Apply),
            ("unlock", []) => Self::Unlock,
            ("help", _) => Self::Help,
            ("unlock", _) | (_, []) => Self::Unknown,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_line_that_starts_with_the_name_is_a_command() {
        let ids = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect();
        for (comment, verb) in [
            ("plangate plan", Verb::Plan(ids(&[]))),
            (
                "\r\n Plangate  apply app net \r\nThanks",
                Verb::Apply(ids(&["app", "net"])),
            ),
            ("`plangate unlock`", Verb::Unlock),
            ("/plangate", Verb::Help),
            ("plangate aply", Verb::Unknown),
            ("plangate apply -p app", Verb::Unknown),
            ("plangate apply $(id)", Verb::Unknown),
            ("plangate unlock app", Verb::Unknown),
        ] {
            assert_eq!(Verb::read(comment), Some(verb), "{comment}");
        }
        for comment in [
            "",
            "> plangate apply",
            "Do not run\nplangate apply",
            "```\nplangate apply\n```",
            "plangate says that it is fine",
            "<!-- plangate apply -->",
        ] {
            assert_eq!(Verb::read(comment), None, "{comment}");
        }
    }
}
