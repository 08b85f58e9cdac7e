//! What keeps a provisioner from being planned or changed for now.

use plangate_base::{Code, Failure, Time};
use plangate_pipeline::project::Project;
use plangate_run::records::{intent::Cause, run::Run};
use plangate_spec::{RunSpec, StepSpec, surgery::Surgery};

use super::baseline::{Baseline, Standing};
use crate::provisioner::Provisioner;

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
    pub fn owe_a_plan(&mut self) {
        self.baseline = self.baseline();
        for baseline in self
            .baseline
            .iter_mut()
            .filter(|baseline| !baseline.is_undone())
        {
            baseline.standing = Standing::Owed;
        }
    }

    /// Ends a hold, and that of a rollback or a pull request too. Returns whether there was any.
    pub fn release(&mut self) -> bool {
        let undone = self
            .baseline
            .as_mut()
            .filter(|baseline| baseline.is_undone());
        let was_undone = undone
            .map(|baseline| baseline.standing = Standing::Owed)
            .is_some();
        let was_held = self.held_by.take().is_some();
        let was_rolled_back = std::mem::take(&mut self.history.is_rolled_back);
        self.hold.take().is_some() || was_undone || was_held || was_rolled_back
    }

    /// Whether a run of `spec` may change it at `now`.
    pub fn check_open(&self, project: &Project, spec: &RunSpec, now: Time) -> Result<(), Failure> {
        if let Some(hold) = &self.hold {
            let message = format!(
                "`{}` is held by {} since {}: {}",
                self.id, hold.by, hold.at, hold.comment
            );
            return Err(Failure::new(
                Code::Held,
                message,
                format!("`plangate release {}` ends that", self.id),
            ));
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

    /// A push's run that has been overtaken would bring an older commit back.
    pub fn check_newest(&self, run: &Run, commit: Option<&String>) -> Result<(), Failure> {
        let is_push = matches!(run.intent.cause(), Some(Cause::Push { .. }));
        match &self.baseline {
            Some(Baseline {
                run: Some(newer),
                commit: applied,
                ..
            }) if is_push && *newer > run.id && applied.as_ref() != commit => {
                let hint = format!("`plangate show {newer}` shows that one");
                Err(Failure::new(
                    Code::Cancelled,
                    format!(
                        "superseded by run {newer}, which has applied `{}` since",
                        self.id
                    ),
                    hint,
                ))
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
