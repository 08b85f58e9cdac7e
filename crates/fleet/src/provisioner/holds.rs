//! What keeps a provisioner from being planned or changed for now.

use plangate_base::{Code, Failure, ProvisionerId, Time};
use plangate_pipeline::project::Project;
use plangate_run::records::{intent::Cause, run::Run};
use plangate_spec::{RunSpec, StepSpec, surgery::Surgery};

use super::{
    Hold,
    baseline::{Baseline, BaselineStatus},
};
use crate::provisioner::Provisioner;

impl Hold {
    fn refusal(&self, id: &ProvisionerId) -> Failure {
        let message = format!(
            "`{id}` is held by {} since {}: {}",
            self.by, self.at, self.comment
        );
        Failure::new(
            Code::Held,
            message,
            format!("`plangate release {id}` ends that"),
        )
    }
}

impl Provisioner {
    /// What a push is compared with.
    pub fn baseline(&self) -> Option<Baseline> {
        let of_format_1 = || {
            self.commit.clone().map(|commit| Baseline {
                commit: Some(commit),
                ..Baseline::default()
            })
        };
        self.baseline.clone().or_else(of_format_1)
    }

    /// Has the next push plan it, unless it was undone.
    pub(super) fn owe_a_plan(&mut self) {
        self.baseline = self.baseline();
        for baseline in self
            .baseline
            .iter_mut()
            .filter(|baseline| !baseline.is_undone())
        {
            baseline.status = BaselineStatus::Owed;
        }
    }

    /// Its holder may change its comment. Nobody else may take it over, or the first would not know whose it is.
    pub fn place_hold(&mut self, hold: Hold) -> Result<(), Failure> {
        match &mut self.hold {
            None => self.hold = Some(hold),
            Some(existing) if existing.by == hold.by => existing.comment = hold.comment,
            Some(existing) => {
                return Err(Failure {
                    code: Code::Conflict,
                    ..existing.refusal(&self.id)
                });
            }
        }
        Ok(())
    }

    /// What a release would end, in words. A person's hold goes alone, so that what was rolled back under it stays so.
    pub fn releasable(&self) -> Vec<String> {
        if let Some(Hold { by, at, comment }) = &self.hold {
            return vec![format!("the hold that {by} placed at {at}: {comment}")];
        }
        let mut all = Vec::from_iter(self.held_by.iter().map(|hold| {
            format!(
                "the hold of {}, whose changes stay in place",
                hold.pull_request
            )
        }));
        if self.history.is_rolled_back || self.baseline.as_ref().is_some_and(Baseline::is_undone) {
            all.push("the wait after its rollback or destroy".to_owned());
        }
        let waiting = self.wanted.iter().filter(|wanted| wanted.awaits_a_person());
        all.extend(waiting.map(|wanted| format!("the wait of {}", wanted.subject())));
        all
    }

    /// Ends all that [`Self::releasable`] names.
    pub fn release(&mut self, now: Time) {
        if self.hold.take().is_some() {
            return;
        }
        self.let_pull_request_stand(now);
        if let Some(baseline) = self
            .baseline
            .as_mut()
            .filter(|baseline| baseline.is_undone())
        {
            baseline.status = BaselineStatus::Released;
        }
        self.history.is_rolled_back = false;
        self.renew_consent();
    }

    /// The person's hold that keeps a run of `spec` from changing it, if there is one.
    pub fn hold_against(&self, spec: &RunSpec) -> Option<&Hold> {
        self.hold
            .as_ref()
            .filter(|hold| !spec.under_holds.contains(&hold.at))
    }

    /// Whether a run of `spec` may change it at `now`.
    pub fn check_open(&self, project: &Project, spec: &RunSpec, now: Time) -> Result<(), Failure> {
        if let Some(hold) = self.hold_against(spec) {
            return Err(hold.refusal(&self.id));
        }
        self.check_pull_request(spec)?;
        project
            .frozen(&self.id, &spec.overrides, now)
            .map_or(Ok(()), |frozen| Err(frozen.failure))
    }

    /// The same as `step` is about to apply. A run may always undo what it has done, and end a move that it has begun.
    pub fn check_apply(
        &self,
        project: &Project,
        run: &Run,
        spec: &RunSpec,
        step: &StepSpec,
        now: Time,
    ) -> Result<(), Failure> {
        if step.undoes && step.on_failure
            || self
                .leaving
                .as_ref()
                .is_some_and(|leaving| leaving.run == run.id)
        {
            return Ok(());
        }
        self.check_owner(spec)?;
        self.check_expiry(run, now)?;
        self.check_open(project, spec, now)
    }

    /// A trigger's run that has been overtaken would bring back an older commit, or what a person has undone.
    pub fn check_newest(&self, run: &Run, commit: Option<&String>) -> Result<(), Failure> {
        let (Some(baseline), Some(cause)) = (&self.baseline, run.intent.cause()) else {
            return Ok(());
        };
        let id = &self.id;
        if baseline.status == BaselineStatus::UndoneByHand && baseline.since > Some(run.created_at)
        {
            let message = format!("`{id}` has been rolled back or destroyed since the run began");
            let hint = format!("`plangate release {id}` lets its branch go live again");
            return Err(Failure::new(Code::Cancelled, message, hint));
        }
        match &baseline.run {
            Some(newer)
                if matches!(cause, Cause::Push { .. })
                    && *newer > run.id
                    && baseline.commit.as_ref() != commit =>
            {
                let message = format!("superseded by run {newer}, which has applied `{id}` since");
                let hint = format!("`plangate show {newer}` shows that one");
                Err(Failure::new(Code::Cancelled, message, hint))
            }
            _ => Ok(()),
        }
    }

    /// Whether its state is fit for a plan, which may be that of a `surgery`.
    pub fn check_plan(&self, surgery: Option<&Surgery>) -> Result<(), Failure> {
        let id = &self.id;
        if let Some(new) = &self.renamed_to {
            let hint =
                format!("write `{new}` in the pipeline; `plangate forget {id}` frees the old name");
            return Err(Failure::new(
                Code::Conflict,
                format!("`{id}` has been renamed to `{new}`"),
                hint,
            ));
        }
        if let Some(old) = &self.receiving {
            return Err(Failure::new(
                Code::InvalidState,
                format!("a rename of `{old}` to `{id}` has not ended, so both may have its state"),
                format!(
                    "`plangate rename {old} {id}` ends it; `plangate forget {id}` drops the copy"
                ),
            ));
        }
        match &self.leaving {
            Some(leaving)
                if surgery != Some(&leaving.surgery) && surgery != Some(&Surgery::Read) =>
            {
                Err(Failure::new(
                    Code::InvalidState,
                    format!(
                        "a move out of `{id}` has not ended, so two states may hold the same objects"
                    ),
                    format!(
                        "`plangate retry {}` ends it; `plangate state dismiss {id}` goes on as things are",
                        leaving.run
                    ),
                ))
            }
            _ => Ok(()),
        }
    }
}
