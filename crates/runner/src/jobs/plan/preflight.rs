//! What is read and checked before a plan is made.

use anyhow::Result;
use plangate_plan::{checks::Finding, redact::Sensitive, state::StateFile};
use plangate_scan::configuration::{Module, read_text};
use plangate_spec::surgery::Surgery;

use crate::{
    engine::{inspect, providers, remote},
    inputs::{replan, unfetched},
    jobs::{prepare::Prepared, state},
    session::job::Job,
};

/// Once there is one, the log hides every secret of the state.
pub struct Preflight {
    /// Each with its prefix in addresses, the root module first.
    pub modules: Vec<(String, Module)>,
    pub lock_file: String,
    pub may_run_remotely: bool,
    /// Of the checks of the configuration.
    pub findings: Vec<Finding>,
    pub state: StateFile,
    pub managed_state: bool,
    /// Those that the pipeline passes, or has passed and the state still holds.
    pub secrets: Sensitive,
}

impl Preflight {
    /// With the state's bytes.
    pub async fn run(
        job: &Job,
        prepared: &Prepared,
        managed_state: bool,
    ) -> Result<(Self, Vec<u8>)> {
        let Prepared {
            job_spec, engine, ..
        } = prepared;
        let source = prepared.folders.source();
        let modules = Module::read_installed(&engine.module, engine.dialect())?;
        if job_spec.since.is_none() {
            unfetched::check_installed(&modules, &source)?;
        }
        let lock_file = read_text(&engine.module.join(replan::LOCK_FILE)).unwrap_or_default();
        // A remote run installs its own providers, by the lock file that it is sent.
        let may_run_remotely = ["cloud", "remote"]
            .iter()
            .any(|kind| engine.initialised_backend()["type"] == *kind);
        if !may_run_remotely {
            providers::trust_verified(&engine.module, job_spec)?;
        }
        // Surgery runs none of the configuration.
        let inspected = if prepared.edit().is_some() {
            &[]
        } else {
            &modules[..]
        };
        let (findings, bytes) = tokio::try_join!(
            inspect::run(engine, &source, inspected, &job_spec.checks),
            state::read(job, engine, job_spec, managed_state)
        )?;
        let state = StateFile::parse(&bytes)?;
        if job_spec.surgery != Some(Surgery::Read) {
            state::require_pushed(job, job_spec, &state, managed_state).await?;
        }
        let mut secrets = job.passed_secrets(job_spec);
        remote::refuse_secrets(job, engine, job_spec, &secrets).await?;
        if !job_spec.earlier_secrets.is_empty() {
            secrets.extend(
                job_spec
                    .earlier_secrets
                    .found_in(std::str::from_utf8(&bytes)?),
            );
        }
        let mut of_state = state.sensitive();
        for (_, module) in &modules {
            module
                .blocks("resource")
                .chain(module.blocks("data"))
                .for_each(|block| of_state.spare(block.label(0), block.label(1)));
        }
        job.log.hide(of_state);

        Ok((
            Self {
                modules,
                lock_file,
                may_run_remotely,
                findings,
                state,
                managed_state,
                secrets,
            },
            bytes,
        ))
    }
}
