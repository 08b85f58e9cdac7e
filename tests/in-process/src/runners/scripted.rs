//! A runner with no engine. It speaks the real protocol and leaves real artefacts, and a [`Script`] says how its work goes.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use plangate_aws::{Delivery, Invocation};
use plangate_base::{Code, Digest, Failure, ProvisionerId, Secret, StepKey, Time, sealed::Sealed};
use plangate_expression::Outputs;
use plangate_functions::ports::Functions;
use plangate_pipeline::source_scan::ScanReply;
use plangate_plan::{
    changes::PlannedChanges,
    checks::{Finding, Level},
    drift::DriftFindings,
    gate::Gate,
    state::StateFile,
    summary::PlanJson,
};
use plangate_spec::{
    drift::DriftPurpose,
    job::{PlanJobSpec, Purpose},
    layout,
    protocol::{Assignment, Call, Caller, Chunk, Launch, Protocol, Reply, Request, RunnerEvent},
    report::{Artefact, JobReport, PlanFacts, PolicyInput, Rechecked, StateAfter},
    source_scan::ScanRequest,
};
use plangate_store::Objects;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Runners,
    recorder::{ADDRESS, Plan},
};
use crate::services::Client;

#[async_trait]
pub trait Script: Send + Sync {
    /// The commit that a plan checks out.
    fn commit(&self, job_spec: &PlanJobSpec) -> Option<String> {
        job_spec.commit.clone()
    }

    /// The variable `value`, given what the pipeline passes for it.
    fn value(&self, _step: &StepKey, _source: Checkout<'_>, passed: Option<Value>) -> Value {
        passed.unwrap_or("v1".into())
    }

    async fn scan(&self, _request: &ScanRequest) -> ScanReply {
        panic!("only the real runner reads a repository")
    }

    /// The time that the engine or the user's script is at work. It is dropped if the job is stopped.
    async fn work(&self, job: &Job) -> Ending;
}

pub struct Checkout<'a> {
    pub commit: Option<&'a str>,
    pub folder: &'a str,
}

pub struct Job {
    pub step: StepKey,
    pub provisioner: Option<ProvisionerId>,
    pub purpose: Purpose,
    /// What an apply creates the resource with, if it creates it.
    pub creates: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    /// For a recheck: as if someone had changed something by hand.
    FoundAChange,
    Failed,
    /// The runner is killed at its work.
    Killed,
    /// The work is done, and the runner is killed before it has told the broker.
    KilledAfterwards,
}

pub struct Scripted(pub Arc<dyn Script>);

impl Runners for Scripted {
    fn serve(
        self: Arc<Self>,
        client: Client,
        _: &str,
        event: Value,
        deadline: Time,
    ) -> BoxFuture<'static, Result<Value, Value>> {
        let serve = async move {
            match serde_json::from_value(event).unwrap() {
                RunnerEvent::Launch(launch) => {
                    serve(&*self.0, Broker::new(client, launch, deadline)).await
                }
                RunnerEvent::Ping { .. } => {}
                RunnerEvent::SourceScan { source_scan } => {
                    return Ok(json!(self.0.scan(&source_scan).await));
                }
            }
            Ok(Value::Null)
        };
        serve.boxed()
    }
}

struct Broker {
    client: Client,
    caller: Caller,
    /// When Lambda ends the runner.
    deadline: Time,
}

impl Broker {
    fn new(client: Client, launch: Launch, deadline: Time) -> Self {
        let runner = Secret::new(client.account().new_id());
        Self {
            client,
            caller: Caller { launch, runner },
            deadline,
        }
    }

    fn time_left(&self) -> Duration {
        self.client.account().now().until(self.deadline)
    }

    async fn call(&self, request: Request) -> Result<Reply> {
        let call = Call {
            caller: self.caller.clone(),
            request,
        };
        let invocation = Invocation::new("plangate-broker".to_owned(), Delivery::Answer, &call)?;
        self.client.invoke(invocation).await?.reply("the broker")
    }

    /// Until it is answered, or Lambda ends the runner.
    async fn insist(&self, request: Request) -> Reply {
        loop {
            match self.call(request.clone()).await {
                Ok(reply) => return reply,
                Err(_) => sleep(Duration::from_secs(5)).await,
            }
        }
    }

    /// Keeps the lease, and returns why the job must stop.
    async fn keep_lease(&self, assignment: &Assignment) -> Failure {
        let [heartbeat, lease] = [assignment.intervals.heartbeat, assignment.intervals.lease]
            .map(|span| span.duration());
        let mut renewed = Instant::now();
        let code = loop {
            sleep(heartbeat).await;
            if self.time_left() <= lease {
                break Code::Timeout;
            }
            if self.client.account().now() >= assignment.deadline {
                break Code::Interrupted;
            }
            let asked = Instant::now();
            let beat = self.call(Request::Heartbeat {
                renew_credentials: false,
            });
            match tokio::time::timeout(lease / 2, beat).await {
                Ok(Ok(Reply::Beat { stop: false, .. })) => renewed = asked,
                Ok(Ok(_)) => break Code::Interrupted,
                _ if renewed.elapsed() >= lease => break Code::RunnerLost,
                _ => {}
            }
        };
        Failure::new(code, "the step was stopped before it finished", "")
    }
}

async fn serve(script: &dyn Script, broker: Broker) {
    let claim = Request::Claim {
        deadline: broker.deadline,
        protocol: Protocol::CURRENT,
        identity: None,
    };
    let Reply::Assignment(assignment) = broker.insist(claim).await else {
        return;
    };
    let bucket = Client::new(&broker.client.account(), None);
    let mut runner = Runner {
        script,
        broker: &broker,
        objects: Objects::new(Arc::new(bucket)),
        assignment: &assignment,
        report: JobReport::default(),
        ending: Ending::Done,
    };
    let outcome = match assignment.purpose {
        Purpose::Plan | Purpose::Preview => runner.plan().await,
        Purpose::Apply => runner.apply().await,
        Purpose::Recover => runner.recover().await,
        Purpose::Script | Purpose::CreateWorkspace => runner.work(None, Code::ScriptFailed).await,
    };
    runner.report.failure = outcome
        .err()
        .map(|error| error.downcast().unwrap_or_else(Failure::internal));
    let report = runner.report.clone();
    if assignment.purpose == Purpose::Apply && runner.ending != Ending::Killed {
        _ = runner.save(Artefact::Report, &report).await;
    }
    if !matches!(runner.ending, Ending::Killed | Ending::KilledAfterwards) {
        broker.insist(Request::Finish(Box::new(report))).await;
    }
}

struct Runner<'a> {
    script: &'a dyn Script,
    broker: &'a Broker,
    objects: Objects,
    assignment: &'a Assignment,
    report: JobReport,
    ending: Ending,
}

impl Runner<'_> {
    fn step(&self) -> &StepKey {
        &self.assignment.key.scope.step
    }

    async fn save(&mut self, artefact: Artefact, value: &(impl Serialize + Sync)) -> Result<()> {
        let object = layout::artefact(self.step(), artefact);
        let digest = self
            .objects
            .put_sealed(&object, &self.assignment.key, value)
            .await?;
        self.report.artefacts.insert(artefact, digest);
        Ok(())
    }

    /// Fails with `code` if the script says so.
    async fn work(&mut self, creates: Option<Value>, code: Code) -> Result<()> {
        let scope = &self.assignment.key.scope;
        let job = Job {
            step: scope.step.clone(),
            provisioner: scope.provisioner.clone(),
            purpose: self.assignment.purpose,
            creates,
        };
        self.ending = tokio::select! {
            biased;
            ending = self.script.work(&job) => ending,
            reason = self.broker.keep_lease(self.assignment) => return Err(reason.into()),
        };
        match self.ending {
            Ending::Failed | Ending::Killed => {
                bail!(Failure::new(code, "it failed, as its script has it", ""))
            }
            _ => Ok(()),
        }
    }

    /// The job's spec, and the key and the bytes of its state.
    async fn open(&self) -> Result<(PlanJobSpec, String, Vec<u8>)> {
        let job_spec: PlanJobSpec = self.objects.get_sealed(&self.assignment.job_spec).await?;
        assert!(
            job_spec.surgery.is_none(),
            "only the real runner edits a state"
        );
        let key = layout::state(&job_spec.provisioner, &job_spec.inputs.workspace);
        let state = self
            .objects
            .get_version(&key, None)
            .await?
            .unwrap_or_default();
        Ok((job_spec, key, state))
    }

    async fn plan(&mut self) -> Result<()> {
        let (mut job_spec, _, state) = self.open().await?;
        job_spec.commit = self.script.commit(&job_spec);
        self.work(None, Code::PlanFailed).await?;
        let inputs = &job_spec.inputs;
        let passed = inputs
            .vars
            .get("value")
            .or(inputs.vars_as_text.get("value"));
        let passed = passed
            .map(|value| value.text(&self.assignment.secrets))
            .transpose()?;
        let checkout = Checkout {
            commit: job_spec.commit.as_deref(),
            folder: &inputs.folder,
        };
        let value = self
            .script
            .value(self.step(), checkout, passed.map(Value::from));
        let plan = Plan::new(&state, if job_spec.destroy { Value::Null } else { value });

        let mut findings = Vec::new();
        if let Some(recheck) = &job_spec.recheck {
            if self.ending != Ending::FoundAChange
                && self.earlier_plan(recheck.plan_json).await? == plan.json()
            {
                self.report.rechecked = Some(Rechecked::Same);
                return Ok(());
            }
            self.report.rechecked = Some(Rechecked::Different);
            findings.push(Finding {
                level: Level::Approval,
                source: "recheck".to_owned(),
                message: format!("since the last plan, {ADDRESS} has changed"),
                gate: Some(Gate::default()),
            });
        }
        let facts = self
            .seal(&job_spec, &plan, &StateFile::parse(&state)?)
            .await?;
        self.report.plan = Some(PlanFacts { findings, ..facts });
        Ok(())
    }

    async fn earlier_plan(&self, digest: Digest) -> Result<Value> {
        let object = layout::artefact(self.step(), Artefact::PlanJson);
        let sealed = Sealed {
            object,
            digest,
            key: self.assignment.key.clone(),
        };
        let earlier: PolicyInput = self.objects.get_sealed(&sealed).await?;
        Ok(serde_json::from_str(earlier.plan.get())?)
    }

    async fn seal(
        &mut self,
        job_spec: &PlanJobSpec,
        plan: &Plan,
        state: &StateFile,
    ) -> Result<PlanFacts> {
        let raw = serde_json::value::to_raw_value(&plan.json())?;
        let shown: PlanJson = serde_json::from_str(raw.get())?;
        let sensitive = shown.sensitive();
        let planned_changes = PlannedChanges {
            state_was_empty: state.is_empty(),
            ..PlannedChanges::of(&shown)
        };
        let found = job_spec
            .classify(&shown, state, &sensitive, &Default::default())
            .unwrap_or_default();
        let has_changes = !plan.actions().is_empty();
        let own_facts = job_spec.own_facts.iter();
        let forms = own_facts
            .flat_map(|own| shown.forms(own, &sensitive))
            .collect();

        let summary = layout::artefact(self.step(), Artefact::Summary);
        let summary = self
            .objects
            .put_document(&summary, &shown.summary(&sensitive))
            .await?;
        self.report.artefacts.insert(Artefact::Summary, summary);
        if job_spec.recheck.is_none() {
            self.save(Artefact::Source, &"the configuration").await?;
        }
        self.save(Artefact::Plan, plan).await?;
        self.save(Artefact::PlannedChanges, &planned_changes)
            .await?;
        self.save(
            Artefact::PlannedOutputs,
            &shown.planned_outputs(&Outputs::new()),
        )
        .await?;
        self.save(
            Artefact::PlanJson,
            &PolicyInput {
                plan: raw,
                sensitive,
                restless: Default::default(),
            },
        )
        .await?;
        if !has_changes {
            self.save(Artefact::Outputs, &state.outputs).await?;
            self.save(
                Artefact::StateAfter,
                &StateAfter::of(state, &Default::default()),
            )
            .await?;
        }
        Ok(PlanFacts {
            commit: job_spec.commit.clone(),
            engine: job_spec.tools.engine_name,
            engine_version: Some(job_spec.tools.engine_version.clone()),
            managed_state: true,
            has_changes,
            forms,
            changes: shown.changes(),
            output_changes: shown.changed_outputs().count() as u32,
            destroy: job_spec.destroy,
            hazards: job_spec
                .guard
                .iter()
                .flat_map(|guard| guard.hazards(&planned_changes))
                .chain(job_spec.hazards_of_revert(&found))
                .collect(),
            effect: Some(shown.effect()),
            drift_findings: (job_spec.drift_purpose == Some(DriftPurpose::Check))
                .then(|| DriftFindings::of(&found.differences, Some(found.cause()))),
            undoes: job_spec.undoes.clone(),
            ..PlanFacts::default()
        })
    }

    async fn apply(&mut self) -> Result<()> {
        let (_, key, state) = self.open().await?;
        let plan: Plan = self
            .objects
            .get_sealed(self.assignment.input.as_ref().unwrap())
            .await?;
        if plan.state != Digest::of(&state) {
            bail!(Failure::new(
                Code::StalePlan,
                "the state has changed since the plan",
                ""
            ));
        }
        self.save(Artefact::Start, &json!({})).await?;
        self.report.applied = true;
        let log = Chunk {
            text: format!("{ADDRESS}: Applying...\n"),
            ..Chunk::default()
        };
        self.objects
            .put_document(&format!("{}1-0000001", layout::log(self.step())), &log)
            .await?;

        let creates = plan
            .actions()
            .contains(&"create")
            .then(|| plan.value.clone());
        let outcome = self.work(creates, Code::ApplyFailed).await;
        if self.ending == Ending::Killed {
            return outcome;
        }
        let state = plan.applied(outcome.is_ok());
        let after = StateFile::parse(&state)?;
        self.objects.put(&key, state).await?;
        self.save(
            Artefact::StateAfter,
            &StateAfter::of(&after, &Default::default()),
        )
        .await?;
        match outcome {
            Ok(()) => self.save(Artefact::Outputs, &after.outputs).await?,
            Err(_) => self.save(Artefact::Inventory, &after.inventory()).await?,
        }
        outcome
    }

    async fn recover(&mut self) -> Result<()> {
        self.work(None, Code::Internal).await?;
        let [report, start] = [Artefact::Report, Artefact::Start]
            .map(|artefact| layout::artefact(self.step(), artefact));
        if self.objects.exists(&report).await? {
            self.report.undelivered = Some(
                self.objects
                    .get_unlisted(&report, &self.assignment.key)
                    .await?,
            );
        } else if self.objects.exists(&start).await? {
            self.report.applied = true;
            let (_, _, state) = self.open().await?;
            self.save(Artefact::Inventory, &StateFile::parse(&state)?.inventory())
                .await?;
        }
        Ok(())
    }
}
