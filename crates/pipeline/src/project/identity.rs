//! Who a caller is, and which groups they are in.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, arn::matches, pattern::fits, person::Person};
use plangate_plan::gate::ADMINS;

use super::{Member, Project, SignIn, people::is_email};

/// What API Gateway has verified.
pub enum Principal {
    Iam(String),
    Token(BTreeMap<String, String>),
    /// On the review page.
    SignedIn(BTreeMap<String, String>),
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// An ARN, or `jwt:` and the token's subject.
    pub name: String,
    pub person: Person,
    pub groups: BTreeSet<String>,
    pub is_admin: bool,
}

/// Some providers let anyone put any email in their profile, and say nothing of it.
fn claim<'a>(claims: &'a BTreeMap<String, String>, name: &str) -> Option<&'a String> {
    let is_verified = claims
        .get("email_verified")
        .is_some_and(|said| said.eq_ignore_ascii_case("true"));
    claims.get(name).filter(|_| name != "email" || is_verified)
}

/// The values of an ID token's claim. API Gateway writes a list as `[a b]`.
fn vouched<'a>(claims: &'a BTreeMap<String, String>, name: &str) -> Vec<&'a str> {
    let Some(value) = claim(claims, name) else {
        return Vec::new();
    };
    value
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .map_or(vec![value], |list| list.split(' ').collect())
}

impl SignIn {
    fn claim_for<'a>(&'a self, name: &'a str) -> &'a str {
        self.groups_claim
            .as_deref()
            .filter(|_| name == "groups")
            .unwrap_or(name)
    }

    fn identity<'a>(&self, claims: &'a BTreeMap<String, String>) -> Result<&'a String, Failure> {
        let names = self
            .identity_claim
            .as_deref()
            .map_or(vec!["email", "sub"], |name| vec![name]);
        let found = names
            .iter()
            .find_map(|name| claim(claims, name).filter(|value| !value.is_empty()));
        found.ok_or_else(|| {
            Failure::new(
                Code::Forbidden,
                format!(
                    "the token has no claim `{}` to say who you are",
                    names.join("` or `")
                ),
                "an admin checks `sign_in` in the project file, and the stack's ReviewScopes",
            )
        })
    }
}

impl Identity {
    /// For a run that a trigger starts. The pipeline's owner has allowed it, so no right is asked for.
    pub fn automatic(project: &Project, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            person: project.person(name),
            groups: BTreeSet::new(),
            is_admin: true,
        }
    }

    /// Whether it is one of `who`: groups, ARN patterns, or `*`.
    pub fn is_among(&self, who: &[String]) -> bool {
        who.iter()
            .any(|entry| self.groups.contains(entry) || matches(entry, &self.name))
    }
}

impl Project {
    /// `first_admins` are the template's.
    pub fn identify(
        &self,
        caller: &Principal,
        first_admins: &[String],
    ) -> Result<Identity, Failure> {
        let is_member = |member: &Member| match (member, caller) {
            (Member::Arn(pattern), Principal::Iam(arn)) => matches(pattern, arn),
            (Member::Token { claims }, Principal::Token(given)) => {
                claims.iter().all(|(name, pattern)| {
                    claim(given, name).is_some_and(|value| fits(pattern, value))
                })
            }
            (Member::Person { signed_in }, Principal::SignedIn(given)) => {
                signed_in.iter().all(|(name, pattern)| {
                    vouched(given, self.sign_in.claim_for(name))
                        .into_iter()
                        .any(|value| fits(pattern, value))
                })
            }
            _ => false,
        };
        let mut groups: BTreeSet<String> = self
            .groups
            .iter()
            .filter(|(_, members)| members.iter().any(is_member))
            .map(|(name, _)| name.clone())
            .collect();
        let mut is_admin = self.admins.iter().any(|group| groups.contains(group));
        let name = match caller {
            Principal::Iam(arn) => {
                is_admin |= first_admins.iter().any(|pattern| matches(pattern, arn));
                arn.clone()
            }
            // Entra puts one of these in the place of the groups of someone who is in more than 200.
            Principal::SignedIn(claims)
                if groups.is_empty()
                    && ["_claim_names", "hasgroups"]
                        .iter()
                        .any(|name| claims.contains_key(*name)) =>
            {
                let hint = "an admin has the provider send only the application's own groups, or its roles";
                return Err(Failure::new(
                    Code::Forbidden,
                    "the token leaves out your groups, since they are too many",
                    hint,
                ));
            }
            // A public issuer signs tokens for anyone at all.
            Principal::Token(_) | Principal::SignedIn(_) if groups.is_empty() => {
                let hint = "an admin adds them under `groups`; an email counts only if the token has `email_verified`";
                return Err(Failure::new(
                    Code::Forbidden,
                    "the token's claims are in no group",
                    hint,
                ));
            }
            Principal::SignedIn(claims) => format!("oidc:{}", self.sign_in.identity(claims)?),
            Principal::Token(claims) => {
                format!("jwt:{}", claims.get("sub").map_or("", String::as_str))
            }
        };
        groups.extend(is_admin.then(|| ADMINS.to_owned()));
        Ok(Identity {
            person: self.person(&name),
            name,
            groups,
            is_admin,
        })
    }

    /// For an account at a git host, such as `github:NAME`.
    pub fn groups_of(&self, account: &str) -> BTreeSet<String> {
        let is_it = |member: &Member| matches!(member, Member::Arn(pattern) if fits(&pattern.to_lowercase(), &account.to_lowercase()));
        self.groups
            .iter()
            .filter(|(_, members)| members.iter().any(is_it))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whoever comments from `account` at a git host. They are in the groups of all their accounts under `people`.
    /// `None` for an outsider, who is in no group and not among `people`.
    pub fn identify_commenter(&self, account: &str, first_admins: &[String]) -> Option<Identity> {
        let accounts = self.accounts_of(account);
        // Either side may be a pattern, and an account that has no `*` is one that the person's own pattern can cover.
        let is_theirs = |pattern: &String| {
            let is_named = |own: &String| !pattern.contains('*') && matches(own, pattern);
            accounts
                .iter()
                .any(|own| matches(pattern, own) || is_named(own))
        };
        let is_member = |member: &Member| match member {
            Member::Arn(pattern) => is_theirs(pattern),
            Member::Person { signed_in } => signed_in.iter().all(|(claim, pattern)| {
                let mut emails = accounts.iter().filter(|own| is_email(own));
                claim == "email" && emails.any(|own| fits(pattern, own))
            }),
            Member::Token { .. } => false,
        };
        let mut groups = self.groups_of(account);
        let others = self
            .groups
            .iter()
            .filter(|(_, members)| members.iter().any(is_member));
        groups.extend(others.map(|(name, _)| name.clone()));
        if groups.is_empty() && accounts.is_empty() {
            return None;
        }
        let is_admin = self.admins.iter().any(|group| groups.contains(group))
            || first_admins.iter().any(is_theirs);
        groups.extend(is_admin.then(|| ADMINS.to_owned()));
        Some(Identity {
            name: account.to_owned(),
            person: self.person(account),
            groups,
            is_admin,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_claims_for_identity_and_groups_can_be_others() {
        let file = "sign_in: {identity_claim: oid, groups_claim: 'cognito:groups'}\ngroups: {ops: [{signed_in: {groups: ops}}]}";
        let project = Project::read(file).unwrap();
        let who = |claims: &[(&str, &str)]| {
            let claims = claims
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()));
            let identity = project.identify(&Principal::SignedIn(claims.collect()), &[]);
            identity.map_or_else(|failure| failure.message, |identity| identity.name)
        };
        let in_ops = ("cognito:groups", "[dev ops]");
        assert_eq!(who(&[("oid", "7"), ("sub", "x"), in_ops]), "oidc:7");
        assert!(who(&[("sub", "x"), in_ops]).contains("no claim `oid`"));
        assert!(who(&[("oid", "7"), ("groups", "ops")]).contains("in no group"));
        assert!(who(&[("oid", "7"), ("hasgroups", "true")]).contains("too many"));
    }

    #[test]
    fn a_sign_in_counts_by_its_verified_claims_and_is_never_a_jobs_token() {
        let project = Project::read("groups: {ops: [{signed_in: {email: '*@example.com'}}, {signed_in: {groups: ops}}], ci: [{claims: {sub: job}}]}").unwrap();
        let who = |kind: fn(_) -> Principal, claims: &[(&str, &str)]| {
            let claims = claims
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect();
            project
                .identify(&kind(claims), &[])
                .ok()
                .map(|identity| identity.person.name)
        };
        let verified = [("email", "Ops@example.com"), ("email_verified", "true")];
        assert_eq!(
            who(Principal::SignedIn, &verified).unwrap(),
            "ops@example.com"
        );
        assert_eq!(who(Principal::SignedIn, &verified[..1]), None);
        assert_eq!(
            who(
                Principal::SignedIn,
                &[verified[0], ("sub", "8"), ("groups", "ops")]
            )
            .unwrap(),
            "8"
        );
        assert_eq!(
            who(
                Principal::SignedIn,
                &[("sub", "7"), ("groups", "[all ops]")]
            )
            .unwrap(),
            "7"
        );
        assert_eq!(
            who(
                Principal::SignedIn,
                &[("email", "ops@example.com"), ("email_verified", "false")]
            ),
            None
        );
        assert_eq!(
            [
                who(Principal::SignedIn, &[("sub", "job")]),
                who(Principal::Token, &[("email", "ops@example.com")])
            ],
            [None, None]
        );
    }

    #[test]
    fn a_commenter_has_the_groups_of_all_their_accounts_and_an_outsider_is_nobody() {
        let project = Project::read(
            "
groups:
  direct: ['gitea:bob']
  by_user: ['arn:aws:iam::1:user/ada']
  by_email: [{signed_in: {email: '*@example.com'}}]
  by_more: [{signed_in: {email: '*@example.com', groups: ops}}, 'arn:aws:iam::*:user/ada-*']
people:
  ada: ['arn:aws:iam::*:user/ada', 'gitea:Ada-L', ada@example.com]
",
        )
        .unwrap();
        let groups = |account: &str| {
            let identity = project.identify_commenter(account, &[])?;
            Some(Vec::from_iter(identity.groups).join(" "))
        };
        assert_eq!(groups("gitea:ada-l").unwrap(), "by_email by_user");
        assert_eq!(groups("gitea:Bob").unwrap(), "direct");
        assert_eq!([groups("gitea:ada"), groups("github:ada-l")], [None, None]);
    }

    #[test]
    fn a_project_file_names_the_line_of_an_unknown_group_or_a_plain_token() {
        let text = "groups: {ops: [{claims: {}}]}\nadmins: [opss]\nconnectors:\n  jira: {url: 'https://example.com', token: abc}\n";
        assert_eq!(
            Project::read(text)
                .unwrap_err()
                .iter()
                .map(|problem| problem.line)
                .collect::<Vec<_>>(),
            [1, 2, 4]
        );
    }
}
