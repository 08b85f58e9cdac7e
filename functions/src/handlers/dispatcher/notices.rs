//! Sends notices to the event bus, to Slack and to signed webhooks.

use anyhow::Result;
use plangate_base::{Code, Failure, signature, urls::is_secure};
use plangate_pipeline::project::{Topic, find};
use plangate_run::records::{notice::Notice, outbox::MessageKind};
use serde_json::json;

use crate::control::{Control, http};

fn page(control: &Control, notice: &Notice) -> Option<String> {
    control.settings.page_of(notice.run.as_ref()?)
}

pub async fn announce(control: &Control, notice: &Notice) -> Result<Vec<MessageKind>> {
    let configured = control.configured().await?;
    let detail = notice.detail(page(control, notice).as_deref());
    let owed = control
        .emit_or_owe(notice.run.as_ref(), notice.topic.event(), detail)
        .await;
    if notice.topic == Topic::Failure {
        control.measure("RunsFailed", 1, json!({"run": notice.run}));
    }
    let channels = configured
        .project
        .notifications
        .iter()
        .filter(|(_, channel)| channel.wants(notice.topic, notice.team.as_ref()));
    Ok(channels
        .map(|(name, _)| MessageKind::Send {
            channel: name.clone(),
            notice: notice.clone(),
        })
        .chain(owed)
        .collect())
}

/// `id` is the same for every try, so that the receiver can tell a repeat.
pub async fn send(control: &Control, id: &str, name: &str, notice: &Notice) -> Result<()> {
    let configured = control.configured().await?;
    let channel = match find("channel", name, &configured.project.notifications) {
        Ok(channel) => channel,
        // A pipeline names it. Any other has just been taken out of the project file.
        Err(failure) if notice.topic == Topic::Run => return Err(failure.into()),
        Err(_) => return Ok(()),
    };
    let (client, page) = (http::client(&configured)?, page(control, notice));
    let (slack, secret) = tokio::try_join!(
        control.secret_if_any(&channel.slack),
        control.secret_if_any(&channel.secret)
    )?;
    let request = match (slack, channel.webhook.as_ref().zip(secret)) {
        (Some(url), _) if is_secure(url.expose().trim()) => client
            .post(url.expose().trim())
            .body(notice.slack(page.as_deref()).to_string()),
        (_, Some((url, secret))) => {
            let body =
                json!({"type": notice.topic.event(), "data": control.stamp(notice.detail(page.as_deref()))})
                    .to_string();
            let timestamp = control.now().0.as_second().to_string();
            let signature = signature::standard(&secret, id, &timestamp, body.as_bytes());
            client
                .post(url)
                .header("webhook-id", id)
                .header("webhook-timestamp", timestamp)
                .header("webhook-signature", signature)
                .body(body)
        }
        _ => {
            return Err(Failure::new(
                Code::InvalidProject,
                format!("channel `{name}` has no https:// URL"),
                "set its secret again",
            )
            .into());
        }
    };
    http::exchange(&format!("channel `{name}`"), request)
        .await
        .map(drop)
}
