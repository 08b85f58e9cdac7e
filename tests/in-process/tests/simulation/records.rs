//! The table's records, kept up with each commit, for the promises to look at.

use std::collections::BTreeMap;

use plangate_base::{RunId, StageKey, Time};
use plangate_in_process::Account;
use plangate_run::{
    machine::stage::{Stage, item::Overflow},
    records::{
        job::JobState, outbox::Message, queue::Queue, run::Run, slots::SlotEntry, status::Status,
    },
};
use plangate_spec::{RunSpec, layout};
use plangate_store::{StoredStage, decode, ports::Write, schema::Key};
use serde::de::DeserializeOwned;

use crate::promises::Truth;

#[derive(Default)]
pub struct Records {
    pub specs: BTreeMap<RunId, RunSpec>,
    pub runs: BTreeMap<RunId, Run>,
    pub stages: BTreeMap<StageKey, Stage>,
    /// Each stage as it last was with a claimed job, by that job's step.
    pub claims: BTreeMap<String, Stage>,
    pub queues: BTreeMap<Key, Queue>,
    pub places: BTreeMap<Key, SlotEntry>,
    /// The stages whose jobs have taken a slot, in order, each with when.
    pub admitted: Vec<(StageKey, Time)>,
    /// Every message that has been written, as it first was.
    pub outbox: Vec<Message>,
    pub commits: u64,
    /// How many writes to runs and stages have been tried.
    pub tries: u64,
    pub truth: Truth,
}

fn read<T: DeserializeOwned>(body: &str) -> T {
    decode(body.as_bytes()).unwrap()
}

fn keep<T: DeserializeOwned>(records: &mut BTreeMap<Key, T>, write: &Write) {
    match &write.item {
        Some(item) => records.insert(write.key.clone(), read(&item.body)),
        None => records.remove(&write.key),
    };
}

impl Records {
    pub fn statuses(&self) -> Vec<Status> {
        self.runs.values().map(Run::status).collect()
    }

    pub fn take_in(&mut self, account: &Account, write: &Write) {
        let body = write.item.as_ref().map(|item| item.body.as_str());
        match (&Vec::from_iter(write.key.partition.split('#'))[..], body) {
            (["lock"], _) => keep(&mut self.queues, write),
            (["slots", ..], _) => {
                keep(&mut self.places, write);
                let holder = self.places.get(&write.key).filter(|place| !place.waits());
                self.admitted
                    .extend(holder.map(|place| (place.stage.clone(), account.now())));
            }
            (["run"], Some(body)) => {
                let run: Run = read(body);
                self.runs.insert(run.id.clone(), run);
            }
            (["stage", _], Some(body)) => self.take_in_stage(account, body),
            (["agenda"], Some(body)) => self
                .outbox
                .extend(Some(read(body)).filter(|message: &Message| message.tries == 0)),
            _ => {}
        }
    }

    fn take_in_stage(&mut self, account: &Account, body: &str) {
        let StoredStage::Item(item) = StoredStage::decode(body).unwrap() else {
            panic!("it is of an old format")
        };
        let (key, object) = (item.key.clone(), |key: String| {
            account.object(&key).unwrap()
        });
        let spec = self.specs.entry(key.run.clone());
        let spec = spec.or_insert_with(|| decode(&object(layout::spec(&key.run))).unwrap());
        let step = |digest| {
            (
                digest,
                str::from_utf8(&object(layout::step_record(&key.run, &digest)))
                    .unwrap()
                    .into(),
            )
        };
        let overflow: Overflow = item.in_bucket().map(step).collect();
        let stage = item
            .open(spec.stage(&key.stage).unwrap(), &overflow)
            .unwrap();
        if stage
            .job()
            .is_some_and(|job| matches!(job.state, JobState::Claimed { .. }))
        {
            self.claims.insert(
                key.step(&stage.current().unwrap().id).to_string(),
                stage.clone(),
            );
        }
        self.stages.insert(key, stage);
    }
}
