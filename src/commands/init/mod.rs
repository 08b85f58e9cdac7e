//! `init`: a first pipeline for the root modules in a folder.

mod atlantis;
mod discovery;
mod draft;
mod notes;
mod rollout;
mod roots;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, arn::same_role, text::list, visible::visible};
use plangate_pipeline::{source_scan::identifier, syntax::Roles};
use plangate_scan::{
    Pipeline, ScannedPipeline, Walked,
    configuration::local_state,
    discover::{is_set_apart, relative},
};
use serde_json::json;

use self::{
    draft::{Draft, Entry, Remote},
    notes::Notes,
};
use crate::{
    arguments::Init,
    checkout::{Checkout, ignored_files},
    client::is_local_stack,
    sources,
    terminal::{Exit, Terminal, progress},
};

const FILE: &str = "pipeline.yaml";
/// For the provisioners that no trigger may start, beside others that one does.
const MANUAL_FILE: &str = "pipeline-manual.yaml";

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
    let mut walked = Walked::default();
    let roots = sources::roots(&mut walked, &top)?;
    if options.check {
        return check(terminal, &top, checkout.as_ref(), roots);
    }
    let mut notes = Notes::default();
    let (mut whole, may_discover) =
        draft(options, &top, checkout.as_ref(), roots.clone(), &mut notes)?;
    let local_states = take_in_scan(&mut whole, &top, checkout.as_ref(), &mut notes)?;
    let ids: BTreeSet<ProvisionerId> = whole.entries.iter().map(|(id, _)| id.clone()).collect();
    let roots = Vec::from_iter(roots.into_iter().filter(|root| !is_set_apart(root)));
    let (mut drafts, mut next) = (Vec::new(), Vec::new());
    for (mut draft, name) in split(whole, &mut notes)
        .into_iter()
        .zip([FILE, MANUAL_FILE])
    {
        let file = folder.join(name);
        if draft
            .entries
            .iter()
            .any(|(id, _)| local_states.contains(id))
        {
            let command = format!("plangate state push --all {}", file.display());
            notes.to_do.insert_before(
                0,
                format!("before the first run, move the local states in: `{command}`"),
            );
            next.push(command);
        }
        match rollout::of(&draft.entries) {
            Ok(rollout) => draft.rollout = rollout,
            Err(note) => notes.ask(note),
        }
        if may_discover {
            draft.use_discover(&top, &roots)?;
        }
        drafts.push((file, draft));
    }
    write(&drafts, &notes)?;
    notes
        .all()
        .for_each(|(heading, note)| progress(visible(&format!("{heading}: {note}"))));
    let (file, first) = &drafts[0];
    let variables: String = first
        .variables
        .keys()
        .map(|name| format!(" --var {name}=VALUE"))
        .collect();
    next.push(format!("plangate run {}{variables}", file.display()));
    let files = Vec::from_iter(drafts.iter().map(|(file, _)| file.display().to_string()));
    let all_notes = Vec::from_iter(notes.all().map(|(_, note)| note));
    terminal.print(
        &json!({"file": file, "files": files, "provisioners": ids, "to_do": Vec::from_iter(&notes.to_do), "notes": all_notes}),
        |_| format!("Wrote {}\nNext: {}", files.join(" and "), next.join("\nThen: ")),
    )
}

/// All or none. The first has the notes.
fn write(drafts: &[(PathBuf, Draft)], notes: &Notes) -> Result<()> {
    if let Some((file, _)) = drafts.iter().find(|(file, _)| file.exists()) {
        return Err(refuse(format!("{} exists", file.display()), "move it away first").into());
    }
    for ((file, draft), notes) in drafts.iter().zip([notes, &Notes::default()]) {
        File::create_new(file)
            .and_then(|mut file| file.write_all(draft.yaml(notes).as_bytes()))
            .map_err(|error| {
                refuse(
                    format!("{}: {error}", file.display()),
                    "name a folder that you may write to",
                )
            })?;
    }
    Ok(())
}

/// An identifier is for the whole deployment, so it starts with the pipeline's name, unless its owner has given it one.
fn identified(name: &str, entries: Vec<Entry>) -> Result<Vec<(ProvisionerId, Entry)>, Failure> {
    let mut paths = BTreeMap::new();
    let identify = |entry: Entry| {
        let path = format!(
            "{}/{}",
            entry.folder,
            entry.environment.as_deref().unwrap_or_default()
        );
        let id = identifier(&entry.name.clone().unwrap_or(format!("{name}/{path}")));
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

fn of_projects(name: &str, projects: &[atlantis::Project]) -> Result<Vec<(ProvisionerId, Entry)>> {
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
    Ok(all)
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

fn remote(
    options: &Init,
    top: &Path,
    checkout: Option<&Checkout>,
    notes: &mut Notes,
) -> Option<Remote> {
    let checkout = checkout.filter(|_| !options.local)?;
    let remote = Remote {
        url: checkout.remotes.first()?.clone(),
        branch: checkout.branch()?,
        connector: options.connector.clone(),
        folder: relative(top, &checkout.top),
    };
    if remote.connector.is_none() {
        // Whoever tries plangate has given it no key to their git host, and wants to see their own edits planned.
        let is_trying = std::env::var("PLANGATE_URL").is_ok_and(|url| is_local_stack(&url));
        if is_trying && !Path::new(&remote.url).exists() {
            notes.ask("on the local stack, runs take the files from this machine: for a deployment, run `init` again to have them taken from git".to_owned());
            return None;
        }
        notes.ask("a private repository, and its webhooks, need a `connector` in each source: `init --connector NAME` writes it".to_owned());
    }
    let settings = ["--others", "--", "*.tfvars", "*.tfvars.json", "*.tfbackend"];
    for file in ignored_files(top, &settings)
        .iter()
        .map(|file| file.display().to_string())
    {
        if !file.contains(".terraform/") && !file.contains(".terragrunt-") {
            notes.ask(format!("git ignores {file}, so no run will have it: commit it, or give its values under `vars`"));
        }
    }
    Some(remote)
}

/// One that lists every provisioner: from an atlantis.yaml if there is one, and otherwise from the folders, in which case it says so.
fn draft(
    options: &Init,
    top: &Path,
    checkout: Option<&Checkout>,
    mut roots: Vec<String>,
    notes: &mut Notes,
) -> Result<(Draft, bool)> {
    let name =
        identifier(&top.file_name().unwrap_or("main".as_ref()).to_string_lossy()).to_string();
    let projects = atlantis::projects(top, &mut roots, notes)?;
    let mut entries = of_projects(&name, &projects)?;
    if projects.is_empty() {
        let mut all = Vec::new();
        for folder in roots.iter().filter(|folder| !is_set_apart(folder)) {
            all.extend(roots::entries(top, folder, &options.workspaces, notes)?);
        }
        all.sort_by_key(rollout::rank);
        entries = identified(&name, all)?;
    }
    if entries.is_empty() {
        let message = format!("there is no .tf file under {}", top.display());
        return Err(refuse(message, "name the folder that holds your configuration").into());
    }
    for (_, entry) in &mut entries {
        roots::complete(
            entry,
            top,
            checkout.map_or(top, |checkout| &checkout.top),
            notes,
        )?;
    }
    let draft = Draft {
        prefix: name.clone(),
        name,
        team: options.team.clone(),
        remote: remote(options, top, checkout, notes),
        roles: roles(options)?,
        has_triggers: false,
        variables: variables_of(&entries),
        searches: Vec::new(),
        entries,
        rollout: None,
    };
    Ok((draft, projects.is_empty()))
}

fn variables_of(entries: &[(ProvisionerId, Entry)]) -> BTreeMap<String, Option<&'static str>> {
    entries
        .iter()
        .flat_map(|(_, entry)| entry.variables.clone())
        .collect()
}

/// Reads the order from the configurations, as for any pipeline. Returns the provisioners that have a local state.
fn take_in_scan(
    draft: &mut Draft,
    top: &Path,
    checkout: Option<&Checkout>,
    notes: &mut Notes,
) -> Result<BTreeSet<ProvisionerId>> {
    let pipeline = Pipeline {
        text: &draft.yaml(&Notes::default()),
        folder: Some(top.to_owned()),
    };
    let mut scanned = source_scan(&[pipeline], top, checkout)?.remove(0);
    for (id, entry) in &mut draft.entries {
        let found = scanned.source_scan.links.remove(id).unwrap_or_default();
        entry.depends_on.extend(found.depends_on);
        entry.remote_state = found.remote_state;
        let mut shared = scanned.shared_states.iter();
        entry.is_manual |= shared.any(|(one, other)| [one, other].contains(&&*id));
    }
    for (id, other) in &scanned.shared_states {
        notes.ask(format!("{other} and {id} have the same backend key and workspace, and so one state: give each its `workspace`"));
    }
    let with_resources =
        (scanned.local_states.into_iter()).filter(|(_, file)| local_state::has_resources(file));
    Ok(with_resources.map(|(id, _)| id).collect())
}

/// A trigger gives no variables, and starts any provisioner of its pipeline. So those that it must not go in a second one.
fn split(mut draft: Draft, notes: &mut Notes) -> Vec<Draft> {
    if draft.remote.is_none() {
        return vec![draft];
    }
    let is_manual =
        |(_, entry): &(ProvisionerId, Entry)| entry.is_manual || !entry.variables.is_empty();
    let (manual, triggered): (Vec<_>, Vec<_>) = draft.entries.iter().cloned().partition(is_manual);
    let file = if triggered.is_empty() {
        FILE
    } else {
        MANUAL_FILE
    };
    for (id, entry) in manual
        .iter()
        .filter(|(_, entry)| !entry.variables.is_empty())
    {
        notes.ask(format!(
            "nothing gives {id} its {}, so it is in {file}, which has no triggers: give that a value, or run it with --var",
            list(entry.variables.keys())
        ));
    }
    for (id, _) in manual
        .iter()
        .filter(|(_, entry)| entry.variables.is_empty())
    {
        notes.leave_out(&format!("a trigger, in {file},"), id.as_str());
    }
    draft.has_triggers = !triggered.is_empty();
    if triggered.is_empty() || manual.is_empty() {
        return vec![draft];
    }
    let by_hand = Draft {
        name: format!("{:.56}-manual", draft.name),
        prefix: draft.prefix.clone(),
        team: draft.team.clone(),
        remote: draft.remote.clone(),
        roles: draft.roles.clone(),
        has_triggers: false,
        variables: std::mem::take(&mut draft.variables),
        searches: Vec::new(),
        entries: manual,
        rollout: None,
    };
    draft.entries = triggered;
    vec![draft, by_hand]
}

fn check(
    terminal: Terminal,
    top: &Path,
    checkout: Option<&Checkout>,
    roots: Vec<String>,
) -> Result<Exit> {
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
    let missing: Vec<String> = (roots.into_iter())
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
