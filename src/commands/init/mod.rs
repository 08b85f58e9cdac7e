//! `init`: a first pipeline for the root modules in a folder.

mod atlantis;
mod draft;
mod rollout;
mod roots;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, arn::same_role, visible::visible};
use plangate_pipeline::{source_scan::identifier, syntax::Roles};
use plangate_scan::{
    Pipeline, ScannedPipeline,
    discover::{self, is_set_apart, relative},
};
use serde_json::json;

use self::draft::{Draft, Entry, Remote};
use crate::{
    arguments::Init,
    checkout::{Checkout, ignored_files},
    sources,
    terminal::{Exit, Terminal, progress},
};

fn refuse(message: String, hint: &str) -> Failure {
    Failure::new(Code::InvalidRequest, message, hint)
}

fn source_scan(
    pipelines: &[Pipeline<'_>],
    top: &Path,
    checkout: Option<&Checkout>,
) -> Result<Vec<ScannedPipeline>> {
    sources::source_scan(pipelines, top, &|source| checkout?.folder_of(source))
}

pub fn run(terminal: Terminal, options: &Init) -> Result<Exit> {
    let folder = &options.folder;
    let top = folder
        .canonicalize()
        .map_err(|error| refuse(format!("{}: {error}", folder.display()), "name a folder"))?;
    let checkout = Checkout::of(&top);
    if options.check {
        return check(terminal, &top, checkout.as_ref());
    }
    let draft = draft(options, &top, checkout.as_ref())?;
    let file = folder.join("pipeline.yaml");
    File::create_new(&file)
        .and_then(|mut file| file.write_all(draft.yaml().as_bytes()))
        .map_err(|error| {
            refuse(
                format!("{}: {error}", file.display()),
                "move it away first, if it is there",
            )
        })?;
    draft
        .notes
        .iter()
        .for_each(|note| progress(visible(&format!("note: {note}"))));
    let ids: BTreeSet<&ProvisionerId> = draft.entries.iter().map(|(id, _)| id).collect();
    let variables: String = draft
        .variables
        .keys()
        .map(|name| format!(" --var {name}=VALUE"))
        .collect();
    terminal.print(
        &json!({"file": file, "provisioners": ids, "notes": draft.notes}),
        |_| {
            format!(
                "Wrote {0}\nNext: plangate run {0}{variables}",
                file.display()
            )
        },
    )
}

/// An identifier is for the whole deployment, so it starts with the pipeline's name.
fn identified(name: &str, entries: Vec<Entry>) -> Result<Vec<(ProvisionerId, Entry)>, Failure> {
    let mut paths = BTreeMap::new();
    let identify = |entry: Entry| {
        let path = format!(
            "{}/{}",
            entry.folder,
            entry.environment.as_deref().unwrap_or_default()
        );
        let id = identifier(&format!("{name}/{path}"));
        match paths.insert(id.clone(), path.clone()) {
            Some(other) => Err(refuse(
                format!("`{other}` and `{path}` would both be the provisioner `{id}`"),
                "rename one, or run `init` on each folder",
            )),
            None => Ok((id, entry)),
        }
    };
    entries.into_iter().map(identify).collect()
}

/// From an atlantis.yaml if there is one, and otherwise from the folders.
fn entries(name: &str, top: &Path, notes: &mut Vec<String>) -> Result<Vec<(ProvisionerId, Entry)>> {
    let (set_apart, folders): (Vec<String>, Vec<String>) = discover::roots(top)?
        .into_iter()
        .partition(|folder| is_set_apart(folder));
    let projects = atlantis::projects(top, notes)?;
    if !projects.is_empty() {
        let unlisted = folders.iter().filter(|folder| {
            projects
                .iter()
                .all(|project| project.entry.folder != **folder)
        });
        notes.extend(
            unlisted.map(|folder| format!("./{folder} is left out, as no Atlantis project has it")),
        );
        let mut all = identified(
            name,
            projects
                .iter()
                .map(|project| project.entry.clone())
                .collect(),
        )?;
        for (index, project) in projects.iter().enumerate() {
            all[index].1.depends_on = project
                .after
                .iter()
                .map(|other| all[*other].0.clone())
                .collect();
        }
        return Ok(all);
    }
    notes.extend((!set_apart.is_empty()).then(|| {
        format!(
            "modules, examples and tests are left out: {}",
            set_apart.join(", ")
        )
    }));
    let mut all = Vec::new();
    for folder in &folders {
        all.extend(roots::entries(top, folder, notes)?);
    }
    all.sort_by_key(rollout::rank);
    Ok(identified(name, all)?)
}

fn roles(options: &Init) -> Result<Option<Roles>, Failure> {
    match options.plan_role.clone().zip(options.apply_role.clone()) {
        Some((plan, apply)) if same_role(&plan, &apply) => Err(refuse(
            "plan and apply must have different roles".to_owned(),
            "give the plan a role that can only read",
        )),
        given => Ok(given.map(|(plan, apply)| Roles { plan, apply })),
    }
}

fn draft(options: &Init, top: &Path, checkout: Option<&Checkout>) -> Result<Draft> {
    let name =
        identifier(&top.file_name().unwrap_or("main".as_ref()).to_string_lossy()).to_string();
    let mut notes = Vec::new();
    let entries = entries(&name, top, &mut notes)?;
    if entries.is_empty() {
        return Err(refuse(
            format!("there is no .tf file under {}", top.display()),
            "name the folder that holds your configuration",
        )
        .into());
    }
    let remote = checkout.filter(|_| !options.local).and_then(|checkout| {
        Some(Remote {
            url: checkout.remotes.first()?.clone(),
            branch: checkout.branch()?,
            connector: options.connector.clone(),
            folder: relative(top, &checkout.top),
        })
    });
    if let Some(Remote {
        branch, connector, ..
    }) = &remote
    {
        notes.push(format!(
            "runs take what is pushed to {branch}; `plangate preview` takes this working tree"
        ));
        notes.extend(connector.is_none().then(|| "a private repository, and its webhooks, need a `connector` in each source: `init --connector NAME` writes it".to_owned()));
        let settings = ["--others", "--", "*.tfvars", "*.tfvars.json", "*.tfbackend"];
        let ignored = ignored_files(top, &settings)
            .into_iter()
            .map(|file| file.display().to_string())
            .filter(|file| !file.contains(".terraform/") && !file.contains(".terragrunt-cache/"));
        notes.extend(ignored.map(|file| format!("git ignores {file}, so no run will have it: commit it, or give its values under `vars`")));
    }
    let mut draft = Draft {
        name,
        team: options.team.clone(),
        remote,
        roles: roles(options)?,
        variables: BTreeMap::new(),
        entries,
        rollout: None,
        notes,
    };
    roots::complete(
        &mut draft,
        top,
        checkout.map_or(top, |checkout| &checkout.top),
    )?;

    // The order is read from the configurations, as it would be for any pipeline.
    let text = draft.yaml();
    let mut links = source_scan(
        &[Pipeline {
            text: &text,
            folder: Some(top.to_owned()),
        }],
        top,
        checkout,
    )?
    .remove(0)
    .source_scan
    .links;
    for (id, entry) in &mut draft.entries {
        let found = links.remove(id).unwrap_or_default();
        entry.depends_on.extend(found.depends_on);
        entry.remote_state = found.remote_state;
    }
    match rollout::of(&draft.entries) {
        Ok(rollout) => draft.rollout = rollout,
        Err(note) => draft.notes.push(note),
    }
    Ok(draft)
}

fn check(terminal: Terminal, top: &Path, checkout: Option<&Checkout>) -> Result<Exit> {
    let files = sources::pipeline_files(checkout.map_or(top, |checkout| &checkout.top));
    let pipelines: Vec<Pipeline<'_>> = files
        .iter()
        .map(|file| Pipeline {
            text: &file.text,
            folder: Some(file.path.with_file_name("")),
        })
        .collect();
    let covered: BTreeSet<PathBuf> = source_scan(&pipelines, top, checkout)?
        .into_iter()
        .flat_map(|scanned| scanned.folders.into_values())
        .collect();
    let roots = discover::roots(top)?.into_iter();
    let missing: Vec<String> = roots
        .filter(|folder| !is_set_apart(folder) && !covered.contains(&top.join(folder)))
        .collect();
    terminal.print(&json!({"missing": missing}), |_| match missing.is_empty() {
        true => "Every root module is in a pipeline".to_owned(),
        false => missing
            .iter()
            .map(|folder| format!("./{folder} is in no pipeline"))
            .collect::<Vec<_>>()
            .join("\n"),
    })?;
    Ok(if missing.is_empty() {
        Exit::Succeeded
    } else {
        Exit::Failed
    })
}
