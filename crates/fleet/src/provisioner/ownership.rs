//! Which pipeline an identifier belongs to, and what is left when that drops it.

use plangate_base::{Code, Failure, PipelineName};
use plangate_spec::ProvisionerSettings;

use crate::{
    provisioner::{Owner, Provisioner, baseline::Baseline, history::History},
    registry::registration::Registration,
};

impl Provisioner {
    /// Whether `from` has dropped it, and `to` is another file of the same repository.
    fn has_moved(&self, from: &Registration, to: &Registration) -> bool {
        let repository = |entry: &Registration| Some(entry.origin.as_ref()?.repository.clone());
        // An identifier that holds a variable is never listed, so its absence alone says nothing.
        let is_dropped =
            !from.provisioners.contains(&self.id) && (self.is_left_behind || self.home.is_none());
        is_dropped && from.origin.is_some() && repository(from) == repository(to)
    }

    /// Lets `pipeline` use the identifier, and own it if nobody does. `registered` is the owner's entry in the register today.
    pub fn assign_to(
        &mut self,
        pipeline: &Registration,
        settings: &ProvisionerSettings,
        registered: Option<&Registration>,
    ) -> Result<(), Failure> {
        let existing = |owner: &&Owner| {
            owner.pipeline != pipeline.name
                && registered.is_some_and(|entry| {
                    entry.created_at == owner.created_at && !self.has_moved(entry, pipeline)
                })
        };
        match self.owner.as_ref().filter(existing) {
            Some(owner) if owner.settings.shared_with.contains(&pipeline.name) => {}
            Some(owner)
                if settings.project.is_some()
                    && (&owner.settings.project, &owner.team)
                        == (&settings.project, &pipeline.team) => {}
            Some(owner) => {
                return Err(Failure::new(
                    Code::ProvisionerTaken,
                    format!(
                        "provisioner `{}` belongs to pipeline `{}`",
                        self.id, owner.pipeline
                    ),
                    format!(
                        "choose another identifier, or have its owner add `shared_with: [{}]`",
                        pipeline.name
                    ),
                ));
            }
            None => {
                self.is_left_behind = false;
                self.is_gone = false;
                self.owner = Some(Owner {
                    pipeline: pipeline.name.clone(),
                    created_at: pipeline.created_at,
                    team: pipeline.team.clone(),
                    settings: settings.clone(),
                })
            }
        }
        Ok(())
    }

    /// Its pipeline has dropped it. Nothing is destroyed, and its drift checks and its expiry end.
    pub fn leave_behind(&mut self, pipeline: &PipelineName) {
        self.wanted.retain(|wanted| wanted.pipeline != *pipeline);
        let Some(owner) = self
            .owner
            .as_mut()
            .filter(|owner| owner.pipeline == *pipeline)
        else {
            return;
        };
        owner.settings.drift = None;
        owner.settings.expires_after = None;
        self.expiry = None;
        let is_destroyed = self.latest.is_some()
            && self.live.is_none()
            && self.baseline.as_ref().is_none_or(Baseline::is_undone);
        self.is_left_behind = self.home.is_some() && !is_destroyed;
        self.is_gone = self.home.is_none() && self.latest.is_none() && self.renamed_to.is_none();
        // With no state and no pipeline, no run could ever make it well.
        if !self.is_left_behind {
            self.history = History::default();
        }
    }

    /// Whether it still has a state, though `pipeline` has dropped it.
    pub fn was_left_by(&self, pipeline: &PipelineName) -> bool {
        self.is_left_behind
            && (self.owner.as_ref()).is_some_and(|owner| owner.pipeline == *pipeline)
    }
}
