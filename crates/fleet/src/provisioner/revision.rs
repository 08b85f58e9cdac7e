//! What each apply used, and how a provisioner takes note of one.

use std::collections::BTreeSet;

use plangate_base::{
    Digest, ProvisionerId, RunId, Span, StepKey, Time, sealed::Sealed, text::shorten,
};
use plangate_plan::{address::is_data_source, changes::PlannedChanges, gate::Gate};
use plangate_run::records::{intent::Intent, run::Run};
use plangate_spec::{Source, job::PlanJobSpec, report::PlanFacts, surgery::Surgery};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::baseline::{Baseline, BaselineStatus};
use crate::provisioner::{Home, LIST_BYTES, Provisioner};

/// Of those of a live revision, in its provisioner's record.
pub(super) const NAMED_RESOURCES: usize = 10;
pub(super) const ADDRESS_LENGTH: usize = 100;

/// What one apply used. Rollback needs nothing else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub provisioner: ProvisionerId,
    pub number: u32,
    pub step: StepKey,
    pub at: Time,
    pub commit: Option<String>,
    /// A revision whose apply failed is kept for what it touched, and is never live.
    pub complete: bool,
    /// Whether its plan had changes.
    pub changed: bool,
    pub destroyed: bool,
    /// It only dealt with drift.
    #[serde(default)]
    pub remedy: bool,
    /// For a rollback: the revision that it went back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    /// The revision that was live before.
    pub previous: Option<u32>,
    #[serde(rename = "order")]
    pub job_spec: Sealed,
    pub source: Sealed,
    #[serde(rename = "footprint")]
    pub planned_changes: Sealed,
    /// The same for two revisions of the same source, inputs and tools. It is never shown. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
}

impl Revision {
    /// Whether it says all that an apply of this `content` with no changes would.
    pub fn stands_for(&self, content: Digest) -> bool {
        self.complete && !self.destroyed && self.content == Some(content)
    }

    /// Whether `self`, followed by `next` and then by a `new` revision, is one that no rollback can come to.
    /// Of a series with no changes, the last two are enough: the live one, and the one before the run that made it.
    pub fn is_spare(&self, next: &Revision, new: &Revision) -> bool {
        let is_idle = |revision: &Revision| {
            revision.complete
                && !revision.changed
                && !revision.destroyed
                && revision.content.is_some()
        };
        let is_series = next.number == self.number + 1 && new.number == next.number + 1;
        [self, next, new].into_iter().all(is_idle)
            && is_series
            && self.previous.is_some()
            && next.run() != new.run()
    }

    pub fn run(&self) -> &RunId {
        &self.step.run
    }
}

/// An apply that is over, whether it succeeded or not.
pub struct Finished<'a> {
    pub step: StepKey,
    pub run: &'a Run,
    /// When it last made sure of the other provisioners' outputs.
    pub outputs_read_at: Option<Time>,
    pub undoes: bool,
    /// Whether it is in a phase of a rollout that has steps to pass.
    pub is_tested_afterwards: bool,
    pub facts: &'a PlanFacts,
    pub job_spec: &'a PlanJobSpec,
    pub changes: &'a PlannedChanges,
    /// All that stood before it.
    pub gates: Vec<Gate>,
    pub plan_took: Option<Span>,
    pub apply_took: Option<Span>,
    /// Whether all of its plan was carried out.
    pub complete: bool,
    /// The name of the snapshot of a state that its backend refused.
    pub unsaved_state: Option<String>,
    /// Of what the pipeline file said of the provisioner.
    pub written: Option<Digest>,
    /// The provisioners whose outputs it read, if it is of a pipeline's inputs.
    pub reads: Option<BTreeSet<ProvisionerId>>,
}

impl Finished<'_> {
    /// Whether it changed only the state's file, so that there is no revision to make and no output to publish.
    pub fn only_edits_state(&self) -> bool {
        self.job_spec
            .surgery
            .as_ref()
            .is_some_and(Surgery::edits_the_file)
    }

    fn is_undoing_by_hand(&self) -> bool {
        self.run.intent.is_rollback_by_hand() || self.run.intent.destroys()
    }

    /// What a push is to be compared with after it, given what was `before`.
    fn baseline(&self, before: Option<Baseline>, now: Time) -> Option<Baseline> {
        let with = |status: BaselineStatus| {
            before.clone().map(|baseline| Baseline {
                status,
                since: Some(now),
                ..baseline
            })
        };
        match &self.run.intent {
            Intent::Rollback {
                pull_request: Some(_),
                ..
            } => before,
            _ if self.is_undoing_by_hand() => with(BaselineStatus::UndoneByHand),
            _ if self.undoes => with(BaselineStatus::UndoneOnFailure),
            Intent::Run { .. } | Intent::Adopt { .. } | Intent::AdoptAll { .. } => Some(Baseline {
                run: Some(self.step.run.clone()),
                commit: self.facts.commit.clone(),
                commits: self.facts.commits.clone(),
                written: self.written,
                since: Some(self.run.created_at),
                outputs_read_at: self.outputs_read_at,
                status: if self.complete && self.job_spec.inputs.own_targets.is_none() {
                    BaselineStatus::Applied
                } else {
                    BaselineStatus::Owed
                },
            }),
            _ => before,
        }
    }
    /// See [`Revision::content`]. What an archive holds is not known, unless its checksum is given.
    pub fn content(&self) -> Digest {
        let PlanJobSpec {
            inputs,
            tools,
            upstream,
            ..
        } = self.job_spec;
        let is_unknown = |source: &Source| matches!(source, Source::S3 { archive, .. } | Source::Url(archive) if archive.sha256.is_none());
        let unique = inputs.sources().any(is_unknown).then_some(&self.step);
        let (commit, commits) = (&self.facts.commit, &self.facts.commits);
        Digest::of(
            json!([
                inputs,
                tools,
                commit,
                commits,
                self.changes.lock_file,
                self.facts.destroy,
                unique,
                upstream
            ])
            .to_string(),
        )
    }
}

impl Provisioner {
    /// Whether the apply of `step` is the last that it took note of.
    pub fn has_recorded(&self, step: &StepKey) -> bool {
        self.recorded.as_ref() == Some(step)
            || self
                .latest
                .as_ref()
                .is_some_and(|(_, latest)| latest == step)
    }

    pub fn next_revision(&self) -> u32 {
        self.latest
            .as_ref()
            .map_or(0, |(number, _)| *number)
            .max(self.earlier_revisions)
            + 1
    }

    /// Takes note of an apply, and of its `revision` unless the live one stands for it.
    pub fn record(&mut self, apply: &Finished<'_>, revision: Option<&Revision>, now: Time) {
        self.recorded = Some(apply.step.clone());
        self.home = Some(Home {
            workspace: apply.job_spec.inputs.workspace.clone(),
            managed: apply.facts.managed_state,
        });
        self.state_location = apply.facts.state_location;
        self.engine = Some(apply.facts.engine);
        self.baseline = apply.baseline(self.baseline(), now);
        if apply.is_undoing_by_hand() {
            self.withdraw_consent();
        }
        if apply.facts.has_changes {
            self.changed_at = Some(now);
        }
        if apply.only_edits_state() {
            self.leaving.take_if(|leaving| {
                apply.complete && Some(&leaving.surgery) == apply.job_spec.surgery.as_ref()
            });
            return;
        }
        self.note_if_untested(apply);
        self.durations.record(apply.plan_took, apply.apply_took);
        // Its plan was made, so any earlier one had been pushed.
        self.unsaved_state = apply.unsaved_state.clone();
        // A plan with no changes that met no approval step says nothing of what a change must pass.
        if matches!(apply.run.intent, Intent::Run { .. })
            && !apply.undoes
            && (apply.facts.has_changes || !apply.gates.is_empty())
        {
            self.passed = match json!(apply.gates).to_string().len() <= LIST_BYTES {
                true => apply.gates.clone(),
                false => vec![Gate::another_admin()],
            };
        }
        if apply.run.intent.reads_the_pipeline() {
            self.resolved_by = Some(apply.step.run.clone());
        }
        if apply.complete {
            let (paths, opened) = (&apply.changes.paths, &apply.changes.opened);
            let has_room = json!([paths, opened]).to_string().len() <= LIST_BYTES;
            self.paths = has_room.then(|| paths.clone());
            self.opened = opened.clone().filter(|_| has_room);
        }
        if apply.complete && apply.job_spec.inputs.targets.is_empty() {
            let mut managed = apply
                .changes
                .resources
                .iter()
                .filter(|address| !is_data_source(address));
            let first = managed
                .by_ref()
                .take(NAMED_RESOURCES)
                .map(|address| shorten(address, ADDRESS_LENGTH));
            self.resources = Some((first.collect(), managed.count()));
        }
        if let Some(reads) = &apply.reads {
            self.reads = (json!(reads).to_string().len() <= LIST_BYTES).then(|| reads.clone());
        }
        if let Some(hold) = &mut self.held_by {
            hold.has_changed |= apply.facts.has_changes;
            // There is nothing more to undo, and the dispatcher ends the hold.
            if apply.complete
                && matches!(
                    apply.run.intent,
                    Intent::Rollback {
                        pull_request: Some(_),
                        ..
                    }
                )
            {
                hold.has_changed = false;
                hold.live =
                    revision.map_or(self.live, |made| (!made.destroyed).then_some(made.number));
            }
        }
        let Some(revision) = revision else { return };
        self.latest = Some((revision.number, revision.step.clone()));
        self.secrets_listed_in =
            (!apply.changes.secrets.is_empty()).then(|| revision.planned_changes.clone());
        if revision.complete {
            self.live = (!revision.destroyed).then_some(revision.number);
            self.commit = revision.commit.clone().filter(|_| !revision.destroyed);
            self.drift.take_if(|_| revision.destroyed);
            self.is_left_behind &= !revision.destroyed;
        }
    }
}
