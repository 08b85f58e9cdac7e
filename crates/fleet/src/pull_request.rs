//! What is kept about a pull request.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Failure, PipelineName, ProvisionerId, RunId, Time, text::list};
use plangate_pipeline::{git_host::PullRequestKey, source_scan::Merge};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::provisioner::{Provisioner, wanted::Wanted};

/// Of the runs of one preview, of the commands that have been answered, and of rollbacks.
const MOST_REMEMBERED: usize = 10;
/// Of the provisioners that one pull request may hold.
pub const MOST_HELD: usize = 1000;
/// Of the provisioners that its comment says have held its merge back.
const MOST_HELD_BACK: usize = 50;
/// Of its item in the table.
const ITEM_BYTES: usize = 64 << 10;

pub type Previews = BTreeMap<PipelineName, Preview>;

/// What plangate has done for a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestState {
    pub key: PullRequestKey,

    /// It marks the comment, should its id be lost.
    pub nonce: String,
    pub comment: Option<u64>,
    /// The commit that the previews are of.
    pub head: String,
    pub previews: Previews,
    pub touched_at: Time,
    /// What it does to the pipelines that are read from its repository, as Markdown. `None` until that is known.
    #[serde(default)]
    pub edits: Option<String>,
    /// The branch that the previews are for, and how `head` stood to it.
    #[serde(default)]
    pub base: Option<String>,
    #[serde(default)]
    pub merge: Merge,
    /// The previews of the commit that a merge queue last made for it.
    #[serde(default)]
    pub queued: Option<(String, Previews)>,
    /// Each pipeline's last run before the merge, and after it.
    #[serde(default)]
    pub applies: BTreeMap<PipelineName, Followed>,
    #[serde(default)]
    pub merges: BTreeMap<PipelineName, Followed>,
    /// The last runs that have undone it, since it was closed.
    #[serde(default)]
    pub rollbacks: Vec<RunId>,
    /// Why the next of those could not start.
    #[serde(default)]
    pub rollback_refused: Option<Failure>,
    /// The provisioners that it holds, or may come to hold. Their own records decide.
    #[serde(default)]
    pub may_hold: BTreeSet<ProvisionerId>,
    /// The provisioners that its merge has had to wait for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub held_back: BTreeSet<ProvisionerId>,
    #[serde(default)]
    pub is_closed: bool,
    /// All but its key and its nonce is in the bucket, since an item has no room for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_bucket: bool,
    /// The messages of the last commands that were carried out.
    #[serde(default)]
    pub answered: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// `None` if the pull request touches nothing of the pipeline.
    pub run: Result<Option<RunId>, Failure>,
    /// The commit status that was last posted.
    pub posted: Option<String>,
    /// The runs for the same commit that came before `run`, oldest first.
    #[serde(default)]
    pub earlier: Vec<RunId>,
    /// How many of those came before the last run that planned everything.
    #[serde(default)]
    pub outdated: usize,
    /// When still earlier runs were forgotten. Whoever reviewed before then may have seen other changes.
    #[serde(default)]
    pub forgotten_at: Option<Time>,
}

/// A run that the comment and a commit's status follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    pub run: RunId,
    pub commit: String,
    /// The commit status that was last posted.
    pub posted: Option<String>,
}

/// Adds to a list that keeps only its last few.
pub fn remember<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
    list.drain(..list.len().saturating_sub(MOST_REMEMBERED));
}

impl PullRequestState {
    pub fn new(key: PullRequestKey, nonce: String, now: Time) -> Self {
        Self {
            key,

            nonce,
            comment: None,
            head: String::new(),
            previews: Previews::new(),
            touched_at: now,
            edits: None,
            base: None,
            merge: Merge::Unknown,
            queued: None,
            applies: BTreeMap::new(),
            merges: BTreeMap::new(),
            rollbacks: Vec::new(),
            rollback_refused: None,
            may_hold: BTreeSet::new(),
            held_back: BTreeSet::new(),
            is_closed: false,
            is_in_bucket: false,
            answered: Vec::new(),
        }
    }

    /// What the table is to have in its place, if it is too large. It grows with the pipelines that preview it.
    pub fn stub(&self) -> Option<Self> {
        (json!(self).to_string().len() > ITEM_BYTES).then(|| Self {
            is_in_bucket: true,
            ..Self::new(self.key.clone(), self.nonce.clone(), self.touched_at)
        })
    }

    /// Whether its previews are of this commit, for this branch. Format 1 does not name the branch.
    pub fn is_at(&self, head: &str, base: &str) -> bool {
        self.head == head && self.base.as_ref().is_none_or(|known| known == base)
    }

    pub fn note_held_back(&mut self, provisioners: &BTreeSet<ProvisionerId>) {
        self.is_closed = true;
        let room = MOST_HELD_BACK.saturating_sub(self.held_back.len());
        self.held_back
            .extend(provisioners.iter().take(room).cloned());
    }

    /// What its comment says of a merge that has had to wait. `records` are those of [`Self::held_back`].
    pub fn held_back_notes(&self, records: &[Provisioner]) -> Vec<String> {
        let mut by_reason = BTreeMap::<String, Vec<&ProvisionerId>>::new();
        for record in records {
            let is_its = |wanted: &&Wanted| {
                wanted
                    .pull_requests()
                    .any(|key| key.number == self.key.number)
            };
            let words = match record.wanted.iter().find(is_its) {
                Some(wanted) if wanted.is_held_back => format!(
                    "! Its merge is held back, and is not live: {}",
                    wanted.describe()
                ),
                Some(wanted) => format!("Its merge is no longer held back: {}", wanted.describe()),
                None => "Its merge is no longer held back, and nothing of it waits".to_owned(),
            };
            by_reason.entry(words).or_default().push(&record.id);
        }
        by_reason
            .into_iter()
            .map(|(words, ids)| format!("{words}. That is for {}.", list(ids)))
            .collect()
    }

    /// Forgets all that was about the commit before.
    pub fn move_to(&mut self, head: &str, base: &str) {
        self.head = head.to_owned();
        self.base = Some(base.to_owned());
        self.previews.clear();
        self.edits = None;
        self.merge = Merge::Unknown;
    }
}

impl Preview {
    pub fn new(run: Result<Option<RunId>, Failure>) -> Self {
        Self {
            run: run.map_err(Failure::bounded),
            posted: None,
            earlier: Vec::new(),
            outdated: 0,
            forgotten_at: None,
        }
    }

    pub fn last_run(&self) -> Option<&RunId> {
        self.run.as_ref().ok()?.as_ref()
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<RunId> {
        self.earlier
            .iter()
            .chain(self.last_run())
            .cloned()
            .collect()
    }

    /// Those that still stand for whatever no later one plans.
    pub fn current_runs(&self) -> Vec<RunId> {
        self.runs().split_off(self.outdated)
    }

    /// Whether a further run may leave to these what it does not plan itself.
    pub fn can_be_added_to(&self) -> bool {
        self.last_run().is_some() && self.earlier.len() + 1 < MOST_REMEMBERED
    }

    /// This one, for the same commit as the preview `before`, to which it leaves the rest if it `is_partial`.
    pub fn after(self, before: &Self, is_partial: bool, now: Time) -> Self {
        let earlier = before.runs();
        if earlier.len() >= MOST_REMEMBERED {
            return Self {
                forgotten_at: Some(now),
                ..self
            };
        }
        Self {
            outdated: if is_partial {
                before.outdated
            } else {
                earlier.len()
            },
            earlier,
            forgotten_at: before.forgotten_at,
            ..self
        }
    }
}
