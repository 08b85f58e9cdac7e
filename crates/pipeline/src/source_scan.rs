//! What a scan of a pipeline's sources has found. A run is resolved from this, and never from the files themselves.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, Failure, ProvisionerId, text::shorten};
use plangate_spec::{Links, source_scan::PipelineFile, terragrunt::GENERATED};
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
    /// What the `terraform_binary` of those units says, as `engine` would.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engines: BTreeMap<ProvisionerId, String>,
    /// The earlier identifiers of those whose folders have moved, the last first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moved_from: BTreeMap<ProvisionerId, Vec<ProvisionerId>>,
    /// For a pull request's preview: the folders that its own pipeline file gives to those in force.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub relocated: BTreeMap<ProvisionerId, String>,
}

/// One environment of one root module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Found {
    /// Its entry's place under `discover`.
    pub entry: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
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
    Done(Box<ScanResult>),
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
    /// Those for which `reads` may not be all.
    #[serde(default)]
    pub gaps: BTreeMap<ProvisionerId, Gap>,
    /// The folders that git sees as moved, each with its new place.
    #[serde(default)]
    pub moves: BTreeMap<String, String>,
    /// One for each question.
    pub answers: Vec<bool>,
    /// For those whose answer is yes, as far as the branch's recent history tells.
    #[serde(default)]
    pub distances: Vec<Distance>,
    /// For a pull request's commit.
    pub merge: Merge,
}

/// How many of a branch's commits after `since` have changed what a provisioner reads. A merge counts as one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Distance {
    pub provisioner: ProvisionerId,
    pub since: String,
    pub commits: u32,
}

/// A configuration has a path that its text does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// A plan that is watched shows it.
    UntilWatched,
    Lasting,
}

/// What a provisioner reads of a repository.
#[derive(Debug, Default)]
pub struct Reads {
    /// Folders and files. The top is the empty path.
    pub paths: Vec<String>,
    /// The files among those that are for another environment of its root module.
    pub unread: Vec<String>,
}

impl ScanResult {
    /// `live` are the paths of the live revision, and `opened` what its plan was seen to open, if it was watched.
    pub fn reads_of(
        &self,
        id: &ProvisionerId,
        live: &[String],
        opened: Option<&Vec<String>>,
    ) -> Reads {
        let Some(found) = self.reads.get(id) else {
            return Reads {
                paths: live.to_vec(),
                unread: Vec::new(),
            };
        };
        let may_read_anything = match self.gaps.get(id) {
            Some(Gap::UntilWatched) => opened.is_none(),
            gap => gap.is_some(),
        };
        // A plan that cannot tell what it reads names the top, and the scan knows better.
        let known = live.iter().filter(|path| !path.is_empty());
        let paths = known.chain(found).chain(opened.into_iter().flatten());
        let mut unread = self.unread.get(id).cloned().unwrap_or_default();
        unread.retain(|file| !may_read_anything && opened.is_none_or(|all| !all.contains(file)));
        Reads {
            paths: (paths.cloned().chain(may_read_anything.then(String::new))).collect(),
            unread,
        }
    }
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
        let start = match &self.prefix {
            Some(prefix) => format!("{prefix}/{}", self.folder),
            None if self.folder.is_empty() => pipeline.to_owned(),
            None => self.folder.clone(),
        };
        let environment = self.environment.as_deref().unwrap_or_default();
        identifier(&format!("{start}/{environment}"))
    }
}

/// Without the hidden folders that Terragrunt generates a stack's units in.
pub fn plain_path(path: &str) -> String {
    Vec::from_iter(path.split('/').filter(|name| *name != GENERATED)).join("/")
}

/// The words of `path`, with hyphens between them. If that is too long or loses letters, a digest of the path keeps it
/// apart from others. The end always stays, since it names the environment, and gates go by it.
pub fn identifier(path: &str) -> ProvisionerId {
    let path = plain_path(path);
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

    #[test]
    fn a_path_that_the_text_does_not_tell_may_be_any_until_a_plan_has_been_watched() {
        let id: ProvisionerId = "prod".parse().unwrap();
        let names = |names: &[&str]| Vec::from_iter(names.iter().map(|name| (*name).to_owned()));
        let reads = |gap: Option<Gap>, opened: Option<&[&str]>| {
            let scanned = ScanResult {
                reads: [(id.clone(), names(&["app"]))].into(),
                unread: [(id.clone(), names(&["app/dev.tfvars"]))].into(),
                gaps: gap.map(|gap| (id.clone(), gap)).into_iter().collect(),
                ..ScanResult::default()
            };
            let reads = scanned.reads_of(&id, &names(&[""]), opened.map(names).as_ref());
            format!("{:?} {:?}", reads.paths, reads.unread)
        };
        assert_eq!(reads(None, None), r#"["app"] ["app/dev.tfvars"]"#);
        assert_eq!(reads(Some(Gap::UntilWatched), None), r#"["app", ""] []"#);
        assert_eq!(
            reads(Some(Gap::UntilWatched), Some(&["conf/x"])),
            r#"["app", "conf/x"] ["app/dev.tfvars"]"#
        );
        assert_eq!(reads(Some(Gap::Lasting), Some(&[])), r#"["app", ""] []"#);
        assert_eq!(
            reads(None, Some(&["app/dev.tfvars"])),
            r#"["app", "app/dev.tfvars"] []"#
        );
    }
}
