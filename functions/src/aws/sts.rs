//! STS has the SDK's own client, which `aws-config` builds anyway.

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::{SdkConfig, identity::IdentityCache};
use aws_sdk_sts::{
    Client,
    types::{PolicyDescriptorType, Tag},
};
use plangate_aws::ServiceResult;
use plangate_base::{Secret, Time};
use plangate_spec::credentials::Credentials;

use crate::ports::{Roles, Session};

pub struct Sts(Client);

impl Sts {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(config))
    }
}

#[async_trait]
impl Roles for Sts {
    async fn assume(&self, session: Session) -> Result<Credentials> {
        let mut request = (self.0.assume_role())
            .role_arn(session.role)
            .role_session_name(session.name)
            .set_duration_seconds(session.seconds.map(i32::from))
            .set_policy(session.policy);
        for (name, value) in session.tags {
            request = request.tags(Tag::builder().key(name).value(value).build()?);
        }
        for arn in session.policy_arns {
            request = request.policy_arns(PolicyDescriptorType::builder().arn(arn).build());
        }
        let assumed = request.send().await.blame("STS")?;
        let given = assumed.credentials.context("STS gave no credentials")?;
        Ok(Credentials {
            expires: Time(jiff::Timestamp::from_second(given.expiration.secs())?),
            access_key_id: given.access_key_id,
            secret_access_key: Secret::new(given.secret_access_key),
            session_token: Secret::new(given.session_token),
        })
    }

    async fn identify(&self, credentials: &Credentials) -> Result<Option<String>> {
        let config = (self.0.config().to_builder())
            .credentials_provider(plangate_runner::for_sdk(credentials))
            .identity_cache(IdentityCache::no_cache());
        let client = Client::from_conf(config.build());
        match client.get_caller_identity().send().await {
            Err(error)
                if error
                    .raw_response()
                    .is_some_and(|reply| reply.status().as_u16() == 403) =>
            {
                Ok(None)
            }
            answer => Ok(answer.blame("STS")?.arn),
        }
    }
}
