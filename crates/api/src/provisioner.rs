//! A provisioner and its revisions, as the API shows them, and the requests about its drift.

use plangate_base::{PipelineName, ProvisionerId, RunId, Time};
use plangate_fleet::provisioner::{
    Hold, Provisioner, health::Health as ProvisionerHealth, waivers::Waiver,
};
use plangate_run::records::drift::DriftCheck;
use plangate_spec::drift::{Remedy, Watch};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProvisionerView {
    pub id: ProvisionerId,
    pub pipeline: Option<PipelineName>,
    pub team: Option<String>,
    /// The folder of its root module, as its pipeline writes it.
    pub root: Option<String>,
    pub environment: Option<String>,
    pub health: ProvisionerHealth,
    /// Those that it reads or comes after, as its last run had them.
    pub depends_on: Vec<ProvisionerId>,
    /// The live revision, and its commit.
    pub revision: Option<u32>,
    pub commit: Option<String>,
    pub watch: Option<Watch>,
    /// The last drift check that came to a result, or the run that has mended what it found.
    pub drift: Option<DriftCheck>,
    pub waivers: Vec<Waiver>,
    /// The version of a state that its backend refused. No plan is made until that is pushed or dismissed.
    pub unsaved_state: Option<String>,
    pub hold: Option<Hold>,
    pub frozen: Option<FreezeView>,
    /// What should be live and is not yet, whatever its health.
    pub behind: Option<BehindView>,
    /// It was rolled back or destroyed, so no push changes it until its source changes or it is released.
    pub held_against_pushes: bool,
    /// Its pipeline no longer declares it, and it still has a state.
    pub left_behind: bool,
    pub renamed_to: Option<ProvisionerId>,
    /// The pull request that was applied to it, and is not yet merged or undone.
    pub held_by: Option<PullRequestHoldView>,
    /// When it is to be destroyed, if it has `expires_after`.
    pub expires_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseView {
    /// What has ended, in words.
    pub released: Vec<String>,
    /// What another release would end.
    pub left: Vec<String>,
    #[serde(flatten)]
    pub view: ProvisionerView,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FreezeView {
    pub until: Time,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BehindView {
    /// Null if it is an output that has changed.
    pub commit: Option<String>,
    /// How many of the branch's commits since the live one have changed what it reads. Null if that is not known.
    pub commits: Option<u32>,
    pub since: Time,
    /// What it waits for.
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PullRequestHoldView {
    pub repository: String,
    pub number: u64,
    pub by: String,
    pub at: Time,
}

impl From<Provisioner> for ProvisionerView {
    fn from(record: Provisioner) -> Self {
        let (team, watch) = (record.team().map(str::to_owned), record.watch().cloned());
        let (health, drift) = (record.health(), record.current_drift());
        let expires_at = record.expires_at();
        let behind = record.foremost_wanted().map(|wanted| BehindView {
            commit: wanted.commit().map(|new| new.commit.clone()),
            commits: wanted
                .commit()
                .zip(record.commit.as_ref())
                .and_then(|(new, live)| new.commits_since.get(live).copied()),
            since: wanted.since,
            reason: wanted.describe(),
        });
        let Provisioner {
            id,
            owner,
            live,
            commit,
            history,
            unsaved_state,
            hold,
            baseline,
            is_left_behind,
            renamed_to,
            held_by,
            waivers,
            ..
        } = record;
        Self {
            held_by: held_by.map(|hold| PullRequestHoldView {
                repository: hold.pull_request.repository.path,
                number: hold.pull_request.number,
                by: hold.by,
                at: hold.at,
            }),
            health,
            behind,
            frozen: None,
            expires_at,
            depends_on: history
                .depends_on
                .into_iter()
                .flat_map(|(_, ids)| ids)
                .collect(),
            hold,
            held_against_pushes: baseline.is_some_and(|baseline| baseline.is_undone()),
            left_behind: is_left_behind,
            renamed_to,
            id,
            root: owner.as_ref().and_then(|owner| owner.settings.root.clone()),
            environment: owner
                .as_ref()
                .and_then(|owner| owner.settings.environment.clone()),
            pipeline: owner.map(|owner| owner.pipeline),
            team,
            revision: live,
            commit,
            watch,
            drift,
            waivers,
            unsaved_state,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RemedyRequest {
    pub remedy: Remedy,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RevisionView {
    pub number: u32,
    pub run: RunId,
    pub at: Time,
    pub commit: Option<String>,
    /// Who started its run. Null, as is the pull request, if the caller may not view that.
    pub by: Option<String>,
    pub pull_request: Option<PullRequestView>,
    pub live: bool,
    /// Whether its apply succeeded.
    pub complete: bool,
    pub changed: bool,
    pub destroyed: bool,
    /// For a rollback: the revision that it went back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WaiverRequest {
    /// `ADDRESS` or `ADDRESS.PATH`, in which `*` matches any text.
    pub address: String,
    /// How long it lasts.
    pub seconds: u64,
    pub comment: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PullRequestView {
    pub repository: String,
    pub number: u64,
}
