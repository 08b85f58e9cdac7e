//! Runs a provisioner's hooks.

use std::{fs, path::Path};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_spec::{hooks::Moment, job::PlanJobSpec, phases::JobPhase};

use super::reports;
use crate::{
    engine::Engine,
    sandbox::{orphans, process::OnStop},
    session::job::Job,
};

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
    if hooks.is_empty() {
        return Ok(false);
    }
    let interrupted = job.stopwatch.enter(JobPhase::Hooks);
    for hook in &hooks {
        let mut environment = engine.environment.clone();
        job.export(&hook.env, folders, &mut environment)?;
        environment.set("PLANGATE_PROVISIONER", &job_spec.provisioner);
        environment.set("PLANGATE_RUN", &job.step().run);
        environment.set("PLANGATE_FINDINGS", reports::folder(folders).display());
        if moment == Moment::AfterPlan {
            environment.set("PLANGATE_PLAN", engine.plan_file().display());
            environment.set("PLANGATE_PLAN_JSON", folders.private(PLAN_JSON).display());
        }
        fs::create_dir_all(reports::folder(folders))?;
        let file = folders.private(&moment.to_string());
        fs::write(&file, &hook.text)?;
        let mut command = environment.command(Path::new("/bin/bash"), &engine.module);
        command
            .args(["--noprofile", "--norc", "-e", "-o", "pipefail"])
            .arg(file);

        let is_a_scan = !moment.is_of_apply() && is_one_command_that_reports(&hook.text);
        let earlier = is_a_scan
            .then(|| reports::with_findings(folders))
            .transpose()?;
        job.log.line(&format!("Running a {moment} hook"));
        let (exit, last) = job.run_logged(command, OnStop::Terminate).await?;
        // What it left running could change files after they were checked. Terragrunt has to stay, and runs users' code itself.
        if !job_spec.inputs.uses_terragrunt() {
            orphans::kill();
        }
        if let Some(reason) = exit.stopped {
            return Err(reason.into());
        }
        // tflint and checkov fail whenever they find something. What that means is for the tool's level to say.
        if let Some(earlier) = earlier.filter(|_| !exit.succeeded())
            && !reports::with_findings(folders)?.is_subset(&earlier)
        {
            job.log.line(&format!(
                "The hook {}, and its report has findings",
                exit.in_words()
            ));
        } else if !exit.succeeded() {
            let message = format!(
                "the {moment} hook of `{}` {}\n{last}",
                job_spec.provisioner,
                exit.in_words()
            );
            let hint = format!("`plangate logs {}` has all that it printed", job.step().run);
            return Err(Failure::new(Code::HookFailed, message.trim_end(), hint).into());
        }
    }
    job.stopwatch.enter(interrupted);
    Ok(true)
}

/// In a script, a failure would also keep the commands after it from running.
fn is_one_command_that_reports(text: &str) -> bool {
    let command = text.trim().replace("\\\n", " ").replace(">&", ">");
    command.contains("PLANGATE_FINDINGS") && !command.contains(['\n', ';', '&', '|'])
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
