//! Scans pipelines together, so that a provisioner of one can be found to depend on that of another.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId};
use plangate_expression::as_text;
use plangate_pipeline::{
    definition::way,
    file,
    resolve::{self, Files},
    source_scan::{Found, Gap, SourceScan},
    syntax, yaml,
};
use plangate_spec::{Inputs, Links, Source, ValuesFile, engine::EngineName};

use super::{
    discover::{self, is_unit},
    evidence, stacks,
    states::{self, Read, StateAddress},
    tree::{Tree, Walked},
    units::{self, Unit, UnitFiles},
};
use crate::configuration::{
    Dialect, Evaluator, Module,
    mentions::{Finder, Untold},
    normalize,
    reach::{Reach, folders_beneath},
};

/// The scan has no Terragrunt yet, and there are units.
#[derive(Debug, thiserror::Error)]
#[error("Terragrunt is needed to list the units")]
pub struct TerragruntNeeded;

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
    pub gaps: BTreeMap<ProvisionerId, Gap>,
    /// Each provisioner's own folder. That of a stack's unit may no longer be there.
    pub folders: BTreeMap<ProvisionerId, PathBuf>,
    /// The local backend's file of each that has no other backend. It need not be there.
    pub local_states: BTreeMap<ProvisionerId, PathBuf>,
    /// For each provisioner that has the same state as an earlier one, that one.
    pub shared_states: BTreeMap<ProvisionerId, ProvisionerId>,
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
    /// What it reads, apart from the configuration in its modules' folders.
    named: BTreeSet<PathBuf>,
    gap: Option<Gap>,
    /// What a unit's `terraform_binary` says.
    engine: Option<String>,
    state: Option<StateAddress>,
    local_state: Option<PathBuf>,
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

/// It need not be there.
fn folder_of(tree: &Tree<'_>, source: &Source, folder: &str) -> Option<PathBuf> {
    let top = if matches!(source, Source::Upload(_)) {
        PathBuf::from("/")
    } else {
        (tree.of_git)(source)?
    };
    Some(normalize(&top.join(folder)))
}

/// Only what `discover` matches. No program is run, unless that has to generate a stack.
pub fn find(tree: &Tree<'_>, pipeline: &Pipeline<'_>) -> Result<SourceScan> {
    match pipeline.parse() {
        Some((text, parsed)) => find_parsed(tree, pipeline, &text, &parsed, &mut Walked::default()),
        None => Ok(SourceScan::default()),
    }
}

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
        let top = source.and_then(|(source, folder)| folder_of(tree, &source, &folder));
        if let Some(top) = top.filter(|top| top.is_dir()) {
            let entry = &parsed.discover[index];
            source_scan.found.extend(discover::find(
                index,
                entry,
                &matrices[index],
                &top,
                walked.roots(tree, &top, discover::wanted_by(entry)?)?,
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
    let mut walked = Walked::default();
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
                if !walked.has(tree, &folder)? {
                    continue;
                }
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
                    // Its stack may have been generated since the others were listed.
                    let has_it = |all: &BTreeMap<PathBuf, Unit>| all.contains_key(&root.folder);
                    if !listed.get(&top).is_some_and(has_it) {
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
            gaps,
            folders,
            local_states,
            shared_states,
        } = &mut all[root.pipeline];
        local_states.extend(root.local_state.clone().map(|file| (root.id.clone(), file)));
        gaps.extend(root.gap.map(|gap| (root.id.clone(), gap)));
        (source_scan.engines).extend(root.engine.clone().map(|name| (root.id.clone(), name)));
        shared_states.extend(
            root.first_with_its_state(&index)
                .map(|other| (root.id.clone(), other)),
        );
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
        let variables_of = |root: &Module| states::variables(root, inputs);
        let reach = Reach::with_variables(&folder, Dialect::Tofu, variables_of)?;
        let (state, states_read) = states::of(&reach.modules, inputs);
        let mut reads: BTreeSet<PathBuf> = reads_of(&reach).collect();
        let evaluator = Evaluator::default();
        let mut finder = Finder::new(&evaluator, &folder);
        let variables = variables_of(&reach.modules[0]);
        let hooks = inputs.hooks.iter().map(|hook| hook.text.clone());
        (variables.values().map(as_text).chain(hooks)).for_each(|text| _ = finder.words(&text));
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
            gap: match reach.untold {
                Untold::Nothing => None,
                Untold::PartOfPath | Untold::WholePath => Some(Gap::UntilWatched),
                Untold::PathToTry => Some(Gap::Lasting),
            },
            engine: None,
            local_state: state.as_ref().and_then(StateAddress::local_file),
            state,
            states_read,
            units_read: Vec::new(),
        })
    }

    fn add_unit(&mut self, unit: &Unit, top: &Path) -> Result<()> {
        let files = UnitFiles::read(&self.folder, top, unit.reading.clone());
        let (mentioned, untold) = files.search();
        self.reads
            .extend(unit.reading.iter().cloned().chain(mentioned));
        self.reads.extend(stacks::sources_of(&self.folder, top));
        let own = Reach::of(&self.folder, Dialect::Tofu)?;
        let mut of_modules = own.untold;
        if let Some(source) = files.local_source() {
            let is_one_module =
                Module::read(&source, Dialect::Tofu).is_ok_and(|module| !module.files.is_empty());
            let folders = folders_beneath(&source).take(if is_one_module { 1 } else { usize::MAX });
            for folder in folders.filter(|folder| source != top && folder.is_dir()) {
                let reach = Reach::of(&folder, Dialect::Tofu)?;
                of_modules = of_modules.max(reach.untold);
                self.reads.extend(reads_of(&reach));
            }
            self.reads.insert(source);
        }
        // Terragrunt opens all that it copies, so watching it would show nothing.
        let has_gap = untold > Untold::Nothing || of_modules >= Untold::WholePath;
        self.gap = has_gap.then_some(Gap::Lasting);
        // OpenTofu is the default, in the version that the deployment has chosen.
        if files.engine() == Some(EngineName::Terraform) {
            let evidence = evidence::with_unit_files(&own.modules[0], top, Some(&files));
            self.engine = evidence.map(|evidence| evidence.choice());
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

    /// In a backend of their own, unless that is itself.
    fn first_with_its_state<'a>(&'a self, index: &Index<'a>) -> Option<ProvisionerId> {
        let own = self.state.as_ref();
        let own = own.filter(|state| state.is_exact() && state.backend != "local")?;
        let first = index
            .with_state(own)
            .find(|other| other.state == self.state)?;
        (first.id != self.id).then(|| first.id.clone())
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
        assert_eq!(
            unread_by_prod("", "hooks: {before_plan: ./generate.sh}"),
            ["env/dev.tfvars"]
        );
        for (configuration, keys) in [
            (
                r#"output "x" { value = file("env/${var.name}.tfvars") }"#,
                "",
            ),
            (r#"output "x" { value = fileset(path.module, "**") }"#, ""),
        ] {
            assert!(
                unread_by_prod(configuration, keys).is_empty(),
                "{configuration}{keys}"
            );
        }
    }
}
