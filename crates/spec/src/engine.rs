//! The two engines: what each version can do, and where its makers publish it.

use std::fmt;

use plangate_base::{Code, Digest, Failure, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    #[default]
    OpenTofu,
    Terraform,
}

/// An engine as a pipeline asks for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub name: EngineName,
    pub version: Option<String>,
}

/// Where a release's files are.
#[derive(Debug, PartialEq)]
pub struct ReleaseUrls {
    pub file: String,
    pub checksums: String,
    /// OpenPGP's, of the checksums.
    pub signature: String,
}

/// One version of one engine.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: EngineName,
    pub version: String,
}

type Number = [u64; 3];

impl fmt::Display for EngineName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.version)
    }
}

/// `None` unless it is like `1.10.0` or `1.10.0-rc1`, and so is safe in a URL and an object's name.
fn number(version: &str) -> Option<Number> {
    let version = semver::Version::parse(version).ok()?;
    let is_plain =
        version.build.is_empty() && version.pre.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_plain.then_some([version.major, version.minor, version.patch])
}

/// What a `SHA256SUMS` file lists for the file `name`.
pub fn checksum(sums: &str, name: &str) -> Option<Digest> {
    let mut lines = sums.lines().filter_map(|line| line.split_once(' '));
    let (digits, _) = lines.find(|(_, file)| file.trim().trim_start_matches('*') == name)?;
    Digest::from_hex(digits)
}

/// The day on which OpenTofu's support ends for each series, by its changelog. The series before these ended no later than the first.
const SUPPORT_ENDS: [([u64; 2], &str); 4] = [
    ([1, 11], "2026-08-01T00:00:00Z"),
    ([1, 12], "2027-02-01T00:00:00Z"),
    ([1, 13], "2027-08-01T00:00:00Z"),
    ([1, 14], "2028-02-01T00:00:00Z"),
];

/// Whether OpenTofu's makers are known to have stopped mending this version by `now`.
pub fn is_past_support(opentofu: &str, now: Time) -> bool {
    let Some([major, minor, _]) = number(opentofu) else {
        return false;
    };
    SUPPORT_ENDS.iter().any(|(series, day)| {
        [major, minor] <= *series && day.parse().is_ok_and(|end| Time(end) <= now)
    })
}

impl EngineName {
    pub fn program(self) -> &'static str {
        if self == Self::OpenTofu {
            "tofu"
        } else {
            "terraform"
        }
    }

    /// The oldest version that plangate drives.
    pub fn oldest(self) -> &'static str {
        if self == Self::OpenTofu {
            "1.6.0"
        } else {
            "1.5.7"
        }
    }

    /// The OpenPGP key with which its makers sign a release's list of checksums.
    pub fn signing_key(self) -> &'static str {
        match self {
            Self::OpenTofu => include_str!("../keys/opentofu.asc"),
            Self::Terraform => include_str!("../keys/hashicorp.asc"),
        }
    }

    fn releases(self) -> &'static str {
        match self {
            Self::OpenTofu => "https://github.com/opentofu/opentofu/releases/download",
            Self::Terraform => "https://releases.hashicorp.com/terraform",
        }
    }
}

impl std::str::FromStr for Choice {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let (name, version) = text
            .split_once('@')
            .map_or((text, None), |(name, version)| (name, Some(version)));
        let name = match name {
            "opentofu" => EngineName::OpenTofu,
            "terraform" => EngineName::Terraform,
            _ => {
                let hint = "use `opentofu` or `terraform`, with @VERSION if you like";
                return Err(Failure::new(
                    Code::InvalidPipeline,
                    format!("there is no engine `{name}`"),
                    hint,
                ));
            }
        };
        // An admin may have pushed a build of OpenTofu under any name.
        if let Some(version) = version.filter(|_| name == EngineName::Terraform) {
            Release {
                name,
                version: version.to_owned(),
            }
            .check()?;
        }
        Ok(Self {
            name,
            version: version.map(str::to_owned),
        })
    }
}

impl Release {
    /// Whether it is one that could be fetched.
    pub fn check(&self) -> Result<(), Failure> {
        let (name, oldest) = (self.name, self.name.oldest());
        if number(&self.version) >= number(oldest) {
            return Ok(());
        }
        Err(Failure::new(
            Code::ToolchainMissing,
            format!(
                "`{}` is not a whole version of {name}, from {oldest} on",
                self.version
            ),
            format!("write it like {name}@{oldest}"),
        ))
    }

    /// `mirror` has the layout of the makers' site.
    pub fn urls(&self, mirror: Option<&str>) -> ReleaseUrls {
        let Self { name, version } = self;
        let base = mirror.unwrap_or(name.releases()).trim_end_matches('/');
        // OpenTofu's `.sig` is cosign's.
        let (folder, extension) = match name {
            EngineName::OpenTofu => (format!("{base}/v{version}"), "gpgsig"),
            EngineName::Terraform => (format!("{base}/{version}"), "sig"),
        };
        let checksums = format!("{folder}/{}_{version}_SHA256SUMS", name.program());
        ReleaseUrls {
            file: format!("{folder}/{}", self.archive()),
            signature: format!("{checksums}.{extension}"),
            checksums,
        }
    }

    pub fn archive(&self) -> String {
        format!("{}_{}_linux_amd64.zip", self.name.program(), self.version)
    }

    fn is_since(&self, opentofu: Number, terraform: Number) -> bool {
        let first = if self.name == EngineName::OpenTofu {
            opentofu
        } else {
            terraform
        };
        number(&self.version).is_none_or(|number| number >= first)
    }

    /// It reads `.tofu` files, and evaluates variables in backends and state encryption, for every command.
    pub fn has_tofu_dialect(&self) -> bool {
        self.is_since([1, 8, 0], [u64::MAX; 3])
    }

    pub fn has_json_init(&self) -> bool {
        self.is_since([1, 7, 0], [1, 9, 0])
    }

    /// Its apply takes variables, and may refuse a plan that overrode those which it finds by itself.
    pub fn takes_variables_at_apply(&self) -> bool {
        self.is_since([1, 11, 0], [1, 10, 0])
    }

    pub fn has_removed_blocks(&self) -> bool {
        self.is_since([1, 7, 0], [1, 7, 0])
    }

    /// Its s3 backend has `endpoints`, `use_path_style` and `shared_config_files`.
    pub fn has_new_s3_backend(&self) -> bool {
        self.is_since([1, 6, 0], [1, 6, 0])
    }

    pub fn can_skip_account_id(&self) -> bool {
        self.is_since([1, 6, 0], [1, 6, 1])
    }

    /// Its s3 backend takes the profile that it is given, even with AWS keys in the environment.
    pub fn prefers_profile(&self) -> bool {
        self.is_since([1, 7, 0], [1, 7, 0])
    }

    pub fn saves_cloud_plans(&self) -> bool {
        self.is_since([1, 6, 0], [1, 6, 0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn support_ends_on_its_day_for_a_series_and_all_before_it() {
        let is_past = |version, at: &str| is_past_support(version, Time(at.parse().unwrap()));
        assert!(!is_past("1.12.3", "2027-01-31T23:59:59Z"));
        assert!(is_past("1.12.3", "2027-02-01T00:00:00Z"));
        assert!(is_past("1.9.0", "2027-01-01T00:00:00Z"));
        assert!(!is_past("1.99.0", "2040-01-01T00:00:00Z"));
    }

    #[test]
    fn a_version_is_whole_recent_and_plain() {
        for text in [
            "terraform",
            "terraform@1.5.7",
            "terraform@1.10.0-rc1",
            "opentofu@1.9.1",
        ] {
            assert!(text.parse::<Choice>().is_ok(), "{text}");
        }
        for text in [
            "tofu",
            "terraform@1.5.6",
            "terraform@1.9",
            "terraform@1.9.0-../x",
            "terraform@latest",
        ] {
            assert!(text.parse::<Choice>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_release_is_found_where_its_makers_put_it() {
        let release = |name| Release {
            name,
            version: "1.9.1".to_owned(),
        };
        assert_eq!(
            release(EngineName::Terraform).urls(None).file,
            "https://releases.hashicorp.com/terraform/1.9.1/terraform_1.9.1_linux_amd64.zip"
        );
        assert_eq!(
            release(EngineName::OpenTofu).urls(None).signature,
            "https://github.com/opentofu/opentofu/releases/download/v1.9.1/tofu_1.9.1_SHA256SUMS.gpgsig"
        );
    }
}
