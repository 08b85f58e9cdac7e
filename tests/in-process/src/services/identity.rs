//! STS and Secrets Manager. A session names its holder, and limits nothing.

use anyhow::Result;
use async_trait::async_trait;
use plangate_base::{Secret, Span};
use plangate_functions::ports::{Roles, Secrets, Session};
use plangate_spec::credentials::Credentials;

use super::{Client, Service, refusal};
use crate::account::ACCOUNT;

const STS: Service = ("sts", "STS");
const SECRETS_MANAGER: Service = ("secretsmanager", "Secrets Manager");

#[async_trait]
impl Roles for Client {
    async fn assume(&self, session: Session) -> Result<Credentials> {
        let account = self
            .reach(STS, "AssumeRole", &format!("{session:?}"))
            .await?;
        if !account.state().roles.contains(&session.role) {
            return Err(refusal(STS, 403, "AccessDenied"));
        }
        let credentials = Credentials {
            access_key_id: format!("ASIA{}", account.new_id()),
            secret_access_key: Secret::new(account.new_id()),
            session_token: Secret::new(account.new_id()),
            expires: account.now() + Span::seconds(session.seconds.unwrap_or(3600).into()),
        };
        let role = session.role.rsplit('/').next().unwrap_or_default();
        let arn = format!(
            "arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{}",
            session.name
        );
        account
            .state()
            .principals
            .insert(credentials.access_key_id.clone(), arn);
        Ok(credentials)
    }

    async fn identify(&self, credentials: &Credentials) -> Result<Option<String>> {
        let account = self.reach(STS, "GetCallerIdentity", "").await?;
        Ok(account
            .state()
            .principals
            .get(&credentials.access_key_id)
            .cloned())
    }
}

#[async_trait]
impl Secrets for Client {
    async fn get(&self, id: &str) -> Result<Option<Secret>> {
        let account = self.reach(SECRETS_MANAGER, "GetSecretValue", id).await?;
        match account.state().data.secrets.get(id) {
            Some(secret) => Ok(Some(secret.clone())),
            None => Err(refusal(SECRETS_MANAGER, 400, "ResourceNotFoundException")),
        }
    }

    async fn put(&self, id: &str, value: &Secret) -> Result<()> {
        let account = self.reach(SECRETS_MANAGER, "PutSecretValue", id).await?;
        account
            .state()
            .data
            .secrets
            .insert(id.to_owned(), value.clone());
        Ok(())
    }
}
