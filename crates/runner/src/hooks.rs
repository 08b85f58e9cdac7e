//! Runs a provisioner's hooks.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_spec::{hooks::Moment, job::PlanJobSpec};

use crate::{engine::Engine, job::Job, process::OnStop, strays};

/// Runs those of `moment` in the root module's folder, with the engine's environment. Returns whether there were any.
pub async fn run(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    moment: Moment,
) -> Result<bool> {
    let folders = &engine.folders;
    let hooks: Vec<_> = job_spec
        .inputs
        .hooks
        .iter()
        .filter(|hook| hook.moment == moment)
        .collect();
    for hook in &hooks {
        let mut environment = engine.environment.clone();
        job.export(&hook.env, folders, &mut environment)?;
        environment.set("PLANGATE_PROVISIONER", &job_spec.provisioner);
        environment.set("PLANGATE_RUN", &job.step().run);
        environment.set("PLANGATE_FINDINGS", folders.private("findings").display());
        if moment == Moment::AfterPlan {
            environment.set("PLANGATE_PLAN", engine.plan_file().display());
            environment.set("PLANGATE_PLAN_JSON", folders.private(PLAN_JSON).display());
        }
        fs::create_dir_all(folders.private("findings"))?;
        let file = folders.private(&moment.to_string());
        fs::write(&file, &hook.text)?;
        let mut command = environment.command(Path::new("/bin/bash"), &engine.module);
        command
            .args(["--noprofile", "--norc", "-e", "-o", "pipefail"])
            .arg(file);

        job.log.line(&format!("Running a {moment} hook"));
        let (exit, last) = job.run_logged(command, OnStop::Terminate).await?;
        // What it left running could change files after they were checked. Terragrunt has to stay, and runs users' code itself.
        if !job_spec.inputs.uses_terragrunt() {
            strays::kill();
        }
        if let Some(reason) = exit.stopped {
            return Err(reason.into());
        }
        if !exit.succeeded() {
            let message = format!(
                "the {moment} hook of `{}` {}\n{last}",
                job_spec.provisioner,
                exit.in_words()
            );
            let hint = format!("`plangate logs {}` has all that it printed", job.step().run);
            return Err(Failure::new(Code::HookFailed, message.trim_end(), hint).into());
        }
    }
    Ok(!hooks.is_empty())
}

const PLAN_JSON: &str = "plan.json";

/// `json` is the plan as the engine shows it.
pub async fn after_plan(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    json: &str,
) -> Result<()> {
    if job_spec.inputs.has_hook(Moment::AfterPlan) {
        fs::write(engine.folders.private(PLAN_JSON), json)?;
    }
    run(job, engine, job_spec, Moment::AfterPlan)
        .await
        .map(drop)
}
