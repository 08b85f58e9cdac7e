//! Runs of Terragrunt that need no engine: it generates stacks, and says whether a unit is excluded.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_scan::{discover::relative, stacks, units};
use plangate_spec::terragrunt::NAME;

use super::files;
use crate::{engine::Engine, sandbox::process::OnStop, session::job::Job};

/// What it prints to standard output, or else to standard error.
async fn ask(
    job: &Job,
    engine: &Engine,
    folder: &Path,
    arguments: &[&str],
) -> Result<Result<Vec<u8>, String>> {
    let mut command = engine.environment.command(Path::new(NAME), folder);
    command.args(arguments).env("TG_TF_PATH", engine.program());
    let (file, mut said) = (engine.folders.private("terragrunt-output"), String::new());
    let mut read = |line: &str| said += &format!("{line}\n");
    let output = Some(File::create(&file)?);
    let exit = (job
        .supervisor
        .run(command, OnStop::Terminate, output, &mut read))
    .await?;
    job.supervisor.check()?;
    Ok(if exit.succeeded() {
        Ok(fs::read(file)?)
    } else {
        Err(said)
    })
}

/// Generates the stack in the folder `own`, and then all others, since its units may depend on theirs.
pub async fn generate_stacks(job: &Job, engine: &Engine, own: &Path) -> Result<()> {
    let source = engine.folders.source();
    let mut others = stacks::beneath(&source, &source);
    others.retain(|stack| !stack.starts_with(own));
    if let Err(said) = ask(job, engine, own, &stacks::GENERATE).await? {
        return Err(stacks::not_generated(own, &source, &said).into());
    }
    for stack in others {
        if let Err(said) = ask(job, engine, &stack, &stacks::GENERATE).await? {
            let failure = stacks::not_generated(&stack, &source, &said);
            job.log.line(&format!("Warning: {}", failure.message));
        }
    }
    Ok(())
}

/// For each of `actions`: why `terragrunt run --all` would leave the unit out of it, if it would.
pub async fn exclusions<const N: usize>(
    job: &Job,
    engine: &Engine,
    unit: &Path,
    actions: [&str; N],
) -> Result<[Option<String>; N]> {
    let source = engine.folders.source().canonicalize()?;
    let all = files::read_all(&source)?;
    let is_written = |word: &str| all.iter().any(|(_, text)| text.contains(word));
    if !is_written("exclude") {
        return Ok(actions.map(|_| None));
    }
    // Another unit can exclude this one, and only then are all worth reading.
    let folder = if is_written("exclude_dependencies") {
        &source
    } else {
        unit
    };
    let answer = ask(job, engine, folder, &units::FIND).await?;
    let listed = answer.and_then(|json| units::parse(&json, folder).ok_or_else(String::new));
    let listed = listed.map_err(|said| units::not_found(&said))?;
    let reason = |action: &str| {
        let mut excluded = listed
            .iter()
            .filter(|(_, one)| one.is_excluded_from(action));
        excluded.find_map(|(its, one)| match its == unit {
            true => Some(format!("its `exclude` block holds for {action}")),
            false => one.excludes_dependency(unit).then(|| {
                format!("the `exclude` block of {} holds for {action}, and for that unit's dependencies", relative(its, &source))
            }),
        })
    };
    Ok(actions.map(reason))
}

/// It ends the step with no plan, and fails no run.
pub fn excluded(reason: String) -> Failure {
    Failure::new(
        Code::Excluded,
        reason,
        "change the block, or the feature flag that it goes by",
    )
}
