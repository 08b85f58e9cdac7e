//! Gets a source ready to plan: fetched, read, and initialised against its state.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use plangate_model::{
    Code, Failure, job::PlanOrder, layout, redact::Sensitive, spec::Source, state::StateFile,
};

use crate::{
    backend,
    configuration::Module,
    engine::Engine,
    git,
    job::Job,
    replan,
    sandbox::Folders,
    toolchain::{self, Installed},
};

const INIT_HINT: &str =
    "correct the configuration, or add what it needs to the toolchain, and start a new run";

/// Returns the commit, if the source has one.
pub async fn fetch(
    job: &Job,
    folders: &Folders,
    installed: &Installed,
    order: &PlanOrder,
) -> Result<Option<String>> {
    if let (Some(revision), Some(since)) = (&job.assignment.input, &order.since) {
        job.restore_folder(folders, revision, &folders.source()).await?;
        replan::adapt(&folders.source().join(&order.inputs.folder), since)?;
        return Ok(order.commit.clone());
    }
    match &order.inputs.source {
        Source::Upload(digest) => {
            toolchain::unpack(
                &job.objects,
                &layout::source(digest),
                digest,
                &folders.private("incoming"),
                &folders.source(),
            )
            .await?;
            Ok(None)
        }
        Source::Git { url, reference } => {
            let commit = git::check_out(
                job,
                installed,
                &folders.source(),
                url,
                reference,
                order.inputs.reference.as_deref(),
            )
            .await?;
            job.log.line(&format!("Checked out {commit} from {url}"));
            Ok(Some(commit))
        }
    }
}

/// The root module first.
pub fn read_modules(folders: &Folders, engine: &Engine, order: &PlanOrder) -> Result<Vec<Module>> {
    let source = folders.source().canonicalize()?;
    let inside =
        engine.module.canonicalize().is_ok_and(|module| module.starts_with(source) && module.is_dir());
    let modules = if inside { Module::read_with_locals(&engine.module)? } else { Vec::new() };
    // An empty configuration would plan to destroy everything.
    if modules.first().is_none_or(|root| root.files.is_empty()) {
        let folder = Some(order.inputs.folder.as_str()).filter(|folder| !folder.is_empty()).unwrap_or(".");
        let message = format!("the source has no configuration files in `{folder}`");
        return Err(
            Failure::new(Code::SourceFailed, message, "set `folder` to where the .tf files are").into()
        );
    }
    Ok(modules)
}

/// Hides the values of sensitive variables before the engine can print them.
pub fn hide_variables(job: &Job, root: &Module, order: &PlanOrder) -> Result<()> {
    let mut sensitive = Sensitive::default();
    for variable in root.sensitive_variables() {
        let name = variable.label(0);
        sensitive.declare(variable.get("default"));
        for expression in
            order.inputs.vars.get(name).into_iter().chain(order.inputs.env.get(&format!("TF_VAR_{name}")))
        {
            sensitive.declare(&expression.value(&job.assignment.secrets)?);
        }
    }
    job.log.hide(sensitive);
    Ok(())
}

/// Returns whether the state is managed. A local backend counts as none, since its file would go with the runner.
pub async fn initialise(
    job: &Job,
    folders: &Folders,
    engine: &Engine,
    order: &PlanOrder,
    modules: &[Module],
) -> Result<bool> {
    let types: BTreeSet<String> =
        modules.iter().flat_map(Module::provider_types).map(str::to_lowercase).collect();
    toolchain::link_providers(&job.objects, folders, &order.tools, &folders.mirror(), |path| {
        types.contains(toolchain::provider_type(path))
    })
    .await?;
    let backend = if modules[0].is_readable() {
        modules[0].backend().map(str::to_owned)
    } else {
        // Whether a file is really broken, and where the state is if not, is for the engine to say.
        init(job, folders, engine, order).await?;
        engine.initialised_backend()
    };
    let managed = backend.is_none_or(|backend| backend == "local");
    if managed {
        if !order.inputs.backend_config.is_empty() {
            let message = "`backend_config` is given, but the configuration has no backend of its own";
            return Err(Failure::new(
                Code::InitFailed,
                message,
                "add the `backend` block, or remove `backend_config`",
            )
            .into());
        }
        set_local_state_aside(job, engine, order).await?;
        backend::write_override(&engine.module, folders, job.objects.bucket(), &order.provisioner)?;
    }
    init(job, folders, engine, order).await?;
    Ok(managed)
}

async fn init(job: &Job, folders: &Folders, engine: &Engine, order: &PlanOrder) -> Result<()> {
    let mut ending = engine.init(&order.inputs, &job.assignment.secrets).await?;
    // A remote module, or the state, may need a provider that the local files do not name.
    if !ending.exit.succeeded()
        && toolchain::link_providers(&job.objects, folders, &order.tools, &folders.mirror(), |_| true).await?
            > 0
    {
        ending = engine.init(&order.inputs, &job.assignment.secrets).await?;
    }
    ending.transcript.release();
    if ending.exit.succeeded() { Ok(()) } else { Err(ending.failure(Code::InitFailed, INIT_HINT).into()) }
}

/// A state file among the sources describes real resources, which an empty managed state would create again.
async fn set_local_state_aside(job: &Job, engine: &Engine, order: &PlanOrder) -> Result<()> {
    let workspace = &order.inputs.workspace;
    let name = if workspace.is_default() {
        "terraform.tfstate".to_owned()
    } else {
        format!("terraform.tfstate.d/{workspace}/terraform.tfstate")
    };
    let has_resources = fs::read(engine.module.join(&name))
        .is_ok_and(|bytes| StateFile::parse(&bytes).is_ok_and(|state| !state.is_empty()));
    if has_resources && StateFile::parse(&read_state(job, engine, order, true).await?)?.is_unwritten() {
        let message = format!("the source holds {name}, with resources that the managed state does not have");
        let hint = format!(
            "move them in with `plangate state push {} {name}`, or delete the file",
            order.provisioner
        );
        return Err(Failure::new(Code::InitFailed, message, hint).into());
    }
    _ = fs::remove_file(engine.module.join("terraform.tfstate"));
    _ = fs::remove_dir_all(engine.module.join("terraform.tfstate.d"));
    Ok(())
}

pub async fn read_state(job: &Job, engine: &Engine, order: &PlanOrder, managed: bool) -> Result<Vec<u8>> {
    if managed {
        job.objects.get(&layout::state(&order.provisioner, &order.inputs.workspace)).await
    } else {
        engine.pull_state().await
    }
}
