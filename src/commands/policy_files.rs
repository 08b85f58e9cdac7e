//! Reads policies and their data from the user's folders.

use std::path::Path;

use plangate_base::{Code, Failure};
use plangate_policy::Files;
use plangate_scan::configuration::read_text;
use walkdir::WalkDir;

/// Of the policies, and again of their data. The API takes both in one request, with room for escapes.
const MOST_BYTES: u64 = 2 << 20;

/// The files in a folder whose names are `wanted`, or the one file that `path` is.
fn read_files(path: &Path, wanted: fn(&str) -> bool, what: &str) -> Result<Files, Failure> {
    let refuse = |place: &Path, cause: &dyn std::fmt::Display| {
        let hint = format!("name a folder of {what} files, saved as UTF-8");
        Failure::new(
            Code::InvalidProject,
            format!("{}: {cause}", place.display()),
            hint,
        )
    };
    let (mut files, mut bytes) = (Files::new(), 0);
    for entry in WalkDir::new(path).follow_links(true) {
        let entry = entry.map_err(|error| refuse(path, &error))?;
        let file = entry.path();
        let name = match file.strip_prefix(path) {
            Ok(inside) if entry.depth() > 0 => inside.to_string_lossy(),
            _ => entry.file_name().to_string_lossy(),
        };
        if wanted(&name) && entry.file_type().is_file() {
            bytes += entry
                .metadata()
                .map_err(|error| refuse(file, &error))?
                .len();
            if bytes > MOST_BYTES {
                return Err(refuse(path, &format!("its {what} files are over 2 MiB")));
            }
            files.insert(
                name.into_owned(),
                read_text(file).map_err(|error| refuse(file, &error))?,
            );
        }
    }
    Ok(files)
}

/// Tests are left out, as `conftest test` never runs them.
pub fn read_policies(path: &Path) -> Result<Files, Failure> {
    let files = read_files(
        path,
        |name| name.ends_with(".rego") && !name.ends_with("_test.rego"),
        ".rego",
    )?;
    if files.is_empty() {
        let message = format!("{}: there is no policy in it", path.display());
        return Err(Failure::new(
            Code::InvalidProject,
            message,
            "name a folder of .rego files",
        ));
    }
    Ok(files)
}

pub fn read_data(path: &Path) -> Result<Files, Failure> {
    let files = read_files(
        path,
        |name| plangate_policy::is_data(&name.to_lowercase()),
        "JSON or YAML",
    )?;
    // OPA would skip it, and a policy that lacks its list of what is banned allows everything.
    if let Some(name) = files.keys().find(|name| !plangate_policy::is_data(name)) {
        let message = format!("{name}: a data file's ending must be in lower case");
        return Err(Failure::new(Code::InvalidProject, message, "rename it"));
    }
    Ok(files)
}
