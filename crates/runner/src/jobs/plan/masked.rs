//! Finds what is sensitive in a plan, and makes the exports that hide it.

use anyhow::Result;
use plangate_base::utf8;
use plangate_plan::{
    classify::Classified,
    redact::{Sensitive, mask_plan, mask_text, remove_state},
    summary::{PlanFormat, PlanJson},
};
use serde_json::value::RawValue;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{preflight::Preflight, shown::Shown};
use crate::{
    engine::differences, inputs::absolute_paths, jobs::prepare::Prepared, session::job::Job,
    unknown::Unknowns,
};

/// Once there is one, the log hides every secret of the plan too.
pub struct MaskedPlan {
    pub plan: PlanJson,
    /// As the engine has shown it, in the clear.
    pub json: Box<RawValue>,
    pub sensitive: Sensitive,
    pub has_changes: bool,
    pub unknowns: Unknowns,
    /// For a drift check or a revert.
    pub classified: Option<Classified>,
    pub exported_text: Option<String>,
    /// Masking a large plan takes as long as all the rest, so it has a thread of its own.
    pub exported_json: JoinHandle<Result<Vec<u8>>>,
}

impl MaskedPlan {
    pub fn new(
        job: &Job,
        prepared: &mut Prepared,
        preflight: &Preflight,
        shown: Shown,
    ) -> Result<Self> {
        let Shown {
            has_changes,
            json,
            text,
            unknowns,
            clocks,
        } = shown;
        serde_json::from_str::<PlanFormat>(json.get())?.check()?;
        let mut plan: PlanJson = serde_json::from_str(json.get())?;
        let may_do_anything = plan.changes().unknown > 0 || !unknowns.put_off.is_empty();
        let has_changes = has_changes && !plan.only_runs_checks() || may_do_anything;
        if !unknowns.inputs.is_empty() {
            plan.doubt_replacements();
        }
        if prepared.job_spec.since.is_none() && prepared.edit().is_none() {
            prepared
                .warnings
                .extend(differences::of_own_file(&plan, json.get())?);
            absolute_paths::check(
                &prepared.reach,
                &prepared.folders.source(),
                &prepared.engine.module,
                &plan,
            )?;
        }
        let sensitive_outputs = prepared.job_spec.inputs.sensitive_outputs;
        if sensitive_outputs {
            plan.mark_outputs();
        }
        plan.mask_copies();
        let modules = preflight.modules.iter();
        plan.name_triggers(
            &modules
                .flat_map(|(prefix, module)| module.replacement_triggers(prefix))
                .collect(),
        );

        let mut sensitive = job.log.sensitive();
        sensitive.extend(plan.sensitive());
        sensitive.mark_rotated(plan.values());
        job.log.hide(sensitive.clone());

        let exported_json = spawn_blocking({
            let (json, sensitive) = (json.clone(), sensitive.clone());
            let encrypts_state = prepared.engine.encrypts_state;
            move || mask(&json, &sensitive, encrypts_state)
        });
        let exported_text = match text {
            Some(text) => Some(mask_text(
                utf8::decode("the plan's text", &text)?,
                &sensitive,
                sensitive_outputs,
            )),
            None => None,
        };
        Ok(Self {
            classified: (prepared.job_spec).classify(&plan, &preflight.state, &sensitive, &clocks),
            plan,
            json,
            sensitive,
            has_changes,
            unknowns,
            exported_text,
            exported_json,
        })
    }
}

fn mask(json: &RawValue, sensitive: &Sensitive, encrypts_state: bool) -> Result<Vec<u8>> {
    let mut plan = serde_json::from_str(json.get())?;
    if encrypts_state {
        remove_state(&mut plan);
    }
    mask_plan(&mut plan, sensitive);
    Ok(serde_json::to_vec(&plan)?)
}
