//! Who is calling, and whether they may.

use std::sync::Arc;

use anyhow::Result;
use axum::{extract::FromRequestParts, http::request::Parts};
use lambda_http::request::RequestContext;
use plangate_model::{
    Code, Failure, ProvisionerId, RunId,
    project::{Identity, Principal, Project, Right},
    provisioner::Provisioner,
    run::Run,
};
use plangate_store::schema::Key;

use super::error::ApiError;
use crate::{control::Control, project::Configured};

pub struct Caller {
    pub control: &'static Control,
    pub identity: Identity,
    pub configured: Arc<Configured>,
}

impl FromRequestParts<&'static Control> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, control: &&'static Control) -> Result<Self, ApiError> {
        let (authorizer, route) = match parts.extensions.get() {
            Some(RequestContext::ApiGatewayV2(context)) => {
                (context.authorizer.as_ref(), context.route_key.as_deref())
            }
            _ => (None, None),
        };
        // The route says whose token API Gateway has checked. The path might be made to say otherwise.
        let kind = if route == Some("ANY /people/{proxy+}") { Principal::SignedIn } else { Principal::Token };
        let iam =
            authorizer.and_then(|authorizer| authorizer.iam.as_ref()?.user_arn.clone()).map(Principal::Iam);
        let token = authorizer
            .and_then(|authorizer| authorizer.jwt.as_ref())
            .map(|token| kind(token.claims.clone().into_iter().collect()));
        let principal = iam.or(token).ok_or_else(|| {
            Failure::new(Code::Forbidden, "the request names no caller", "sign it, or set PLANGATE_TOKEN")
        })?;
        let configured = control.configured().await?;
        Ok(Self {
            control,
            identity: configured.project.identify(&principal, &control.settings.admins)?,
            configured,
        })
    }
}

impl Caller {
    /// For what a trigger or a schedule starts.
    pub async fn automatic(control: &'static Control, name: &str) -> Result<Self> {
        let configured = control.configured().await?;
        Ok(Self { control, identity: Identity::automatic(&configured.project, name), configured })
    }

    pub fn project(&self) -> &Project {
        &self.configured.project
    }

    pub fn require_admin(&self) -> Result<(), Failure> {
        if self.identity.is_admin {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!("{} is not an admin", self.identity.name),
            "admins are named in the stack's Admins parameter, and in the project file",
        ))
    }

    pub fn may(&self, team: Option<&str>, right: Right) -> bool {
        self.project().allows(&self.identity, team, right)
    }

    pub fn require(&self, team: Option<&str>, right: Right) -> Result<(), Failure> {
        self.project().require(&self.identity, team, right)
    }

    /// The run, if the caller has `right` over it.
    pub async fn run(&self, id: &RunId, right: Right) -> Result<Run> {
        let run = self.control.run(id).await?.into_inner();
        self.over(&run, right)?;
        Ok(run)
    }

    pub fn over(&self, run: &Run, right: Right) -> Result<(), Failure> {
        if right == Right::View && !run.approvers.is_disjoint(&self.identity.groups) {
            Ok(())
        } else {
            self.require(run.team.as_deref(), right)
        }
    }

    /// The provisioner, if the caller has `right` over it.
    pub async fn provisioner(&self, id: &ProvisionerId, right: Right) -> Result<Provisioner> {
        let missing = || {
            Failure::new(
                Code::NotFound,
                format!("there is no provisioner `{id}`"),
                "check the identifier in the pipeline file",
            )
        };
        let provisioner = self
            .control
            .records
            .get::<Provisioner>(Key::provisioner(id))
            .await?
            .ok_or_else(missing)?
            .into_inner();
        self.require(provisioner.team(), right)?;
        Ok(provisioner)
    }

    pub async fn audit(&self, action: &str, subject: impl ToString, detail: impl ToString) -> Result<()> {
        self.control.audit(&self.identity.name, action, subject, detail).await
    }
}
