//! ARNs, and the callers and roles behind them.

use crate::pattern::fits;

/// The user or role behind a caller's ARN: a role's session is taken off.
pub fn principal(arn: &str) -> String {
    match arn.splitn(6, ':').collect::<Vec<_>>().as_slice() {
        ["arn", partition, "sts", "", account, resource] if resource.starts_with("assumed-role/") => {
            format!("arn:{partition}:iam::{account}:role/{}", resource.split('/').nth(1).unwrap_or_default())
        }
        _ => arn.to_owned(),
    }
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
    Some(format!("{account}:role/{}", path.rsplit('/').next().unwrap_or(path)))
}

/// A role's name is unique in its account, whatever its path or case.
pub fn same_role(one: &str, other: &str) -> bool {
    let essence =
        |arn: &str| (arn.split(':').nth(4).map(str::to_owned), arn.rsplit('/').next().map(str::to_lowercase));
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
