//! A stage as the table holds it. What the spec says is left out, and steps that do not fit go to the bucket, so
//! that the item has a bound whatever its steps hold.

use std::{collections::BTreeMap, sync::Arc};

use plangate_base::{Digest, Failure, StageKey};
use plangate_spec::StageSpec;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Stage, StageStatus};
use crate::records::{directive::Cursor, slots::SlotEntry};

/// The item's `format`. The third adds `place`, which a release that knows only the second would drop, and so lose a slot.
pub const FORMAT: u32 = 3;
/// For all the steps that the item holds itself. Few stages need a tenth of it.
const INLINE_BYTES: usize = 64 << 10;
/// A step no longer than this takes less room than a reference to it.
const REFERENCE_BYTES: usize = 90;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageItem {
    pub key: StageKey,
    status: StageStatus,
    failure: Option<Failure>,
    stopped: bool,
    lock_broken: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    awaits_batch: bool,
    cursor: Option<Cursor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    place: Option<SlotEntry>,
    steps: Vec<StoredStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredStep {
    Here(Box<RawValue>),
    /// The digest of its JSON.
    InBucket(Digest),
}

/// The JSON of the steps that are in the bucket, by digest.
pub type Overflow = BTreeMap<Digest, Arc<str>>;

impl StageItem {
    /// The latest steps get the room first, since a step that has ended is never written again.
    pub fn of(stage: &Stage) -> serde_json::Result<(Self, Overflow)> {
        let mut room = INLINE_BYTES;
        let mut overflow = Overflow::new();
        let mut steps = Vec::new();
        for step in stage.steps.iter().rev() {
            let json = serde_json::value::to_raw_value(&step.state)?;
            let size = json.get().len();
            if size <= REFERENCE_BYTES {
                steps.push(StoredStep::Here(json));
            } else if let Some(left) = room.checked_sub(size) {
                room = left;
                steps.push(StoredStep::Here(json));
            } else {
                let digest = Digest::of(json.get());
                overflow.insert(digest, json.get().into());
                steps.push(StoredStep::InBucket(digest));
            }
        }
        steps.reverse();
        let item = Self {
            key: stage.key.clone(),
            status: stage.status,
            failure: stage.failure.clone(),
            stopped: stage.stopped,
            lock_broken: stage.lock_broken,
            awaits_batch: stage.awaits_batch,
            cursor: stage.cursor.clone(),
            place: stage.place.clone(),
            steps,
        };
        Ok((item, overflow))
    }

    /// What must be fetched before it can be opened.
    pub fn in_bucket(&self) -> impl Iterator<Item = Digest> {
        self.steps.iter().filter_map(|step| match step {
            StoredStep::Here(_) => None,
            StoredStep::InBucket(digest) => Some(*digest),
        })
    }

    pub fn open(self, spec: &StageSpec, overflow: &Overflow) -> serde_json::Result<Stage> {
        let mut stage = Stage {
            status: self.status,
            failure: self.failure,
            stopped: self.stopped,
            lock_broken: self.lock_broken,
            awaits_batch: self.awaits_batch,
            cursor: self.cursor,
            place: self.place,
            ..Stage::new(&self.key.run, spec)
        };
        for (step, stored) in stage.steps.iter_mut().zip(&self.steps) {
            step.state = serde_json::from_str(match stored {
                StoredStep::Here(json) => json.get(),
                StoredStep::InBucket(digest) => overflow.get(digest).map_or("", |json| json),
            })?;
        }
        Ok(stage)
    }
}
