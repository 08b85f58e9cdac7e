//! Writes a script job.

use anyhow::{Result, bail};
use plangate_base::{ProvisionerId, RunId, StepKey};
use plangate_expression::{Expression, OutputReference};
use plangate_fleet::commands::recheck::require_script_gates;
use plangate_run::records::{
    directive::{MachineState, Task},
    job::Job,
};
use plangate_spec::{
    Action, RunSpec, ScriptSpec, Source,
    engine::Choice,
    job::{ExportedFile, Grant, Permissions, Purpose, ScriptJobSpec},
    placement::Placement,
};

use crate::{
    control::Control,
    runs::{plans, stages::Loaded},
};

/// For a script that follows a batch: the identifiers of its provisioners.
const TESTED: &str = "PLANGATE_BATCH";

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control
        .launch(&task, MachineState::Script, async |loaded| {
            prepare(control, loaded).await
        })
        .await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((step, Action::Script(script))) = loaded.stage.action(&loaded.spec) else {
        bail!("no script is in progress")
    };
    let configured = control.configured().await?;
    if let Some(role) = &script.role {
        require_script_gates(&configured.project, &loaded.spec, &step.step, role)?;
    }
    let engine = Choice::default();
    let (tools, known, exported) = tokio::try_join!(
        control.tools(&engine, &script.tools),
        control.known(&step.run, script.env.values().collect()),
        exported(control, &step.run, script),
    )?;
    let (references, files): (Vec<_>, _) = exported.into_iter().unzip();
    let run_spec = control.spec(&step.run).await?;
    let tested = loaded.run.tested_by(&run_spec, &loaded.spec);
    let mut job_spec = ScriptJobSpec {
        script: script.clone(),
        source: source_of(control, &step, &run_spec, tested.first().copied()).await?,
        tools,
        files,
        hidden: control.hidden_variables(&step).await?,
    };
    if !tested.is_empty() {
        let ids: Vec<&str> = tested.iter().map(|id| id.as_str()).collect();
        job_spec
            .script
            .env
            .insert(TESTED.to_owned(), Expression::Value(ids.join(" ").into()));
    }
    for value in job_spec.script.env.values_mut() {
        value.bind_except(&known, &|reference| references.contains(&reference))?;
    }
    let mut grant = control
        .grant(
            step,
            None,
            &job_spec,
            Permissions::new(&script.role, script.env.values()),
        )
        .await?;
    match &job_spec.source {
        Some(Source::Upload(digest)) => grant.upload = Some(*digest),
        Some(other) => grant.permissions.connectors.extend(
            other
                .address()
                .and_then(|(_, connector)| connector)
                .map(str::to_owned),
        ),
        None => {}
    }
    let placement = Placement::new(configured.project.admit(
        loaded.run.team.as_deref(),
        &script.runner,
        false,
    )?);
    Ok(Job {
        placement,
        ..Job::new(
            Purpose::Script,
            Grant {
                reads_exports: !references.is_empty(),
                ..grant
            },
        )
    })
}

/// The source of a provisioner that the script tests, at the commit that the run has planned.
async fn source_of(
    control: &Control,
    step: &StepKey,
    spec: &RunSpec,
    tested: Option<&ProvisionerId>,
) -> Result<Option<Source>> {
    let Some((_, inputs)) = spec.plans().find(|(id, _)| Some(*id) == tested) else {
        return Ok(None);
    };
    let mut inputs = inputs.clone();
    plans::promote(control, step, &mut inputs).await?;
    Ok(Some(inputs.source))
}

/// The script's references to plans as files.
async fn exported<'a>(
    control: &Control,
    run: &RunId,
    script: &'a ScriptSpec,
) -> Result<Vec<(&'a OutputReference, ExportedFile)>> {
    let mut files = Vec::new();
    for reference in script
        .env
        .values()
        .flat_map(Expression::outputs)
        .collect::<Vec<_>>()
    {
        files.extend(
            control
                .exported(run, reference)
                .await?
                .map(|file| (reference, file)),
        );
    }
    Ok(files)
}
