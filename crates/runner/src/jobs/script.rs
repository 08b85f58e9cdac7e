//! A script job. It gets its `env`, and no state.

use std::{fs, io::Read, path::Path};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_expression::{Known, Output, Producer};
use plangate_spec::{
    ScriptSpec,
    job::{ExportedFile, ScriptJobSpec},
    layout,
    phases::JobPhase,
    report::Artefact,
};

use crate::{
    identity::credentials::offer_cloud_credentials,
    sandbox::{Folders, process::OnStop},
    session::job::Job,
    sources::{Fetcher, GitKeys, Part},
    tools::toolchain,
};

const MOST_OUTPUT_BYTES: u64 = 1 << 20;

pub async fn run(job: &mut Job) -> Result<()> {
    let ScriptJobSpec {
        mut script,
        tools,
        files,
        hidden,
        source,
    } = job.objects.get_sealed(&job.assignment.job_spec).await?;
    job.hide(script.env.values());
    job.log.hide(hidden.sensitive);
    let folders = job.enter().await?;
    toolchain::fetch_programs(job, &folders, &tools, true).await?;
    let installed = toolchain::locate(job, &folders, &tools)?;
    if let Some(source) = &source {
        job.stopwatch.enter(JobPhase::Source);
        let connections = job.assignment.network.connections.values();
        // The script itself is not left the keys.
        let _keys = GitKeys::offer(connections, &folders, &installed.git)?;
        let fetcher = Fetcher {
            job,
            folders: &folders,
            installed: &installed,
        };
        fetcher
            .fetch(source, Part::Whole(None), &folders.source())
            .await?;
    }
    let mut environment = installed.environment;
    offer_cloud_credentials(job, &folders, &mut environment)?;
    let known = fetch_exports(job, &folders, &files).await?;
    script
        .env
        .values_mut()
        .try_for_each(|value| value.bind(&known))?;
    job.export(&script.env, &folders, &mut environment)?;
    let (file, exports) = (folders.private("script"), folders.private("outputs"));
    let captured = folders.private("captured");
    fs::write(&file, with_captures(&script, &captured))?;
    fs::write(&exports, "")?;
    environment.set("PLANGATE_OUTPUT", exports.display());

    let mut command = environment.command(Path::new("/bin/bash"), &folders.source());
    command
        .args(["--noprofile", "--norc"])
        .args(["-e", "-o", "pipefail"].iter().filter(|_| !script.lenient))
        .arg(file);
    job.stopwatch.enter(JobPhase::Script);
    let (exit, last) = job.run_logged(command, OnStop::Terminate).await?;
    // A script that catches the signal and exits with 0 has still not done its work.
    if let Some(reason) = exit.stopped {
        return Err(reason.into());
    }
    if !exit.succeeded() {
        // The log is masked when it is read, by what is known then. An error stays as it is written.
        let last = hidden.undecided.redactor().redact(&last);
        let message = format!("script `{}` {}\n{last}", job.step().step, exit.in_words());
        return Err(Failure::new(
            Code::ScriptFailed,
            message.trim_end(),
            format!("`plangate logs {}` has all that it printed", job.step().run),
        )
        .into());
    }

    let mut outputs = plangate_expression::exports(&read_outputs(&exports)?)?;
    if !script.captures.is_empty() {
        for ((name, (_, sensitive)), value) in script
            .captures
            .iter()
            .zip(read_outputs(&captured)?.split('\0'))
        {
            let output = Output::new(value.into(), *sensitive);
            outputs.insert(name.clone(), output);
        }
    }
    job.log.sensitive().promote(&mut outputs);
    if outputs.is_empty() {
        Ok(())
    } else {
        job.save(Artefact::Outputs, &outputs).await
    }
}

/// Returns the paths of the copies, as outputs of their plan steps.
async fn fetch_exports(job: &Job, folders: &Folders, files: &[ExportedFile]) -> Result<Known> {
    let mut known = Known::new();
    for ExportedFile {
        step,
        export,
        digest,
    } in files
    {
        let path = folders.private(&format!("{}.{}.{export}", step.stage, step.step));
        job.objects
            .download(&layout::artefact(step, export.artefact()), digest, &path)
            .await?;
        let outputs = known
            .entry(Producer::Step {
                stage: step.stage.clone(),
                step: step.step.clone(),
            })
            .or_default();
        outputs.insert(
            export.file_output(),
            Output::new(path.display().to_string().into(), false),
        );
    }
    Ok(known)
}

/// The script, made to write the variables that it publishes to `file`: at its end, or at an `exit` before that.
/// Nothing is added before its second line, so the shell's errors give the author's line numbers.
fn with_captures(script: &ScriptSpec, file: &Path) -> String {
    if script.captures.is_empty() {
        return script.text.clone();
    }
    let values: String = script
        .captures
        .values()
        .map(|(variable, _)| format!(" \"${{{variable}-}}\""))
        .collect();
    // With `set -x` left on, the shell would print the values.
    let keep = format!(
        "plangate_keep() {{ {{ printf '%s\\0'{values} > '{}'; }} 2>/dev/null; return $1; }}",
        file.display()
    );
    format!(
        "{keep}; trap 'plangate_keep $?' EXIT; {}\n\nplangate_keep $?\n",
        script.text
    )
}

fn read_outputs(file: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let read = fs::File::open(file)
        .and_then(|file| file.take(MOST_OUTPUT_BYTES + 1).read_to_string(&mut text));
    if read.is_ok_and(|bytes| bytes as u64 <= MOST_OUTPUT_BYTES) {
        return Ok(text);
    }
    Err(Failure::new(
        Code::ScriptFailed,
        "the script's outputs are over 1 MiB, are not UTF-8, or were not written",
        "export a reference to large data, and let the script reach its end",
    ))
}
