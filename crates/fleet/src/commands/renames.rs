//! Has a pipeline's run hand a state on to its provisioner's new name, before that is planned.

use plangate_base::{Code, Digest, Failure, StageId};
use plangate_spec::{Action, RunSpec, Shape, StageSpec};

use super::{Gated, surgery};
use crate::provisioner::Provisioner;

/// The one of the `earlier` whose state `new` has yet to take over. They are the records of its earlier names, in order.
pub fn predecessor<'a>(
    spec: &RunSpec,
    new: &Provisioner,
    earlier: impl IntoIterator<Item = &'a Provisioner>,
) -> Result<Option<&'a Provisioner>, Failure> {
    let has_state = |old: &&Provisioner| old.is_left_behind || old.holds_anything();
    let Some(old) = earlier
        .into_iter()
        .find(has_state)
        .filter(|_| new.check_vacant().is_ok())
    else {
        return Ok(None);
    };
    let (owner, is_named) = (
        old.owner()?,
        spec.provisioners[&new.id].renamed_from.is_some(),
    );
    if owner.team == spec.team
        && (owner.pipeline == spec.pipeline || is_named && old.is_left_behind)
    {
        return Ok(Some(old));
    }
    if !is_named {
        return Ok(None);
    }
    let (new, id) = (&new.id, &old.id);
    let (whose, hint) = match owner.team == spec.team {
        true => (
            format!("pipeline `{}` still has", owner.pipeline),
            "take it out of that pipeline first".to_owned(),
        ),
        false => (
            "is another team's".to_owned(),
            format!("someone in both teams runs `plangate rename {id} {new}`"),
        ),
    };
    let message = format!("`{new}` is renamed from `{id}`, which {whose}");
    Err(Failure::new(Code::ProvisionerTaken, message, hint))
}

/// Puts a stage for the rename before the first that applies `new`. It has the gates of both names.
pub fn add_stage(spec: &mut RunSpec, old: &Gated, new: &Gated) -> Result<(), Failure> {
    let to = &new.provisioner.id;
    let applies_it = |stage: &StageSpec| {
        let mut steps = stage.steps.iter().filter(|step| !step.on_failure);
        stage.skipped.is_none()
            && steps.any(|step| step.action.applies().is_some_and(|(id, _)| id == to))
    };
    let mut waves = spec.waves.iter().enumerate();
    let Some((wave, place)) =
        waves.find_map(|(wave, all)| Some((wave, all.iter().position(applies_it)?)))
    else {
        return Ok(());
    };
    let mut stage = surgery::of_identifier(old, Some(new))?
        .waves
        .remove(0)
        .remove(0);
    let names = [
        format!("rename-{to}"),
        format!("rename-{:.8}", Digest::of(to.as_str()).hex()),
    ];
    let mut ids = names.iter().filter_map(|name| name.parse::<StageId>().ok());
    stage.id = ids.find(|id| spec.stage(id).is_none()).unwrap_or(stage.id);
    for step in &mut stage.steps {
        if let Action::Approval(approval) = &mut step.action
            && spec.provisioners[to].renamed_from.is_none()
        {
            approval.only_if_unsafe = false;
        }
    }
    if spec.shape != Shape::Rollout {
        let applying = &mut spec.waves[wave][place];
        stage.needs = applying.needs.clone();
        applying.needs.push(stage.id.clone());
        spec.waves[wave].insert(place, stage);
    } else if wave > 0 && spec.waves[wave - 1][0].role.is_none() {
        spec.waves[wave - 1].push(stage);
    } else {
        // A phase's own wave has only what takes a place in its batches.
        spec.waves.insert(wave, vec![stage]);
    }
    Ok(())
}
