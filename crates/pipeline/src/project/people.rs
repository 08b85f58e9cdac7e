//! Which person is behind an account.

use plangate_base::{
    arn::{matches, principal},
    pattern::fits,
    person::{AccountKind, Person, name_in},
};

use super::Project;
use crate::{git_host::HostKind, yaml::Place};

const PREFIXES: [&str; 3] = ["arn:", "oidc:", "jwt:"];

pub(super) fn is_email(entry: &str) -> bool {
    entry.contains('@') && !entry.contains(':')
}

impl Project {
    /// The entry of `people` that has `account`.
    fn listing(&self, account: &str) -> Option<(&String, &Vec<String>)> {
        let name = self.name_in(account);
        let is_theirs = |entry: &String| match entry {
            _ if entry.starts_with("arn:") => matches(entry, account),
            _ if is_email(entry) => {
                AccountKind::of(account, &name) == AccountKind::Email
                    && fits(&entry.to_lowercase(), &name)
            }
            _ => fits(&entry.to_lowercase(), &account.to_lowercase()),
        };
        let mut people = self.people.iter();
        people.find(|(_, entries)| entries.iter().any(is_theirs))
    }

    /// All the accounts that `people` gives whoever has `account`.
    pub(super) fn accounts_of(&self, account: &str) -> &[String] {
        self.listing(account).map_or(&[], |(_, entries)| entries)
    }

    /// `account` is an ARN, or a prefix such as `github:` and a name.
    pub fn person(&self, account: &str) -> Person {
        let name = self.name_in(account);
        let Some((key, entries)) = self.listing(account) else {
            return Person::unlisted(account, name);
        };
        let kind = |entry: &String| {
            if is_email(entry) {
                AccountKind::Email
            } else {
                AccountKind::of(entry, &self.name_in(entry))
            }
        };
        Person {
            account: account.to_owned(),
            name: key.to_lowercase(),
            listed: entries.iter().map(kind).collect(),
        }
    }

    /// Whoever assumes a role picks the session's name, so a role is one person unless that name is pinned.
    fn name_in(&self, account: &str) -> String {
        if account.starts_with("jwt:") {
            return account.to_owned();
        }
        if !account.starts_with("arn:") {
            return name_in(account);
        }
        let is_pinned = account.contains(":assumed-role/AWSReservedSSO_")
            || self
                .personal_roles
                .iter()
                .any(|pattern| matches(pattern, account));
        if is_pinned || account.contains(":user/") {
            account.rsplit('/').next().unwrap_or(account).to_lowercase()
        } else {
            principal(account)
        }
    }

    pub(super) fn check_people(&self, fault: &mut impl FnMut(Place, &str, &str)) {
        let mut owners = std::collections::BTreeMap::new();
        for (name, entries) in &self.people {
            for (index, entry) in entries.iter().enumerate() {
                let place = Place::default().at("people").at(name).at(index);
                let is_account = is_email(entry)
                    || HostKind::has_account(entry)
                    || PREFIXES.iter().any(|prefix| entry.starts_with(prefix));
                if !is_account {
                    let message = "an account is an ARN pattern, an email, github:NAME, gitlab:NAME, gitea:NAME, bitbucket:ACCOUNT_ID, oidc:SUBJECT or jwt:SUBJECT";
                    fault(place, message, "write arn:aws:iam::*:user/NAME");
                } else if let Some(other) = owners
                    .insert(entry.to_lowercase(), name)
                    .filter(|other| *other != name)
                {
                    fault(
                        place,
                        &format!("this account is also listed for `{other}`"),
                        "an account has one person",
                    );
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADA: &str = "arn:aws:iam::1:user/ada";

    fn are_two(project: &str, one: &str, other: &str) -> bool {
        let project = Project::read(project).unwrap();
        let (one, other) = (project.person(one), project.person(other));
        assert_eq!(one.is_apart_from(&other), other.is_apart_from(&one));
        one.is_apart_from(&other)
    }

    #[test]
    fn a_roles_sessions_are_one_person_unless_their_names_are_pinned() {
        let project = "personal_roles: ['arn:aws:iam::*:role/Pinned']";
        let session = |name: &str| format!("arn:aws:sts::1:assumed-role/{name}");
        let sessions_are_two = |one, other| are_two(project, &session(one), &session(other));
        assert!(!sessions_are_two("Shared/one", "Shared/two"));
        assert!(sessions_are_two("Pinned/one", "Pinned/two"));
        assert!(!sessions_are_two(
            "AWSReservedSSO_Ops_1/a@example.com",
            "AWSReservedSSO_Dev_2/a@example.com"
        ));
        assert!(!are_two(
            project,
            &session("Pinned/Alice"),
            "arn:aws:iam::1:user/team/alice"
        ));
    }

    #[test]
    fn accounts_that_cannot_be_told_apart_are_one_person() {
        for (one, other) in [
            ("github:octo", "oidc:ada@example.com"),
            (
                "gitlab:octo",
                "arn:aws:sts::1:assumed-role/AWSReservedSSO_Ops_1/ada@example.com",
            ),
            ("oidc:00u1f2", ADA),
            ("github:Ada-L", ADA),
            ("gitea:ada-l", ADA),
            ("bitbucket:557058:1f", ADA),
            ("bitbucket:557058:1f", "github:ada"),
            ("bitbucket:557058:1f", "oidc:00u1f2"),
            ("oidc:ada.lovelace@example.com", ADA),
        ] {
            assert!(!are_two("", one, other), "{one} {other}");
        }
        for (one, other) in [
            ("github:ada", "github:ada-l"),
            ("oidc:ada@example.com", "oidc:bob@example.com"),
            ("oidc:00u1f2", "oidc:00u9z8"),
            ("github:bob", ADA),
            ("bitbucket:557058:1f", "bitbucket:557058:2e"),
            ("jwt:repo:acme/ada", ADA),
            ("arn:aws:sts::1:assumed-role/Shared/ada", "oidc:00u1f2"),
        ] {
            assert!(are_two("", one, other), "{one} {other}");
        }
    }

    #[test]
    fn people_joins_a_persons_accounts_and_tells_others_from_them() {
        let people = "people: {ada: ['arn:aws:iam::*:user/ops7', 'github:Octo', ada@example.com], bob: [bob@example.com]}";
        assert!(!are_two(people, "github:octo", "arn:aws:iam::1:user/ops7"));
        assert!(!are_two(
            people,
            "oidc:Ada@example.com",
            "arn:aws:iam::1:user/ops7"
        ));
        assert!(are_two(people, "github:octo", "oidc:bob@example.com"));
        assert!(are_two(people, "github:other", "oidc:ada@example.com"));
        // Nothing says which login is his.
        assert!(!are_two(people, "github:other", "oidc:bob@example.com"));
        let twice = Project::read("people:\n  a: [x@example.com]\n  b: [X@example.com]\n  c: [x]")
            .unwrap_err();
        assert_eq!(
            twice.iter().map(|problem| problem.line).collect::<Vec<_>>(),
            [3, 4]
        );
    }
}
