//! Keeps each provisioner's health and its list of runs up to date, and reads them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{FreezeView, ProvisionerView};
use plangate_base::{ProvisionerId, RunId, StageKey, Time};
use plangate_fleet::{
    provisioner::{
        Provisioner,
        health::{self, Health, HealthStatus},
        history::{Mark, RunVerdict, RunVerdictKind},
    },
    registry::registration::Registration,
};
use plangate_pipeline::project::Project;
use plangate_run::{
    machine::stuck::Stuck,
    records::{
        outbox::MessageKind,
        queue::{Queue, Resource},
        run::Run,
    },
};
use plangate_store::{
    Listing,
    schema::{Collection, Key, RunOf},
};

use crate::{
    control::{Control, errors::may_pass},
    provisioners::outputs::AT_ONCE,
    runs::stages::Loaded,
};

/// The stage that holds each lock.
pub type Holders = BTreeMap<ProvisionerId, StageKey>;

impl Control {
    /// Puts the run in the lists of its provisioners. It is safe to repeat.
    pub async fn list_run(&self, run: &RunId) -> Result<()> {
        let spec = self.spec(run).await?;
        let steps = spec
            .stages()
            .filter(|stage| stage.skipped.is_none())
            .flat_map(|stage| &stage.steps);
        let own = steps.filter(|step| step.reader().is_none());
        let ids: BTreeSet<&ProvisionerId> =
            own.filter_map(|step| step.action.provisioner()).collect();
        let entries = ids.into_iter().map(|id| RunOf {
            provisioner: id.clone(),
            run: run.clone(),
        });
        let list = |entry: RunOf| self.write(move |transaction| transaction.overwrite(&entry));
        let writes: Vec<_> = entries.map(list).collect();
        stream::iter(writes)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// Tells its provisioners what it has come to so far. It is safe to repeat, and in any order of runs.
    pub async fn note_health(&self, run: &Run) -> Result<()> {
        if run.intent.only_looks() {
            return Ok(());
        }
        let spec = self.spec(&run.id).await?;
        let verdicts = health::verdicts(run, &spec, &self.stages.all(&run.id, &spec).await?);
        let dependencies = health::dependencies(&spec);
        let judged = verdicts.iter().map(|verdict| &verdict.provisioner);
        let ids: BTreeSet<&ProvisionerId> = judged.chain(dependencies.keys()).collect();
        let writes: Vec<_> = (ids.into_iter())
            .map(|id| self.note(id, run, &verdicts, dependencies.get(id)))
            .collect();
        stream::iter(writes)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// A provisioner that has been erased stays so.
    async fn note(
        &self,
        id: &ProvisionerId,
        run: &Run,
        verdicts: &[RunVerdict],
        dependencies: Option<&BTreeSet<ProvisionerId>>,
    ) -> Result<()> {
        let note = |record: &mut Provisioner| {
            for mut verdict in verdicts
                .iter()
                .filter(|one| one.provisioner == *id)
                .cloned()
            {
                // Those who see the provisioner may not see another team's run.
                verdict
                    .mark
                    .reason
                    .take_if(|_| run.team.as_deref() != record.team());
                record.history.take(&verdict);
                if verdict.kind == RunVerdictKind::Tested {
                    record.pass_tests_of(&run.id);
                }
            }
            if let Some(ids) = dependencies {
                record.history.take_dependencies(&run.id, ids);
            }
        };
        self.update(Key::provisioner(id), note).await.map(drop)
    }

    /// Updates the lists of runs and the health of the run's provisioners.
    pub async fn index_run(&self, run: &Run) -> Result<()> {
        self.list_run(&run.id).await?;
        self.note_health(run).await
    }

    /// Indexes some of the runs of an earlier release, the newest first. Returns the work for the rest.
    pub async fn index_runs(&self, before: Option<&str>) -> Result<Option<MessageKind>> {
        let listing = Listing {
            collection: Collection::runs(),
            after: before,
            limit: 25,
            newest_first: true,
        };
        let (runs, next) = self.records.page::<Run>(listing).await?;
        for run in &runs {
            match self.index_run(run).await {
                Err(error) if may_pass(&error) => return Err(error),
                // One that can never be read must not keep the older ones unread.
                Err(error) => tracing::error!("passing over run {}: {error:#}", run.id),
                Ok(()) => {}
            }
        }
        Ok(next.map(|before| MessageKind::IndexRuns {
            before: Some(before),
        }))
    }

    /// Writes again some of the provisioners that an earlier release has stored. Returns the work for the rest.
    pub async fn index_provisioners(&self, after: Option<&str>) -> Result<Option<MessageKind>> {
        let listing = Listing {
            collection: Collection::provisioners(),
            after,
            limit: 100,
            newest_first: false,
        };
        let (records, next) = self.records.page::<Provisioner>(listing).await?;
        for record in records.iter().filter(|record| record.live.is_none()) {
            let Some(owner) = &record.owner else { continue };
            let entry = self
                .records
                .get::<Registration>(Key::pipeline(&owner.pipeline))
                .await?;
            let index = |record: &mut Provisioner| {
                // Any change has it written, and so indexed.
                record.baseline_changed_at = Some(self.now());
                if entry.is_none() {
                    record.leave_behind(&owner.pipeline);
                }
            };
            self.update(Key::provisioner(&record.id), index).await?;
        }
        Ok(next.map(|after| MessageKind::IndexProvisioners { after: Some(after) }))
    }

    pub async fn lock_holders(&self) -> Result<Holders> {
        let locks: Vec<Queue> = self.records.all(Collection::locks()).await?;
        let holder = |lock: Queue| match lock.resource {
            Resource::Provisioner(id) => Some((id, lock.entries.into_iter().next()?.stage)),
            _ => None,
        };
        Ok(locks.into_iter().filter_map(holder).collect())
    }

    /// With the health that its lock's `holder` gives it, if that is the worse.
    pub async fn provisioner_view(
        &self,
        project: &Project,
        record: Provisioner,
        holder: Option<&StageKey>,
    ) -> Result<ProvisionerView> {
        let own = record.health().status;
        let frozen = project.frozen(&record.id, &BTreeSet::new(), self.now());
        let mut view = ProvisionerView::from(record);
        view.waivers.retain(|waiver| waiver.until > self.now());
        view.frozen = frozen.map(|frozen| FreezeView {
            until: frozen.until,
            reason: frozen.failure.message,
        });
        // A wait for approval says more of what is behind.
        if let Some(holder) = holder
            && let Some(health) = self.health_by_holder(holder).await?
            && (health.status < own || own == HealthStatus::Behind)
        {
            view.health = health;
        }
        Ok(view)
    }

    async fn health_by_holder(&self, holder: &StageKey) -> Result<Option<Health>> {
        let Loaded { run, stage, .. } = self.load(holder).await?;
        let health = |status: HealthStatus, at: Time, reason: String| {
            let mark = Mark {
                run: run.id.clone(),
                at,
                reason: Some(reason),
            };
            Health::marked(status, &mark)
        };
        let stuck = self.stuck(&run, std::slice::from_ref(&stage)).await;
        let is_own = |stuck: &Stuck| stuck.stage.as_ref() == Some(&holder.stage);
        if let Some(Stuck { since, cause, .. }) = stuck.into_iter().find(is_own) {
            return Ok(Some(health(HealthStatus::Stuck, since, cause)));
        }
        let waiting = stage.current().filter(|step| step.awaits_approval());
        let reason = format!("stage {} awaits approval", holder.stage);
        Ok((waiting.and_then(|step| step.started_at()))
            .map(|since| health(HealthStatus::Waiting, since, reason)))
    }
}
