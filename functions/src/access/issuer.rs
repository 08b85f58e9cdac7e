//! The OIDC issuer. The tick publishes its documents, CloudFront serves them, and the broker signs jobs' tokens.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use plangate_aws::Unavailable;
use plangate_base::{Code, Failure, Span};
use plangate_run::records::{
    issuer::{Bearer, DISCOVERY_PATH, KEYS_PATH, Published},
    job::Job,
};
use plangate_spec::federation::IdentityTokens;
use plangate_store::{Objects, SigningKeys, decode};

use crate::control::{Control, random_hex};

/// Beside the documents, and written after them. It is not served.
const PUBLISHED: &str = "published.json";

struct Issuer {
    url: String,
    objects: Objects,
    keys: SigningKeys,
    /// The keys' ARNs, with the one that should sign first.
    in_use: Vec<String>,
}

impl Issuer {
    fn of(control: &Control) -> Result<Option<Self>> {
        let Some(url) = control.settings.issuer.clone() else {
            return Ok(None);
        };
        let settings = &control.settings;
        let names: String = settings.variable("PLANGATE_ISSUER_KEYS")?;
        let arn =
            |name: &str| settings.variable(&format!("PLANGATE_ISSUER_KEY_{}", name.to_uppercase()));
        let bucket = control.ports.issuer_bucket.clone();
        Ok(Some(Self {
            url,
            objects: Objects::new(bucket.context("the issuer has no bucket")?),
            keys: SigningKeys(control.ports.kms.clone()),
            in_use: names.split(',').map(arn).collect::<Result<_>>()?,
        }))
    }

    async fn published(&self) -> Result<Published> {
        match self.objects.get_version(PUBLISHED, None).await? {
            Some(bytes) => decode(&bytes),
            None => Ok(Published::default()),
        }
    }
}

/// Brings the documents in line with the stack's keys.
pub async fn publish(control: &Control) -> Result<()> {
    let Some(issuer) = Issuer::of(control)? else {
        return Ok(());
    };
    let before = issuer.published().await?;
    let mut after = before.clone();
    after.url = issuer.url.clone();
    for arn in issuer.in_use.iter().filter(|arn| before.key(arn).is_none()) {
        after.keys.push(issuer.keys.public_key(arn).await?);
    }
    after.retire(&issuer.in_use, control.now());
    if after != before {
        let objects = &issuer.objects;
        objects.put_json(KEYS_PATH, &after.key_set()).await?;
        objects.put_json(DISCOVERY_PATH, &after.discovery()).await?;
        objects.put_document(PUBLISHED, &after).await?;
    }
    Ok(())
}

/// `None` for a job with no `federation`.
pub async fn tokens(control: &Control, job: &Job) -> Result<Option<IdentityTokens>> {
    let audiences = job.permissions().audiences;
    if audiences.is_empty() {
        return Ok(None);
    }
    let issuer = Issuer::of(control)?.ok_or_else(|| {
        Failure::new(
            Code::RoleUnavailable,
            "this deployment issues no tokens, which `federation` needs",
            "an admin deploys it with IssuerKeys=a",
        )
    })?;
    let scope = &job.grant.key.scope;
    let (spec, configured, published) = tokio::try_join!(
        control.spec(&scope.step.run),
        control.configured(),
        issuer.published()
    )?;
    let bearer = Bearer {
        team: spec.team_of(&scope.step),
        pipeline: &spec.pipeline,
        provisioner: scope
            .provisioner
            .as_ref()
            .context("the job has no provisioner")?,
        run: &scope.step.run,
        purpose: job.purpose,
    };
    configured.project.check_federation(bearer.team)?;
    let unpublished = || Unavailable::new("the issuer", Some("KeyNotYetPublished"));
    let key = published.signer(&issuer.in_use).ok_or_else(unpublished)?;

    let seconds: u64 = control.settings.variable("PLANGATE_ISSUER_TOKEN_SECONDS")?;
    let issued = control.now();
    let mut by_audience = BTreeMap::new();
    for audience in audiences {
        let mut claims = bearer.claims(&audience, issued, Span::seconds(seconds))?;
        claims["iss"] = published.url.as_str().into();
        claims["jti"] = random_hex().into();
        by_audience.insert(audience, issuer.keys.token(key, claims).await?);
    }
    Ok(Some(IdentityTokens {
        by_audience,
        renew_at: issued + Span::seconds(seconds / 2),
    }))
}
