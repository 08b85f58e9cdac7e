//! Has a runner scan a commit. Terragrunt runs the repository's own commands for that, so no control function can.

use anyhow::{Context, Result, ensure};
use plangate_aws::{Delivery, Invocation};
use plangate_base::{Code, Digest, Failure};
use plangate_pipeline::source_scan::{ScanReply, ScanResult};
use plangate_spec::{
    layout,
    network::Network,
    protocol::RunnerEvent,
    source_scan::{PipelineFile, Program, Question, ScanRequest},
    toolchain::{Toolchain, not_pushed},
};

use crate::control::{Configured, Control};

#[derive(Clone, Default)]
pub struct ScanTarget {
    /// As a source writes it.
    pub url: String,
    pub connector: Option<String>,
    pub branch: String,
    pub is_default_branch: bool,
    /// A pull request's commit, whose code may be anyone's.
    pub commit: Option<String>,
    pub last_scanned: Option<String>,
    pub patterns: Vec<String>,
    pub given: Vec<PipelineFile>,
    pub questions: Vec<Question>,
    /// Saves a round, where it is known to be needed.
    pub with_terragrunt: bool,
}

impl ScanTarget {
    /// The same for every way to write the repository's URL.
    pub fn branch_name(&self, configured: &Configured) -> Result<String> {
        let connector = self.connector.as_deref();
        Ok(configured
            .project
            .branch_name(&self.url, connector, &self.branch)?)
    }
}

impl Control {
    async fn program(&self, key: &str, digest: Digest, bin: String) -> Result<Program> {
        Ok(Program {
            url: self.objects.link_to_get(key, None).await?.url,
            digest,
            bin,
        })
    }

    pub async fn scan_sources(
        &self,
        configured: &Configured,
        target: ScanTarget,
    ) -> Result<ScanResult> {
        if !self.settings.tenant_isolation {
            let message = "reading a repository takes a runner on Lambda, and the stack has TenantIsolation=false";
            return Err(Failure::new(
                Code::RunnerNotStarted,
                message,
                "register its pipelines from CI instead",
            )
            .into());
        }
        let project = &configured.project;
        let tenant = format!("repository/{}", &target.branch_name(configured)?[..32]);
        let mut network = Network {
            ca_bundle: configured.configuration.ca_bundle.clone(),
            ..Network::default()
        };
        if let Some(name) = &target.connector {
            network.connections.insert(
                name.clone(),
                self.connection(project.connector(name)?).await?,
            );
        }
        let git = self
            .records
            .get_or(Toolchain::default())
            .await?
            .git
            .ok_or_else(not_pushed)?;
        let runner = match target.commit {
            Some(_) => "preview-runner",
            None => "plan-runner",
        };
        let mut request = ScanRequest {
            url: project.whole_url(&target.url, target.connector.as_deref())?,
            branch: target.branch,
            is_default_branch: target.is_default_branch,
            commit: target.commit,
            last_scanned: target.last_scanned,
            network,
            connectors: project
                .connectors
                .iter()
                .map(|(name, connector)| (name.clone(), connector.url.clone()))
                .collect(),
            git: self
                .program(&layout::tool(&git), git, String::new())
                .await?,
            terragrunt: None,
            patterns: target.patterns,
            given: target.given,
            questions: target.questions,
        };
        let mut needs_terragrunt = target.with_terragrunt;
        loop {
            if needs_terragrunt {
                let package = self.terragrunt(configured).await?;
                request.terragrunt = Some(
                    self.program(
                        &layout::download(&package.digest),
                        package.digest,
                        package.bin,
                    )
                    .await?,
                );
            }
            let event = RunnerEvent::SourceScan {
                source_scan: Box::new(request.clone()),
            };
            let invocation = Invocation {
                tenant: Some(tenant.clone()),
                ..self.invocation(runner, Delivery::SlowAnswer, &event)?
            };
            let answer = self.ports.functions.invoke(invocation).await;
            let answer = answer.context("asking a runner to read the repository")?;
            ensure!(
                !answer.has_failed,
                "the runner failed to read the repository"
            );
            match serde_json::from_slice(&answer.payload)? {
                ScanReply::Done(scanned) => return Ok(*scanned),
                ScanReply::Failed(failure) => return Err(failure.into()),
                ScanReply::NeedsTerragrunt => ensure!(
                    !std::mem::replace(&mut needs_terragrunt, true),
                    "the runner did not take Terragrunt"
                ),
            }
        }
    }
}
