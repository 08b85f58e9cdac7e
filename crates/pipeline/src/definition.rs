//! All that is registered for a pipeline.

use std::collections::BTreeMap;

use plangate_base::Digest;
use plangate_spec::{GitReference, Source};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::source_scan::SourceScan;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The pipeline file.
    pub text: String,
    /// By the `path` as the file writes it.
    #[serde(default)]
    pub uploads: BTreeMap<String, Upload>,
    #[serde(default, skip_serializing_if = "SourceScan::is_empty")]
    #[serde(rename = "survey")]
    pub source_scan: SourceScan,
    /// Only plangate sets it, for a pipeline that it has read from git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<GitOrigin>,
}

/// The archive that a `path` source became at registration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    pub digest: Digest,
    /// Where the path lies in the archive, which also holds the modules beside it.
    pub root: String,
}

/// Where in git a pipeline is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GitOrigin {
    /// Its name under the project file's `repositories`.
    pub repository: String,
    pub url: String,
    pub connector: Option<String>,
    pub branch: String,
    pub file: String,
}

impl GitOrigin {
    pub fn source(&self) -> Source {
        Source::Git {
            url: self.url.clone(),
            reference: GitReference::Branch(self.branch.clone()),
            connector: self.connector.clone(),
        }
    }
}

impl Definition {
    /// The source that a `path` means, and where in it the path leads.
    pub fn locate(&self, path: &str) -> Option<(Source, String)> {
        match (self.uploads.get(path), &self.origin) {
            (Some(upload), _) => Some((Source::Upload(upload.digest), upload.root.clone())),
            (None, Some(origin)) => Some((origin.source(), beside(&origin.file, path)?)),
            (None, None) => None,
        }
    }
}

/// Where `path` leads from the folder of `file`. `None` if that is outside their repository.
pub fn beside(file: &str, path: &str) -> Option<String> {
    join(file, &format!("../{path}")).filter(|_| !path.starts_with('/'))
}

/// `path` from `folder`, in its plainest form. `None` if it climbs past the top.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop()?,
            _ => segments.push(segment),
        }
    }
    Some(segments.join("/")).filter(|joined| !joined.contains('\0'))
}

/// The way from the folder `from` to `to`, both relative to the same top.
pub fn way(from: &str, to: &str) -> String {
    let names = |path| str::split(path, '/').filter(|name| !name.is_empty());
    let shared = names(from)
        .zip(names(to))
        .take_while(|(one, other)| one == other)
        .count();
    let up = names(from).skip(shared).map(|_| "..");
    up.chain(names(to).skip(shared))
        .collect::<Vec<_>>()
        .join("/")
}
