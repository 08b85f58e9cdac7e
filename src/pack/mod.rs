//! Turns a folder into an archive, with all outside it that its root modules need.

mod ignored;
mod members;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use plangate_base::pattern::fits;
use plangate_scan::{
    configuration::{
        Dialect, Module, from_any, local_state,
        mentions::{Mention, Use},
        normalize,
        reach::Reach,
        read_text,
    },
    discover::is_automatic,
};
use plangate_seal::archive::{self, Member};
use walkdir::WalkDir;

use self::members::Members;

pub struct Wanted<'a> {
    pub path: PathBuf,
    /// The root modules in it.
    pub roots: Vec<PathBuf>,
    /// The var files and backends' files that those may reach for, as the pipeline writes them.
    pub named: &'a [&'a str],
    /// More that they may read, by their hooks, their variables or Terragrunt.
    pub more: BTreeSet<PathBuf>,
    /// No folder above it is taken whole on a guess.
    pub boundary: &'a Path,
}

pub struct Packed {
    /// Where the path lies in the archive.
    pub root: String,
    /// The ignored files that the engine would read.
    pub left_out: BTreeSet<PathBuf>,
}

/// The files that `name` can mean in `root`, whatever its expressions turn out to be.
fn matching(root: &Path, name: &str) -> Vec<PathBuf> {
    let mut pieces = name.split("<+");
    let start = pieces.next().unwrap_or_default();
    let pattern = pieces.fold(start.to_owned(), |pattern, piece| {
        format!("{pattern}*{}", piece.rsplit('>').next().unwrap_or_default())
    });
    let (folder, rest) = pattern.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    let (folder, depth) = (normalize(&root.join(folder)), rest.split('/').count());
    let found = WalkDir::new(&folder)
        .min_depth(depth)
        .max_depth(depth)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    found
        .filter(|path| {
            path.is_file()
                && fits(
                    rest,
                    &path.strip_prefix(&folder).unwrap_or(path).to_string_lossy(),
                )
        })
        .collect()
}

/// The local backend's files that hold resources, by the names that the runner will look for.
fn local_states(root: &Module, named: &[PathBuf]) -> String {
    let own = local_state::settings(root);
    let files = named
        .iter()
        .filter_map(|file| from_any(&read_text(file).ok()?));
    let mut names: BTreeSet<String> = files
        .filter_map(|file| local_state::settings_in(&file).remove("path"))
        .collect();
    names.insert(local_state::file(&own, "default"));
    let workspaces = fs::read_dir(root.folder.join(local_state::workspaces(&own)))
        .into_iter()
        .flatten()
        .flatten();
    names.extend(
        workspaces.map(|entry| local_state::file(&own, &entry.file_name().to_string_lossy())),
    );
    let held = names
        .into_iter()
        .filter(|name| local_state::has_resources(&root.folder.join(name)));
    held.map(|name| name + "\n").collect()
}

/// What the root modules of one archive need.
#[derive(Default)]
struct Needs {
    /// The pipeline or a `module` block names these, so they go whether they are ignored or not.
    named: BTreeSet<PathBuf>,
    mentions: BTreeSet<Mention>,
    /// The engine finds these by itself.
    automatic: BTreeSet<PathBuf>,
    /// Each root module's list of local states.
    lists: BTreeMap<PathBuf, String>,
}

impl Needs {
    fn add_root(&mut self, root: &Path, named: &[&str]) -> Result<()> {
        let files: Vec<PathBuf> = named.iter().flat_map(|name| matching(root, name)).collect();
        for dialect in [Dialect::Tofu, Dialect::Terraform] {
            let reach = Reach::of(root, dialect)?;
            let states = local_states(&reach.modules[0], &files);
            self.lists
                .extend((!states.is_empty()).then(|| (root.join(local_state::LIST), states)));
            for module in &reach.modules {
                self.automatic
                    .extend(module.files.iter().map(|file| file.path.clone()));
                self.named.insert(module.folder.clone());
                // Behind a link, the engine finds a module's own modules from where it really is.
                let real = module.folder.canonicalize()?;
                if real != module.folder {
                    self.named.extend(
                        Module::read_with_locals(&real, dialect)?
                            .into_iter()
                            .map(|module| module.folder),
                    );
                }
            }
            self.mentions.extend(reach.mentions);
        }
        let entries = fs::read_dir(root)?.flatten();
        self.automatic.extend(
            entries
                .filter(|entry| is_automatic(&entry.file_name().to_string_lossy()))
                .map(|entry| entry.path()),
        );
        self.named.extend(files);
        Ok(())
    }
}

pub fn source(wanted: &Wanted<'_>, file: &Path) -> Result<Packed> {
    let path = &wanted.path;
    let mut needs = Needs::default();
    wanted
        .roots
        .iter()
        .try_for_each(|root| needs.add_root(root, wanted.named))?;
    let guessed = wanted.more.iter().map(|path| Mention {
        path: path.clone(),
        kind: Use::Guessed,
    });
    needs.mentions.extend(guessed);

    let mut members = Members::default();
    members
        .used
        .extend(needs.named.iter().chain(&needs.automatic).cloned());
    members
        .used
        .extend(needs.mentions.iter().map(|mention| mention.path.clone()));
    [path]
        .into_iter()
        .chain(&needs.named)
        .try_for_each(|path| members.add(path))?;
    // The archive starts high enough for all that is written or named outside, whether it exists or not.
    let mut within = vec![path.as_path()];
    for Mention {
        path: mentioned,
        kind,
    } in &needs.mentions
    {
        let is_far_above = path.starts_with(mentioned) && !mentioned.starts_with(wanted.boundary);
        if *kind != Use::Name
            && (*kind == Use::Read || !is_far_above)
            && !members.ignored.beneath(path, mentioned)
        {
            members.add(mentioned)?;
        }
        match kind {
            Use::Name => within.extend(mentioned.parent()),
            Use::Anchored | Use::Read => within.push(mentioned),
            Use::Guessed => {}
        }
    }
    let read = needs
        .mentions
        .iter()
        .filter(|mention| mention.kind == Use::Read)
        .map(|mention| &mention.path);
    let left_out = read
        .chain(&needs.automatic)
        .filter(|path| path.exists() && !members.has(path))
        .cloned()
        .collect();

    let is_top = |top: &&Path| {
        within
            .iter()
            .copied()
            .chain(members.all.keys().map(PathBuf::as_path))
            .all(|inner| inner.starts_with(top))
    };
    let top = path.ancestors().find(is_top).context("no common folder")?;
    let lists = needs
        .lists
        .iter()
        .map(|(path, text)| (path.clone(), Member::Text(text.clone())));
    let named = members
        .all
        .into_iter()
        .chain(lists)
        .filter_map(|(path, member)| Some((path.strip_prefix(top).ok()?.to_owned(), member)));
    let named: BTreeMap<PathBuf, Member> = named
        .filter(|(name, _)| !name.as_os_str().is_empty())
        .collect();
    plangate_seal::compress(&mut BufWriter::new(File::create(file)?), &mut |out| {
        archive::pack_listed(&named, out)
    })?;
    Ok(Packed {
        root: path
            .strip_prefix(top)?
            .to_str()
            .context("the path is not UTF-8")?
            .to_owned(),
        left_out,
    })
}
