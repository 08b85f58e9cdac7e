//! Checks a deployment from the inside.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::Diagnosis;
use plangate_base::{Span, text::list};
use plangate_fleet::{branch::BranchState, registry::registration::Registration};
use plangate_pipeline::project::Configuration;
use plangate_run::{
    machine::stuck::Stuck,
    records::{
        issuer::{DISCOVERY_PATH, KEYS_PATH},
        outbox::Message,
        run::Run,
        status::Status,
    },
};
use plangate_spec::{Action, engine::is_past_support, protocol::Reply, toolchain::Toolchain};
use plangate_store::{
    Listing,
    schema::{Collection, Key, Tick},
};
use serde_json::{Value, json};

use crate::{
    access::{caller::Caller, credentials::MOST_PROBES},
    control::{Control, errors::refusal, http},
    provisioners::outputs::AT_ONCE,
    registry::{definitions::definition, pipelines},
};

/// More would not fit in the API's 30 seconds.
const MOST_PIPELINES: i32 = 200;
const MOST_RUNS: usize = 200;

pub async fn examine(caller: &Caller) -> Vec<Diagnosis> {
    let control = caller.control;
    let (key, toolchain, quota, tick, runs, outbox, branches, roles, connectors) = tokio::join!(
        key(control),
        toolchain(control),
        quota(control),
        tick(control),
        runs(control),
        deliveries(control),
        branches(control),
        roles(caller),
        connectors(caller)
    );
    let checks = [
        (
            "key",
            key,
            "enable the stack's KMS key, and cancel its deletion if one is pending",
        ),
        ("toolchain", toolchain, "run `plangate toolchain push`"),
        (
            "quotas",
            quota,
            "ask Service Quotas for more concurrent Lambda executions, or lower RunnerSlots and DriftSlots",
        ),
        (
            "tick",
            tick,
            "enable the tick's EventBridge rule, and read the stack's log group",
        ),
        (
            "runs",
            runs,
            "mend the cause, and the run goes on by itself; `plangate cancel` ends it",
        ),
        (
            "outbox",
            outbox,
            "mend the cause; what is owed is then delivered by itself",
        ),
        (
            "branches",
            branches,
            "check the connector's URL and token; `plangate sync` tries again",
        ),
        (
            "roles",
            roles,
            "each must exist, and trust the stack's BrokerRoleArn; infra/roles.yaml makes such roles",
        ),
    ];
    let diagnose = |(check, result, hint): (&str, Result<(bool, String)>, &str)| {
        let (sound, found) = result.unwrap_or_else(|error| (false, format!("{error:#}")));
        Diagnosis::new(check, sound, found, hint)
    };
    let of_connectors = connectors.unwrap_or_else(|error| {
        vec![diagnose((
            "connectors",
            Err(error),
            "read the stack's log group",
        ))]
    });
    let of_issuer = match &control.settings.issuer {
        Some(url) => Some((
            "issuer",
            issuer(caller, url).await,
            "the tick publishes it within a minute of a deployment; an IssuerUrl of your own must lead to the stack's distribution",
        )),
        None => None,
    };
    checks
        .into_iter()
        .chain(of_issuer)
        .map(diagnose)
        .chain(of_connectors)
        // If the toolchain cannot be read, its own check says so.
        .chain(notes(caller).await.unwrap_or_default())
        .collect()
}

async fn notes(caller: &Caller) -> Result<Vec<Diagnosis>> {
    let control = caller.control;
    let toolchain = control.records.get_or(Toolchain::default()).await?;
    let configured = caller.project().engines.opentofu.default.as_deref();
    let engine = configured.or(toolchain.default_opentofu.as_deref());
    let mut notes = Vec::new();
    if let Some(version) = engine.filter(|version| is_past_support(version, control.now())) {
        notes.push(Diagnosis::note(
            "engine",
            format!("the default, OpenTofu {version}, is past its makers' support"),
            "name a later version as `engines.opentofu.default` in the project file",
        ));
    }
    if control.settings.optional("PLANGATE_VPC").is_some() {
        notes.push(Diagnosis::note(
            "network",
            "the runners are in a VPC, where most jobs fetch their engine and providers anew",
            "give the VPC a gateway endpoint for S3, and push your providers, or NAT bills for those bytes",
        ));
    }
    Ok(notes)
}

/// The API may read no secret, so the dispatcher tries them.
async fn connectors(caller: &Caller) -> Result<Vec<Diagnosis>> {
    if caller.project().connectors.is_empty() {
        return Ok(Vec::new());
    }
    caller
        .control
        .ask("dispatcher", &json!({"doctor": true}))
        .await
}

/// Asks as a service does that is shown a token.
async fn issuer(caller: &Caller, url: &str) -> Result<(bool, String)> {
    let client = http::client(&caller.configured)?;
    let read = async |path: &str| -> Result<Value> {
        let answer = http::exchange(url, client.get(format!("{url}/{path}"))).await?;
        Ok(serde_json::from_slice(&answer.bytes().await?)?)
    };
    let (discovery, key_set) = tokio::try_join!(read(DISCOVERY_PATH), read(KEYS_PATH))?;
    let keys = key_set["keys"].as_array().map_or(0, Vec::len);
    Ok((
        discovery["issuer"] == url && keys > 0,
        format!("it is {}; keys published: {keys}", discovery["issuer"]),
    ))
}

async fn key(control: &Control) -> Result<(bool, String)> {
    let state = control.keys.state().await?;
    Ok((
        state == "Enabled",
        format!("it is {}", state.to_lowercase()),
    ))
}

async fn toolchain(control: &Control) -> Result<(bool, String)> {
    let toolchain = control.records.get_or(Toolchain::default()).await?;
    let found = format!(
        "OpenTofu: {}; OPA: {}; provider packages: {}",
        list(toolchain.opentofu.keys()),
        if toolchain.opa.is_some() {
            "there"
        } else {
            "missing"
        },
        toolchain.providers.len()
    );
    let Configuration {
        policies,
        policy_sets,
        ..
    } = &control.configured().await?.configuration;
    let lacks_opa = toolchain.opa.is_none() && !(policies.is_empty() && policy_sets.is_empty());
    Ok((
        toolchain.git.is_some() && !lacks_opa && toolchain.default_opentofu.is_some(),
        found,
    ))
}

async fn quota(control: &Control) -> Result<(bool, String)> {
    let free = control.ports.functions.unreserved_concurrency().await? as usize;
    let needed = 2 * (control.settings.slots.runners + control.settings.slots.checks);
    Ok((
        free >= needed,
        format!("Lambda allows {free} executions at once, and the slots need {needed}"),
    ))
}

async fn tick(control: &Control) -> Result<(bool, String)> {
    let allowed = longest_silence(
        &control
            .settings
            .variable::<String>("PLANGATE_TICK_SCHEDULE")?,
    );
    let mut silence = None;
    // A stack that has only just started gets a moment.
    for _ in 0..10 {
        silence = control
            .records
            .get::<Tick>(Key::tick())
            .await?
            .map(|tick| tick.at.until(control.now()));
        if silence.is_some_and(|silence| silence <= allowed) {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let Some(silence) = silence else {
        return Ok((false, "it has not run yet".to_owned()));
    };
    let late = control
        .due(1)
        .await?
        .pop()
        .map_or(0, |message| message.at.until(control.now()).as_secs());
    let found = format!(
        "it last ran {} s ago, and checks and notices are {late} s behind",
        silence.as_secs()
    );
    Ok((silence <= allowed && late < 900, found))
}

/// Three turns of a `rate`, or a quarter of an hour for a `cron`.
fn longest_silence(schedule: &str) -> Duration {
    let rate = schedule
        .strip_prefix("rate(")
        .and_then(|rest| rest.strip_suffix(')'));
    rate.and_then(|rate| rate.parse().ok())
        .unwrap_or(Span::minutes(5))
        .duration()
        * 3
}

/// The oldest runs first, since one that is stuck stays behind.
async fn runs(control: &Control) -> Result<(bool, String)> {
    let mut active: Vec<Run> = Vec::new();
    for status in Status::ACTIVE {
        active.extend(control.records.all(Collection::runs_with(status)).await?);
    }
    active.sort_by(|one, other| one.id.cmp(&other.id));
    active.truncate(MOST_RUNS);
    let reads: Vec<_> = (active.iter().map(|run| control.stuck_anywhere(run))).collect();
    let found: Vec<Vec<Stuck>> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    let stuck: Vec<(&Run, &Stuck)> = (active.iter().zip(&found))
        .filter_map(|(run, stuck)| Some((run, stuck.first()?)))
        .collect();
    Ok(match stuck.first() {
        None => (true, "none is stuck".to_owned()),
        Some((run, Stuck { cause, .. })) => (
            false,
            format!("{} stuck, such as {}: {cause}", stuck.len(), run.id),
        ),
    })
}

async fn deliveries(control: &Control) -> Result<(bool, String)> {
    let listing = Listing {
        collection: Collection::failing(),
        after: None,
        limit: 100,
        newest_first: false,
    };
    let (mut failing, _) = control.records.page::<Message>(listing).await?;
    failing.retain(Message::keeps_failing);
    Ok(match failing.first() {
        None => (true, "nothing is owed for long".to_owned()),
        Some(Message { kind, error, .. }) => (
            false,
            format!(
                "{} or more keep failing, such as {}: {}",
                failing.len(),
                kind.describe(),
                error.as_deref().unwrap_or_default()
            ),
        ),
    })
}

/// One that no runner has ever read goes by its webhooks alone, which is no fault.
async fn branches(control: &Control) -> Result<(bool, String)> {
    let mut all: Vec<BranchState> = control.records.all(Collection::branches()).await?;
    let count = all.len();
    all.retain(|branch| branch.is_readable);
    let trouble = |branch: &BranchState| {
        let error = branch
            .scan_error
            .as_ref()
            .map(ToString::to_string)
            .or(branch.poll_error.clone())?;
        Some(format!(
            "{} {} cannot be looked at: {error}",
            branch.repository.path, branch.branch
        ))
    };
    Ok(match all.iter().find_map(trouble) {
        Some(trouble) => (false, trouble),
        None => (
            true,
            format!(
                "{count} followed, and a runner can read {} of them",
                all.len()
            ),
        ),
    })
}

async fn roles(caller: &Caller) -> Result<(bool, String)> {
    let (control, mut roles) = (caller.control, BTreeSet::new());
    let listing = Listing {
        collection: Collection::pipelines(),
        after: None,
        limit: MOST_PIPELINES,
        newest_first: false,
    };
    for entry in control.records.page::<Registration>(listing).await?.0 {
        // One that needs variables cannot say which roles it would use.
        let Ok(spec) = refusal(pipelines::with_defaults(
            caller,
            definition(control, &entry).await?,
        ))?
        else {
            continue;
        };
        roles.extend(
            spec.plans()
                .flat_map(|(_, inputs)| [inputs.plan.role.clone(), inputs.apply.role.clone()])
                .flatten(),
        );
        let steps = spec.stages().flat_map(|stage| &stage.steps);
        roles.extend(steps.filter_map(|step| {
            if let Action::Script(script) = &step.action {
                script.role.clone()
            } else {
                None
            }
        }));
    }
    let Reply::Untrusting(refused) = control.ask("broker", &json!({"roles": roles})).await? else {
        bail!("the broker gave another answer")
    };
    Ok((
        refused.is_empty(),
        format!(
            "{} tried; refused: {}",
            roles.len().min(MOST_PROBES),
            list(&refused)
        ),
    ))
}
