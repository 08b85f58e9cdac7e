//! Writes files that the engine may be reading.

use std::path::Path;

use anyhow::Result;

/// Writes by a rename, so that a reader sees no half, and a link at `path` is not followed.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::Write::write_all(&mut file, text.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}
