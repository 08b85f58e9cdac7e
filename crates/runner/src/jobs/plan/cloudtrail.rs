//! Asks CloudTrail who changed what has drifted, with the plan's own credentials. Nothing here can fail a check.

use std::time::Duration;

use anyhow::Result;
use aws_config::{Region, SdkConfig, identity::IdentityCache};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use plangate_aws::{Client, Service, cause};
use plangate_base::{Span, Time};
use plangate_plan::{
    classify::{
        Classified,
        cloudtrail::{AwsObject, Event},
    },
    drift::{Attribution, DriftClass},
    summary::PlanJson,
};
use plangate_spec::drift::DriftContext;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{
    jobs::prepare::Prepared,
    now,
    sandbox::Environment,
    session::{job::Job, lease::for_sdk},
};

const MOST_OBJECTS: usize = 20;
/// Of 50 events each, for one name.
const MOST_PAGES: usize = 3;
const MOST_TIME: Duration = Duration::from_secs(60);
/// It takes two calls a second, in each account and region, from all callers together.
const PAUSE: Duration = Duration::from_millis(500);
/// How far back it keeps events, less a day to be safe.
const HISTORY: Span = Span::days(89);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    events: Vec<Event>,
    next_token: Option<String>,
}

struct Search {
    config: SdkConfig,
    since: Time,
    pause: Duration,
    next_call: Instant,
}

pub async fn attribute(
    job: &Job,
    prepared: &Prepared,
    context: &DriftContext,
    plan: &PlanJson,
    found: &mut Classified,
) {
    let changed = (found.differences.iter_mut()).filter(|one| {
        one.class == DriftClass::Drifted && found.changed_outside.contains(&one.address)
    });
    let mut of_aws = AwsObject::changed_in(plan);
    let objects = changed.filter_map(|one| Some((of_aws.remove(one.address.as_str())?, one)));
    let mut search = None;
    let end = Instant::now() + MOST_TIME;
    for (number, (object, difference)) in objects.enumerate() {
        let search = search.get_or_insert_with(|| Search::new(job, prepared, context));
        let asked = match search {
            _ if number >= MOST_OBJECTS => {
                Some(Ok(not_found("too much has drifted to ask about it all")))
            }
            Some(search) => {
                let in_time = timeout_at(end, search.ask_about(&object));
                job.supervisor
                    .unless_stopped(in_time)
                    .await
                    .ok()
                    .and_then(Result::ok)
            }
            None => Some(Ok(not_found("the plan has no AWS role or keys"))),
        };
        difference.changed_by = Some(match asked {
            Some(Ok(attribution)) => attribution,
            Some(Err(error)) => not_found(&match cause(&error) {
                Some(code) => format!("CloudTrail answers {code}"),
                None => "CloudTrail cannot be reached".to_owned(),
            }),
            None => not_found("CloudTrail took too long"),
        });
    }
}

fn not_found(doubt: &str) -> Attribution {
    Attribution {
        calls: Vec::new(),
        doubt: Some(doubt.to_owned()),
    }
}

impl Search {
    /// `None` if the plan has no credentials for AWS. As for a provider, keys in its environment come before its role.
    fn new(job: &Job, prepared: &Prepared, context: &DriftContext) -> Option<Self> {
        let inputs = &prepared.job_spec.inputs;
        let mut environment = Environment::default();
        for env in [&inputs.env, &inputs.plan.env] {
            job.export(env, &prepared.folders, &mut environment).ok()?;
        }
        let keys = environment
            .take("AWS_ACCESS_KEY_ID")
            .zip(environment.take("AWS_SECRET_ACCESS_KEY"));
        let credentials = match keys {
            Some((id, secret)) => Credentials::new(
                id,
                secret,
                environment.take("AWS_SESSION_TOKEN"),
                None,
                "env",
            ),
            None => for_sdk(job.credentials.0.borrow().cloud.as_ref()?),
        };
        let mut config = (job.runner_config.to_builder())
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .identity_cache(IdentityCache::no_cache());
        if let Some(region) = environment
            .take("AWS_REGION")
            .or(environment.take("AWS_DEFAULT_REGION"))
        {
            config = config.region(Region::new(region));
        }
        Some(Self {
            config: config.build(),
            since: context.since.max(now() - HISTORY),
            // One share of the rate is left for a check by hand.
            pause: PAUSE * (context.checks_at_once + 1),
            next_call: Instant::now(),
        })
    }

    async fn ask_about(&mut self, object: &AwsObject) -> Result<Attribution> {
        let mut config = self.config.to_builder();
        if let Some(region) = &object.region {
            config = config.region(Region::new(region.clone()));
        }
        let client = Client::new(Service::CLOUDTRAIL, &config.build());
        let (mut events, mut doubt) = (Vec::new(), None);
        for name in &object.names {
            let mut input = json!({
                "LookupAttributes": [{"AttributeKey": "ResourceName", "AttributeValue": name}],
                "StartTime": self.since.0.as_millisecond() as f64 / 1000.0,
            });
            for page in 1..=MOST_PAGES {
                sleep_until(self.next_call).await;
                let answer = client.call("LookupEvents", input.clone()).await;
                self.next_call = Instant::now() + self.pause;
                let Page {
                    events: more,
                    next_token,
                } = answer?;
                events.extend(more);
                let Some(token) = next_token else { break };
                input["NextToken"] = token.into();
                if page == MOST_PAGES {
                    doubt = Some("too many events name it to read them all".to_owned());
                }
            }
        }
        Ok(object.attribute(&events, doubt))
    }
}
