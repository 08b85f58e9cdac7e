//! Looks into the sources of a pipeline file on this machine, and uploads them.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use plangate_api::UploadKind;
use plangate_base::{Code, Failure, text::list, visible::visible};
use plangate_pipeline::{
    definition::Upload,
    resolve::{self, Files},
    source_scan::SourceScan,
    syntax::{self, Provisioner},
};
use plangate_scan::{
    Pipeline, ScannedPipeline, Tree, Walked,
    configuration::{reach::folders_beneath, read_text},
    discover::is_set_apart,
    stacks,
};
use plangate_spec::{GitReference, Source, terragrunt};
use tempfile::TempDir;

use crate::{
    checkout::{self, Checkout, git},
    client::Client,
    local::{Home, Launcher},
    pack::{self, Wanted},
    terminal::progress,
};

/// The user's own if they name one, and otherwise the version that a deployment takes by default.
fn terragrunt() -> Result<Command> {
    Ok(Command::new(
        match env::var_os("PLANGATE_TERRAGRUNT").filter(|path| !path.is_empty()) {
            Some(path) => std::path::absolute(path)?,
            None => Launcher::install(Home::open()?)?
                .program(terragrunt::NAME)?
                .join("bin")
                .join(terragrunt::NAME),
        },
    ))
}

/// The top of the checkout. Outside one, the highest folder that holds `folder` and also `home`, or a file of Terragrunt's.
fn top_above(folder: &Path, home: &Path) -> PathBuf {
    let has_hcl = |above: &&Path| {
        let mut names = fs::read_dir(above)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names.any(|name| ["root.hcl", terragrunt::UNIT_FILE].contains(&&*name.to_string_lossy()))
    };
    let highest = folder.ancestors().filter(has_hcl).last().unwrap_or(folder);
    let outside = || {
        if folder.starts_with(home) && highest.starts_with(home) {
            home
        } else {
            highest
        }
        .to_owned()
    };
    Checkout::of(folder).map_or_else(outside, |checkout| checkout.top)
}

/// `of_git` gives the folder of each git source that is at hand. `home` is where the pipelines are.
pub fn source_scan(
    pipelines: &[Pipeline<'_>],
    home: &Path,
    of_git: &dyn Fn(&Source) -> Option<PathBuf>,
) -> Result<Vec<ScannedPipeline>> {
    let tops = std::cell::RefCell::new(Vec::<PathBuf>::new());
    // Git is asked once for each repository, however many units it has.
    let top_of = |folder: &Path| {
        let known = tops
            .borrow()
            .iter()
            .find(|top| folder.starts_with(top))
            .cloned();
        known.unwrap_or_else(|| {
            tops.borrow_mut().push(top_above(folder, home));
            top_above(folder, home)
        })
    };
    plangate_scan::source_scan(
        &Tree {
            of_git,
            top_of: &top_of,
            terragrunt: &terragrunt,
        },
        pipelines,
    )
}

/// The root modules under `folder`. The units of its stacks are there until `walked` is dropped.
pub fn roots(walked: &mut Walked, folder: &Path) -> Result<Vec<String>> {
    let tree = Tree {
        of_git: &|_| None,
        top_of: &|inner| top_above(inner, folder),
        terragrunt: &terragrunt,
    };
    Ok(walked
        .roots(&tree, folder, |root| !is_set_apart(root))?
        .to_vec())
}

/// What `discover` matches in `path` sources. It needs no network and runs no program, unless there are stacks.
pub fn find(pipeline: &Pipeline<'_>) -> Result<SourceScan> {
    plangate_scan::find(
        &Tree {
            of_git: &|_| None,
            top_of: &|folder| checkout::top_of(folder).unwrap_or(folder.to_owned()),
            terragrunt: &terragrunt,
        },
        pipeline,
    )
}

/// A copy of each git source that `discover` looks in, made with the user's own git and credentials.
pub fn clone_searched(pipeline: &Pipeline<'_>) -> Result<Vec<(Source, TempDir)>> {
    let Some((text, parsed)) = pipeline.parse() else {
        return Ok(Vec::new());
    };
    let files = Files {
        locate: &|_| None,
        source_scan: &SourceScan::default(),
    };
    let mut clones: Vec<(Source, TempDir)> = Vec::new();
    for (source, _) in resolve::sources_to_search(&parsed, &text, files)
        .into_iter()
        .flatten()
    {
        let Source::Git { url, reference, .. } = &source else {
            continue;
        };
        let name = match reference {
            GitReference::DefaultBranch => "HEAD".to_owned(),
            GitReference::Branch(name) => format!("refs/heads/{name}"),
            GitReference::Tag(name) => format!("refs/tags/{name}"),
            GitReference::Commit(id) | GitReference::Merge { head: id, .. } => id.clone(),
        };
        let folder = TempDir::with_prefix("plangate-")?;
        let steps: [&[&str]; 3] = [
            &["init", "--quiet"],
            &["fetch", "--quiet", "--depth=1", "--", url, &name],
            &["checkout", "--quiet", "FETCH_HEAD"],
        ];
        if !steps
            .iter()
            .all(|arguments| git(folder.path(), arguments).is_some())
        {
            let hint = "give its whole URL, and see that `git clone` works here; or list the repository under the project file's `repositories`";
            return Err(Failure::new(
                Code::SourceFailed,
                format!("git could not fetch {name} of {url}, for `discover` to look in"),
                hint,
            )
            .into());
        }
        clones.push((source, folder));
    }
    Ok(clones)
}

pub struct Uploader<'a> {
    pub client: &'a Client,
    pub pipeline: &'a syntax::Pipeline,
    pub scanned: &'a ScannedPipeline,
    /// The pipeline file's folder.
    pub home: &'a Path,
    /// A preview may lack an ignored file that the engine would read. What can be applied may not.
    pub is_preview: bool,
}

impl Uploader<'_> {
    /// By the `path` as the file writes it.
    pub async fn paths(&self) -> Result<BTreeMap<String, Upload>> {
        let mut paths: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
        for source in self.pipeline.sources() {
            if let Some(path) = &source.path {
                paths
                    .entry(path)
                    .or_default()
                    .push(source.folder.as_deref().unwrap_or_default());
            }
        }
        let mut uploads = BTreeMap::new();
        for (written, folders) in paths {
            let path = self.home.join(written).canonicalize()?;
            let roots = match folders.iter().any(|folder| folder.contains("<+")) {
                true => folders_beneath(&path).collect(),
                false => folders
                    .iter()
                    .map(|folder| {
                        plangate_scan::configuration::normalize(
                            &path.join(folder.trim_start_matches('/')),
                        )
                    })
                    .collect(),
            };
            let is_searched = self
                .pipeline
                .discover
                .iter()
                .any(|entry| entry.source.path.as_ref() == Some(written));
            uploads.insert(
                written.clone(),
                self.folder(path, roots, is_searched).await?,
            );
        }
        Ok(uploads)
    }

    /// With `is_searched`, every scanned root module beneath `path` counts among its `roots`.
    pub async fn folder(
        &self,
        path: PathBuf,
        roots: BTreeSet<PathBuf>,
        is_searched: bool,
    ) -> Result<Upload> {
        let ScannedPipeline {
            source_scan,
            reads,
            folders,
            ..
        } = self.scanned;
        let own: Vec<_> = folders
            .iter()
            .filter(|(_, folder)| {
                roots.contains(*folder) || is_searched && folder.starts_with(&path)
            })
            .collect();
        let mut more: BTreeSet<PathBuf> =
            own.iter().flat_map(|(id, _)| reads[*id].clone()).collect();
        let mut boundary =
            Checkout::of(self.home).map_or(self.home.to_owned(), |checkout| checkout.top);
        // Terragrunt can read any file above a unit, and does read its dependencies.
        if let Some((_, unit)) = own.iter().find(|(id, _)| source_scan.units.contains(*id)) {
            boundary = top_above(unit, self.home);
            more.insert(boundary.clone());
            more.extend(source_scan.units.iter().flat_map(|id| reads[id].clone()));
        }
        let files = self
            .pipeline
            .layers()
            .flat_map(Provisioner::files)
            .filter_map(|file| file.path.as_deref());
        let found = source_scan
            .found
            .iter()
            .flat_map(|found| found.var_file.iter().chain(&found.backend_file))
            .map(String::as_str);
        let named: BTreeSet<&str> = files
            .chain(found)
            .filter(|path| !path.starts_with('/'))
            .collect();
        let roots: BTreeSet<PathBuf> = own
            .iter()
            .map(|(_, folder)| (*folder).clone())
            .chain(roots)
            // A job generates a stack's units for itself.
            .filter(|root| root.is_dir() && !stacks::is_generated(root))
            .collect();
        more.retain(|path| !stacks::is_generated(path));
        let wanted = Wanted {
            path,
            roots: Vec::from_iter(roots),
            named: &Vec::from_iter(named),
            more,
            boundary: &boundary,
        };
        let archive = tempfile::NamedTempFile::new()?;
        let packed = pack::source(&wanted, archive.path())?;
        if !packed.left_out.is_empty() {
            let names = list(
                packed
                    .left_out
                    .iter()
                    .map(|file| file.strip_prefix(self.home).unwrap_or(file).display()),
            );
            let message = format!(
                "the engine would read {names}, but .gitignore or .terraformignore keeps that from being uploaded"
            );
            if !self.is_preview {
                let hint = "write `!NAME` in a .terraformignore to upload it, name it under `var_files`, or move it away";
                return Err(Failure::new(Code::InvalidPipeline, message, hint).into());
            }
            progress(visible(&format!("warning: {message}")));
        }
        Ok(Upload {
            digest: self
                .client
                .upload(UploadKind::Source, archive.path())
                .await?,
            root: packed.root,
        })
    }
}

pub struct PipelineFile {
    pub path: PathBuf,
    pub name: plangate_base::PipelineName,
    pub text: String,
}

/// The files under `top` that parse as pipelines.
pub fn pipeline_files(top: &Path) -> Vec<PipelineFile> {
    let is_closed = |name: &str| {
        [
            ".git",
            ".terraform",
            terragrunt::CACHE,
            terragrunt::GENERATED,
            "node_modules",
        ]
        .contains(&name)
    };
    let walk = walkdir::WalkDir::new(top)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_closed(&entry.file_name().to_string_lossy()));
    let is_yaml = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ending == "yaml" || ending == "yml")
    };
    let read = |path: PathBuf| {
        let text = read_text(&path)
            .ok()
            .filter(|text| text.contains("provisioner") || text.contains("discover"))?;
        let name = Pipeline {
            text: &text,
            folder: None,
        }
        .parse()?
        .1
        .name;
        Some(PipelineFile { path, name, text })
    };
    walk.flatten()
        .map(walkdir::DirEntry::into_path)
        .filter(is_yaml)
        .filter_map(read)
        .collect()
}
