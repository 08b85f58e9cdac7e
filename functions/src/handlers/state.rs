//! `state push` and `state restore`: compares a file with the managed state and, past the gate, puts it there byte for byte.

use anyhow::{Result, bail};
use plangate_base::{Code, Digest, Failure, ProvisionerId, StepKey};
use plangate_plan::{
    checks,
    state::StateFile,
    summary::{Changes, Effect},
};
use plangate_run::{
    provisioner::{Home, Provisioner},
    stage::{MachineState, Planned, Published, Task},
};
use plangate_spec::{
    Action, StateSource, layout,
    report::{Artefact, PlanFacts},
};

use super::publish;
use crate::services::{control::Control, errors::refusal, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let Some((step, action)) = loaded
        .stage
        .action(&loaded.spec)
        .filter(|_| loaded.stage.expects(&task, &[MachineState::ReplaceState]))
    else {
        return Ok(());
    };
    let done = match action {
        Action::CompareState { provisioner, file } => compare(control, &step, provisioner, file).await,
        Action::WriteState { provisioner, file, .. } => {
            write(control, &loaded, &step, provisioner, file).await
        }
        _ => bail!("no state is being replaced"),
    };
    let published =
        refusal(done)?.unwrap_or_else(|failure| Published { failure: Some(failure), ..Published::default() });
    control
        .serve(&task, &[MachineState::ReplaceState], |stage, context| {
            stage.published(published.clone(), context.now)
        })
        .await
        .map(drop)
}

struct Pair {
    provisioner: Provisioner,
    key: String,
    old: Vec<u8>,
    new: Vec<u8>,
    parsed: StateFile,
}

impl Pair {
    async fn read(control: &Control, id: &ProvisionerId, file: &StateSource) -> Result<Self> {
        let provisioner = control.provisioner(id).await?;
        provisioner.check_workspace(&file.workspace)?;
        let key = if provisioner.home.is_some() {
            provisioner.managed_state()?
        } else {
            layout::state(id, &file.workspace)
        };
        let missing = || {
            Failure::new(
                Code::NotFound,
                "there is no such version of the state",
                format!("`plangate state versions {id}` lists them"),
            )
        };
        let new =
            control.objects.get_version(&file.object, file.version.as_deref()).await?.ok_or_else(missing)?;
        let parsed = StateFile::check(&new)?;
        control.ensure_state(&key).await?;
        Ok(Self { provisioner, old: control.objects.get(&key).await?, key, new, parsed })
    }

    /// What an approval names: this file, in the place of that one.
    fn digest(&self) -> Digest {
        Digest::of([Digest::of(&self.old).0, Digest::of(&self.new).0].concat())
    }
}

async fn compare(
    control: &Control,
    step: &StepKey,
    id: &ProvisionerId,
    file: &StateSource,
) -> Result<Published> {
    let pair = Pair::read(control, id, file).await?;
    // A damaged state is one reason to restore, and what it held cannot be known.
    let old = StateFile::parse(&pair.old).ok();
    let summary = old.as_ref().unwrap_or(&StateFile::default()).compare(&pair.parsed);
    let with = |effect: Effect| summary.resources.iter().filter(move |resource| resource.action == effect);
    let orphans =
        with(Effect::Forget).take(10).map(|resource| format!("{} would be orphaned", resource.address));
    let findings = checks::abridge(control.configured().await?.project.checks.of_plan(&summary));
    let failure = checks::denial(&findings, "plan");
    let facts = PlanFacts {
        findings,
        managed_state: true,
        has_changes: pair.old != pair.new,
        changes: Changes {
            forget: with(Effect::Forget).count() as u32,
            import: with(Effect::Import).count() as u32,
            ..Changes::default()
        },
        hazards: orphans
            .chain(old.is_none().then(|| "the present state cannot be read".to_owned()))
            .collect(),
        ..PlanFacts::default()
    };
    let summary = control.objects.put_document(&layout::artefact(step, Artefact::Summary), &summary).await?;
    let planned = Planned { facts, digest: pair.digest(), summary, sensitive_variables: None };
    Ok(Published { planned: Some(planned), failure, ..Published::default() })
}

async fn write(
    control: &Control,
    loaded: &Loaded,
    step: &StepKey,
    id: &ProvisionerId,
    file: &StateSource,
) -> Result<Published> {
    let (_, planned) = loaded.stage.authorize(&loaded.spec)?;
    let pair = Pair::read(control, id, file).await?;
    if pair.old != pair.new {
        if pair.digest() != planned.digest {
            return Err(Failure::new(
                Code::StalePlan,
                "the state has changed since it was compared, so it was not replaced",
                "`plangate retry` compares it again",
            )
            .into());
        }
        control.objects.put(&pair.key, pair.new).await?;
    }
    let (sensitive, mut outputs) = (pair.parsed.sensitive(), pair.parsed.outputs);
    sensitive.promote(&mut outputs);
    outputs
        .iter_mut()
        .for_each(|(name, output)| output.sensitive |= pair.provisioner.sensitive_outputs.contains(name));
    let sealed = publish::seal(control, step, Some(id), &outputs).await?;
    let record = |provisioner: &mut Provisioner| {
        provisioner.home = Some(Home { workspace: file.workspace.clone(), managed: true });
        provisioner.publish(&outputs, sealed.clone());
        Ok(())
    };
    let (provisioner, ()) = control.records.change(pair.provisioner, record).await?;
    let note = publish::announce(control, &loaded.run.pipeline, step, &provisioner, &outputs).await?;
    Ok(Published { outputs: Some(sealed), note, ..Published::default() })
}
