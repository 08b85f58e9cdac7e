//! Secrets, and the sessions that a job is given.

use anyhow::{Context, Result};
use aws_sdk_sts::{error::ProvideErrorMetadata, operation::assume_role::builders::AssumeRoleFluentBuilder};
use plangate_model::{
    Code, Failure, Secret, Time,
    broker::{Credentials, Sessions, session_policy},
    identity::same_role,
    job::Job,
    layout,
};

use crate::{control::Control, settings::variable};

/// The longest that a role may last when another role assumed it. Heartbeats renew it.
const SESSION_SECONDS: i32 = 3600;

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
            Ok(found) => Ok(Secret::new(found.secret_string.ok_or_else(|| unavailable("is not text"))?)),
            Err(error) => match error.code() {
                Some("ResourceNotFoundException" | "InvalidRequestException") => {
                    Err(unavailable("does not exist").into())
                }
                Some("AccessDeniedException" | "DecryptionFailure") => {
                    Err(unavailable("cannot be read by plangate").into())
                }
                _ => Err(error).context("reading a secret"),
            },
        }
    }

    pub async fn sessions(&self, job: &Job) -> Result<Sessions> {
        let (job_role, name): (String, _) =
            (variable("PLANGATE_JOB_ROLE")?, format!("plangate-{}", job.grant.key.scope.step.run));
        let request = |role: &str| {
            self.sts.assume_role().role_arn(role).role_session_name(&name).duration_seconds(SESSION_SECONDS)
        };
        let cloud = async {
            match &job.grant.powers.role {
                // With no session policy it would reach every provisioner's state.
                Some(role) if same_role(role, &job_role) => Err(refused(role).into()),
                Some(role) => assume(request(role), Some(role)).await.map(Some),
                None => Ok(None),
            }
        };
        let policy = session_policy(job, &self.settings.bucket_arn(), &self.settings.key).to_string();
        let (job, cloud) = tokio::try_join!(assume(request(&job_role).policy(policy), None), cloud)?;
        Ok(Sessions { job, cloud })
    }
}

fn refused(role: &str) -> Failure {
    Failure::new(
        Code::RoleUnavailable,
        format!("plangate may not assume {role}"),
        "its trust policy must name the stack's BrokerRoleArn",
    )
}

/// `named` is the role if a pipeline named it, and so if a refusal is the pipeline's to mend.
async fn assume(request: AssumeRoleFluentBuilder, named: Option<&str>) -> Result<Credentials> {
    let session = match (request.send().await, named) {
        (Err(error), Some(role)) if matches!(error.code(), Some("AccessDenied" | "ValidationError")) => {
            return Err(refused(role).into());
        }
        (assumed, _) => assumed.context("assuming a role")?.credentials.context("STS gave no credentials")?,
    };
    Ok(Credentials {
        expires: Time(jiff::Timestamp::from_second(session.expiration.secs())?),
        access_key_id: session.access_key_id,
        secret_access_key: Secret::new(session.secret_access_key),
        session_token: Secret::new(session.session_token),
    })
}
