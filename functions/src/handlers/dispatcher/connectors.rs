//! Tries each connector for `doctor`, and says what its webhooks last delivered.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_api::Diagnosis;
use plangate_fleet::branch::webhooks::{LastDelivery, LastRefusal};
use plangate_pipeline::{git_host::Repository, project::Connector};
use plangate_store::schema::{Collection, Key};

use crate::{
    connectors::git_host::GitHost,
    control::{Configured, Control},
};

/// They are tried all at once, to fit in the API's 30 seconds.
const MOST_CONNECTORS: usize = 100;
const MOST_WEBHOOKS_OF_EACH: usize = 100;

pub async fn examine(control: &Control) -> Result<Vec<Diagnosis>> {
    let configured = control.configured().await?;
    let connectors = configured.project.connectors.iter().take(MOST_CONNECTORS);
    let checks: Vec<_> = connectors
        .map(|(name, connector)| examine_one(control, &configured, name, connector))
        .collect();
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

async fn examine_one(
    control: &Control,
    configured: &Configured,
    name: &str,
    connector: &Connector,
) -> Result<Vec<Diagnosis>> {
    let mut deliveries: Vec<LastDelivery> = control.records.all(Collection::webhooks(name)).await?;
    deliveries.sort_by_key(|delivery| std::cmp::Reverse(delivery.at));
    let latest = deliveries
        .first()
        .map(|delivery| delivery.repository.clone());
    let repository = latest.unwrap_or(Repository {
        connector: name.to_owned(),
        ..Repository::default()
    });
    let (is_sound, found) = match try_out(control, configured, connector, &repository).await {
        Ok(found) => (true, found),
        Err(error) => (false, format!("{error:#}")),
    };
    let hint = "check its URL, and store its secrets with `plangate secret set`";
    let mut all = vec![Diagnosis::new(
        &format!("connector {name}"),
        is_sound,
        found,
        hint,
    )];
    if connector.webhook_secret.is_none() {
        return Ok(all);
    }

    let mut lines: Vec<String> = deliveries
        .iter()
        .take(MOST_WEBHOOKS_OF_EACH)
        .map(in_words)
        .collect();
    lines.extend(
        lines
            .is_empty()
            .then(|| "nothing has been delivered".to_owned()),
    );
    // Anyone can send one, so it is no fault.
    let refusal = control
        .records
        .get::<LastRefusal>(Key::last_refusal(name))
        .await?;
    lines.extend(
        refusal.map(|refusal| format!("one with a wrong signature was refused at {}", refusal.at)),
    );
    all.extend(
        lines
            .into_iter()
            .map(|line| Diagnosis::new(&format!("webhook {name}"), true, line, "")),
    );
    Ok(all)
}

fn in_words(
    LastDelivery {
        repository,
        event,
        at,
    }: &LastDelivery,
) -> String {
    let former = repository
        .former_paths
        .last()
        .map(|path| format!(", once {path},"));
    format!(
        "{}{} last sent `{event}` at {at}",
        repository.path,
        former.unwrap_or_default()
    )
}

async fn try_out(
    control: &Control,
    configured: &Configured,
    connector: &Connector,
    repository: &Repository,
) -> Result<String> {
    tokio::try_join!(
        control.connection(connector),
        control.secret_if_any(&connector.webhook_secret)
    )?;
    let Some(kind) = connector.host else {
        return Ok("its secrets can be read".to_owned());
    };
    let owner = connector.owner_and_repository().map(|(owner, _)| owner);
    let git_host = GitHost::open(control, configured, repository).await?;
    git_host
        .probe(&owner.unwrap_or_default())
        .await
        .context("trying its credentials")?;
    Ok(format!("{} takes its credentials", kind.name()))
}
