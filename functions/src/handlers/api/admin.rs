//! The project file, secrets, and the health of the deployment.

use anyhow::Result;
use axum::{Json, extract::State};
use plangate_api::{CallerView, ErrorBody, Health, SecretRequest, SecretView};
use plangate_base::{Code, Digest, Failure, ids::is_secret_name};
use plangate_pipeline::{
    project::{Configuration, InForce, Project},
    resolve,
};
use plangate_policy::Files;
use plangate_run::records::outbox::{Message, MessageKind};
use plangate_spec::layout;

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal, transaction::Transaction},
    fleet::doctor,
};

/// Secrets Manager's limit.
const SECRET_BYTES: usize = 65_536;

/// Puts a project file in force, with its policies. For admins.
#[utoipa::path(put, path = "/project", responses((status = 200, body = InForce), (status = "default", body = ErrorBody)))]
pub async fn configure(
    State(control): App,
    caller: Caller,
    Json(configuration): Json<Configuration>,
) -> ApiResult<InForce> {
    caller.require_admin()?;
    let project = Project::read(&configuration.text).map_err(|problems| Failure {
        code: Code::InvalidProject,
        ..resolve::invalid(problems)
    })?;
    if project.policies.is_some() == configuration.policies.is_empty() {
        return Err(Failure::new(
            Code::InvalidProject,
            "`policies` and the Rego files that were sent do not go together",
            "point `policies` at a folder of .rego files",
        )
        .into());
    }
    let bundle = &configuration.ca_bundle;
    if project.ca_bundle.is_some()
        && (!bundle.contains("BEGIN CERTIFICATE") || bundle.contains("PRIVATE KEY"))
        || plangate_runner::download::client(bundle)
            .and_then(|client| Ok(client.build()?))
            .is_err()
    {
        return Err(Failure::new(
            Code::InvalidProject,
            "`ca_bundle` does not hold certificates alone",
            "give a file in PEM, with no private key",
        )
        .into());
    }
    if !project
        .policy_sets
        .keys()
        .eq(configuration.policy_sets.keys())
    {
        return Err(Failure::new(
            Code::InvalidProject,
            "`policy_sets` and the sets that were sent differ",
            "send the Rego of each",
        )
        .into());
    }
    for sources in configuration
        .policy_sets
        .values()
        .chain([&configuration.policies])
    {
        if !sources.is_empty() {
            require_compiling(control, sources, &configuration.policy_data).await?;
        }
    }
    let digest = Digest::of(serde_json::to_vec(&configuration)?);
    control
        .objects
        .put_document(&layout::configuration(&digest), &configuration)
        .await?;
    let put_in_force = |current: &mut InForce, transaction: &mut Transaction<'_>| {
        current.digest = Some(digest);
        // A freeze, a connector or a grant may have come or gone.
        let cause = format!("{digest} {}", control.now().0);
        transaction.send([Message::new(
            &cause,
            control.now(),
            MessageKind::FollowBranches(None),
        )]);
        transaction.audit(&caller.identity.name, "configure", "project", digest)
    };
    Ok(Json(
        control.change(InForce::default(), put_in_force).await?.0,
    ))
}

async fn require_compiling(control: &Control, sources: &Files, data: &Files) -> Result<()> {
    let compiled = async { Ok(control.policies(sources, data).await?.compile().await?) };
    refusal(compiled.await)?.map_err(|failure| match failure.code {
        Code::PolicyFailed => Failure {
            code: Code::InvalidProject,
            ..failure
        }
        .into(),
        _ => failure.into(),
    })
}

/// The project file in force. For admins and auditors.
#[utoipa::path(get, path = "/project", responses((status = 200, body = Configuration), (status = "default", body = ErrorBody)))]
pub async fn get_project(caller: Caller) -> ApiResult<Configuration> {
    caller.require_auditor()?;
    Ok(Json(caller.configured.configuration.clone()))
}

/// Stores a secret. For admins, and for the members of a team that it is granted to.
#[utoipa::path(put, path = "/secrets", responses((status = 200, body = SecretView), (status = "default", body = ErrorBody)))]
pub async fn set_secret(
    State(control): App,
    caller: Caller,
    Json(SecretRequest { name, value }): Json<SecretRequest>,
) -> ApiResult<SecretView> {
    if !caller.project().may_set_secret(&caller.identity, &name) {
        return Err(Failure::new(
            Code::Forbidden,
            format!("`{name}` is not granted to a team of yours"),
            "ask an admin to set it",
        )
        .into());
    }
    if !is_secret_name(&name) || !(1..=SECRET_BYTES).contains(&value.expose().len()) {
        return Err(Failure::new(
            Code::InvalidRequest,
            "a secret needs a valid name, and from 1 byte to 64 KiB of text",
            "a name has letters, digits and any of /_+=.@-",
        )
        .into());
    }
    caller.audit("set_secret", &name, "").await?;
    let id = layout::secret(&control.settings.stack, &name);
    control.ports.secrets.put(&id, &value).await?;
    Ok(Json(SecretView { id }))
}

/// Checks the key, the toolchain, the quotas, the tick, the pipelines' roles and the connectors. For admins.
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health), (status = "default", body = ErrorBody)))]
pub async fn get_health(caller: Caller) -> ApiResult<Health> {
    caller.require_admin()?;
    Ok(Json(Health {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        checks: doctor::examine(&caller).await,
    }))
}

/// Who the caller is taken for.
#[utoipa::path(get, path = "/me", responses((status = 200, body = CallerView), (status = "default", body = ErrorBody)))]
pub async fn get_caller(caller: Caller) -> ApiResult<CallerView> {
    let is_auditor = caller.project().is_auditor(&caller.identity);
    let identity = caller.identity;
    Ok(Json(CallerView {
        is_auditor,
        name: identity.name,
        person: identity.person.name,
        groups: Vec::from_iter(identity.groups),
        is_admin: identity.is_admin,
    }))
}
