//! Finds where a plan here would not be the one that the bare engine makes in a checkout, and refuses or warns.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_plan::{
    checks::{Finding, Level},
    state::StateFile,
    summary::PlanJson,
};
use plangate_scan::{
    configuration::{
        Module, from_any, local_state, mentions::Use, normalize, reach::Reach, read_text,
    },
    evidence,
};
use plangate_spec::{Source, job::PlanJobSpec, layout};
use serde_json::Value;

use crate::{
    engine::{Engine, OVERRIDE_FILE},
    session::job::Job,
};

pub fn warning(message: String) -> Option<Finding> {
    Level::Warn.finding("source", message)
}

/// A folder that is not there looks empty to the engine, and a file that is written there is not sealed.
pub fn require_inside(reach: &Reach, source: &Path, root: &Path) -> Result<(), Failure> {
    let is_used = |kind: Use, path: &Path| {
        kind == Use::Read || kind == Use::Anchored && !root.starts_with(path)
    };
    let mut outside = reach
        .mentions
        .iter()
        .filter(|mention| !mention.path.starts_with(source));
    let Some(mention) = outside.find(|mention| is_used(mention.kind, &mention.path)) else {
        return Ok(());
    };
    let way = plangate_pipeline::definition::way(
        &root.to_string_lossy(),
        &mention.path.to_string_lossy(),
    );
    Err(Failure::new(
        Code::SourceFailed,
        format!("the configuration uses `{way}`, which is outside its source"),
        "keep the files inside the repository or archive; for a `path`, register the pipeline again",
    ))
}

/// OpenTofu passes over the pins in Terraform's lock file, and would install the newest providers that are allowed.
pub fn require_right_engine(engine: &Engine, job_spec: &PlanJobSpec) -> Result<()> {
    let inputs = &job_spec.inputs;
    if !inputs.has_default_engine {
        return Ok(());
    }
    let root = Module::read(&engine.module, engine.dialect())?;
    match evidence::find(&root, &engine.folders.source()) {
        Some(found) if found.engine != inputs.engine => Err(Failure::new(
            Code::EngineChanged,
            format!(
                "`{}` names no engine, so it would run on {}, but {} is for {}",
                job_spec.provisioner, inputs.engine, found.source, found.engine
            ),
            "give it `engine: terraform@VERSION`, or `engine: opentofu` if you mean that",
        )
        .into()),
        _ => Ok(()),
    }
}

/// The local backend's state describes real resources, which an empty managed state would create again.
pub async fn require_no_local_state(
    job: &Job,
    engine: &Engine,
    root: &Module,
    job_spec: &PlanJobSpec,
) -> Result<()> {
    let (id, inputs) = (&job_spec.provisioner, &job_spec.inputs);
    let mut settings = local_state::settings(root);
    let flags = engine
        .more_backend
        .iter()
        .filter_map(|flag| flag.strip_prefix("-backend-config=")?.split_once('='));
    settings.extend(flags.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for file in &engine.values.backend {
        settings.extend(
            from_any(&read_text(file)?)
                .iter()
                .flat_map(local_state::settings_in),
        );
    }
    let name = local_state::file(&settings, inputs.workspace.as_str());
    let file = normalize(&engine.module.join(&name));
    let listed = read_text(
        &engine
            .folders
            .source()
            .join(&inputs.folder)
            .join(local_state::LIST),
    )
    .unwrap_or_default();
    let has_resources =
        listed.lines().any(|line| line == name) || local_state::has_resources(&file);
    let is_unseen = settings.contains_key("path")
        && !file.exists()
        && !inputs.managed_state
        && !matches!(inputs.source, Source::Upload(_));

    if has_resources || is_unseen {
        let managed = job
            .objects
            .get(&layout::state(id, &inputs.workspace))
            .await?;
        let is_unwritten = StateFile::parse(&managed).is_ok_and(|state| state.is_unwritten());
        if is_unwritten && has_resources {
            let message = format!(
                "the source holds {name}, with resources that the managed state does not have"
            );
            let hint =
                format!("move them in with `plangate state push {id} {name}`, or delete the file");
            return Err(Failure::new(Code::InitFailed, message, hint).into());
        } else if managed.is_empty() {
            let message = format!(
                "the local backend's {name} is not in the source, so the state would start empty"
            );
            let hint = format!(
                "move that file in with `plangate state push {id} {name}`; if there is none, set `managed_state: true`"
            );
            return Err(Failure::new(Code::InitFailed, message, hint).into());
        }
    }
    _ = fs::remove_file(engine.module.join("terraform.tfstate"));
    _ = fs::remove_dir_all(engine.module.join("terraform.tfstate.d"));
    Ok(())
}

/// A `fileset` over the whole root module finds the one file that plangate puts there.
pub fn of_own_file(plan: &PlanJson, json: &str) -> Result<Option<Finding>, Failure> {
    if !json.contains(OVERRIDE_FILE) {
        return Ok(None);
    }
    let resources = plan
        .resource_changes
        .iter()
        .map(|resource| (&resource.address, &resource.change.after));
    let outputs = plan
        .output_changes
        .iter()
        .map(|(name, change)| (name, &change.after));
    let takes_it = |(name, after): &(&String, &Value)| {
        !after.is_null() && format!("{name} {after}").contains(OVERRIDE_FILE)
    };
    match resources.chain(outputs).find(takes_it) {
        Some((name, _)) => Err(Failure::new(
            Code::PlanFailed,
            format!("{name} takes in {OVERRIDE_FILE}, which plangate adds to the root module"),
            "narrow the pattern of the `fileset`, or keep its files in a folder of their own",
        )),
        None => Ok(warning(format!(
            "the plan lists {OVERRIDE_FILE}, which plangate adds to the root module"
        ))),
    }
}
