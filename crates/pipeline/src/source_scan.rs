//! What a scan of a pipeline's sources has found. A run is resolved from this, and never from the files themselves.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, Failure, ProvisionerId, text::shorten};
use plangate_spec::{Links, source_scan::PipelineFile};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In one pipeline. The register's record lists them.
pub const MOST_PROVISIONERS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Survey)]
pub struct SourceScan {
    /// What the entries of `discover` match.
    pub found: Vec<Found>,
    /// The dependencies that are written in the configurations.
    pub links: BTreeMap<ProvisionerId, Links>,
    /// The provisioners whose folders are Terragrunt units.
    pub units: BTreeSet<ProvisionerId>,
}

/// One environment of one root module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Found {
    /// Its entry's place under `discover`.
    pub entry: usize,
    /// Relative to that entry's source.
    pub folder: String,
    pub environment: Option<String>,
    /// Relative to the folder, as is `backend_file`.
    pub var_file: Option<String>,
    pub backend_file: Option<String>,
    /// Whether only a workspace would tell its environments apart.
    pub needs_workspace: bool,
    /// Its values from the entry's `matrix`, by what follows `discover.` in an expression.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub matrix: BTreeMap<String, String>,
}

/// A runner's answer to a [`ScanRequest`](plangate_spec::source_scan::ScanRequest).
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScanReply {
    Done(ScanResult),
    /// Ask again, with a link to it.
    NeedsTerragrunt,
    Failed(Failure),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScanResult {
    pub commit: String,
    pub headline: Option<Headline>,
    /// The files that fit the patterns.
    pub files: Vec<ScannedFile>,
    pub given: Vec<ScannedFile>,
    /// The folders and files that each provisioner reads.
    pub reads: BTreeMap<ProvisionerId, Vec<String>>,
    /// The files among those that are for another environment of its root module.
    pub unread: BTreeMap<ProvisionerId, Vec<String>>,
    /// One for each question.
    pub answers: Vec<bool>,
    /// For a pull request's commit.
    pub merge: Merge,
}

/// What a commit says of itself. Anyone who can push may have written anything there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Headline {
    pub subject: String,
    pub author: String,
}

impl Headline {
    pub fn new(subject: &str, author: &str) -> Self {
        Self {
            subject: shorten(subject, 200),
            author: shorten(author, 100),
        }
    }
}

/// How a pull request's commit stands to the branch that it is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    /// No runner could look.
    #[default]
    Unknown,
    /// It contains the branch's last commit.
    UpToDate,
    /// It merges cleanly with that commit.
    Behind(String),
    /// The first few files that conflict.
    Conflicts(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScannedFile {
    pub file: PipelineFile,
    #[serde(rename = "survey")]
    pub source_scan: Result<SourceScan, Failure>,
}

impl SourceScan {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Found {
    /// What `<+discover.NAME>` stands for.
    pub fn fact(&self, name: &str, pipeline: &str) -> Option<String> {
        match name {
            "folder" => Some(self.folder.clone()),
            "environment" => Some(self.environment.clone().unwrap_or_default()),
            "id" => Some(self.identifier(pipeline).to_string()),
            _ => self.matrix.get(name).cloned(),
        }
    }

    /// Whether `text` comes out differently for each environment of its root module. The answer must not change when
    /// the matrix gains a value, since it decides where a state is.
    pub fn is_told_apart_by(&self, text: &str) -> bool {
        let reads = |name: &str| text.contains(&format!("<+discover.{name}>"));
        let mut keys = self.matrix.keys().filter(|key| !key.contains('.'));
        let reads_every_key =
            !self.matrix.is_empty() && keys.all(|key| reads(key) || reads(&format!("{key}.name")));
        reads("environment") || reads("id") || reads_every_key && self.var_file.is_none()
    }

    /// It depends on nothing but its own path. The top of a source takes the pipeline's name.
    pub fn identifier(&self, pipeline: &str) -> ProvisionerId {
        let folder = if self.folder.is_empty() {
            pipeline
        } else {
            &self.folder
        };
        identifier(&format!(
            "{folder}/{}",
            self.environment.as_deref().unwrap_or_default()
        ))
    }
}

/// The words of `path`, with hyphens between them. If that is too long or loses letters, a digest of the path keeps it
/// apart from others. The end always stays, since it names the environment, and gates go by it.
pub fn identifier(path: &str) -> ProvisionerId {
    let is_kept = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let words: Vec<&str> = path
        .split(|letter| !is_kept(letter))
        .filter(|word| !word.is_empty())
        .collect();
    let plain = words.join("-");
    let digest = &Digest::of(path.trim_matches('/')).hex()[..8];
    let name = match plain.len() {
        0 => digest.to_owned(),
        length if length <= ProvisionerId::LIMIT && path.is_ascii() => plain,
        1..=54 => format!("{digest}-{plain}"),
        length => format!(
            "{}-{digest}-{}",
            plain[..18].trim_end_matches('-'),
            plain[length - 36..].trim_start_matches('-')
        ),
    };
    name.parse().expect("it has only what a name may")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identifier_keeps_its_environment_however_long_its_path() {
        assert_eq!(identifier("stacks/app/dev").as_str(), "stacks-app-dev");
        let long = |middle: &str| {
            identifier(&format!(
                "acme-platform-infrastructure/{middle}/networking-hub-and-spoke/environments/production"
            ))
        };
        assert!(long("a").as_str().ends_with("-environments-production"));
        assert_ne!(long("a"), long("b"));
        assert_ne!(identifier("网络/prod"), identifier("应用/prod"));
    }
}
