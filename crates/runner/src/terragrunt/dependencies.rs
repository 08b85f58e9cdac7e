//! Answers when Terragrunt asks for the outputs of a unit's dependencies, and finds where it has used mocks in their place.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_expression::stand_in;
use plangate_pipeline::definition::way;
use plangate_scan::configuration::{Module, normalize, read_text};
use plangate_spec::job::PlanJobSpec;
use serde_json::Value;

use super::session::{Call, Next, Session, ShimReply};
use crate::{engine::Engine, inputs::remote_state, session::job::Job, tools::toolchain};

const NO_OUTPUTS: &str = "{}";

pub struct Dependencies {
    unit: PathBuf,
    /// By the dependency's folder, as are the others.
    served: BTreeMap<PathBuf, Value>,
    /// Those that were answered with no outputs.
    empty: BTreeSet<PathBuf>,
    /// The files that have what their own backends gave.
    fetched: BTreeMap<PathBuf, PathBuf>,
}

impl Dependencies {
    pub fn of(unit: &Path, job_spec: &PlanJobSpec) -> Self {
        let served = job_spec.inputs.links.units.iter().filter_map(|(way, id)| {
            let outputs = remote_state::as_the_engine_has(job_spec.upstream.get(id)?);
            Some((normalize(&unit.join(way)), outputs))
        });
        Self {
            unit: unit.to_owned(),
            served: served.collect(),
            empty: BTreeSet::new(),
            fetched: BTreeMap::new(),
        }
    }

    /// The outputs among those served that are known only after apply.
    pub fn unknown(&self) -> BTreeSet<String> {
        self.served
            .values()
            .flat_map(stand_in::origins_in)
            .collect()
    }

    /// For its `init` or its `output`. One that plangate has not applied is read from its own backend, if it has one.
    pub async fn answer(
        &mut self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
        call: &Call,
    ) -> Result<ShimReply> {
        let (folder, is_init) = (call.unit().to_owned(), call.command() == "init");
        let served = self.served.get(&folder);
        let module = Module::read(&call.folder, engine.dialect())?;
        if served.is_none() && module.backend().is_some_and(|backend| backend != "local") {
            let wanted = |path: &str| {
                (module.provider_types()).any(|name| name == toolchain::provider_type(path))
            };
            let (folders, tools) = (&engine.folders, &job_spec.tools);
            toolchain::link_providers(&job.objects, folders, tools, &folders.mirror(), wanted)
                .await?;
            if is_init {
                return Ok(ShimReply::Engine);
            }
            self.fetched.insert(folder, call.output());
            return Ok(ShimReply::EngineIntoFile);
        }
        if is_init {
            return Ok(ShimReply::Exit(0));
        }
        let outputs = served.map_or(NO_OUTPUTS.to_owned(), Value::to_string);
        self.empty.extend((outputs == NO_OUTPUTS).then_some(folder));
        Ok(ShimReply::Print(outputs))
    }

    /// Those that have had no outputs to give, each as the way to it from the unit.
    pub fn without_outputs(&self) -> BTreeSet<String> {
        let is_empty = |(_, file): &(&PathBuf, &PathBuf)| {
            read_text(file).is_ok_and(|text| text.lines().any(|line| line == NO_OUTPUTS))
        };
        let fetched = self
            .fetched
            .iter()
            .filter(is_empty)
            .map(|(folder, _)| folder);
        fetched
            .chain(&self.empty)
            .map(|folder| self.way_to(folder))
            .collect()
    }

    fn way_to(&self, folder: &Path) -> String {
        way(&self.unit.to_string_lossy(), &folder.to_string_lossy())
    }

    /// Those of them that the unit has mocks for. Terragrunt takes these with no sign of it, so it is asked.
    pub async fn mocked(
        &mut self,
        job: &Job,
        engine: &Engine,
        job_spec: &PlanJobSpec,
    ) -> Result<BTreeSet<String>> {
        let empty = self.without_outputs();
        if empty.is_empty() {
            return Ok(empty);
        }
        let folder = engine.folders.private("terragrunt-render");
        let file = folder.join("unit.json");
        let arguments = [
            "render",
            "--json",
            "--write",
            "--out",
            &file.to_string_lossy(),
        ];
        let environment = engine.environment.clone();
        let mut session = Session::start(
            job,
            environment,
            engine.program(),
            &self.unit,
            &arguments,
            folder,
        )?;
        loop {
            match session.next().await? {
                Next::Call(call) if ["init", "output"].contains(&call.command()) => {
                    let answer = self.answer(job, engine, job_spec, &call).await?;
                    session.answer(&call, answer)?;
                }
                Next::Call(call) => session.answer(&call, ShimReply::Exit(1))?,
                Next::Ended(exit, _) if exit.succeeded() => break,
                Next::Ended(exit, said) => {
                    let message =
                        format!("Terragrunt cannot say which mock outputs the unit uses\n{said}");
                    let failure = Failure::new(
                        Code::InitFailed,
                        message,
                        "`terragrunt render --json` shows the same",
                    );
                    return Err(exit.stopped.unwrap_or(failure).into());
                }
            }
        }
        let rendered: Value = serde_json::from_str(&read_text(&file)?)?;
        let blocks = rendered["dependency"].as_object().into_iter().flatten();
        // An empty one only lets a dependency have no outputs.
        let has_mocks = |block: &&Value| {
            let is_meant = block["enabled"] == false || block["skip"] == true;
            !is_meant && (block["mock_outputs"].as_object()).is_some_and(|mocks| !mocks.is_empty())
        };
        let paths = blocks.map(|(_, block)| block).filter(has_mocks);
        let mocked = paths.filter_map(|block| {
            let path = normalize(&self.unit.join(block["config_path"].as_str()?));
            let folder = if path.is_file() {
                path.parent()?
            } else {
                &path
            };
            Some(self.way_to(&folder.canonicalize().ok()?))
        });
        Ok(mocked.filter(|way| empty.contains(way)).collect())
    }
}
