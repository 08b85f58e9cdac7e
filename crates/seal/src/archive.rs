//! Folders as tar streams.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use tar::{Archive, Builder, Entry, EntryType, Header, HeaderMode};
use walkdir::WalkDir;

const LARGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// With times and modes as they are.
    Exact,
    /// The same files always give the same bytes, and so the same digest.
    Reproducible,
    /// Reproducible, and with what links point to in their place.
    Resolved,
}

/// Writes `members` of `root`, with all beneath them, except what `skip` says of a path relative to `root`.
pub fn pack(
    root: &Path,
    members: &[PathBuf],
    skip: &dyn Fn(&Path) -> bool,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut builder = Builder::new(out);
    let follow = style == Style::Resolved;
    builder.follow_symlinks(follow);
    builder.sparse(false);
    builder.mode(if style == Style::Exact {
        HeaderMode::Complete
    } else {
        HeaderMode::Deterministic
    });
    let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    for member in members {
        let walk = WalkDir::new(root.join(member))
            .follow_links(follow)
            .follow_root_links(follow)
            .sort_by_file_name();
        for entry in walk
            .into_iter()
            .filter_entry(|entry| !skip(&relative(entry.path())))
        {
            let entry = entry?;
            let (name, kind) = (relative(entry.path()), entry.file_type());
            // Sockets and pipes hold no content.
            if !name.as_os_str().is_empty()
                && (kind.is_file() || kind.is_dir() || kind.is_symlink())
            {
                let named = |error: io::Error| {
                    io::Error::new(error.kind(), format!("{}: {error}", entry.path().display()))
                };
                builder
                    .append_path_with_name(entry.path(), name)
                    .map_err(named)?;
            }
        }
    }
    builder.finish()
}

/// One member of an archive, with nothing beneath it.
pub enum Member {
    /// A file, folder or link as the disk has it.
    Disk(PathBuf),
    Link(PathBuf),
    Text(String),
}

/// Writes exactly `members`, by their names in the archive. The same members always give the same bytes.
pub fn pack_listed(members: &BTreeMap<PathBuf, Member>, out: &mut dyn Write) -> io::Result<()> {
    let mut builder = Builder::new(out);
    builder.follow_symlinks(false);
    builder.sparse(false);
    builder.mode(HeaderMode::Deterministic);
    for (name, member) in members {
        let mut header = Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(0);
        let written = match member {
            Member::Disk(path) => builder.append_path_with_name(path, name),
            Member::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                builder.append_link(&mut header, name, target)
            }
            Member::Text(text) => {
                header.set_size(text.len() as u64);
                builder.append_data(&mut header, name, text.as_bytes())
            }
        };
        written.map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", name.display()))
        })?;
    }
    builder.finish()
}

/// Nothing is written outside `into`, whatever the stream says.
pub fn unpack(input: &mut dyn Read, into: &Path) -> io::Result<()> {
    fs::create_dir_all(into)?;
    let into = into.canonicalize()?;
    let mut archive = Archive::new(input);
    let mut folders = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        match place_of_large_file(&entry, &into) {
            Some(place) => write_large_file(&mut entry, &place)?,
            // One that is read-only could not be filled.
            None if entry.header().entry_type().is_dir()
                && entry.header().mode()? & 0o700 != 0o700 =>
            {
                folders.push(entry)
            }
            None => _ = entry.unpack_in(&into)?,
        }
    }
    folders.sort_by_key(|folder| Reverse(folder.path_bytes().into_owned()));
    for mut folder in folders {
        folder.unpack_in(&into)?;
    }
    // A sealed stream is proven whole only at its end.
    io::copy(archive.into_inner(), &mut io::sink()).map(drop)
}

/// The files whose paths end with `ending`, by their paths.
pub fn read_files(input: &mut dyn Read, ending: &str) -> io::Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in Archive::new(input).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if path.ends_with(ending) && entry.size() < LARGE_BYTES as u64 {
            entry.read_to_end(found.entry(path).or_default())?;
        }
    }
    Ok(found)
}

/// `None` unless it is a large file, new, in a folder that is there and is plainly inside `into`.
fn place_of_large_file(entry: &Entry<'_, &mut dyn Read>, into: &Path) -> Option<PathBuf> {
    if !entry.header().entry_type().is_file() || entry.size() < LARGE_BYTES as u64 {
        return None;
    }
    let place = into.join(entry.path().ok()?);
    let folder = place.parent()?;
    let is_inside = folder.starts_with(into) && folder.canonicalize().ok()? == folder;
    (is_inside && place.symlink_metadata().is_err()).then_some(place)
}

/// The tar crate writes 8 KB at a time, which takes the kernel three times as long.
fn write_large_file(entry: &mut Entry<'_, &mut dyn Read>, place: &Path) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(LARGE_BYTES, File::create_new(place)?);
    if io::copy(entry, &mut writer)? != entry.size() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let (file, header) = (writer.into_inner()?, entry.header());
    file.set_permissions(Permissions::from_mode(header.mode()? & 0o777))?;
    let modified = UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime()?));
    modified.map_or(Ok(()), |time| file.set_modified(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A link `out` to the folder above, and then a large program whose name is written as it is given.
    fn archive_with(name: &str) -> Vec<u8> {
        let mut builder = Builder::new(Vec::new());
        let mut link = Header::new_gnu();
        link.set_entry_type(EntryType::Symlink);
        link.set_size(0);
        builder.append_link(&mut link, "out", "..").unwrap();
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(0o4755);
        header.set_mtime(7);
        header.set_size(LARGE_BYTES as u64);
        header.set_cksum();
        builder.append(&header, &vec![1; LARGE_BYTES][..]).unwrap();
        builder.into_inner().unwrap()
    }

    #[test]
    fn a_large_file_keeps_its_mode_and_time_and_cannot_leave_the_folder() {
        let top = tempfile::tempdir().unwrap();
        let into = top.path().join("into");
        unpack(&mut &archive_with("program")[..], &into).unwrap();
        let written = into.join("program").metadata().unwrap();
        assert_eq!(written.permissions().mode() & 0o7777, 0o755);
        assert_eq!(
            written.modified().unwrap(),
            UNIX_EPOCH + Duration::from_secs(7)
        );
        assert!(fs::read(into.join("program")).unwrap() == vec![1; LARGE_BYTES]);

        let outside = top.path().join("escaped");
        for name in ["../escaped", "out/escaped", outside.to_str().unwrap()] {
            _ = unpack(&mut &archive_with(name)[..], &into);
            assert!(!outside.exists(), "{name}");
        }
        let whole = archive_with("cut");
        assert!(unpack(&mut &whole[..whole.len() / 2], &into).is_err());
    }
}
