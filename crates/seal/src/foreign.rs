//! Archives that others made: zip, or tar that is plain, gzipped or under zstd.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufReader, Read, Seek},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use tar::EntryType;

/// A runner holds a source several times over, on a disk of at most 10 GB.
pub const MOST_BYTES: u64 = 2 << 30;
pub const MOST_FILES: usize = 200_000;

fn refuse(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// A folder that is filled within the limits. Links are made last, so that nothing is written through one.
pub struct Tree {
    root: PathBuf,
    bytes: u64,
    files: usize,
    links: Vec<(PathBuf, PathBuf)>,
}

impl Tree {
    pub fn new(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        Ok(Self {
            root: root.canonicalize()?,
            bytes: 0,
            files: 0,
            links: Vec::new(),
        })
    }

    /// Counts an entry of `size` bytes, makes its folder, and returns its place.
    pub fn admit(&mut self, name: &Path, size: u64) -> io::Result<PathBuf> {
        (self.bytes, self.files) = (self.bytes.saturating_add(size), self.files + 1);
        within_limits(self.bytes, self.files)?;
        if !name
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(refuse(format!(
                "its entry {} would land outside its folder",
                name.display()
            )));
        }
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        Ok(path)
    }

    fn file(
        &mut self,
        name: &Path,
        size: u64,
        mode: u32,
        content: &mut dyn Read,
    ) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options
            .write(true)
            .create(true)
            .truncate(true)
            .mode(mode & 0o755 | 0o600);
        if io::copy(
            &mut content.take(size.saturating_add(1)),
            &mut options.open(self.admit(name, size)?)?,
        )? != size
        {
            return Err(refuse(format!(
                "its entry {} does not have the size that it states",
                name.display()
            )));
        }
        Ok(())
    }

    fn link(&mut self, name: &Path, target: PathBuf) -> io::Result<()> {
        let path = self.admit(name, 0)?;
        self.links.push((path, target));
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        // Every link's folder is a real one by now, so no link can be made through another.
        self.links
            .iter()
            .try_for_each(|(path, target)| symlink(target, path))?;
        for (path, target) in &self.links {
            // As much of the way as exists is followed, and the rest may only lead down.
            let way = path.with_file_name("").join(target);
            let reached = way
                .ancestors()
                .find_map(|part| Some((part.canonicalize().ok()?, way.strip_prefix(part).ok()?)));
            let climbs = |rest: &Path| rest.components().any(|part| part == Component::ParentDir);
            if reached.is_none_or(|(real, rest)| !real.starts_with(&self.root) || climbs(rest)) {
                let name = path.strip_prefix(&self.root).unwrap_or(path).display();
                return Err(refuse(format!("its link {name} points outside its folder")));
            }
        }
        Ok(())
    }
}

fn within_limits(bytes: u64, files: usize) -> io::Result<()> {
    if bytes > MOST_BYTES || files > MOST_FILES {
        return Err(refuse(format!(
            "it holds more than {} GiB or {MOST_FILES} files",
            MOST_BYTES >> 30
        )));
    }
    Ok(())
}

/// Returns false if `file` is no archive. A URL often has no ending, so the first bytes tell.
pub fn unpack(file: &Path, into: &Path) -> io::Result<bool> {
    let (mut input, mut head, mut tree) = (
        BufReader::new(File::open(file)?),
        Vec::new(),
        Tree::new(into)?,
    );
    input.by_ref().take(262).read_to_end(&mut head)?;
    input.rewind()?;
    match head.as_slice() {
        [b'P', b'K', 3, 4, ..] => unzip(input, &mut tree)?,
        [0x1f, 0x8b, ..] => untar(&mut flate2::bufread::MultiGzDecoder::new(input), &mut tree)?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => untar(&mut crate::decompress(Box::new(input))?, &mut tree)?,
        [.., b'u', b's', b't', b'a', b'r'] => untar(&mut input, &mut tree)?,
        _ => return Ok(false),
    }
    tree.finish().map(|()| true)
}

fn unzip(input: BufReader<File>, tree: &mut Tree) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(input)?;
    within_limits(
        archive
            .decompressed_size()
            .unwrap_or(0)
            .try_into()
            .unwrap_or(u64::MAX),
        archive.len(),
    )?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // Windows PowerShell writes its own separator.
        let name = entry.name()?.replace('\\', "/");
        if name.ends_with('/') {
            fs::create_dir_all(tree.admit(name.as_ref(), 0)?)?;
        } else if entry.is_symlink() {
            tree.link(name.as_ref(), io::read_to_string(entry.take(4096))?.into())?;
        } else {
            tree.file(
                name.as_ref(),
                entry.size(),
                entry.unix_mode().unwrap_or(0o644),
                &mut entry,
            )?;
        }
    }
    Ok(())
}

fn untar(input: &mut dyn Read, tree: &mut Tree) -> io::Result<()> {
    // Entries that are passed over, and long names, count too.
    let mut archive = tar::Archive::new(input.take(MOST_BYTES + MOST_FILES as u64 * 2048));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (name, target) = (
            entry.path()?.into_owned(),
            entry.link_name()?.unwrap_or_default().into_owned(),
        );
        match entry.header().entry_type() {
            EntryType::Directory => fs::create_dir_all(tree.admit(&name, 0)?)?,
            EntryType::Symlink => tree.link(&name, target)?,
            EntryType::Link => {
                let mut original = File::open(tree.admit(&target, 0)?)?;
                tree.file(
                    &name,
                    original.metadata()?.len(),
                    entry.header().mode()?,
                    &mut original,
                )?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                tree.file(&name, entry.size(), entry.header().mode()?, &mut entry)?;
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is a name and a link's target, or a size for a file.
    fn unpacked(entries: &[(&str, Result<&str, u64>)]) -> Result<(), String> {
        let mut bytes = Vec::new();
        for (name, content) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_mode(0o644);
            header.set_size(content.err().unwrap_or(0));
            if let Ok(target) = content {
                header.set_entry_type(EntryType::Symlink);
                header.set_link_name(target).unwrap();
            }
            header.set_cksum();
            bytes.extend(header.as_bytes());
        }
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("archive"), bytes).unwrap();
        let outcome = unpack(&folder.path().join("archive"), &folder.path().join("into"));
        assert_eq!(
            fs::read_dir(&folder).unwrap().count(),
            2,
            "something was written outside"
        );
        outcome
            .map(|known| assert!(known))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn nothing_leaves_the_folder_or_passes_the_limit() {
        assert_eq!(
            unpacked(&[("a/b", Err(0)), ("c/d", Ok("../a/b")), ("e", Ok("missing"))]),
            Ok(())
        );
        let refused = |entries: &[_], cause: &str| {
            assert!(
                unpacked(entries).unwrap_err().contains(cause),
                "{entries:?}"
            )
        };
        refused(&[("../x", Err(0))], "entry ../x would land outside");
        refused(&[("a", Ok("/etc"))], "link a points outside");
        refused(&[("a", Ok("../missing"))], "link a points outside");
        refused(
            &[("a", Ok(".")), ("b", Ok("a/.."))],
            "link b points outside",
        );
        refused(&[("a", Ok("..")), ("a/x", Err(0))], "exists");
        refused(&[("big", Err(3 << 30))], "more than 2 GiB");
    }
}
