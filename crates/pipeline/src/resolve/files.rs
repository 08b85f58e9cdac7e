//! `var_files` and `backend_config_files`.

use plangate_base::ids::is_name;
use plangate_expression::Template;
use plangate_spec::{Source, ValuesFile};

use super::scope::Scope;
use crate::{
    definition::join,
    syntax::{self, File},
    yaml::{Place, TextOr},
};

/// Their commits are kept in the stage's record.
const MOST_FILES: usize = 20;

/// Reads a source as strictly as the provisioner's credentials demand.
pub type SourceReader<'a> = &'a dyn Fn(&syntax::Source, &Place) -> Option<(Source, String)>;

/// `key` is the list's name in the file.
pub fn read(
    key: &str,
    files: &[TextOr<File>],
    place: &Place,
    sources: SourceReader<'_>,
    scope: &Scope<'_>,
) -> Vec<ValuesFile> {
    if files.len() > MOST_FILES {
        scope.fault(
            place,
            format!("`{key}` has more than {MOST_FILES} entries"),
            "list one source's files under its `paths`",
        );
    }
    let read = |(index, TextOr(file)): (usize, &TextOr<File>)| {
        let (place, optional) = (place.at(index), file.optional.unwrap_or(false));
        match file {
            File {
                path: Some(path),
                content: None,
                source: None,
                paths: None,
                id: None,
                ..
            } => {
                let path = scope.text(&place, path)?;
                if path.starts_with('/') || path.contains('\0') {
                    scope.fault(
                        &place,
                        "the path must be relative to the root module",
                        "write it like env/dev.tfvars",
                    );
                }
                Some(ValuesFile::Local { path, optional })
            }
            File {
                content: Some(text),
                path: None,
                source: None,
                paths: None,
                id: None,
                optional: None,
            } => scope
                .read(&place.at("content"), |names| Template::parse(text, names))
                .map(ValuesFile::Inline),
            File {
                source: Some(written),
                path: None,
                content: None,
                ..
            } => {
                let id = file.id.clone().unwrap_or(format!("{key}-{}", index + 1));
                if !is_name(&id) || id.len() > 64 || id == "source" {
                    scope.fault(
                        &place.at("id"),
                        "this cannot name a source",
                        "use up to 64 letters, digits, `_` and `-`, and not `source`",
                    );
                }
                let (source, folder) = sources(written, &place.at("source"))?;
                let paths = paths(file, &source, &folder, &place.at("paths"), scope);
                Some(ValuesFile::Remote {
                    id,
                    source,
                    paths,
                    optional,
                })
            }
            _ => {
                let hint = "write a path, {content: TEXT}, or {source: ..., paths: [...]}";
                scope.fault(&place, "these keys do not describe one file", hint);
                None
            }
        }
    };
    files
        .iter()
        .enumerate()
        .take(MOST_FILES)
        .filter_map(read)
        .collect()
}

fn paths(
    file: &File,
    source: &Source,
    folder: &str,
    place: &Place,
    scope: &Scope<'_>,
) -> Vec<String> {
    let is_one_file = matches!(source, Source::Url(archive) | Source::S3 { archive, .. } if !archive.url.ends_with('/'));
    if file.paths.as_ref().map_or(!is_one_file, Vec::is_empty) {
        scope.fault(
            place,
            "`paths` must name the source's files",
            "write `paths: [dev.tfvars]`",
        );
    }
    let read = |(index, path): (usize, &String)| {
        let joined = join(folder, &scope.text(&place.at(index), path)?);
        if joined.is_none() {
            scope.fault(
                &place.at(index),
                "the path must stay inside its source",
                "remove the `..`",
            );
        }
        joined
    };
    file.paths
        .iter()
        .flatten()
        .enumerate()
        .filter_map(read)
        .collect()
}
