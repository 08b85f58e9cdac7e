//! Names. Each is checked once, on the way in, so that it is safe in an object
//! key, an IAM policy, a parameter name, a URL path and a file name.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, thiserror::Error)]
#[error(
    "{text:?} is not a valid {what}: use 1 to {limit} letters, digits, `_` and `-`, not starting with `-`"
)]
pub struct InvalidName {
    what: &'static str,
    text: String,
    limit: usize,
}

/// Whether `text` is made only of the characters that names may hold.
pub fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    !text.is_empty() && !text.starts_with('-') && text.bytes().all(allowed)
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $limit:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub const LIMIT: usize = $limit;

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                if is_name(&text) && text.len() <= $limit {
                    Ok(Self(text))
                } else {
                    Err(InvalidName { what: $what, text, limit: $limit })
                }
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

// Provisioner, stage and step ids go into a session's tags, each of which holds 256 characters.
name!(PipelineName, "pipeline name", 100);
name!(
    /// Owns one state and one lock.
    ProvisionerId,
    "provisioner identifier", 64
);
name!(
    /// Sorts by the time the run started.
    RunId,
    "run id",
    26
);
name!(StageId, "stage id", 64);
name!(StepId, "step id", 64);
name!(Workspace, "workspace", 90);

impl RunId {
    /// Its millisecond and ten random bits, which the command takes for the whole.
    pub fn short(&self) -> &str {
        &self.0[..self.0.len().min(12)]
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl Workspace {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl From<&ProvisionerId> for StageId {
    fn from(provisioner: &ProvisionerId) -> Self {
        Self(provisioner.0.clone())
    }
}

impl StepId {
    /// `base`, numbered from 2 on if that is taken.
    pub fn numbered(base: &str, is_taken: impl Fn(&Self) -> bool) -> Self {
        let (mut id, mut number) = (Self::derived(base, ""), 1);
        while is_taken(&id) {
            number += 1;
            id = Self::derived(base, &format!("-{number}"));
        }
        id
    }

    /// An id that plangate makes up from another name and a short suffix.
    pub fn derived(base: &str, suffix: &str) -> Self {
        let kept = base.len().min(Self::LIMIT - suffix.len());
        Self(format!("{}{suffix}", &base[..kept]))
    }
}

/// One stage of one run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct StageKey {
    pub run: RunId,
    pub stage: StageId,
}

impl StageKey {
    pub fn step(&self, step: &StepId) -> StepKey {
        StepKey {
            run: self.run.clone(),
            stage: self.stage.clone(),
            step: step.clone(),
        }
    }
}

/// One step of one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StepKey {
    pub run: RunId,
    pub stage: StageId,
    pub step: StepId,
}

impl StepKey {
    pub fn stage(&self) -> StageKey {
        StageKey {
            run: self.run.clone(),
            stage: self.stage.clone(),
        }
    }
}

impl fmt::Display for StepKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.run, self.stage, self.step)
    }
}

pub fn is_secret_name(name: &str) -> bool {
    (1..=256).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/_+=.@-".contains(&byte))
}

/// The rules of `git check-ref-format`.
pub fn is_ref_name(name: &str) -> bool {
    let bad_character =
        |character: char| character.is_ascii_control() || " ~^:?*[\\".contains(character);
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    !(name.contains(bad_character)
        || name.contains("..")
        || name.contains("@{")
        || name.ends_with('.')
        || name.split('/').any(bad_part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_widen_a_key_a_policy_or_a_command() {
        for text in [
            "",
            "a/b",
            "..",
            "a*",
            "a b",
            "-x",
            "${x}",
            "é",
            &"a".repeat(65),
        ] {
            assert!(text.parse::<ProvisionerId>().is_err(), "{text}");
        }
        assert_eq!(
            "Net_1-a".parse::<ProvisionerId>().unwrap().as_str(),
            "Net_1-a"
        );
    }
}
