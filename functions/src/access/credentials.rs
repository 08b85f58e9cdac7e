//! Secrets, and the sessions that a job is given.

use anyhow::Result;
use plangate_aws::cause;
use plangate_base::{
    Code, Failure, RunId, Secret,
    arn::{Arn, same_role},
};
use plangate_pipeline::project::{Connector, SecretName};
use plangate_plan::classify::cloudtrail::SESSION_PREFIX;
use plangate_run::records::job::Job;
use plangate_spec::{
    credentials::{Credentials, Sessions},
    job::Purpose,
    layout,
    network::{Connection, Network, RegistryAccess},
};

use super::{
    github_app::{self, Scope},
    issuer,
};
use crate::{
    control::{Configured, Control, errors::refusal, http},
    ports::Session,
};

/// The longest that a role may last when another role assumed it. Heartbeats renew it.
pub const SESSION_SECONDS: u16 = 3600;

pub const MOST_PROBES: usize = 100;

impl Control {
    pub async fn secret(&self, name: &str) -> Result<Secret> {
        let unavailable = |reason: &str| {
            Failure::new(
                Code::SecretUnavailable,
                format!("secret `{name}` {reason}"),
                format!("store it with `plangate secret set {name}`"),
            )
        };
        let id = layout::secret(&self.settings.stack, name);
        match self.ports.secrets.get(&id).await {
            Ok(found) => Ok(found.ok_or_else(|| unavailable("is not text"))?),
            Err(error) => match cause(&error) {
                Some("ResourceNotFoundException" | "InvalidRequestException") => {
                    Err(unavailable("does not exist").into())
                }
                Some(code @ ("AccessDeniedException" | "DecryptionFailure")) => Err(unavailable(
                    &format!("cannot be read by plangate: Secrets Manager failed with {code}"),
                )
                .into()),
                _ => Err(error.context("reading a secret")),
            },
        }
    }

    pub async fn secret_if_any(&self, secret: &Option<SecretName>) -> Result<Option<Secret>> {
        match secret.as_ref().and_then(SecretName::name) {
            Some(name) => self.secret(&name).await.map(Some),
            None => Ok(None),
        }
    }

    /// Its own, or one of its App's.
    pub async fn token(&self, connector: &Connector, scope: Scope) -> Result<Option<Secret>> {
        let Some(app) = &connector.app else {
            return self.secret_if_any(&connector.token).await;
        };
        let key = self.secret(&app.key.name().unwrap_or_default()).await?;
        let client = http::client(&*self.configured().await?)?;
        github_app::token(&client, connector, app, &key, scope)
            .await
            .map(Some)
    }

    pub async fn connection(&self, connector: &Connector) -> Result<Connection> {
        let (token, ssh_key) = tokio::try_join!(
            self.token(connector, Scope::ReadCode),
            self.secret_if_any(&connector.ssh_key)
        )?;
        Ok(Connection {
            url: connector.url.clone(),
            username: connector.username(),
            token,
            ssh_key,
            known_hosts: connector.known_hosts.clone(),
            session: None,
        })
    }

    /// What `job` may use of the project's hosts. A script gets no registry.
    pub async fn network(
        &self,
        job: &Job,
        configured: &Configured,
        team: Option<&str>,
    ) -> Result<Network> {
        let project = &configured.project;
        let mut network = Network {
            ca_bundle: configured.configuration.ca_bundle.clone(),
            ..Network::default()
        };
        for name in job.permissions().connectors {
            let connector = project.granted_connector(team, &name)?;
            let session = self.assume_named(job, connector.role.as_deref()).await?;
            network.connections.insert(
                name,
                Connection {
                    session,
                    ..self.connection(connector).await?
                },
            );
        }
        for (host, registry) in project
            .registries
            .iter()
            .filter(|_| job.purpose != Purpose::Script)
        {
            let granted = project
                .grants(team, "registries", |team| &team.registries, [host.as_str()])
                .is_ok();
            let token = if granted {
                self.secret_if_any(&registry.token).await?
            } else {
                None
            };
            network.registries.insert(
                host.clone(),
                RegistryAccess {
                    token,
                    mirror: registry.mirror.clone(),
                },
            );
        }
        Ok(network)
    }

    async fn assume_named(&self, job: &Job, role: Option<&str>) -> Result<Option<Credentials>> {
        let Some(role) = role else {
            return Ok(None);
        };
        // Only the broker's own tags may narrow it.
        if same_role(role, &self.job_role()?) {
            return Err(refused(role).into());
        }
        let mut session = session_of(job, role.to_owned());
        // A role of another account has no way in, and STS would not take this account's policy for it.
        if Arn::parse(role).is_some_and(|role| role.account == self.settings.account) {
            let boundaries: String = self.settings.variable("PLANGATE_JOB_BOUNDARIES")?;
            session.policy_arns = boundaries.split(',').map(str::to_owned).collect();
        }
        self.assume(session, Some(role)).await.map(Some)
    }

    /// A session of a plan's role that can do nothing else.
    pub async fn assume_to_read_alarms(&self, role: &str, run: &RunId) -> Result<Credentials> {
        let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "cloudwatch:DescribeAlarms", "Resource": "*"}]}"#;
        let session = Session {
            role: role.to_owned(),
            name: format!("{SESSION_PREFIX}{run}"),
            policy: Some(policy.to_owned()),
            ..Session::default()
        };
        self.assume(session, Some(role)).await
    }

    fn job_role(&self) -> Result<String> {
        self.settings.variable("PLANGATE_JOB_ROLE")
    }

    /// Tries each role with a session that can do nothing, and returns those that refuse.
    pub async fn untrusting(&self, roles: Vec<String>) -> Result<Vec<String>> {
        let nothing = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}"#;
        let mut refused = Vec::new();
        for role in roles.into_iter().take(MOST_PROBES) {
            let session = Session {
                role: role.clone(),
                name: "plangate-doctor".to_owned(),
                policy: Some(nothing.to_owned()),
                ..Session::default()
            };
            refused.extend(
                refusal(self.assume(session, Some(&role)).await)?
                    .err()
                    .map(|_| role),
            );
        }
        Ok(refused)
    }

    pub async fn sessions(&self, job: &Job) -> Result<Sessions> {
        let mut own = session_of(job, self.job_role()?);
        for (name, value) in job.session_tags() {
            own.tags.push((name.to_owned(), value));
        }
        let role = job.permissions().role;
        let (job, cloud, tokens) = tokio::try_join!(
            self.assume(own, None),
            self.assume_named(job, role.as_deref()),
            issuer::tokens(self, job)
        )?;
        Ok(Sessions { job, cloud, tokens })
    }

    /// `named` is the role if a pipeline named it, and so if a refusal is the pipeline's to mend.
    async fn assume(&self, session: Session, named: Option<&str>) -> Result<Credentials> {
        let assumed = self.ports.roles.assume(session).await;
        assumed.map_err(|error| match (cause(&error), named) {
            (Some("AccessDenied" | "ValidationError"), Some(role)) => refused(role).into(),
            (Some("PackedPolicyTooLarge"), _) => {
                let message = "STS has no room in a session for the names of this job";
                let hint = "shorten the provisioner's identifier, the stage's id or the step's id";
                Failure::new(Code::RoleUnavailable, message, hint).into()
            }
            _ => error.context("assuming a role"),
        })
    }
}

fn refused(role: &str) -> Failure {
    Failure::new(
        Code::RoleUnavailable,
        format!("plangate may not assume {role}: STS refuses it"),
        "its trust policy must name the stack's BrokerRoleArn",
    )
}

fn session_of(job: &Job, role: String) -> Session {
    Session {
        role,
        name: format!("{SESSION_PREFIX}{}", job.grant.key.scope.step.run),
        seconds: Some(SESSION_SECONDS),
        ..Session::default()
    }
}
