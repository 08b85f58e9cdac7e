//! What a change of a stage means for its job's place among the slots.

use plangate_base::Time;
use plangate_spec::placement::RunnerKind;

use super::{Change, Records, Unread, Write};
use crate::{
    machine::stage::Stage,
    records::{
        job::JobState,
        run::Run,
        slots::{Line, Priority, SlotEntry, SlotKind, Slots},
    },
};

/// The line that the stage's job belongs in.
fn kind_wanted(stage: &Stage, run: &Run) -> Option<SlotKind> {
    let job = stage.job().filter(|job| job.is_live())?;
    match &job.placement.runner_kind {
        RunnerKind::Pool(name) => job.is_unclaimed().then(|| SlotKind::Pool(name.clone())),
        _ if Priority::of(run).is_scheduled() => Some(SlotKind::Checks),
        RunnerKind::CodeBuild => Some(SlotKind::Builds),
        RunnerKind::Lambda => Some(SlotKind::Runners),
    }
}

/// Has the stage leave, join or move up, and lets its job go ahead once it holds a slot.
pub(super) fn update_place(
    stage: &mut Stage,
    records: &Records,
    slots: &Slots,
    now: Time,
    change: &mut Change,
) -> Result<(), Unread> {
    let before = stage.place.take();
    if let Some(kind) = kind_wanted(stage, &records.run) {
        let kept = before.clone().filter(|place| place.kind == kind);
        stage.place = next_place(stage, kept, kind, records, slots, now)?;
    }
    let may_go = |place: &SlotEntry| !place.waits() || matches!(place.kind, SlotKind::Pool(_));
    if stage.place.as_ref().is_some_and(may_go)
        && let Some(step) = stage.current_mut()
    {
        step.admit_job(now);
    }
    if stage.place == before {
        return Ok(());
    }
    // One job may free a slot just as another finds none free. Each looks again afterwards, so one sees the other.
    let has_left = |old: &&SlotEntry| stage.place.as_ref().is_none_or(|new| new.kind != old.kind);
    let joined = stage.place.iter().filter(|new| new.waits());
    let stirred = before.iter().filter(has_left).chain(joined);
    change
        .lines_to_move
        .extend(stirred.map(|place| place.kind.clone()));
    change.writes.extend(before.map(Write::LeftSlot));
    change.writes.extend(stage.place.clone().map(Write::Slot));
    Ok(())
}

fn next_place(
    stage: &Stage,
    place: Option<SlotEntry>,
    kind: SlotKind,
    records: &Records,
    slots: &Slots,
    now: Time,
) -> Result<Option<SlotEntry>, Unread> {
    let is_pool = matches!(kind, SlotKind::Pool(_));
    let line = |first: Option<usize>| -> Result<&Line, Unread> {
        let read = records.line.as_ref().filter(|line| line.kind == kind);
        read.ok_or_else(|| Unread::Line {
            kind: kind.clone(),
            first,
        })
    };
    let (line, waiting) = match place {
        Some(place) if is_pool || !place.waits() => return Ok(Some(place)),
        Some(waiting) => (line(Some(slots.of(&kind)))?, waiting),
        // An older release has let it go ahead, and it is left to finish.
        None if !is_pool && stage.job().is_some_and(|job| job.state != JobState::Queued) => {
            return Ok(None);
        }
        None => {
            let line = line(None)?;
            (line, line.place_for(&stage.key, &records.run, now))
        }
    };
    Ok(Some(line.slot_for(&waiting, slots, now).unwrap_or(waiting)))
}
