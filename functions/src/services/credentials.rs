//! Secrets, and the sessions that a job is given.

use anyhow::{Context, Result};
use aws_sdk_sts::{
    error::ProvideErrorMetadata,
    operation::assume_role::builders::AssumeRoleFluentBuilder,
    types::{PolicyDescriptorType, Tag},
};
use plangate_base::{
    Code, Failure, Secret, Time,
    arn::{Arn, same_role},
};
use plangate_pipeline::project::{Connector, SecretName};
use plangate_run::job::Job;
use plangate_spec::{
    credentials::{Credentials, Sessions},
    job::Purpose,
    layout,
    network::{Connection, Network, RegistryAccess},
};
use plangate_store::ServiceResult;

use super::{
    control::{Configured, Control},
    errors::refusal,
    github_app::{self, Scope},
    http, issuer,
    settings::variable,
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
        match self
            .secrets
            .get_secret_value()
            .secret_id(layout::secret(&self.settings.stack, name))
            .send()
            .await
        {
            Ok(found) => Ok(Secret::new(
                found
                    .secret_string
                    .ok_or_else(|| unavailable("is not text"))?,
            )),
            Err(error) => match error.code() {
                Some("ResourceNotFoundException" | "InvalidRequestException") => {
                    Err(unavailable("does not exist").into())
                }
                Some(code @ ("AccessDeniedException" | "DecryptionFailure")) => Err(unavailable(
                    &format!("cannot be read by plangate: Secrets Manager failed with {code}"),
                )
                .into()),
                _ => Err(error)
                    .blame("Secrets Manager")
                    .context("reading a secret"),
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

    /// What `job` may use of the project's hosts. A script gets only the certificates.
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

    fn session_request(&self, job: &Job, role: &str) -> AssumeRoleFluentBuilder {
        let name = format!("plangate-{}", job.grant.key.scope.step.run);
        self.sts
            .assume_role()
            .role_arn(role)
            .role_session_name(name)
            .duration_seconds(SESSION_SECONDS.into())
    }

    async fn assume_named(&self, job: &Job, role: Option<&str>) -> Result<Option<Credentials>> {
        match role {
            // With no tags it would reach every provisioner's state.
            Some(role) if same_role(role, &variable::<String>("PLANGATE_JOB_ROLE")?) => {
                Err(refused(role).into())
            }
            Some(role) => {
                let mut request = self.session_request(job, role);
                // A role of another account has no way in, and STS would not take this account's policy for it.
                if Arn::parse(role).is_some_and(|role| role.account == self.settings.account) {
                    for boundary in variable::<String>("PLANGATE_JOB_BOUNDARIES")?.split(',') {
                        request = request
                            .policy_arns(PolicyDescriptorType::builder().arn(boundary).build());
                    }
                }
                assume(request, Some(role)).await.map(Some)
            }
            None => Ok(None),
        }
    }

    /// Tries each role with a session that can do nothing, and returns those that refuse.
    pub async fn untrusting(&self, roles: Vec<String>) -> Result<Vec<String>> {
        let nothing = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}"#;
        let mut refused = Vec::new();
        for role in roles.into_iter().take(MOST_PROBES) {
            let request = self
                .sts
                .assume_role()
                .role_arn(&role)
                .role_session_name("plangate-doctor")
                .policy(nothing);
            refused.extend(
                refusal(assume(request, Some(&role)).await)?
                    .err()
                    .map(|_| role),
            );
        }
        Ok(refused)
    }

    pub async fn sessions(&self, job: &Job) -> Result<Sessions> {
        let mut own = self.session_request(job, &variable::<String>("PLANGATE_JOB_ROLE")?);
        for (name, value) in job.session_tags() {
            own = own.tags(Tag::builder().key(name).value(value).build()?);
        }
        let role = job.permissions().role;
        let (job, cloud, tokens) = tokio::try_join!(
            assume(own, None),
            self.assume_named(job, role.as_deref()),
            issuer::tokens(self, job)
        )?;
        Ok(Sessions { job, cloud, tokens })
    }
}

fn refused(role: &str) -> Failure {
    Failure::new(
        Code::RoleUnavailable,
        format!("plangate may not assume {role}: STS refuses it"),
        "its trust policy must name the stack's BrokerRoleArn",
    )
}

/// `named` is the role if a pipeline named it, and so if a refusal is the pipeline's to mend.
async fn assume(request: AssumeRoleFluentBuilder, named: Option<&str>) -> Result<Credentials> {
    let session = match (request.send().await, named) {
        (Err(error), Some(role))
            if matches!(error.code(), Some("AccessDenied" | "ValidationError")) =>
        {
            return Err(refused(role).into());
        }
        (Err(error), _) if error.code() == Some("PackedPolicyTooLarge") => {
            let message = "STS has no room in a session for the names of this job";
            let hint = "shorten the provisioner's identifier, the stage's id or the step's id";
            return Err(Failure::new(Code::RoleUnavailable, message, hint).into());
        }
        (assumed, _) => assumed
            .blame("STS")
            .context("assuming a role")?
            .credentials
            .context("STS gave no credentials")?,
    };
    Ok(Credentials {
        expires: Time(jiff::Timestamp::from_second(session.expiration.secs())?),
        access_key_id: session.access_key_id,
        secret_access_key: Secret::new(session.secret_access_key),
        session_token: Secret::new(session.session_token),
    })
}
