//! What is kept about a provisioner from run to run.

pub mod baseline;
pub mod before_merge;
mod consequences;
pub mod dependents;
pub mod drift_checks;
pub mod expiry;
pub mod health;
pub mod history;
pub mod holds;
pub mod identifiers;
mod ownership;
pub mod parameters;
pub mod readers;
pub mod revision;
#[cfg(test)]
mod size;
pub mod state_claim;
mod untested;
pub mod waivers;
pub mod wanted;

use std::collections::BTreeSet;

use plangate_base::{
    Code, Digest, Failure, PipelineName, ProvisionerId, RunId, Span, StepKey, Time, Workspace,
    ids::is_name, sealed::Sealed,
};
use plangate_expression::{ALL_OUTPUTS, Outputs};
use plangate_pipeline::git_host::PullRequestKey;
use plangate_plan::gate::Gate;
use plangate_run::records::{
    drift::DriftCheck,
    outbox::{Message, MessageKind},
};
use plangate_spec::{
    Inputs, ProvisionerSettings, RunSpec, drift::Watch, engine::EngineName, layout,
    placement::Durations,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{
    baseline::Baseline, history::History, parameters::Parameters, waivers::Waiver, wanted::Wanted,
};

/// The most that a list in its record takes.
pub(crate) const LIST_BYTES: usize = 32 << 10;

/// While it stands, no run may change the provisioner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Hold {
    pub by: String,
    pub at: Time,
    pub comment: String,
}

/// A pull request that has been applied and is not merged. No other run may change the provisioner meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestHold {
    pub pull_request: PullRequestKey,
    /// The branch that it is for.
    pub base: String,
    pub by: String,
    pub at: Time,
    /// How things stood before its first apply.
    pub live: Option<u32>,
    pub baseline: Option<Baseline>,
    /// The number of the first revision that it makes.
    pub first_revision: u32,
    /// Whether any of its applies had changes.
    pub has_changed: bool,
    /// A new output that only its applies have taken up. Its rollback brings the old value back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs_taken: Option<wanted::Wanted>,
}

/// What follows from `expires_after`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    pub lifetime: Span,
    /// Who gave it that lifetime. A gate takes them for the starter of its destroy.
    pub set_by: String,
    /// `None` while it holds nothing.
    pub at: Option<Time>,
    /// The last run that was started to destroy it.
    pub run: Option<RunId>,
}

/// Part of a state that is on its way to another provisioner, and may for now be in both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaving {
    pub run: RunId,
    pub surgery: plangate_spec::surgery::Surgery,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provisioner {
    pub id: ProvisionerId,
    pub owner: Option<Owner>,
    /// Where its state is, once it has one.
    pub home: Option<Home>,
    /// The number of the last revision, and the step that made it.
    pub latest: Option<(u32, StepKey)>,
    /// The last revision that was applied whole.
    pub live: Option<u32>,
    pub outputs: Option<Sealed>,
    /// Every output that was ever sensitive, or `*` for very many. A state file does not show those that only plangate knew to be.
    pub sensitive_outputs: BTreeSet<String>,
    /// The gates of the pipeline stage that last applied it.
    pub passed: Vec<Gate>,
    /// The last run that applied or adopted it with a pipeline's variables, which a command has none of.
    #[serde(default)]
    pub resolved_by: Option<RunId>,
    /// The engine of its last revision.
    #[serde(default)]
    pub engine: Option<EngineName>,
    /// Of the live revision.
    #[serde(default)]
    pub commit: Option<String>,
    /// What the live revision reaches in its source, outside its folder. `None` if that is not known.
    #[serde(default)]
    pub paths: Option<Vec<String>>,
    /// What else its plan was seen to open. `None` if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened: Option<Vec<String>>,
    /// The first few resources of the live revision, without instance keys, and how many more it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<(Vec<String>, usize)>,
    /// The last drift check that came to a result.
    #[serde(default)]
    pub drift: Option<DriftCheck>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<Waiver>,
    /// Counts the changes of its drift schedule.
    #[serde(default)]
    pub generation: u32,
    #[serde(default)]
    #[serde(rename = "pace")]
    pub durations: Durations,
    #[serde(default)]
    pub parameters: Parameters,
    /// The last apply that it took note of.
    #[serde(default)]
    pub recorded: Option<StepKey>,
    /// The snapshot of a state that the backend refused. No plan is made until that is pushed or dismissed.
    #[serde(default)]
    pub unsaved_state: Option<String>,
    #[serde(default)]
    pub deliveries: Deliveries,
    /// What a push is compared with. Format 1 has only `commit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Leaving>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<ProvisionerId>,
    /// The last few, by which others may still read it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<ProvisionerId>,
    /// How many revisions the identifier had before it was renamed or forgotten. Their numbers are not used again.
    #[serde(default)]
    pub earlier_revisions: u32,
    /// Its pipeline no longer declares it, and it still has a state.
    #[serde(default)]
    pub is_left_behind: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<PullRequestHold>,
    /// The provisioners whose outputs it read when a pipeline last applied it. `None` if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<BTreeSet<ProvisionerId>>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Expiry>,
    /// When it last published its outputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published_at: Option<Time>,
    /// Where its state is in a backend of its own, if that can be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_location: Option<Digest>,
    /// The planned changes of its last revision, if they list any secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets_listed_in: Option<Sealed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wanted: Vec<Wanted>,
    /// When its baseline last changed, or a pull request let go of it. An earlier scan has compared something else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline_changed_at: Option<Time>,
    /// When an apply last changed anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Time>,
    /// The last pull requests that have previewed it since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub previewed_by: Vec<PullRequestKey>,
    /// A rename is copying the state and the revisions of this one to it, or was cut off at that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiving: Option<ProvisionerId>,
    /// Its pipeline has dropped it, and it never had a state. It is then shown nowhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
    /// The run of a rollout that has yet to see its live change pass the steps of its phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untested_by: Option<RunId>,
}

/// How many times a provisioner's outputs have been put in the outbox, and how many of those have reached each place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deliveries {
    pub written: u32,
    pub parameters: u32,
    pub events: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub pipeline: PipelineName,
    pub created_at: Time,
    pub team: Option<String>,
    #[serde(rename = "terms")]
    pub settings: ProvisionerSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Home {
    pub workspace: Workspace,
    pub managed: bool,
}

impl Provisioner {
    pub fn new(id: ProvisionerId) -> Self {
        Self {
            id,
            owner: None,
            home: None,
            latest: None,
            live: None,
            outputs: None,
            sensitive_outputs: BTreeSet::new(),
            passed: Vec::new(),
            resolved_by: None,
            engine: None,
            commit: None,
            paths: None,
            opened: None,
            resources: None,
            drift: None,
            waivers: Vec::new(),
            generation: 0,
            durations: Durations::default(),
            parameters: Parameters::of_new_provisioner(),
            recorded: None,
            unsaved_state: None,
            deliveries: Deliveries::default(),
            baseline: None,
            hold: None,
            leaving: None,
            renamed_to: None,
            former_names: Vec::new(),
            earlier_revisions: 0,
            is_left_behind: false,
            held_by: None,
            reads: None,
            history: History::default(),
            expiry: None,
            published_at: None,
            state_location: None,
            secrets_listed_in: None,
            wanted: Vec::new(),
            baseline_changed_at: None,
            changed_at: None,
            previewed_by: Vec::new(),
            is_gone: false,
            untested_by: None,
            receiving: None,
        }
    }

    /// An identifier has one state. Another workspace would be a second one under the same revisions and outputs.
    pub fn check_workspace(&self, workspace: &Workspace) -> Result<(), Failure> {
        match self
            .home
            .as_ref()
            .filter(|home| home.workspace != *workspace)
        {
            None => Ok(()),
            Some(home) => Err(Failure::new(
                Code::WorkspaceChanged,
                format!(
                    "provisioner `{}` has its state in workspace `{}`, not `{workspace}`",
                    self.id, home.workspace
                ),
                "give each workspace an identifier of its own; an identifier may use variables",
            )),
        }
    }

    /// The engines have drifted apart, and one may not read all that the other wrote.
    pub fn check_engine(&self, inputs: &Inputs) -> Result<(), Failure> {
        // Records from before there was a choice name no engine.
        match self
            .engine
            .or(self.latest.as_ref().map(|_| EngineName::OpenTofu))
        {
            Some(last) if last != inputs.engine && !inputs.switch_engine => Err(Failure::new(
                Code::EngineChanged,
                format!(
                    "the state of `{}` was last written by {last}, not {}",
                    self.id, inputs.engine
                ),
                format!(
                    "set `engine: {last}`, or `switch_engine: true` for one run to hand it over"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Where its managed state is in the bucket.
    pub fn managed_state(&self) -> Result<String, Failure> {
        let id = &self.id;
        match &self.home {
            Some(Home {
                workspace,
                managed: true,
            }) => Ok(layout::state(id, workspace)),
            Some(_) => Err(Failure::new(
                Code::Conflict,
                format!("`{id}` keeps its state in a backend of its own"),
                "`plangate state pull` fetches it from there; `plangate state versions` lists the snapshots taken around applies",
            )),
            None => Err(Failure::new(
                Code::NotFound,
                format!("`{id}` has no state yet"),
                "it gets one when a run first applies it",
            )),
        }
    }

    /// Makes `sealed` its outputs. Returns the message that takes them outward, which must be written with the record.
    pub fn publish(
        &mut self,
        outputs: &Outputs,
        sealed: Sealed,
        pipeline: &PipelineName,
        now: Time,
    ) -> Message {
        let sensitive = outputs.iter().filter(|(_, output)| output.sensitive);
        self.sensitive_outputs
            .extend(sensitive.map(|(name, _)| name.clone()));
        if json!(self.sensitive_outputs).to_string().len() > LIST_BYTES {
            self.sensitive_outputs = [ALL_OUTPUTS.to_owned()].into();
        }
        self.outputs = Some(sealed.clone());
        self.published_at = Some(now);
        self.deliveries.written += 1;
        let work = MessageKind::Outputs {
            provisioner: self.id.clone(),
            sequence: self.deliveries.written,
            pipeline: pipeline.clone(),
            outputs: sealed,
        };
        Message::new("outputs", now, work)
    }

    pub fn was_ever_sensitive(&self, output: &str) -> bool {
        self.sensitive_outputs.contains(output) || self.sensitive_outputs.contains(ALL_OUTPUTS)
    }

    /// Whether Parameter Store may still have older outputs than the record.
    pub fn owes_parameters(&self) -> bool {
        self.deliveries.parameters < self.deliveries.written
    }

    /// The last run whose spec has its inputs as the pipeline writes them.
    pub fn last_resolved_by(&self) -> Option<&RunId> {
        let latest = self.latest.as_ref().map(|(_, step)| &step.run);
        self.resolved_by.as_ref().or(latest)
    }

    pub fn live_revision(&self) -> Result<u32, Failure> {
        self.live.ok_or_else(|| {
            Failure::new(
                Code::NoRevision,
                format!("`{}` has no live revision", self.id),
                format!("a run makes one, and so does `plangate adopt {}`", self.id),
            )
        })
    }

    /// Changes with every apply, and whenever its state is replaced.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(format!(
            "{:?} {:?}",
            self.latest,
            self.outputs.as_ref().map(|outputs| outputs.digest)
        ))
    }

    pub fn watch(&self) -> Option<&Watch> {
        self.owner.as_ref()?.settings.drift.as_ref()
    }

    /// The next check of its schedule.
    pub fn next_check(&self, now: Time) -> Option<Message> {
        let due = self.watch()?.next(&self.id, now).ok()??;
        Some(Message::new(
            "schedule",
            due,
            MessageKind::Check {
                provisioner: self.id.clone(),
                generation: Some(self.generation),
                due,
            },
        ))
    }

    /// Starts a new series of checks, if the schedule or the owner is not what it was `before`.
    fn reschedule(&mut self, before: &Provisioner, now: Time) -> Option<Message> {
        let since =
            |provisioner: &Provisioner| provisioner.owner.as_ref().map(|owner| owner.created_at);
        if self.watch() == before.watch() && since(self) == since(before) {
            return None;
        }
        self.generation += 1;
        self.next_check(now)
    }

    pub fn team(&self) -> Option<&str> {
        self.owner.as_ref()?.team.as_deref()
    }

    /// Whether a run of `spec` may read its sensitive outputs.
    pub fn confides_in(&self, spec: &RunSpec) -> bool {
        self.team() == spec.team.as_deref()
            || self
                .owner
                .as_ref()
                .is_some_and(|owner| owner.settings.shared_with.contains(&spec.pipeline))
    }

    pub fn owner(&self) -> Result<&Owner, Failure> {
        self.owner.as_ref().ok_or_else(|| {
            Failure::new(
                Code::NotFound,
                format!("no pipeline declares `{}`", self.id),
                "register one that does",
            )
        })
    }

    /// Where its state is, or will be.
    pub fn workspace(&self) -> Result<Workspace, Failure> {
        Ok(self
            .home
            .as_ref()
            .map_or(&self.owner()?.settings.workspace, |home| &home.workspace)
            .clone())
    }

    /// Its own gate or, with none, those that its last change passed.
    pub fn gates(&self) -> Vec<Gate> {
        self.owner
            .as_ref()
            .and_then(|owner| owner.settings.approval.clone())
            .map_or_else(|| self.passed.clone(), |gate| vec![gate])
    }

    /// The object that holds a version of its state: a snapshot by name, or the managed state by S3's version id.
    pub fn state_version(&self, version: &str) -> Result<(String, Option<String>), Failure> {
        let is_snapshot = version
            .rsplit_once('.')
            .is_some_and(|(_, moment)| layout::MOMENTS.contains(&moment))
            && version.split('.').all(is_name);
        if is_snapshot {
            Ok((format!("{}{version}", layout::snapshots(&self.id)), None))
        } else {
            Ok((self.managed_state()?, Some(version.to_owned())))
        }
    }
}

/// Drops the oldest of a list until it takes no more than `bytes`, or only one is left.
pub(crate) fn keep_newest<T: Serialize>(list: &mut Vec<T>, bytes: usize) {
    while list.len() > 1 && json!(list).to_string().len() > bytes {
        list.remove(0);
    }
}
