//! What a commit reads and writes, and its effects.

use anyhow::Result;
use futures::future::try_join_all;
use plangate_base::{RunId, Span, StageKey};
use plangate_run::{
    machine::{
        event::Event,
        stage::Stage,
        transition::{Effect, Limits, Write},
    },
    records::{
        queue::{Queue, Resource},
        run::{Run, StageReport},
        slots::{SlotEntry, SlotKind},
    },
};
use plangate_store::{
    Listing, Stored, Versioned,
    schema::{Collection, Record},
};

use crate::{
    access::credentials::SESSION_SECONDS,
    control::{Control, stage_spec, transaction::Transaction},
    settings::Settings,
};

impl Control {
    pub fn limits(&self) -> Limits {
        let Settings {
            intervals,
            runner_timeout,
            slots,
            ..
        } = self.settings;
        Limits {
            intervals,
            runner_timeout,
            session: Span::seconds(SESSION_SECONDS.into()),
            slots,
        }
    }

    pub async fn read_run(&self, run: &RunId) -> Result<Versioned<Run>> {
        Ok(self.run(run).await?.into_versioned())
    }

    /// A stage or a queue that has no record is read as a new one.
    pub async fn read_stage(&self, key: &StageKey) -> Result<Versioned<Stage>> {
        let spec = self.spec(&key.run).await?;
        self.stages.get(key, stage_spec(&spec, key)?).await
    }

    pub async fn read_queues(&self, resources: Vec<Resource>) -> Result<Vec<Versioned<Queue>>> {
        let reads: Vec<_> = resources
            .into_iter()
            .map(|resource| self.records.get_or(Queue::new(resource)))
            .collect();
        Ok(try_join_all(reads)
            .await?
            .into_iter()
            .map(Stored::into_versioned)
            .collect())
    }

    /// The `first` places in order, or else all.
    pub async fn read_line(&self, kind: &SlotKind, first: Option<usize>) -> Result<Vec<SlotEntry>> {
        let collection = Collection::line(kind);
        let Some(limit) = first else {
            return self.records.all(collection).await;
        };
        // A page holds 1 MB, which is more than the places of all slots.
        let listing = Listing {
            collection,
            after: None,
            limit: limit.try_into()?,
            newest_first: false,
        };
        Ok(self.records.page(listing).await?.0)
    }

    pub async fn read_reports(&self, run: &RunId) -> Result<Vec<StageReport>> {
        self.records.all(Collection::reports(run)).await
    }

    /// Commits only if each record still has its version. A report has no version.
    pub async fn commit_run(
        &self,
        transaction: &mut Transaction<'_>,
        writes: Vec<Versioned<Write>>,
    ) -> Result<bool> {
        for Versioned { value, version } in writes {
            transaction.add(match value {
                Write::Run(run) => plangate_store::Write::of(&*run, version)?,
                Write::Stage(stage) => Some(self.stages.write(&stage, version).await?),
                Write::Report(report) => plangate_store::Write::of(&report, version)?
                    .map(plangate_store::Write::whatever_is_there),
                Write::Queue(queue) => plangate_store::Write::of(&queue, version)?,
                Write::Slot(place) => plangate_store::Write::of(&place, None)?,
                Write::LeftSlot(place) => Some(plangate_store::Write::removing(place.key())),
                Write::Message(message) => plangate_store::Write::of(&*message, version)?,
                Write::Audit(entry) => plangate_store::Write::of(&entry, version)?
                    .map(plangate_store::Write::whatever_is_there),
            });
        }
        transaction.commit().await
    }

    /// Returns what came of it, if the record is to hear of that.
    pub async fn perform(&self, effect: Effect) -> Result<Option<Event>> {
        match effect {
            Effect::Answer(answer) => self.answer(&answer).await,
            Effect::CallDispatcher => self.call_dispatcher().await,
            Effect::StartExecution(run, part) => self.start_execution(&run, part).await?,
            Effect::StartRunner(start) => return self.start_runner(&start).await,
        }
        Ok(None)
    }
}
