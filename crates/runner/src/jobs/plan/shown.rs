//! Has the engine make the plan, and show it.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_plan::summary::{PlanJson, follow_a_clock};
use plangate_spec::{drift::DriftPurpose, job::PlanJobSpec, phases::JobPhase, report::Rechecked};
use serde_json::value::RawValue;

use super::preflight::Preflight;
use crate::{
    engine::{
        Engine,
        remote::RemoteRun,
        schemas::{self, Schemas},
        show::{self, Written},
    },
    jobs::{
        prepare::Prepared,
        recheck::{CLOCK_STEP, Comparison},
        surgery,
    },
    sandbox::files::replace,
    session::job::Job,
    unknown::{PlannedInputs, Unknowns},
};

const HINTS_FILE: &str = "plangate_rollback.tf";

/// A plan that has been made, with every sensitive value in the clear.
pub struct Shown {
    pub has_changes: bool,
    pub json: Box<RawValue>,
    pub text: Option<Vec<u8>>,
    pub unknowns: Unknowns,
    /// For a drift check: the places that two plans in a row have given different values.
    pub clocks: BTreeSet<String>,
}

impl Shown {
    /// `None` if the step has an earlier plan that stands. Then, and after a failure, Terragrunt has been let finish.
    pub async fn make(
        job: &mut Job,
        prepared: &mut Prepared,
        preflight: &Preflight,
        state: Vec<u8>,
    ) -> Result<Option<(Self, Comparison)>> {
        let asked_ahead = std::mem::take(&mut prepared.asked_ahead);
        let (engine, job_spec) = (&prepared.engine, &prepared.job_spec);
        let shown = match prepared.edit() {
            Some(surgery) => {
                Self::of_surgery(surgery::plan(job, engine, job_spec, surgery, state).await?)
            }
            None => {
                let has_own_stand_ins = engine.environment.0.contains_key(schemas::REATTACH);
                let types = schemas::types_in(&preflight.modules, &preflight.state);
                let schemas = (!preflight.may_run_remotely && !has_own_stand_ins)
                    .then(|| Schemas::ask(engine, &job_spec.provisioner, types, asked_ahead));
                Self::of_engine(job, engine, job_spec, preflight, schemas).await
            }
        };
        let compared = match shown {
            Ok(shown) if job_spec.drift_purpose == Some(DriftPurpose::Check) => {
                let shown = shown.find_clocks(job, engine, job_spec, preflight).await;
                shown.map(|shown| Some((shown, Comparison::default())))
            }
            Ok(shown) => {
                shown
                    .compare_with_earlier(job, engine, job_spec, preflight)
                    .await
            }
            Err(error) => Err(error),
        };
        if !matches!(compared, Ok(Some(_))) {
            prepared.finish_terragrunt(job, compared.is_ok()).await?;
        }
        compared
    }

    async fn of_engine(
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        preflight: &Preflight,
        schemas: Option<Schemas>,
    ) -> Result<Self> {
        surgery::add_import(engine, job_spec)?;
        let mut planned_inputs =
            PlannedInputs::of(job, engine, job_spec, &preflight.modules, &preflight.state)?;
        let has_changes = match &mut planned_inputs {
            Some(planned_inputs) => planned_inputs.plan(engine, job_spec).await?,
            None => plan(job, engine, job_spec).await?,
        };
        if let Some(remote) = RemoteRun::of(job, engine)? {
            remote.require_saved(job).await?;
        }
        job.stopwatch.enter(JobPhase::Show);
        let Written { json, text } = show::run(job, engine, schemas).await?;
        let (json, unknowns) = match planned_inputs {
            Some(planned_inputs) => planned_inputs.finish(json)?,
            None => (json, Unknowns::default()),
        };
        let json = RawValue::from_string(String::from_utf8(json)?)?;
        // Unless a step is to read it, the plan can do without: the review has the same changes.
        let text = if job_spec.inputs.export_text {
            Some(text?)
        } else {
            text.ok()
        };
        Ok(Self {
            has_changes,
            json,
            // It would show what is put off as deleted.
            text: text.filter(|_| unknowns.put_off.is_empty()),
            unknowns,
            clocks: BTreeSet::new(),
        })
    }

    /// For a drift check. What differs even between two plans in a row would come back after any apply.
    async fn find_clocks(
        self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        preflight: &Preflight,
    ) -> Result<Self> {
        if !self.has_changes {
            return Ok(self);
        }
        let first: PlanJson = serde_json::from_str(self.json.get())?;
        let found = job_spec.classify(&first, &preflight.state, &job.log.sensitive(), &self.clocks);
        if !found.is_some_and(|found| found.may_follow_a_clock) {
            return Ok(self);
        }
        job.log.hide(first.sensitive());
        tokio::time::sleep(CLOCK_STEP).await;
        let second = Self::once_more(job, engine, job_spec, preflight).await?;
        let clocks = follow_a_clock(&first, &serde_json::from_str(second.json.get())?);
        Ok(Self { clocks, ..second })
    }

    async fn once_more(
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        preflight: &Preflight,
    ) -> Result<Self> {
        job.log
            .line("Planning once more, to see which values follow a clock");
        Self::of_engine(job, engine, job_spec, preflight, None).await
    }

    /// `None` if the step has an earlier plan, and that would do the same.
    async fn compare_with_earlier(
        mut self,
        job: &mut Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        preflight: &Preflight,
    ) -> Result<Option<(Self, Comparison)>> {
        let Some(recheck) = &job_spec.recheck else {
            return Ok(Some((self, Comparison::default())));
        };
        let mut comparison = Comparison::with_earlier(job, recheck, &self.json).await?;
        if comparison.awaits_second_plan(recheck).await {
            let second = Self::once_more(job, engine, job_spec, preflight).await?;
            comparison.excuse_clocks(&self.json, &second.json)?;
            self = second;
        }
        if comparison.is_same() {
            job.log
                .line("This plan would do the same as the earlier one, which stands");
            job.report.rechecked = Some(Rechecked::Same);
            return Ok(None);
        }
        job.report.rechecked = Some(Rechecked::Different);
        Ok(Some((self, comparison)))
    }

    fn of_surgery(plan: serde_json::Value) -> Result<Self> {
        let has_changes = !plan["resource_changes"][0].is_null();
        Ok(Self {
            has_changes,
            json: serde_json::value::to_raw_value(&plan)?,
            text: None,
            unknowns: Unknowns::default(),
            clocks: BTreeSet::new(),
        })
    }
}

/// Returns whether the plan has changes.
async fn plan(job: &Job, engine: &Engine, job_spec: &PlanJobSpec) -> Result<bool> {
    if let Some(hints) = job_spec
        .since
        .as_ref()
        .map(|since| &since.hints)
        .filter(|hints| !hints.is_empty())
    {
        let file = engine.module.join(HINTS_FILE);
        replace(&file, hints)?;
        match engine.plan(job_spec).await {
            Err(error) if error.downcast_ref().is_some_and(is_about_hints) => {}
            planned => return planned,
        }
        // What the plan then destroys was there before, so the guard will have someone look at it.
        job.log.line(
            "The later moves and imports cannot be reversed, so this plan is made without that",
        );
        fs::remove_file(file)?;
    }
    engine.plan(job_spec).await
}

/// Whether the engine objects to a `moved` or `removed` block. Any other error would be there without them too.
fn is_about_hints(failure: &Failure) -> bool {
    let mut summaries = failure
        .message
        .lines()
        .filter(|line| line.starts_with("Error: "));
    let is_about_a_move = summaries.any(|summary| summary.to_lowercase().contains("move"));
    failure.code == Code::PlanFailed && (is_about_a_move || failure.message.contains(HINTS_FILE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_about_a_move_lets_a_rollback_go_on_without_its_moves() {
        let error = |summary: &str| {
            Failure::new(
                Code::PlanFailed,
                format!("Error: {summary}\n\nRemove the cause."),
                "",
            )
        };
        assert!(is_about_hints(&error(
            "Cyclic dependency in move statements"
        )));
        assert!(is_about_hints(&error("Removed resource still exists")));
        assert!(!is_about_hints(&error("No valid credential sources found")));
        assert!(!is_about_hints(&error("Error acquiring the state lock")));
    }
}
