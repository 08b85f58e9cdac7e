//! Gets a source's files ready for Terragrunt.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hcl_edit::{Span, structure::Body};
use plangate_base::{Code, Failure};
use plangate_scan::configuration::read_text;
use plangate_spec::terragrunt::CACHE;
use sha1::{Digest as _, Sha1};
use walkdir::WalkDir;

/// Terragrunt's files, each with a text to put back in it.
pub type Originals = Vec<(PathBuf, String)>;

fn walk(source: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    let is_closed = |path: &Path| {
        [".git", ".terraform", CACHE]
            .iter()
            .any(|name| path.ends_with(name))
    };
    WalkDir::new(source)
        .into_iter()
        .filter_entry(move |entry| !entry.path().parent().is_some_and(is_closed))
        .flatten()
}

/// `text` with blanks in the place of each attribute that `pick` gives, so that errors keep their lines.
fn without(text: &str, pick: fn(&Body) -> Vec<&hcl_edit::structure::Attribute>) -> Option<String> {
    let mut bytes = text.as_bytes().to_vec();
    for attribute in pick(&text.parse().ok()?) {
        let written = &mut bytes[attribute.span()?];
        written
            .iter_mut()
            .filter(|byte| **byte != b'\n')
            .for_each(|byte| *byte = b' ');
    }
    String::from_utf8(bytes).ok()
}

/// An empty one only lets a dependency have no outputs.
fn mocks(body: &Body) -> Vec<&hcl_edit::structure::Attribute> {
    let given = body
        .get_blocks("dependency")
        .filter_map(|block| block.body.get_attribute("mock_outputs"));
    given
        .filter(|mocks| {
            !mocks
                .value
                .as_object()
                .is_some_and(|entries| entries.is_empty())
        })
        .collect()
}

/// Takes out every `mock_outputs`, so that Terragrunt itself fails where it would have used one. A `download_dir` goes
/// too, since only the source is sealed. Returns the files as they were with their mocks.
pub fn remove_mocks(source: &Path) -> Result<Originals> {
    let mut originals = Vec::new();
    let is_hcl = |entry: &walkdir::DirEntry| {
        entry.file_type().is_file()
            && entry
                .file_name()
                .to_string_lossy()
                .trim_end_matches(".json")
                .ends_with(".hcl")
    };
    for path in walk(source)
        .filter(is_hcl)
        .map(walkdir::DirEntry::into_path)
    {
        let text = read_text(&path)?;
        if !text.contains("mock_outputs") && !text.contains("download_dir") {
            continue;
        }
        let unreadable = || {
            let name = path.strip_prefix(source).unwrap_or(&path).display();
            Failure::new(
                Code::SourceFailed,
                format!(
                    "{name} does not parse as HCL, so its mock outputs cannot be kept out of the plan"
                ),
                "`terragrunt hcl validate` says why",
            )
        };
        let mocked = without(&text, |body| {
            Vec::from_iter(body.get_attribute("download_dir"))
        })
        .ok_or_else(unreadable)?;
        let plain = without(&mocked, mocks).ok_or_else(unreadable)?;
        fs::write(&path, &plain)?;
        originals.extend((plain != mocked).then_some((path, mocked)));
    }
    Ok(originals)
}

/// Terragrunt names a unit's downloads after the unit's absolute path, and a revision may be planned at another.
/// Under that name, a module is the revision's own, whatever its branch holds by now.
pub fn adopt_downloads(source: &Path) -> Result<()> {
    let caches: Vec<PathBuf> = walk(source)
        .filter(|entry| entry.file_name() == CACHE)
        .map(walkdir::DirEntry::into_path)
        .collect();
    for cache in caches {
        let unit = cache
            .parent()
            .unwrap_or(source)
            .to_string_lossy()
            .into_owned();
        let name = BASE64_URL_SAFE_NO_PAD.encode(Sha1::digest(unit));
        let mut entries = fs::read_dir(&cache)?.flatten();
        if let Some(earlier) = entries.find(|entry| entry.file_name().len() == name.len()) {
            fs::rename(earlier.path(), cache.join(name))?;
        }
    }
    Ok(())
}
