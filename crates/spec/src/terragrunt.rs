//! Terragrunt: where its makers publish it, and what its files are called.

use crate::engine::ReleaseUrls;

/// As a tool, and as a program.
pub const NAME: &str = "terragrunt";
/// The file that makes a folder a unit.
pub const UNIT_FILE: &str = "terragrunt.hcl";
/// The file that units are generated from.
pub const STACK_FILE: &str = "terragrunt.stack.hcl";
/// Beside that file, where they go unless it says otherwise.
pub const GENERATED: &str = ".terragrunt-stack";
/// Where a unit's module is copied to and run.
pub const CACHE: &str = ".terragrunt-cache";
/// The program, as a release names it.
pub const ASSET: &str = "terragrunt_linux_amd64";

const RELEASES: &str = "https://github.com/gruntwork-io/terragrunt/releases/download";

/// `mirror` has the layout of the makers' site.
pub fn urls(version: &str, mirror: Option<&str>) -> ReleaseUrls {
    let base = mirror.unwrap_or(RELEASES).trim_end_matches('/');
    ReleaseUrls {
        file: format!("{base}/v{version}/{ASSET}"),
        checksums: format!("{base}/v{version}/SHA256SUMS"),
        signature: format!("{base}/v{version}/SHA256SUMS.gpgsig"),
    }
}

/// The command line that plangate uses came with 1.0.
pub fn is_supported(version: &str) -> bool {
    semver::Version::parse(version)
        .is_ok_and(|version| version.major >= 1 && version.build.is_empty())
}
