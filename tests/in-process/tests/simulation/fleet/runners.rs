//! Runners that plan what the repository has, and keep a list of their applies.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use plangate_base::{RunId, StepKey, Time};
use plangate_in_process::runners::{Checkout, Ending, Job, Script};
use plangate_pipeline::source_scan::ScanReply;
use plangate_spec::{
    GitReference, Source,
    job::{PlanJobSpec, Purpose},
    source_scan::ScanRequest,
};
use serde_json::Value;

use super::git::GitHub;
use crate::weather::Weather;

/// An apply that a runner has begun.
#[derive(Clone, Debug)]
pub struct Apply {
    pub run: RunId,
    pub provisioner: String,
    /// `None` for a destroy.
    pub value: Option<Value>,
    pub undoes: bool,
    pub began_at: Time,
    /// `None` if it was interrupted, or is still at work.
    pub has_succeeded: Option<bool>,
}

pub struct Runners {
    github: GitHub,
    weather: Arc<Weather>,
    pub applies: Mutex<Vec<Apply>>,
    /// Every apply of one of these values fails.
    pub broken: Mutex<Vec<Value>>,
}

impl Runners {
    pub fn new(github: GitHub, weather: Arc<Weather>) -> Self {
        Self {
            github,
            weather,
            applies: Mutex::default(),
            broken: Mutex::default(),
        }
    }
}

#[async_trait]
impl Script for Runners {
    fn commit(&self, job_spec: &PlanJobSpec) -> Option<String> {
        let Source::Git { reference, .. } = &job_spec.inputs.source else {
            panic!("every source is in git")
        };
        job_spec.commit.clone().or(Some(match reference {
            GitReference::Commit(commit) | GitReference::Merge { head: commit, .. } => {
                commit.clone()
            }
            _ => self.github.repository().head().clone(),
        }))
    }

    fn value(&self, _: &StepKey, source: Checkout<'_>, passed: Option<Value>) -> Value {
        let own = self
            .github
            .repository()
            .value(source.commit.unwrap(), source.folder);
        passed
            .map_or(own.clone(), |passed| {
                format!("{own} on {}", passed.as_str().unwrap())
            })
            .into()
    }

    async fn scan(&self, request: &ScanRequest) -> ScanReply {
        self.github.scan(request).await
    }

    async fn work(&self, job: &Job) -> Ending {
        let Some(provisioner) = job
            .provisioner
            .as_ref()
            .filter(|_| job.purpose == Purpose::Apply)
        else {
            return self.weather.work(job).await;
        };
        let undoes = self.weather.records().claims[&job.step.to_string()]
            .current()
            .unwrap()
            .undoes;
        let index = {
            let mut applies = self.applies.lock().unwrap();
            applies.push(Apply {
                run: job.step.run.clone(),
                provisioner: provisioner.to_string(),
                value: job.creates.clone(),
                undoes,
                began_at: self.weather.now(),
                has_succeeded: None,
            });
            applies.len() - 1
        };
        let mut ending = self.weather.work(job).await;
        if job
            .creates
            .as_ref()
            .is_some_and(|value| self.broken.lock().unwrap().contains(value))
        {
            self.weather.records().truth.end(&job.step, false);
            ending = Ending::Failed;
        }
        self.applies.lock().unwrap()[index].has_succeeded =
            Some(!matches!(ending, Ending::Failed | Ending::Killed));
        ending
    }
}
