//! Whether two accounts are known to be two people. Those that cannot be told apart count as one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How an account names whoever has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccountKind {
    /// An IAM user, or a session whose name is pinned.
    IamName,
    Email,
    /// At a git host.
    Login,
    /// At a git host that has only ids for its users.
    HostId,
    /// A sign-in with no verified email, which has only its provider's id.
    Subject,
    /// A shared role, a job's token or a trigger. It is nobody in particular.
    Machine,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    /// The account that they came by: an ARN, or a prefix such as `github:` and a name.
    pub account: String,
    /// Their key under `people`, or else the part of the account that names them.
    pub name: String,
    /// The kinds of all their accounts under `people`. Empty if they are not there.
    pub listed: BTreeSet<AccountKind>,
}

impl AccountKind {
    /// `name` is the part of `account` that names a person, or the whole role if no part does.
    pub fn of(account: &str, name: &str) -> Self {
        match account.split(':').next() {
            Some("github" | "gitlab" | "gitea") => Self::Login,
            Some("bitbucket") => Self::HostId,
            Some("arn") if name.starts_with("arn:") => Self::Machine,
            Some("arn" | "oidc") if name.contains('@') => Self::Email,
            Some("arn") => Self::IamName,
            Some("oidc") => Self::Subject,
            _ => Self::Machine,
        }
    }

    /// Whether names of the two kinds are chosen alike, so that unlike ones speak for two people.
    fn compares_with(self, other: Self) -> bool {
        !matches!(
            (self, other),
            (Self::Subject | Self::HostId, _)
                | (_, Self::Subject | Self::HostId)
                | (Self::Login, Self::Email)
                | (Self::Email, Self::Login)
        )
    }
}

impl Person {
    /// For someone who is not under `people`.
    pub fn unlisted(account: &str, name: String) -> Self {
        Self {
            account: account.to_owned(),
            name,
            listed: BTreeSet::new(),
        }
    }

    fn kinds(&self) -> BTreeSet<AccountKind> {
        if self.listed.is_empty() {
            [AccountKind::of(&self.account, &self.name)].into()
        } else {
            self.listed.clone()
        }
    }

    /// `ada`, `ada-l` and `ada.lovelace@example.com` are alike, and so are `adalovelace` and the last.
    fn is_named_like(&self, other: &Self) -> bool {
        let words = |name: &str| -> Vec<String> {
            let local = name.split('@').next().unwrap_or_default().to_lowercase();
            local
                .split(|character: char| !character.is_alphanumeric())
                .map(str::to_owned)
                .collect()
        };
        let (ours, theirs) = (words(&self.name), words(&other.name));
        ours.first() == theirs.first() || ours.concat() == theirs.concat()
    }

    pub fn is_apart_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.kinds(), other.kinds());
        let is_machine =
            |kinds: &BTreeSet<AccountKind>| kinds.iter().all(|kind| *kind == AccountKind::Machine);
        let is_human = |kind: &&AccountKind| **kind != AccountKind::Machine;
        if self.name == other.name || self.account == other.account {
            return false;
        }
        let are_listed = !self.listed.is_empty() && !other.listed.is_empty();
        // One directory gives two people two names.
        let share_a_kind = ours.intersection(&theirs).any(|kind| is_human(&kind));
        let can_compare = ours
            .iter()
            .all(|one| theirs.iter().all(|other| one.compares_with(*other)));
        are_listed
            || share_a_kind
            || is_machine(&ours)
            || is_machine(&theirs)
            || can_compare && !self.is_named_like(other)
    }
}

/// The name in an account such as `github:Alice`. Accounts of one name count as one person.
pub fn name_in(account: &str) -> String {
    account
        .split_once(':')
        .map_or(account, |(_, name)| name)
        .to_lowercase()
}
