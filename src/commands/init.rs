//! `init`: a first pipeline for the root modules in a folder.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure, ids::is_name};
use plangate_runner::configuration::{Dialect, Module, normalize, read_text};
use serde_json::json;
use walkdir::WalkDir;

use crate::terminal::{Exit, Terminal};

const DEEPEST: usize = 5;

/// The folders with configuration that no other calls as a module.
fn root_modules(top: &Path) -> Result<Vec<Module>> {
    let is_own = |name: &str| {
        !name.starts_with('.') && !["modules", "examples", "node_modules"].contains(&name)
    };
    let walk = WalkDir::new(top)
        .max_depth(DEEPEST)
        .sort_by_file_name()
        .into_iter();
    let mut modules = Vec::new();
    for entry in walk.filter_entry(|entry| {
        entry.depth() == 0
            || entry.file_type().is_dir() && is_own(&entry.file_name().to_string_lossy())
    }) {
        modules.push(Module::read(entry?.path(), Dialect::Tofu)?);
    }
    let called: BTreeSet<PathBuf> = modules
        .iter()
        .flat_map(|module| {
            module
                .local_sources()
                .map(|source| normalize(&module.folder.join(source)))
        })
        .collect();
    modules.retain(|module| !module.files.is_empty() && !called.contains(&module.folder));
    Ok(modules)
}

fn identifier(path: &Path) -> String {
    let text = path.to_string_lossy();
    let words: Vec<&str> = text
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        "main".to_owned()
    } else {
        words.join("-").chars().take(56).collect()
    }
}

/// The provisioner's keys. What its module needs of a run is added to `variables`.
fn keys(module: &Module, path: &Path, variables: &mut BTreeSet<String>) -> Result<Vec<String>> {
    let mut lines = vec![format!(
        "source: {{path: {}}}",
        json!(format!("./{}", path.display()))
    )];
    if read_text(&module.folder.join(".terraform.lock.hcl"))
        .is_ok_and(|lock| lock.contains("registry.terraform.io"))
    {
        lines.push(
            "engine: terraform               # add the version that you use: terraform@1.9.8"
                .to_owned(),
        );
    }
    let names = fs::read_dir(&module.folder)?
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let files: BTreeSet<String> = names
        .filter(|name| name.trim_end_matches(".json").ends_with(".tfvars"))
        .collect();
    let named: Vec<&String> = files
        .iter()
        .filter(|name| !name.starts_with("terraform.") && !name.contains(".auto."))
        .collect();
    match named[..] {
        [] => {}
        [only] => lines.push(format!("var_files: [{}]", json!(only))),
        [first, ..] => lines.push(format!(
            "# var_files: [{}]      # choose one; `extends` makes a provisioner for each",
            json!(first)
        )),
    }
    let required = module.blocks("variable").filter(|block| {
        files.is_empty() && !block.attributes.contains_key("default") && is_name(block.label(0))
    });
    for (index, block) in required.enumerate() {
        let name = block.label(0);
        lines.extend((index == 0).then(|| "vars:".to_owned()));
        if block.is_set("sensitive") {
            lines.push(format!(
                "  {name}: <+secrets.getValue(\"{name}\")>      # plangate secret set {name}"
            ));
        } else {
            lines.push(format!("  {name}: <+pipeline.variables.{name}>"));
            variables.insert(name.to_owned());
        }
    }
    if module.provider_types().any(|kind| kind == "aws") || module.backend() == Some("s3") {
        lines.push("# With no roles the engine has no AWS credentials.".to_owned());
        lines.push("# roles: {plan: \"arn:aws:iam::ACCOUNT:role/NAME-plan\", apply: \"arn:aws:iam::ACCOUNT:role/NAME-apply\"}".to_owned());
    }
    Ok(lines)
}

pub fn write(terminal: Terminal, folder: &Path) -> Result<Exit> {
    let refuse = |message: String, hint: &str| Failure::new(Code::InvalidRequest, message, hint);
    let top = folder
        .canonicalize()
        .map_err(|error| refuse(format!("{}: {error}", folder.display()), "name a folder"))?;
    let (name, modules) = (
        identifier(top.file_name().unwrap_or_default().as_ref()),
        root_modules(&top)?,
    );
    if modules.is_empty() {
        return Err(refuse(
            format!("there is no .tf file under {}", top.display()),
            "name the folder that holds your configuration",
        )
        .into());
    }
    let (mut variables, mut ids, mut provisioners) =
        (BTreeSet::new(), BTreeSet::new(), String::new());
    for module in &modules {
        let path = module.folder.strip_prefix(&top)?;
        // An identifier is for the whole deployment, so it starts with the pipeline's name.
        let base = identifier(&Path::new(&name).join(path));
        let id = if ids.contains(&base) {
            format!("{base}-{}", ids.len() + 1)
        } else {
            base
        };
        provisioners += &format!(
            "  {id}:\n    {}\n",
            keys(module, path, &mut variables)?.join("\n    ")
        );
        ids.insert(id);
    }
    let declared: String = variables
        .iter()
        .map(|name| format!("  {name}: {{}}\n"))
        .collect();
    let declared = if declared.is_empty() {
        declared
    } else {
        format!("variables:\n{declared}")
    };
    let text = format!(
        "# Each provisioner is planned, approved and applied in turn, and rolled back if that fails.\nname: {name}\n{declared}provisioners:\n{provisioners}"
    );
    let file = folder.join("pipeline.yaml");
    File::create_new(&file)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| {
            refuse(
                format!("{}: {error}", file.display()),
                "move it away first, if it is there",
            )
        })?;
    let options: String = variables
        .iter()
        .map(|name| format!(" --var {name}=VALUE"))
        .collect();
    terminal.print(&json!({"file": file, "provisioners": ids}), |_| {
        format!("Wrote {0}\nNext: plangate run {0}{options}", file.display())
    })
}
