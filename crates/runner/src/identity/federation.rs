//! Hands a job's identity tokens to the providers, each in the way that lets it take up a renewed one.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
};
use plangate_base::{Secret, signature};
use plangate_spec::{
    Inputs,
    credentials::Sessions,
    federation::{Azure, Gcp, Vault},
    job::Purpose,
};
use serde_json::json;
use tokio::net::TcpListener;

use super::credentials::keep_fresh;
use crate::{
    sandbox::{Environment, Folders, files::replace},
    session::{job::Job, vault::Session},
};

pub async fn offer(
    job: &mut Job,
    folders: &Folders,
    inputs: &Inputs,
    environment: &mut Environment,
) -> Result<()> {
    let purpose = job.assignment.purpose;
    let access = if purpose.is_of_apply() {
        &inputs.apply
    } else {
        &inputs.plan
    };
    let mut setup = Setup {
        job,
        folders,
        environment,
    };
    if let Some(gcp) = &access.federation.gcp {
        setup.gcp(gcp)?;
    }
    if let Some(azure) = &access.federation.azure {
        setup.azure(azure).await?;
    }
    if let Some(vault) = &access.federation.vault {
        match setup.vault(vault).await {
            // It is there to save a state, and that may well need no Vault.
            Err(error) if purpose == Purpose::Recover => {
                setup.job.log.line(&format!("Warning: {error:#}"))
            }
            other => other?,
        }
    }
    Ok(())
}

fn token<'a>(sessions: &'a Sessions, audience: &str) -> Result<&'a Secret> {
    let tokens = sessions.tokens.as_ref();
    let token = tokens.and_then(|tokens| tokens.by_audience.get(audience));
    token.with_context(|| format!("the broker gave no token for {audience}"))
}

struct Setup<'a> {
    job: &'a mut Job,
    folders: &'a Folders,
    environment: &'a mut Environment,
}

impl Setup<'_> {
    /// A file that always holds the latest token for `audience`. Hooks find it by the `variable`.
    fn token_file(&mut self, variable: &str, audience: String) -> Result<PathBuf> {
        let file = self.folders.private(&variable.to_lowercase());
        self.environment.set(variable, file.display());
        let written = file.clone();
        keep_fresh(self.job, move |sessions| {
            replace(&written, token(sessions, &audience)?.expose())
        })?;
        Ok(file)
    }

    /// Google's libraries read the token's file each time that they need a new access token.
    fn gcp(&mut self, gcp: &Gcp) -> Result<()> {
        let token_file = self.token_file("PLANGATE_GCP_TOKEN_FILE", gcp.audience())?;
        let accounts = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts";
        let configuration = json!({
            "type": "external_account",
            "audience": gcp.audience(),
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": "https://sts.googleapis.com/v1/token",
            "service_account_impersonation_url": format!("{accounts}/{}:generateAccessToken", gcp.service_account),
            "credential_source": {"file": token_file},
        });
        let file = self.folders.private("gcp.json");
        replace(&file, &configuration.to_string())?;
        self.environment
            .set("GOOGLE_APPLICATION_CREDENTIALS", file.display());
        self.environment
            .set("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", file.display());
        Ok(())
    }

    /// azurerm reads a token's file only once. It does ask a URL again, which must answer as that of GitHub Actions does.
    async fn azure(&mut self, azure: &Azure) -> Result<()> {
        let token_file =
            self.token_file("PLANGATE_AZURE_TOKEN_FILE", Azure::AUDIENCE.to_owned())?;
        let password = Secret::new(format!("{:032x}", rand::random::<u128>()));
        self.job.log.hide_secret(&password);
        let expected = format!("Bearer {}", password.expose());
        let answer = async move |headers: HeaderMap| {
            let given = headers
                .get(AUTHORIZATION)
                .and_then(|value| value.to_str().ok());
            if !given.is_some_and(|given| signature::same(given, &expected)) {
                return Err(StatusCode::UNAUTHORIZED);
            }
            let token = fs::read_to_string(&token_file).map_err(|_| StatusCode::GONE)?;
            Ok(Json(json!({"value": token})))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/token", listener.local_addr()?);
        let server = axum::serve(listener, Router::new().fallback(answer));
        self.job.background.spawn(async { _ = server.await });

        let environment = &mut *self.environment;
        environment.set("ARM_USE_OIDC", true);
        environment.set("ARM_OIDC_REQUEST_URL", url);
        environment.set("ARM_OIDC_REQUEST_TOKEN", password.expose());
        environment.set("ARM_TENANT_ID", &azure.tenant);
        environment.set("ARM_CLIENT_ID", &azure.client);
        if let Some(subscription) = &azure.subscription {
            environment.set("ARM_SUBSCRIPTION_ID", subscription);
        }
        Ok(())
    }

    /// The runner logs in, so that the provider needs no block for that.
    async fn vault(&mut self, vault: &Vault) -> Result<()> {
        self.token_file("PLANGATE_VAULT_TOKEN_FILE", vault.address.clone())?;
        let identity_token = token(&self.job.credentials.0.borrow(), &vault.address)?.clone();
        let ca_bundle = &self.job.assignment.network.ca_bundle;
        let session = Session::log_in(vault, &identity_token, ca_bundle).await?;
        self.job.log.hide_secret(session.token());

        let environment = &mut *self.environment;
        environment.set("VAULT_ADDR", &vault.address);
        environment.set("VAULT_TOKEN", session.token().expose());
        // The provider's own child token would end after 20 minutes, and nothing would renew it.
        environment.set("TERRAFORM_VAULT_SKIP_CHILD_TOKEN", true);
        if let Some(namespace) = &vault.namespace {
            environment.set("VAULT_NAMESPACE", namespace);
        }
        let renewals = session.clone().keep_alive(self.job.log.clone());
        self.job.background.spawn(renewals);
        self.job.vault = Some(session);
        Ok(())
    }
}
