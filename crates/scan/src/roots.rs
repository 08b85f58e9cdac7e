//! Scans pipelines together, so that a provisioner of one can be found to depend on that of another.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId};
use plangate_pipeline::{
    definition::way,
    file,
    resolve::{self, Files},
    source_scan::{Found, SourceScan},
    syntax, yaml,
};
use plangate_spec::{Inputs, Links, Source, ValuesFile};

use super::{
    discover::{self, is_unit},
    states::{self, Read, StateAddress},
    units::{self, Unit, UnitFiles},
};
use crate::configuration::{
    Dialect, Evaluator, Module, normalize,
    reach::{Finder, Reach, folders_beneath},
};

/// The scan has no Terragrunt yet, and there are units.
#[derive(Debug, thiserror::Error)]
#[error("Terragrunt is needed to list the units")]
pub struct TerragruntNeeded;

/// The files that are at hand.
pub struct Tree<'a> {
    /// The folder that a git source's files are in, if they are here.
    pub of_git: &'a dyn Fn(&Source) -> Option<PathBuf>,
    /// The top of the repository that holds a folder, or else a folder above all that it may read.
    pub top_of: &'a dyn Fn(&Path) -> PathBuf,
    pub terragrunt: &'a dyn Fn() -> Result<Command>,
}

pub struct Pipeline<'a> {
    pub text: &'a str,
    /// What its `path` sources start from, if they are here.
    pub folder: Option<PathBuf>,
}

#[derive(Default)]
pub struct ScannedPipeline {
    pub source_scan: SourceScan,
    /// The folders and files that each provisioner reads.
    pub reads: BTreeMap<ProvisionerId, BTreeSet<PathBuf>>,
    /// The files among those that it does not read, since they are for another environment of its root module.
    pub unread: BTreeMap<ProvisionerId, BTreeSet<PathBuf>>,
    /// Each provisioner's own folder.
    pub folders: BTreeMap<ProvisionerId, PathBuf>,
}

/// One provisioner's root module.
struct Root {
    /// Its pipeline's place among those scanned.
    pipeline: usize,
    id: ProvisionerId,
    folder: PathBuf,
    /// What those of one environment share: the names of its var files and its workspace, or its names in a matrix.
    environment: String,
    is_unit: bool,
    reads: BTreeSet<PathBuf>,
    /// Its var files and backend files.
    values_files: BTreeSet<PathBuf>,
    /// What it reads, apart from the configuration in its modules' folders. A hook may read any of its folder.
    named: BTreeSet<PathBuf>,
    state: Option<StateAddress>,
    states_read: Vec<Read>,
    units_read: Vec<PathBuf>,
}

/// Finds roots without going through them all.
struct Index<'a> {
    all: &'a [Root],
    by_folder: BTreeMap<&'a Path, Vec<&'a Root>>,
    /// By each setting that names its state, its place in `all`.
    by_state: BTreeMap<(&'a String, &'a String), Vec<usize>>,
    /// Those whose state is only partly known.
    inexact: Vec<usize>,
}

impl<'a> Index<'a> {
    fn of(all: &'a [Root]) -> Self {
        let mut index = Self {
            all,
            by_folder: BTreeMap::new(),
            by_state: BTreeMap::new(),
            inexact: Vec::new(),
        };
        for (number, root) in all.iter().enumerate() {
            index.by_folder.entry(&root.folder).or_default().push(root);
            match &root.state {
                Some(state) if state.is_exact() => state
                    .telling()
                    .for_each(|setting| index.by_state.entry(setting).or_default().push(number)),
                Some(_) => index.inexact.push(number),
                None => {}
            }
        }
        index
    }

    fn in_folder(&self, folder: &Path) -> impl Iterator<Item = &'a Root> {
        self.by_folder.get(folder).into_iter().flatten().copied()
    }

    /// Those whose state `read` may be.
    fn with_state(&self, read: &'a StateAddress) -> impl Iterator<Item = &'a Root> {
        let candidates: BTreeSet<usize> = if read.is_exact() {
            let alike = read
                .telling()
                .filter_map(|setting| self.by_state.get(&setting));
            alike.flatten().chain(&self.inexact).copied().collect()
        } else {
            (0..self.all.len()).collect()
        };
        let roots = candidates.into_iter().map(|number| &self.all[number]);
        roots.filter(|root| root.state.as_ref().is_some_and(|state| read.may_be(state)))
    }
}

impl Pipeline<'_> {
    /// `None` if it does not parse, which is for its check to report.
    pub fn parse(&self) -> Option<(String, syntax::Pipeline)> {
        let text = file::convert(self.text).ok()?;
        let pipeline = yaml::read(&text).ok()?;
        Some((text, pipeline))
    }

    /// A `path` is taken for an upload of the whole disk.
    fn locate(&self, path: &str) -> Option<(Source, String)> {
        let folder = normalize(&self.folder.as_ref()?.join(path));
        folder.is_dir().then(|| {
            (
                Source::Upload(Digest::of("")),
                folder.to_string_lossy().into_owned(),
            )
        })
    }
}

fn folder_of(tree: &Tree<'_>, source: &Source, folder: &str) -> Option<PathBuf> {
    let top = if matches!(source, Source::Upload(_)) {
        PathBuf::from("/")
    } else {
        (tree.of_git)(source)?
    };
    Some(normalize(&top.join(folder))).filter(|folder| folder.is_dir())
}

/// Only what `discover` matches, for which no program is run.
pub fn find(tree: &Tree<'_>, pipeline: &Pipeline<'_>) -> Result<SourceScan> {
    match pipeline.parse() {
        Some((text, parsed)) => find_parsed(tree, pipeline, &text, &parsed, &mut Walked::new()),
        None => Ok(SourceScan::default()),
    }
}

/// The root modules under each folder that has been searched. Many pipelines search the same repository.
type Walked = BTreeMap<PathBuf, Vec<String>>;

fn find_parsed(
    tree: &Tree<'_>,
    pipeline: &Pipeline<'_>,
    text: &str,
    parsed: &syntax::Pipeline,
    walked: &mut Walked,
) -> Result<SourceScan> {
    let mut source_scan = SourceScan::default();
    let files = Files {
        locate: &|path| pipeline.locate(path),
        source_scan: &SourceScan::default(),
    };
    let matrices = resolve::combinations(parsed, text);
    for (index, source) in resolve::sources_to_search(parsed, text, files)
        .into_iter()
        .enumerate()
    {
        if let Some(top) = source.and_then(|(source, folder)| folder_of(tree, &source, &folder)) {
            if !walked.contains_key(&top) {
                walked.insert(top.clone(), discover::roots(&top)?);
            }
            let entry = &parsed.discover[index];
            source_scan.found.extend(discover::find(
                index,
                entry,
                &matrices[index],
                &top,
                &walked[&top],
            )?);
        }
    }
    Ok(source_scan)
}

/// One for each of `pipelines`.
pub fn source_scan(tree: &Tree<'_>, pipelines: &[Pipeline<'_>]) -> Result<Vec<ScannedPipeline>> {
    let mut all = Vec::new();
    let mut roots = Vec::new();
    let mut listed = BTreeMap::new();
    let mut walked = Walked::new();
    for (index, pipeline) in pipelines.iter().enumerate() {
        let mut source_scan = SourceScan::default();
        if let Some((text, parsed)) = pipeline.parse() {
            source_scan = find_parsed(tree, pipeline, &text, &parsed, &mut walked)?;
            let found: BTreeMap<ProvisionerId, &Found> = source_scan
                .found
                .iter()
                .map(|found| (found.identifier(parsed.name.as_str()), found))
                .collect();
            let files = Files {
                locate: &|path| pipeline.locate(path),
                source_scan: &source_scan,
            };
            for (id, inputs) in resolve::outline(&parsed, &text, files) {
                let Some(folder) = folder_of(tree, &inputs.source, &inputs.folder) else {
                    continue;
                };
                let mut root = Root::read(index, id, folder, &inputs)?;
                if let Some(found) = found.get(&root.id).filter(|found| !found.matrix.is_empty()) {
                    root.environment = found.environment.clone().unwrap_or_default();
                }
                // A folder that plans with no Terragrunt goes on doing so, until its provisioner says otherwise.
                let is_meant = inputs.uses_terragrunt()
                    || found.contains_key(&root.id)
                    || Module::read(&root.folder, Dialect::Tofu)?.files.is_empty();
                if is_unit(&root.folder) && is_meant {
                    let top = (tree.top_of)(&root.folder);
                    if !listed.contains_key(&top) {
                        listed.insert(top.clone(), units::find((tree.terragrunt)()?, &top)?);
                    }
                    let unit = listed[&top].get(&root.folder);
                    let unit = unit.ok_or_else(|| units::not_listed(&root.folder, &top))?;
                    root.add_unit(unit, &top)?;
                }
                roots.push(root);
            }
        }
        all.push(ScannedPipeline {
            source_scan,
            ..ScannedPipeline::default()
        });
    }
    let index = Index::of(&roots);
    for root in &roots {
        let ScannedPipeline {
            source_scan,
            reads,
            unread,
            folders,
        } = &mut all[root.pipeline];
        unread.insert(root.id.clone(), root.unread(&index));
        folders.insert(root.id.clone(), root.folder.clone());
        let links = root.links(&index);
        source_scan
            .links
            .extend((!links.is_empty()).then(|| (root.id.clone(), links)));
        source_scan
            .units
            .extend(root.is_unit.then(|| root.id.clone()));
        reads.insert(root.id.clone(), root.reads.clone());
    }
    Ok(all)
}

/// All that the module in `folder` reads, by its modules, its links and its paths.
fn reads_of(reach: &Reach) -> impl Iterator<Item = PathBuf> {
    let top = Path::new("/");
    Module::reach(&reach.modules, reach.paths(), top)
        .into_iter()
        .map(|path| top.join(path))
}

impl Root {
    fn read(pipeline: usize, id: ProvisionerId, folder: PathBuf, inputs: &Inputs) -> Result<Self> {
        let reach = Reach::of(&folder, Dialect::Tofu)?;
        let (state, states_read) = states::of(&reach.modules, inputs);
        let mut reads: BTreeSet<PathBuf> = reads_of(&reach).collect();
        let evaluator = Evaluator::default();
        let mut finder = Finder::new(&evaluator, &folder);
        let variables = states::variables(&reach.modules[0], inputs);
        variables
            .values()
            .chain(inputs.hooks.iter().map(|hook| &hook.text))
            .for_each(|text| _ = finder.words(text));
        let by_words: Vec<PathBuf> = finder
            .found
            .into_iter()
            .map(|mention| mention.path)
            .collect();
        reads.extend(by_words.clone());
        let mut named = reads.clone();
        reach
            .modules
            .iter()
            .for_each(|module| _ = named.remove(&module.folder));
        named.extend(reach.paths().chain(by_words));
        named.extend((!inputs.hooks.is_empty()).then(|| folder.clone()));
        let values_files = inputs.files().filter_map(|file| match file {
            ValuesFile::Local { path, .. } => Some(normalize(&folder.join(path))),
            _ => None,
        });
        let values_files = values_files
            .flat_map(|path| [path.canonicalize().ok(), Some(path)])
            .flatten()
            .collect();
        let names = inputs.var_files.iter().filter_map(|file| match file {
            ValuesFile::Local { path, .. } => path.rsplit('/').next(),
            _ => None,
        });
        let environment = format!("{} {}", inputs.workspace, names.collect::<String>());
        Ok(Self {
            pipeline,
            id,
            folder,
            environment,
            is_unit: false,
            reads,
            values_files,
            named,
            state,
            states_read,
            units_read: Vec::new(),
        })
    }

    fn add_unit(&mut self, unit: &Unit, top: &Path) -> Result<()> {
        let files = UnitFiles::read(&self.folder, top, unit.reading.clone());
        self.reads
            .extend(unit.reading.iter().cloned().chain(files.mentioned()));
        if let Some(source) = files.local_source() {
            let is_one_module =
                Module::read(&source, Dialect::Tofu).is_ok_and(|module| !module.files.is_empty());
            let folders = folders_beneath(&source).take(if is_one_module { 1 } else { usize::MAX });
            for folder in folders.filter(|folder| source != top && folder.is_dir()) {
                self.reads
                    .extend(reads_of(&Reach::of(&folder, Dialect::Tofu)?));
            }
            self.reads.insert(source);
        }
        self.is_unit = true;
        self.units_read = unit.dependencies.clone();
        // Terragrunt decides where that is.
        self.state = None;
        Ok(())
    }

    fn unread(&self, index: &Index<'_>) -> BTreeSet<PathBuf> {
        let is_read = |file: &PathBuf| {
            self.is_unit
                || self.values_files.contains(file)
                || discover::is_automatic(&discover::relative(file, &self.folder))
                || self.named.iter().any(|path| file.starts_with(path))
        };
        let alike = index.in_folder(&self.folder);
        let files = alike.flat_map(|other| &other.values_files);
        files.filter(|file| !is_read(file)).cloned().collect()
    }

    fn links<'a>(&'a self, index: &Index<'a>) -> Links {
        let is_other = |other: &&Root| other.id != self.id;
        // Of several that fit, those of its own environment are meant.
        let closest = |fitting: Vec<&Root>| -> BTreeSet<ProvisionerId> {
            let has_alike = fitting
                .iter()
                .any(|other| other.environment == self.environment);
            let meant = fitting
                .into_iter()
                .filter(|other| !has_alike || other.environment == self.environment);
            meant.map(|other| other.id.clone()).collect()
        };
        let mut links = Links::default();
        for folder in &self.units_read {
            let ids = closest(index.in_folder(folder).filter(is_other).collect());
            if let Some(only) = ids.first().filter(|_| ids.len() == 1) {
                links.units.insert(
                    way(&self.folder.to_string_lossy(), &folder.to_string_lossy()),
                    only.clone(),
                );
            }
            links.depends_on.extend(ids);
        }
        for Read { name, place } in &self.states_read {
            let fitting: Vec<&Root> = index.with_state(place).filter(is_other).collect();
            // A guess may give an order, and never outputs.
            let is_certain = fitting.len() == 1 && place.is_exact();
            match (name, closest(fitting)) {
                (Some(name), ids) if is_certain && place.backend == "local" => links
                    .remote_state
                    .extend(ids.into_iter().map(|id| (name.clone(), id))),
                (_, ids) if is_certain || ids.len() == 1 => links.depends_on.extend(ids),
                _ => {}
            }
        }
        links
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files of other environments that `prod` is taken not to read.
    fn unread_by_prod(configuration: &str, keys: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::write(top.join("main.tf"), configuration).unwrap();
        let text = format!(
            "name: p\nprovisioners:\n  dev: {{source: {{path: .}}, var_files: [env/dev.tfvars, terraform.tfvars]}}\n  \
             prod: {{source: {{path: .}}, var_files: [env/prod.tfvars], {keys}}}"
        );
        let tree = Tree {
            of_git: &|_| None,
            top_of: &Path::to_owned,
            terragrunt: &|| Err(anyhow::anyhow!(TerragruntNeeded)),
        };
        let pipeline = Pipeline {
            text: &text,
            folder: Some(top.clone()),
        };
        let scanned = source_scan(&tree, &[pipeline]).unwrap().remove(0);
        let unread = &scanned.unread[&"prod".parse().unwrap()];
        unread
            .iter()
            .map(|file| discover::relative(file, &top))
            .collect()
    }

    #[test]
    fn another_environments_var_file_counts_only_where_it_may_be_read() {
        assert_eq!(unread_by_prod("", ""), ["env/dev.tfvars"]);
        for (configuration, keys) in [
            (
                r#"output "x" { value = file("env/${var.name}.tfvars") }"#,
                "",
            ),
            (r#"output "x" { value = fileset(path.module, "**") }"#, ""),
            ("", "hooks: {before_plan: ./generate.sh}"),
        ] {
            assert!(
                unread_by_prod(configuration, keys).is_empty(),
                "{configuration}{keys}"
            );
        }
    }
}
