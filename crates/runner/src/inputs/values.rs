//! The files that give the engine its variables and its backend's settings. They are written anew for
//! each job, outside what is sealed, since they hold secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hcl_edit::structure::Body;
use plangate_base::{Code, Failure, utf8};
use plangate_expression::{Expression, is_json, stand_in};
use plangate_plan::redact::Sensitive;
use plangate_scan::configuration::{Block, Module, literal};
use plangate_spec::{Inputs, ValuesFile, job::PlanJobSpec};
use serde_json::{Map, Value, json};

use super::replan;
use crate::{
    sandbox::{Environment, Folders, files::replace},
    session::job::Job,
    sources::{Fetcher, ONLY_FILE, Part},
};

const MOST_BYTES: u64 = 16 << 20;

/// Each list is in the order that the engine is to read it.
#[derive(Default)]
pub struct Values {
    pub variables: Vec<PathBuf>,
    /// What the apply needs again: ephemeral variables, those that encryption reads, and those that override what it finds by itself.
    pub again: Vec<PathBuf>,
    pub backend: Vec<PathBuf>,
    /// Of all the var files, those that the engine finds by itself first.
    texts: Vec<String>,
}

fn unusable(name: &str, cause: &dyn std::fmt::Display) -> Failure {
    let hint =
        "a path is relative to the root module, or to its own source; save the file as UTF-8";
    Failure::new(
        Code::SourceFailed,
        format!("the file `{name}` cannot be used: {cause}"),
        hint,
    )
}

/// The text of the file `name` in `folder`, as a clean copy would have it. `None` if it is not there.
pub fn read(top: &Path, folder: &Path, name: &str) -> Result<Option<String>, Failure> {
    let read = || {
        let path = folder.join(name).canonicalize()?;
        if !path.starts_with(top.canonicalize()?) {
            return Err(io::Error::other("it is outside its source"));
        }
        if path.metadata()?.len() > MOST_BYTES {
            return Err(io::Error::other("it is larger than 16 MiB"));
        }
        Ok(utf8::decode("it", &fs::read(path)?)?.replace("\r\n", "\n"))
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| unusable(name, &error)),
    }
}

/// The files of another source, each with its name there and its place in the root module. They are kept with the
/// source, so that a revision has them, and in the one folder that a remote run does not upload.
fn copies(number: usize, paths: &[String]) -> Vec<(&str, String)> {
    let names = paths
        .iter()
        .map(String::as_str)
        .chain(paths.is_empty().then_some(ONLY_FILE));
    names
        .enumerate()
        .map(|(index, name)| (name, format!(".terraform/plangate/{number}-{index}")))
        .collect()
}

/// Copies the files of other sources into `module`. Returns their commits by id.
pub async fn fetch(
    fetcher: &Fetcher<'_>,
    inputs: &Inputs,
    module: &Path,
) -> Result<BTreeMap<String, String>> {
    let (mut commits, folder) = (BTreeMap::new(), fetcher.folders.private("files"));
    _ = fs::remove_dir_all(module.join(".terraform/plangate"));
    for (number, file) in inputs.files().enumerate().collect::<Vec<_>>() {
        let ValuesFile::Remote {
            id,
            source,
            paths,
            optional,
        } = file
        else {
            continue;
        };
        let fetched = fetcher.fetch(source, Part::Files(paths), &folder).await?;
        commits.extend(fetched.commit.map(|commit| (id.clone(), commit)));
        fs::create_dir_all(module.join(".terraform/plangate"))?;
        for (name, copy) in copies(number, paths) {
            match read(&folder, &folder, name)? {
                Some(text) => replace(&module.join(copy), &text)?,
                None if *optional => {}
                None => {
                    let url = source.address().map_or(id.as_str(), |(url, _)| url);
                    let (name, cause) = if paths.is_empty() {
                        (url, "there".to_owned())
                    } else {
                        (name, format!("in {url}"))
                    };
                    return Err(unusable(name, &format!("it is not {cause}")).into());
                }
            }
        }
        fs::remove_dir_all(&folder)?;
    }
    Ok(commits)
}

/// What a var file assigns. A file that does not parse assigns nothing here, and the engine says what is wrong.
fn assignments(text: &str) -> Map<String, Value> {
    if is_json(text) {
        return serde_json::from_str(text).unwrap_or_default();
    }
    let body: Body = text.parse().unwrap_or_default();
    body.attributes()
        .map(|attribute| (attribute.key.as_str().to_owned(), literal(&attribute.value)))
        .collect()
}

/// A var file that says what `-var` or the environment does. The engine reads the value as HCL only for a type that is not a plain one.
pub fn as_var_file(root: &Module, name: &str, value: &str) -> String {
    let is_complex = |block: &Block| {
        block
            .get("type")
            .as_str()
            .is_some_and(|kind| !["string", "number", "bool"].contains(&kind))
    };
    if root.variable(name).any(is_complex) {
        format!("{name} = {value}\n")
    } else {
        json!({name: value}).to_string()
    }
}

/// The variables whose last value holds a stand-in for what is not known yet.
pub fn with_stand_ins(
    root: &Module,
    values: &Values,
    environment: &Environment,
) -> Map<String, Value> {
    let has_one = |text: &String| !stand_in::origins(text).is_empty();
    let mut all = Map::new();
    for (name, text) in environment.entries().filter(|(_, text)| has_one(text)) {
        if let Some(name) = name.strip_prefix("TF_VAR_") {
            // Where a list is wanted, a stand-in for the whole of it is no HCL.
            let parsed = assignments(&as_var_file(root, name, text)).remove(name);
            all.insert(name.to_owned(), parsed.unwrap_or(text.as_str().into()));
        }
    }
    if !all.is_empty() || values.texts.iter().any(has_one) {
        all.extend(values.texts.iter().flat_map(|text| assignments(text)));
    }
    all.retain(|_, value| !stand_in::origins_in(value).is_empty());
    all
}

/// The var file with only the variables that `keep` takes.
fn only(text: &str, keep: impl Fn(&str) -> bool) -> String {
    if is_json(text) {
        return Value::from_iter(assignments(text).into_iter().filter(|(name, _)| keep(name)))
            .to_string();
    }
    let attributes = text.parse::<Body>().unwrap_or_default().into_attributes();
    format!(
        "{}\n",
        Body::from_iter(attributes.filter(|attribute| keep(attribute.key.as_str())))
    )
}

/// Makes text of each decimal that ends in a zero, and returns whether there was any.
fn spell_out(value: &mut Value) -> bool {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .fold(false, |any, item| spell_out(item) | any),
        Value::Object(entries) => entries
            .values_mut()
            .fold(false, |any, entry| spell_out(entry) | any),
        Value::Number(number)
            if number.as_str().contains('.') && number.as_str().ends_with('0') =>
        {
            *value = number.to_string().into();
            true
        }
        _ => false,
    }
}

struct Writer<'a> {
    job: &'a Job,
    folders: &'a Folders,
    root: &'a Module,
    /// What a var file's path starts from. Terragrunt runs the root module elsewhere.
    folder: PathBuf,
}

impl Writer<'_> {
    /// Each file's name and text. `first` is the number of the first among all the inputs' files.
    fn texts(&self, files: &[ValuesFile], first: usize) -> Result<Vec<(String, String)>> {
        let (top, mut texts) = (self.folders.source(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            match file {
                ValuesFile::Inline(template) => texts.push((
                    "inline".to_owned(),
                    template.render(&self.job.assignment.secrets)?,
                )),
                ValuesFile::Local { path, optional } => match read(&top, &self.folder, path)? {
                    None if !optional => {
                        return Err(unusable(path, &"it is not in the source").into());
                    }
                    text => texts.extend(text.map(|text| (path.clone(), text))),
                },
                ValuesFile::Remote { paths, .. } => {
                    for (name, copy) in copies(first + index, paths) {
                        texts.extend(
                            read(&top, &self.folder, &copy)?.map(|text| (name.to_owned(), text)),
                        );
                    }
                }
            }
        }
        Ok(texts)
    }

    /// The engine would read the version 1.10 as 1.1. Where a type is declared, it turns the text back into a number if need be.
    fn pipeline_variables(&self, job_spec: &PlanJobSpec) -> Result<String> {
        let carried = replan::carried_variables(self.root);
        let later = job_spec
            .later_vars
            .iter()
            .filter(|(name, _)| carried.contains(name.as_str()));
        let mut values = Map::new();
        for (name, expression) in job_spec.inputs.vars.iter().chain(later) {
            let takes_text = |block: &Block| {
                block
                    .get("type")
                    .as_str()
                    .is_some_and(|kind| kind.contains("string"))
            };
            let as_text = job_spec
                .inputs
                .vars_as_text
                .get(name)
                .filter(|_| self.root.variable(name).any(takes_text));
            let value = as_text
                .unwrap_or(expression)
                .value(&self.job.assignment.secrets)?;
            let typed = |block: &Block| {
                block
                    .get("type")
                    .as_str()
                    .is_some_and(|kind| !kind.contains("any"))
            };
            let mut spelt = value.clone();
            let (ambiguous, typed) = (spell_out(&mut spelt), self.root.variable(name).any(typed));
            // A revision, or a plan that is sealed, has been made with the number.
            let is_new = job_spec.since.is_none() && !self.job.assignment.purpose.writes();
            if ambiguous && !typed && is_new && self.root.variable(name).next().is_some() {
                return Err(Failure::new(
                    Code::InvalidValue,
                    format!("`{name}` has a decimal that ends in 0, and its variable has no type, so that 0 would be lost"),
                    "for a version, put it in quotes; for a number, leave the 0 out, or give the variable a `type`",
                )
                .into());
            }
            values.insert(name.clone(), if typed { spelt } else { value });
        }
        Ok(Value::from(values).to_string())
    }

    /// The files that the engine finds by itself, cleaned where they stand. Returns their texts.
    fn automatic(&self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for entry in fs::read_dir(&self.root.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let plain = name.trim_end_matches(".json");
            if (plain == "terraform.tfvars" || plain.ends_with(".auto.tfvars"))
                && let Some(text) = read(Path::new("/"), &self.root.folder, &name)?
            {
                replace(&self.root.folder.join(name), &text)?;
                texts.push(text);
            }
        }
        Ok(texts)
    }

    /// Hides the values of sensitive and ephemeral variables before the engine can print them.
    fn hide<'a>(&self, texts: impl Iterator<Item = &'a String>, inputs: &Inputs) -> Result<()> {
        let secret = |block: &&Block| block.is_set("sensitive") || block.is_set("ephemeral");
        let variables: Vec<&Block> = self.root.blocks("variable").filter(secret).collect();
        let assigned: Vec<_> = texts
            .filter(|_| !variables.is_empty())
            .map(|text| assignments(text))
            .collect();
        let mut sensitive = Sensitive::default();
        for variable in variables {
            let name = variable.label(0);
            sensitive.declare(variable.get("default"));
            assigned
                .iter()
                .filter_map(|values| values.get(name))
                .for_each(|value| sensitive.declare(value));
            for env in [&inputs.env, &inputs.plan.env, &inputs.apply.env] {
                // The other phase's secrets are not given to this job.
                let given = env
                    .get(&format!("TF_VAR_{name}"))
                    .and_then(|value| value.value(&self.job.assignment.secrets).ok());
                sensitive.declare(&given.unwrap_or_default());
            }
        }
        self.job.log.hide(sensitive);
        Ok(())
    }

    /// The engine tells JSON by a file's ending, and its errors give the name. Only a text with no such ending goes by its content.
    fn write(
        &self,
        kind: &str,
        texts: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Vec<PathBuf>> {
        let write = |(index, (name, text)): (usize, (String, String))| {
            let is_hcl = [".tfvars", ".tfbackend", ".hcl"]
                .iter()
                .any(|ending| name.ends_with(ending));
            let is_json = name.ends_with(".json") || !is_hcl && is_json(&text);
            let name = name
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .trim_end_matches(".json")
                .replace('=', "_");
            let path = self.folders.private(&format!(
                "{kind}-{}-{name}{}",
                index + 1,
                if is_json { ".json" } else { "" }
            ));
            fs::write(&path, text)?;
            Ok(path)
        };
        texts.into_iter().enumerate().map(write).collect()
    }
}

pub fn write(
    job: &Job,
    folders: &Folders,
    root: &Module,
    job_spec: &PlanJobSpec,
    first_variables: &[(String, String)],
) -> Result<Values> {
    let inputs = &job_spec.inputs;
    let writer = Writer {
        job,
        folders,
        root,
        folder: folders.source().join(&inputs.folder),
    };
    let mut variables = [first_variables, &writer.texts(&inputs.var_files, 0)?].concat();
    variables.push(("pipeline".to_owned(), writer.pipeline_variables(job_spec)?));
    let automatic = writer.automatic()?;
    writer.hide(
        variables.iter().map(|(_, text)| text).chain(&automatic),
        inputs,
    )?;

    let mut backend = writer.texts(&inputs.backend_files, inputs.var_files.len())?;
    if !inputs.backend_config.is_empty() {
        // In JSON the engine takes every string as it is, never as a template.
        let settings =
            Expression::Map(inputs.backend_config.clone()).text(&job.assignment.secrets)?;
        backend.push(("pipeline".to_owned(), settings));
    }

    let ephemeral = root
        .blocks("variable")
        .filter(|block| block.is_set("ephemeral"))
        .map(|block| block.label(0));
    let exported = inputs
        .env
        .keys()
        .chain(inputs.apply.env.keys())
        .filter_map(|name| name.strip_prefix("TF_VAR_"));
    let found = automatic
        .iter()
        .flat_map(|text| assignments(text).into_iter().map(|(name, _)| name));
    let release = job_spec.tools.release();
    let mut names = BTreeSet::new();
    if release.takes_variables_at_apply() {
        names.extend(ephemeral.chain(exported).map(str::to_owned).chain(found));
    }
    if release.has_tofu_dialect() {
        names.extend(root.encryption_variables()?);
    }
    let repeated = job.assignment.purpose.writes() && !names.is_empty();
    let again = variables
        .iter()
        .filter(|_| repeated)
        .map(|(name, text)| (name.clone(), only(text, |name| names.contains(name))));
    Ok(Values {
        again: writer.write("again", again)?,
        texts: (automatic.into_iter())
            .chain(variables.iter().map(|(_, text)| text.clone()))
            .collect(),
        variables: writer.write("vars", variables)?,
        backend: writer.write("backend", backend)?,
    })
}
