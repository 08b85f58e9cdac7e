//! A preview that is made with the outputs which its earlier plans would give, some of them not known yet.
//!
//! The stock engines have no unknown inputs. So the job's copy of the configuration is changed for the plan: see
//! [`variables`] and [`states`], and [`put_off`] for what cannot be planned even then.

mod copy;
pub mod edits;
mod put_off;
mod states;
mod variables;

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, Failure, text::list};
use plangate_expression::stand_in;
use plangate_plan::{state::StateFile, summary::PutOff};
use plangate_scan::configuration::{Module, read_text};
use plangate_spec::job::{PlanJobSpec, Purpose};

use self::{
    copy::{EditedModule, Originals},
    put_off::Deferrals,
};
use crate::{engine::Engine, session::job::Job};

/// Each plan shows only what does not rest on something else that is put off.
const MOST_PLANS: usize = 10;

/// What a plan was made without.
#[derive(Default)]
pub struct Unknowns {
    /// Such as `var.vpc (network.id)`.
    pub inputs: Vec<String>,
    pub put_off: Vec<PutOff>,
}

pub struct PlannedInputs<'a> {
    /// The root module first.
    modules: Vec<EditedModule<'a>>,
    state: &'a StateFile,
    has_unknown_variables: bool,
    unknown: Vec<String>,
    deferrals: Deferrals,
    originals: Originals,
}

/// It ends the step with no plan, and fails no preview.
pub fn put_off_whole(reason: String) -> Failure {
    Failure::new(Code::PutOff, reason, "")
}

fn unknown_input(name: &str, origins: BTreeSet<String>) -> String {
    format!("{name} ({})", list(origins))
}

/// Only a variable can be made unknown. Anything else would be given the stand-in itself.
pub fn require_known_settings(job: &Job, engine: &Engine, job_spec: &PlanJobSpec) -> Result<()> {
    if job.assignment.purpose != Purpose::Preview {
        return Ok(());
    }
    let mut settings: Vec<(String, String)> = Vec::new();
    for (name, value) in engine.environment.entries() {
        if !name.starts_with("TF_VAR_") {
            settings.push((format!("its environment variable {name}"), value.clone()));
        }
    }
    for expression in job_spec.inputs.of_hooks(false) {
        settings.push(("a hook".to_owned(), serde_json::to_string(expression)?));
    }
    let mut of_backend = engine.more_backend.clone();
    for file in &engine.values.backend {
        of_backend.push(read_text(file)?);
    }
    let root = Module::read(&engine.module, engine.dialect())?;
    // Terragrunt has generated it, with a stand-in where no text may be.
    for file in root.files.iter().filter(|file| file.blocks.is_none()) {
        let name = file.path.file_name().unwrap_or_default().display();
        settings.push((format!("its file {name}"), read_text(&file.path)?));
    }
    if let Some(block) = root.backend_block() {
        of_backend.extend(block.expressions.values().map(ToString::to_string));
    }
    settings.push(("its backend".to_owned(), of_backend.concat()));
    for (subject, text) in settings {
        if let Some(origin) = stand_in::origins(&text).first() {
            let reason = format!("{subject} rests on {origin}, which is known only after apply");
            return Err(put_off_whole(reason).into());
        }
    }
    Ok(())
}

impl<'a> PlannedInputs<'a> {
    /// `None` if the configuration can be planned as it is. `installed` are its modules, each with its prefix.
    pub fn of(
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        installed: &'a [(String, Module)],
        state: &'a StateFile,
    ) -> Result<Option<Self>> {
        if job.assignment.purpose != Purpose::Preview {
            return Ok(None);
        }
        require_known_settings(job, engine, job_spec)?;
        let mut modules = copy::by_folder(installed)?;
        let mut unknown = variables::make_unknown(engine, &mut modules[0]);
        let has_unknown_variables = !unknown.is_empty();
        let read = states::overlay(&mut modules, job_spec, state)?;
        if let Some(reason) = &job_spec.if_no_state_is_read
            && !read.has_planned_state
        {
            return Err(put_off_whole(reason.clone()).into());
        }
        unknown.extend(read.unknown);
        for file in &modules[0].module.files {
            let origins = stand_in::origins(&read_text(&file.path)?);
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            unknown.extend((!origins.is_empty()).then(|| unknown_input(&name, origins)));
        }
        if unknown.is_empty() && !read.has_planned_state {
            return Ok(None);
        }
        let deferrals = match unknown.is_empty() {
            true => Deferrals::default(),
            false => Deferrals::with_probes(&mut modules),
        };
        Ok(Some(Self {
            modules,
            state,
            has_unknown_variables,
            unknown,
            deferrals,
            originals: Originals::default(),
        }))
    }

    /// Returns whether the plan has changes, or may have.
    pub async fn plan(&mut self, engine: &Engine, job_spec: &PlanJobSpec) -> Result<bool> {
        // OpenTofu works out a module's source, and a provider's `for_each`, before it plans anything.
        let is_needed_early = |failure: &Failure| failure.message.contains("in static context");
        match self.plan_what_can_be(engine, job_spec).await {
            Err(error)
                if !self.unknown.is_empty()
                    && error.downcast_ref().is_some_and(is_needed_early) =>
            {
                let reason = format!(
                    "the engine needs one of these before it can plan: {}",
                    list(&self.unknown)
                );
                Err(put_off_whole(reason).into())
            }
            other => other,
        }
    }

    async fn plan_what_can_be(&mut self, engine: &Engine, job_spec: &PlanJobSpec) -> Result<bool> {
        for round in 0..MOST_PLANS {
            self.originals.restore()?;
            for edited in &self.modules {
                self.originals.write(edited)?;
            }
            if round == 0 && self.has_unknown_variables {
                engine.get_modules().await?;
            }
            let root = self.modules[0].module;
            let targets = (self.deferrals).targets(&job_spec.inputs.targets, root, self.state);
            let mut ending = engine.try_plan(job_spec, &targets).await?;
            let may_get_further = ending.exit.stopped.is_none()
                && !self.unknown.is_empty()
                && (self.deferrals).learn_from(ending.transcript.diagnostics(), &mut self.modules);
            if !may_get_further {
                ending.transcript.release();
                return Ok(engine.plan_result(&ending)? || !self.deferrals.put_off.is_empty());
            }
        }
        let reason = format!("too much of it rests on {}", list(&self.unknown));
        Err(put_off_whole(reason).into())
    }

    /// Once the plan has been shown: puts the files back for the hooks that follow, and returns its true JSON.
    pub fn finish(mut self, json: Vec<u8>) -> Result<(Vec<u8>, Unknowns)> {
        self.originals.restore()?;
        let json = match self.unknown.is_empty() {
            true => json,
            false => self.deferrals.correct(&json, self.modules[0].module)?,
        };
        let mut put_off = self.deferrals.put_off;
        put_off.sort_by(|one, other| one.address.cmp(&other.address));
        let unknowns = Unknowns {
            inputs: self.unknown,
            put_off,
        };
        Ok((json, unknowns))
    }
}
