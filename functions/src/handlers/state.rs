//! `state push` and `state restore`: compares a file with the managed state and, past the gate, puts it there byte for byte.

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, ProvisionerId, StepKey};
use plangate_fleet::contents::Contents;
use plangate_fleet::provisioner::{Home, Provisioner};
use plangate_plan::{checks, state::StateFile};
use plangate_run::{
    machine::event::TaskResult,
    records::directive::{MachineState, Task},
    steps::{
        apply::authorize,
        state::{StateResult, StateStep},
    },
};
use plangate_spec::{Action, StateSource, layout, report::PlanFacts};

use crate::{
    control::{Control, errors::refusal},
    fleet::identifiers,
    provisioners::comparisons,
    runs::stages::Loaded,
};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let loaded = control.load(&task.stage).await?;
    let expected = loaded
        .step_for(&task, &[MachineState::ReplaceState])
        .and(loaded.stage.action(&loaded.spec));
    let done = match expected {
        Some((step, Action::CompareState { provisioner, file })) => {
            compare(control, &step, provisioner, file).await
        }
        Some((
            step,
            Action::WriteState {
                provisioner, file, ..
            },
        )) => write(control, &loaded, &step, provisioner, file).await,
        Some((
            step,
            Action::CompareIdentifier {
                provisioner,
                change,
            },
        )) => identifiers::compare(control, &step, provisioner, change).await,
        Some((step, Action::ChangeIdentifier { change, .. })) => {
            identifiers::write(control, &loaded, &step, change).await
        }
        _ => return control.conclude(&task, TaskResult::Waits).await,
    };
    let result = refusal(done)?.unwrap_or_else(|failure| StateResult {
        failure: Some(failure),
        ..StateResult::default()
    });
    control
        .conclude(&task, TaskResult::StateHandled(Box::new(result)))
        .await
}

struct Pair {
    provisioner: Provisioner,
    key: String,
    old: Vec<u8>,
    new: Vec<u8>,
    /// `None` if it is encrypted.
    parsed: Option<StateFile>,
}

impl Pair {
    async fn read(control: &Control, id: &ProvisionerId, file: &StateSource) -> Result<Self> {
        let provisioner = control.provisioner(id).await?;
        provisioner.check_workspace(&file.workspace)?;
        provisioner.check_plan(None)?;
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
        let new = control
            .objects
            .get_version(&file.object, file.version.as_deref())
            .await?
            .ok_or_else(missing)?;
        let parsed = StateFile::check(&new)?;
        control.ensure_state(&key).await?;
        Ok(Self {
            provisioner,
            old: control.objects.get(&key).await?,
            key,
            new,
            parsed,
        })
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
) -> Result<StateResult> {
    let pair = Pair::read(control, id, file).await?;
    // A damaged state is one reason to restore, and what it held cannot be known.
    let old = StateFile::parse(&pair.old).ok();
    let unread = StateFile::default();
    let summary = old
        .as_ref()
        .unwrap_or(&unread)
        .compare(pair.parsed.as_ref().unwrap_or(&unread));
    let mut hazards = comparisons::orphans(&summary);
    if old.is_none() {
        hazards.push("the present state cannot be read".to_owned());
    }
    if pair.parsed.is_none() {
        hazards.push("the file is encrypted, so what it holds cannot be compared".to_owned());
    }
    let facts = PlanFacts {
        findings: checks::abridge(control.configured().await?.project.checks.of_plan(&summary)),
        managed_state: true,
        has_changes: pair.old != pair.new,
        hazards,
        ..PlanFacts::default()
    };
    comparisons::show(control, step, &summary, facts, pair.digest()).await
}

async fn write(
    control: &Control,
    loaded: &Loaded,
    step: &StepKey,
    id: &ProvisionerId,
    file: &StateSource,
) -> Result<StateResult> {
    let (plan, planned) = authorize(&loaded.stage.steps, &loaded.spec, &step.step)?;
    let pair = Pair::read(control, id, file).await?;
    if pair.old != pair.new {
        control.check_state_change(loaded, step, plan, id).await?;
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
    // Those of an encrypted state are published by the next run.
    let (mut published, mut objects) = (None, None);
    if let Some(state) = pair.parsed {
        let sensitive = state.sensitive();
        let all = state.objects(&sensitive.declared_redactor());
        objects = Some((control.keep_objects(id, &all, None).await?, all));
        let mut outputs = state.outputs;
        sensitive.promote(&mut outputs);
        outputs.iter_mut().for_each(|(name, output)| {
            output.sensitive |= pair.provisioner.was_ever_sensitive(name)
        });
        published = Some((
            control.seal_outputs(step, Some(id), &outputs).await?,
            outputs,
        ));
    }
    let mut transaction = control.transaction();
    loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        provisioner.home = Some(Home {
            workspace: file.workspace.clone(),
            managed: true,
        });
        provisioner.unsaved_state = None;
        let mut contents = control.records.get_or(Contents::new(id.clone())).await?;
        match &objects {
            Some((key, all)) => contents.take_objects(all, key.clone()),
            None => contents.take_unread_state(None),
        }
        transaction.save(&mut contents)?;
        let message = published.as_ref().map(|(sealed, outputs)| {
            provisioner
                .publish(outputs, sealed.clone(), &loaded.run.pipeline, control.now())
                .taken(control.now())
        });
        transaction.send(message.clone());
        transaction.save(&mut provisioner)?;
        if transaction.commit().await? {
            let note = match &message {
                Some(message) => control.deliver_at_once(message).await,
                None => None,
            };
            let step = StateStep {
                planned: None,
                outputs: published.map(|(sealed, _)| sealed),
            };
            return Ok(StateResult {
                step,
                failure: None,
                note,
            });
        }
    }
}
