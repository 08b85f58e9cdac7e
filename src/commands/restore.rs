//! `restore`: fills a new stack from the table and the bucket of another, with the caller's own AWS credentials.

use std::sync::Arc;

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use futures::future::try_join_all;
use plangate_api::{Health, Remark, RunView};
use plangate_aws::{Lambda, Unavailable};
use plangate_base::{Code, Failure, RunId, text::list};
use plangate_fleet::{provisioner::Provisioner, registry::registration::Registration};
use plangate_run::records::{outbox::Message, run::Run};
use plangate_store::{
    Keys, Listing, Objects, Records,
    aws::AwsKms,
    schema::{Collection, Record},
};
use reqwest::Method;
use serde::Serialize;

use crate::{
    arguments::Restore,
    client::Client,
    terminal::{Exit, Terminal, progress},
};

struct Data {
    records: Records,
    objects: Objects,
}

#[derive(Default, Serialize)]
struct Restored {
    objects: usize,
    items: usize,
    /// The runs that were under way.
    cancelled: Vec<RunId>,
}

fn refuse(message: String, hint: &str) -> anyhow::Error {
    Failure::new(Code::Conflict, message, hint).into()
}

pub async fn run(stack: Option<&str>, terminal: Terminal, options: Restore) -> Result<Exit> {
    let hint = "name the new stack with --stack";
    let stack =
        stack.ok_or_else(|| Failure::new(Code::InvalidRequest, "no stack is chosen", hint))?;
    let client = Client::discover(Some(stack)).await?;
    // Only for admins, and only they can cancel every run.
    client.get::<Health>("/health", &[]).await?;

    let config = plangate_aws::config().await;
    let (target, keys) = find(&config, stack, &options).await?;
    let source = Data {
        records: Records::in_dynamodb(&config, options.table),
        objects: Objects::in_s3(&config, options.bucket),
    };
    require_matching(&source, &keys).await?;
    require_unused(&source, &target).await?;

    let mut restored = Restored::default();
    progress("Copying the bucket");
    restored.objects = target.objects.copy_all_from(&source.objects).await?;
    progress("Copying the table");
    // The new stack acts on these two as soon as it has them, so they come last.
    let last = [Collection::runs(), Collection::outbox()];
    restored.items = target.records.copy_all_from(&source.records, &last).await?;
    copy_runs(&client, &source, &target, &mut restored).await?;
    for message in source.records.all::<Message>(Collection::outbox()).await? {
        target.records.replace(message).await?;
        restored.items += 1;
    }

    terminal.print(
        &restored,
        |Restored {
             objects,
             items,
             cancelled,
         }| {
            let mut text = format!("Restored {objects} objects and {items} items into {stack}");
            if !cancelled.is_empty() {
                text += &format!(
                    "\nCancelled, since they were under way: {}",
                    list(cancelled)
                );
            }
            text
        },
    )
}

/// The stack's own data and key, as its functions are told them.
async fn find(config: &SdkConfig, stack: &str, options: &Restore) -> Result<(Data, Keys)> {
    let function = Lambda::new(config).settings(&format!("{stack}-api")).await;
    let variables = function
        .context("reading the stack's settings")?
        .environment
        .variables;
    let setting = |name: &str| {
        variables
            .get(name)
            .cloned()
            .with_context(|| format!("the stack has no {name}"))
    };
    let (table, bucket) = (setting("PLANGATE_TABLE")?, setting("PLANGATE_BUCKET")?);
    if table == options.table || bucket == options.bucket {
        let message = format!("that table or bucket is `{stack}`'s own");
        return Err(refuse(
            message,
            "deploy a new stack, and name it with --stack",
        ));
    }
    let data = Data {
        records: Records::in_dynamodb(config, table),
        objects: Objects::in_s3(config, bucket),
    };
    Ok((
        data,
        Keys::new(Arc::new(AwsKms::new(config)), setting("PLANGATE_KEY")?),
    ))
}

/// Tries one provisioner's outputs, to see that the table, the bucket and the key belong together.
async fn require_matching(source: &Data, keys: &Keys) -> Result<()> {
    let provisioners: Vec<Provisioner> = source.records.all(Collection::provisioners()).await?;
    let Some(sealed) = provisioners
        .iter()
        .find_map(|record| record.outputs.as_ref())
    else {
        return Ok(());
    };
    if !source.objects.exists(&sealed.object).await? {
        let message = format!("the table names {}, which the bucket lacks", sealed.object);
        return Err(refuse(
            message,
            "give the bucket of the same stack, from no earlier a time than the table",
        ));
    }
    let is_wrong_key = |Unavailable { cause, .. }: &Unavailable| {
        ["IncorrectKeyException", "InvalidCiphertextException"].contains(&cause.as_str())
    };
    match keys.unwrap(&sealed.key).await {
        Err(error) if error.downcast_ref().is_some_and(is_wrong_key) => Err(refuse(
            "the new stack's key does not open that data".to_owned(),
            "deploy a new stack with ExistingKeyArn set to the old one's KeyArn",
        )),
        other => other.map(drop),
    }
}

/// What an earlier try has copied does not count.
async fn require_unused(source: &Data, target: &Data) -> Result<()> {
    let newest = Listing {
        collection: Collection::runs(),
        after: None,
        limit: 1,
        newest_first: true,
    };
    let (runs, _) = target.records.page::<Run>(newest).await?;
    let pipelines: Vec<Registration> = target.records.all(Collection::pipelines()).await?;
    require_known(source, &runs).await?;
    require_known(source, &pipelines).await
}

async fn require_known<T: Record>(source: &Data, records: &[T]) -> Result<()> {
    for record in records {
        if source.records.get::<T>(record.key()).await?.is_none() {
            let message = format!(
                "the stack is in use: it has the {} of its own",
                record.key()
            );
            return Err(refuse(
                message,
                "restore into a stack that has just been deployed",
            ));
        }
    }
    Ok(())
}

/// A saved plan names the old bucket, so no run can go on.
async fn copy_runs(
    client: &Client,
    source: &Data,
    target: &Data,
    restored: &mut Restored,
) -> Result<()> {
    let mut after = None;
    loop {
        let page = Listing {
            collection: Collection::runs(),
            after: after.as_deref(),
            limit: 16,
            newest_first: true,
        };
        let (runs, next) = source.records.page::<Run>(page).await?;
        try_join_all(runs.iter().map(|run| target.records.replace(run.clone()))).await?;
        restored.items += runs.len();
        for run in runs.into_iter().filter(|run| run.ended_at.is_none()) {
            cancel(client, &run.id).await?;
            restored.cancelled.push(run.id);
        }
        after = next;
        if after.is_none() {
            return Ok(());
        }
    }
}

async fn cancel(client: &Client, run: &RunId) -> Result<()> {
    let remark = Remark {
        comment: Some("it was under way in the stack that this one was restored from".to_owned()),
    };
    let had_nothing_left = |failure: &Failure| failure.code == Code::Conflict;
    match client
        .send::<RunView>(Method::POST, &format!("/runs/{run}/cancel"), &remark)
        .await
    {
        Err(error) if error.downcast_ref().is_some_and(had_nothing_left) => Ok(()),
        other => other.map(drop),
    }
}
