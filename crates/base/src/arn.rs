//! ARNs, and the callers and roles behind them.

use crate::pattern::fits;
use std::fmt;

/// The parts of `arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", partition, service, region, account, resource] => Some(Self {
                partition,
                service,
                region,
                account,
                resource,
            }),
            _ => None,
        }
    }

    pub fn is_role(&self) -> bool {
        self.service == "iam"
            && self.region.is_empty()
            && self.resource.starts_with("role/")
            && !self.resource.contains(':')
    }

    /// The name in a resource such as `function:NAME` or `stateMachine:NAME:VERSION`, if it is of that `kind`.
    pub fn name(&self, kind: &str) -> Option<&'a str> {
        self.resource
            .strip_prefix(kind)?
            .strip_prefix(':')?
            .split(':')
            .next()
    }
}

impl fmt::Display for Arn<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            partition,
            service,
            region,
            account,
            resource,
        } = self;
        write!(
            formatter,
            "arn:{partition}:{service}:{region}:{account}:{resource}"
        )
    }
}

/// The user or role behind a caller's ARN: a role's session is taken off.
pub fn principal(arn: &str) -> String {
    let role = Arn::parse(arn)
        .filter(|arn| arn.service == "sts" && arn.region.is_empty())
        .and_then(|session| {
            let name = session
                .resource
                .strip_prefix("assumed-role/")?
                .split('/')
                .next()?;
            Some(
                Arn {
                    service: "iam",
                    resource: &format!("role/{name}"),
                    ..session
                }
                .to_string(),
            )
        });
    role.unwrap_or_else(|| arn.to_owned())
}

/// Whether a caller fits an ARN pattern. A role's ARN stands for all its sessions.
pub fn matches(pattern: &str, arn: &str) -> bool {
    // A session's ARN leaves out the role's path, and a role's name is unique without it.
    let keeps_its_meaning = |role: &String| role == pattern || !role.contains(":role/*");
    let role = without_path(pattern).filter(keeps_its_meaning);
    fits(pattern, arn) || role.is_some_and(|role| fits(&role, &principal(arn)))
}

/// A role's ARN, or a pattern of one, less the role's path. `None` if it is not a role's.
pub fn without_path(role: &str) -> Option<String> {
    let (account, path) = role.split_once(":role/")?;
    Some(format!(
        "{account}:role/{}",
        path.rsplit('/').next().unwrap_or(path)
    ))
}

/// A role's name is unique in its account, whatever its path or case.
pub fn same_role(one: &str, other: &str) -> bool {
    let essence = |arn: &str| {
        (
            Arn::parse(arn).map(|arn| arn.account.to_owned()),
            arn.rsplit('/').next().map(str::to_lowercase),
        )
    };
    essence(one) == essence(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_arns_and_a_role_matches_its_sessions() {
        let session = "arn:aws:sts::111122223333:assumed-role/Ops/alice";
        for pattern in [
            "arn:aws:iam::111122223333:role/team/Ops",
            "arn:aws:sts::*:assumed-role/O*/*",
            "arn:aws:iam::*:role/Ops",
            session,
        ] {
            assert!(matches(pattern, session), "{pattern}");
        }
        for pattern in [
            "",
            "arn:aws:iam::*:role/Op",
            "arn:aws:iam::*:role/admins/*",
            "arn:aws:iam::*:user/alice",
            "arn:aws:iam::999999999999:role/Ops",
        ] {
            assert!(!matches(pattern, session), "{pattern}");
        }
        assert!(!fits("a*a", "a"));
    }
}
