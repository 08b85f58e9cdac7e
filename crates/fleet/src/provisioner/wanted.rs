//! What should be live for a provisioner and is not yet. It stays on the record until an apply has made it so.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, PipelineName, ProvisionerId, RunId, Time};
use plangate_pipeline::git_host::PullRequestKey;
use serde::{Deserialize, Serialize};

use super::{
    Provisioner,
    baseline::{Baseline, BaselineStatus},
};

/// A provisioner has one for each branch that it reads and one for outputs, in each pipeline that shares it.
const MOST_WANTED: usize = 10;
/// Of the pull requests that it names. That is about ten.
pub const MERGES_BYTES: usize = 2 << 10;
/// Of the provisioners that it waits for.
pub const MOST_AFTER: usize = 100;
/// Of the pipelines that may start each other in a row by their outputs.
pub const LONGEST_CHAIN: usize = 20;
pub const MOST_COUNTS: usize = 4;
pub const REASON_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    /// The one whose run would make it live.
    pub pipeline: PipelineName,
    pub change: Change,
    pub since: Time,
    pub consent: Consent,
    pub attempt: Option<Attempt>,
    /// Why it is not live, as the reconciler last found.
    pub reason: Option<String>,
    /// It would run now, but for that reason.
    pub is_held_back: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Commit(NewCommit),
    /// `chain` has the pipelines whose runs led here, so that none starts itself again.
    Outputs {
        provisioner: ProvisionerId,
        /// The first few of its outputs that changed and are read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        names: Vec<String>,
        chain: Vec<PipelineName>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewCommit {
    /// The name of the branch's record.
    pub branch: String,
    /// The first at which the provisioner read what it does at the branch's head.
    pub commit: String,
    /// Of what the pipeline's file says of the provisioner.
    pub written: Option<Digest>,
    /// Who pushed it. A gate takes them for its run's starter.
    pub by: String,
    /// The provisioners of other pipelines that must have their own changes first.
    pub after: BTreeSet<ProvisionerId>,
    /// The pull requests whose merges it brings, the oldest first.
    pub merges: Vec<MergeCommit>,
    /// How many commits have changed what it reads, since each of the few that are live or may be soon.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commits_since: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeCommit {
    pub pull_request: PullRequestKey,
    pub commit: String,
}

/// Whether plangate may start a run for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    /// Only once it changes again, or a person says so.
    ByHand,
    /// No push has asked for it, as when a pipeline is registered by hand.
    AtNextPush,
    Given,
}

/// The run that the reconciler has chosen for it. It is recorded before that run is started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub run: RunId,
    /// The branch's head then.
    pub commit: Option<String>,
    /// The run was started for an earlier change.
    pub is_outdated: bool,
    /// `None` while it is under way.
    pub outcome: Option<AttemptOutcome>,
}

/// How a run has ended that did not make it live.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    /// Its stage failed, or was rejected or cancelled. All that comes after it waits too.
    Stopped,
    /// The run did not get as far. The pipeline's next one takes it along.
    NotReached,
    /// Its stage succeeded with no apply, as one does that only plans.
    NotApplied,
}

impl Wanted {
    pub fn new(pipeline: &PipelineName, change: Change, consent: Consent, since: Time) -> Self {
        Self {
            pipeline: pipeline.clone(),
            change,
            since,
            consent,
            attempt: None,
            reason: None,
            is_held_back: false,
        }
    }

    pub fn commit(&self) -> Option<&NewCommit> {
        match &self.change {
            Change::Commit(commit) => Some(commit),
            Change::Outputs { .. } => None,
        }
    }

    /// Those whose merges it brings.
    pub fn pull_requests(&self) -> impl Iterator<Item = &PullRequestKey> {
        self.commit()
            .into_iter()
            .flat_map(|new| &new.merges)
            .map(|merge| &merge.pull_request)
    }

    /// `None` for outputs.
    pub fn branch(&self) -> Option<&str> {
        self.commit().map(|commit| commit.branch.as_str())
    }

    /// Whether a run is to be started for it, as soon as nothing stands in the way.
    pub fn is_due(&self) -> bool {
        let is_untried = self
            .attempt
            .as_ref()
            .is_none_or(|attempt| attempt.is_outdated);
        self.consent == Consent::Given && is_untried
    }

    /// Whether a trigger has asked for it, and only a person's release would have it tried now.
    pub(super) fn awaits_a_person(&self) -> bool {
        match self.consent {
            Consent::ByHand => self.commit().is_some(),
            Consent::AtNextPush => false,
            Consent::Given => self.outcome().is_some(),
        }
    }

    pub fn outcome(&self) -> Option<AttemptOutcome> {
        self.attempt
            .as_ref()
            .filter(|attempt| !attempt.is_outdated)?
            .outcome
    }

    /// Such as "commit 1a2b3c4d".
    pub fn subject(&self) -> String {
        match &self.change {
            Change::Commit(NewCommit { commit, .. }) => format!("commit {commit:.8}"),
            Change::Outputs { provisioner, .. } => format!("a new output of `{provisioner}`"),
        }
    }

    pub fn describe(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or("has just been found");
        format!("{} {reason}", self.subject())
    }

    fn is_met_by(&self, baseline: &Baseline) -> bool {
        if baseline.status != BaselineStatus::Applied {
            return false;
        }
        let Change::Commit(wanted) = &self.change else {
            return baseline.outputs_read_at >= Some(self.since);
        };
        let is_at =
            |commit: &str| baseline.has_commit(commit) && baseline.is_as_written(wanted.written);
        match &self.attempt {
            None => is_at(&wanted.commit),
            // That run may yet apply something else, so an earlier apply proves nothing.
            Some(_) if baseline.since < Some(self.since) => false,
            Some(attempt) if attempt.is_outdated => is_at(&wanted.commit),
            Some(attempt) => {
                baseline.run.as_ref() == Some(&attempt.run)
                    || attempt
                        .commit
                        .iter()
                        .chain([&wanted.commit])
                        .any(|commit| is_at(commit))
            }
        }
    }
}

impl Provisioner {
    pub fn wanted_by<'a>(&'a self, pipeline: &PipelineName) -> impl Iterator<Item = &'a Wanted> {
        self.wanted
            .iter()
            .filter(move |wanted| wanted.pipeline == *pipeline)
    }

    /// Where the one for `branch` is among them, or with `None` the one for outputs.
    pub(crate) fn position_of(
        &self,
        pipeline: &PipelineName,
        branch: Option<&str>,
    ) -> Option<usize> {
        let is_it = |wanted: &Wanted| wanted.pipeline == *pipeline && wanted.branch() == branch;
        self.wanted.iter().position(is_it)
    }

    /// Puts it in the place of an earlier change from the same source, whose run is then outdated.
    pub(crate) fn want(&mut self, mut wanted: Wanted) {
        if let Some(index) = self.position_of(&wanted.pipeline, wanted.branch()) {
            let earlier = self.wanted.remove(index);
            if earlier.is_due() {
                wanted.consent = Consent::Given;
            }
            wanted.attempt = earlier.attempt.map(|attempt| Attempt {
                is_outdated: true,
                ..attempt
            });
            wanted.is_held_back = earlier.is_held_back;
        }
        if self.wanted.len() >= MOST_WANTED {
            let least = self.wanted.iter().position(|other| !other.is_due());
            self.wanted.remove(least.unwrap_or_default());
        }
        self.wanted.push(wanted);
    }

    /// Takes note that an output which it reads has changed, unless that is known already.
    pub fn want_outputs(&mut self, wanted: Wanted) {
        let earlier = self.position_of(&wanted.pipeline, None);
        if earlier.is_none_or(|index| self.wanted[index].since < wanted.since) {
            self.want(wanted);
            self.forget_what_is_live();
        }
    }

    pub(super) fn forget_what_is_live(&mut self) {
        let Some(baseline) = &self.baseline else {
            return;
        };
        for met in self
            .wanted
            .extract_if(.., |wanted| wanted.is_met_by(baseline))
        {
            if let Some(hold) = self.held_by.as_mut().filter(|_| met.commit().is_none()) {
                hold.outputs_taken = Some(met);
            }
        }
    }

    /// After a person has rolled it back or destroyed it, no commit that was waiting may bring it back unasked.
    pub(super) fn withdraw_consent(&mut self) {
        for wanted in self
            .wanted
            .iter_mut()
            .filter(|wanted| wanted.commit().is_some())
        {
            wanted.consent = Consent::ByHand;
            wanted
                .attempt
                .iter_mut()
                .for_each(|attempt| attempt.is_outdated = true);
        }
    }

    /// Lets all be tried again that waits for a person.
    pub(super) fn renew_consent(&mut self) {
        for wanted in self
            .wanted
            .iter_mut()
            .filter(|wanted| wanted.awaits_a_person())
        {
            wanted.consent = Consent::Given;
            wanted.attempt.take_if(|attempt| attempt.outcome.is_some());
        }
    }

    /// What `status` shows of them: a commit before an output.
    pub fn foremost_wanted(&self) -> Option<&Wanted> {
        self.wanted
            .iter()
            .max_by_key(|wanted| (wanted.commit().is_some(), wanted.consent))
    }
}

/// The reason of what no trigger will start.
pub(crate) fn waits_for_a_run(pipeline: &PipelineName) -> String {
    format!("waits for `plangate run {pipeline}`")
}
