//! Who changed an AWS resource, by CloudTrail's events. Where they leave a doubt, nobody is named.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{RunId, Time, arn::Arn, text::shorten};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    drift::{Attribution, Call},
    summary::{PlanJson, ResourceChange},
};

/// How the name of each session that plangate gives a job starts. The run's id follows.
pub const SESSION_PREFIX: &str = "plangate-";
const RUN_ID_BYTES: usize = 26;
const NAMED_CALLS: usize = 3;
/// CloudTrail takes no longer name, counting some characters twice.
const LONGEST_NAME: usize = 1000;

/// An object, as far as CloudTrail can be asked about it.
#[derive(Debug, PartialEq)]
pub struct AwsObject {
    kind: String,
    arn: Option<String>,
    /// Each service names its objects in its own way.
    pub names: Vec<String>,
    /// `None` if the resource does not say.
    pub region: Option<String>,
}

/// An item of the answer to `LookupEvents`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event {
    #[serde(default)]
    resources: Vec<EventResource>,
    /// The whole record, as JSON.
    cloud_trail_event: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EventResource {
    resource_type: Option<String>,
}

/// `text` with the ids of runs taken out of the names of their sessions.
pub(super) fn without_sessions(text: &str) -> String {
    let pieces = text.split(SESSION_PREFIX).map(|piece| {
        let is_run = |id: &&str| id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let id = piece.get(..RUN_ID_BYTES).filter(is_run);
        &piece[id.map_or(0, str::len)..]
    });
    Vec::from_iter(pieces).join(SESSION_PREFIX)
}

fn run_of(principal: &str) -> Option<RunId> {
    let (_, session) = Arn::parse(principal)?
        .resource
        .strip_prefix("assumed-role/")?
        .rsplit_once('/')?;
    let id = session.strip_prefix(SESSION_PREFIX)?;
    id.parse().ok().filter(|_| id.len() == RUN_ID_BYTES)
}

/// Where the events of a service with no regions are recorded.
fn home_region(partition: &str) -> &'static str {
    match partition {
        "aws-cn" => "cn-north-1",
        "aws-us-gov" => "us-gov-west-1",
        _ => "us-east-1",
    }
}

impl AwsObject {
    /// Those that the plan's refresh found changed, by address.
    pub fn changed_in(plan: &PlanJson) -> BTreeMap<&str, Self> {
        let of_aws = plan.drift().filter(|one| one.r#type.starts_with("aws_"));
        of_aws
            .map(|one| (one.address.as_str(), Self::of(one)))
            .collect()
    }

    fn of(resource: &ResourceChange) -> Self {
        let attributes = &resource.change.before;
        let text = |name: &str| {
            attributes[name]
                .as_str()
                .filter(|text| (1..=LONGEST_NAME).contains(&text.len()))
        };
        let arn = text("arn").and_then(Arn::parse);
        let region = match (arn, text("region")) {
            (Some(arn), _) if !arn.region.is_empty() => Some(arn.region),
            (Some(arn), None) => Some(home_region(arn.partition)),
            (_, region) => region,
        };
        // A name alone may be that of another kind of object, unless it is also a part of this one's id or ARN.
        let is_own = |name: &&str| {
            [text("id"), text("arn")]
                .into_iter()
                .flatten()
                .any(|whole| whole.ends_with(name))
        };
        let names = BTreeSet::from_iter(
            [text("id"), text("arn"), text("name").filter(is_own)]
                .into_iter()
                .flatten(),
        );
        let is_region = |region: &&str| {
            region
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        Self {
            kind: resource.r#type.clone(),
            arn: arn.map(|arn| arn.to_string()),
            names: names.into_iter().map(str::to_owned).collect(),
            region: region.filter(is_region).map(str::to_owned),
        }
    }

    /// Whether a call to `service`, in `account`, can have been about this object and not one of the same name.
    fn is_of(&self, service: &str, account: &str) -> bool {
        let Some(arn) = self.arn.as_deref().and_then(Arn::parse) else {
            let is_ec2_id = |name: &String| {
                let digits = name.rsplit_once('-').map_or("", |(_, digits)| digits);
                digits.len() >= 8 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            return self.kind.starts_with(&format!("aws_{service}_"))
                || service == "ec2" && self.names.iter().any(is_ec2_id);
        };
        let own = if arn.service == "cloudwatch" {
            "monitoring"
        } else {
            arn.service
        };
        own == service && [account, ""].contains(&arn.account)
    }

    /// `None` unless the event is of a call that succeeded and changed this object.
    fn call(&self, event: &Event) -> Option<Call> {
        let record: Value = serde_json::from_str(&event.cloud_trail_event).ok()?;
        let (name, who) = (record["eventName"].as_str()?, &record["userIdentity"]);
        let service = record["eventSource"].as_str()?.split('.').next()?;
        // A call that makes one object also names those that it only uses, such as an instance's security groups.
        let kinds = BTreeSet::from_iter(event.resources.iter().map(|one| &one.resource_type));
        let makes_another = kinds.len() > 1
            && name != "CreateTags"
            && (name.starts_with("Create") || name.starts_with("Run"));
        let has_changed = record["readOnly"] == false && record["errorCode"].is_null();
        if !has_changed
            || makes_another
            || !self.is_of(service, record["recipientAccountId"].as_str()?)
        {
            return None;
        }
        let principal = who["arn"].as_str().or(who["invokedBy"].as_str())?;
        Some(Call {
            principal: shorten(principal, 250),
            call: shorten(&format!("{service}:{name}"), 100),
            at: Time(record["eventTime"].as_str()?.parse().ok()?),
            run: run_of(principal),
            provisioners: Vec::new(),
        })
    }

    /// `events` are those that name it.
    pub fn attribute(&self, events: &[Event], mut doubt: Option<String>) -> Attribution {
        let mut calls: Vec<Call> = events.iter().filter_map(|event| self.call(event)).collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.at));
        let mut seen = BTreeSet::new();
        calls.retain(|call| seen.insert((call.principal.clone(), call.call.clone())));
        if calls.len() > NAMED_CALLS {
            doubt = Some(format!(
                "there are {} earlier calls",
                calls.len() - NAMED_CALLS
            ));
            calls.truncate(NAMED_CALLS);
        }
        Attribution { calls, doubt }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RUN: &str = "01mb1kbkdkvpq4z1x8m2c6t0ad";

    fn object(kind: &str, before: Value) -> Option<AwsObject> {
        let drift =
            json!({"address": "a.b", "type": kind, "change": {"before": before, "after": null}});
        AwsObject::changed_in(&serde_json::from_value(json!({"resource_drift": [drift]})).unwrap())
            .remove("a.b")
    }

    fn event(changed: Value) -> Event {
        let mut record = json!({
            "eventName": "UpdateRole", "eventSource": "iam.amazonaws.com", "eventTime": "2027-01-01T10:00:00Z", "readOnly": false,
            "recipientAccountId": "111122223333", "userIdentity": {"arn": "arn:aws:iam::111122223333:user/ada"},
        });
        record
            .as_object_mut()
            .unwrap()
            .extend(changed.as_object().unwrap().clone());
        let event = json!({"CloudTrailEvent": record.to_string(), "Resources": changed.get("types").unwrap_or(&json!([]))});
        serde_json::from_value(event).unwrap()
    }

    fn role() -> AwsObject {
        object(
            "aws_iam_role",
            json!({"id": "app", "name": "app", "arn": "arn:aws:iam::111122223333:role/app"}),
        )
        .unwrap()
    }

    #[test]
    fn an_object_is_asked_for_by_each_of_its_names_where_its_events_are() {
        assert_eq!(role().names, ["app", "arn:aws:iam::111122223333:role/app"]);
        assert_eq!(role().region.unwrap(), "us-east-1");
        let bucket = object(
            "aws_s3_bucket",
            json!({"id": "b", "arn": "arn:aws:s3:::b", "region": "eu-west-1"}),
        );
        assert_eq!(bucket.unwrap().region.unwrap(), "eu-west-1");
        let group = object(
            "aws_security_group",
            json!({"id": "sg-12345678", "name": "web", "region": "evil.example/"}),
        )
        .unwrap();
        assert_eq!(
            (group.names, group.region),
            (vec!["sg-12345678".to_owned()], None)
        );
        assert_eq!(object("local_file", json!({"id": "a"})), None);
    }

    #[test]
    fn only_a_call_that_changed_this_very_object_names_anyone() {
        let words = |changed| role().attribute(&[event(changed)], None).to_string();
        assert_eq!(
            words(json!({})),
            "changed by arn:aws:iam::111122223333:user/ada (iam:UpdateRole at 2027-01-01T10:00:00Z)"
        );
        for other in [
            json!({"readOnly": true}),
            json!({"errorCode": "AccessDenied"}),
            json!({"eventSource": "dynamodb.amazonaws.com"}),
            json!({"recipientAccountId": "444455556666"}),
            json!({"userIdentity": {}}),
            json!({"eventName": "CreateInstanceProfile", "types": [{"ResourceType": "a"}, {"ResourceType": "b"}]}),
        ] {
            assert_eq!(words(other.clone()), "who changed it: not found", "{other}");
        }
    }

    #[test]
    fn every_principal_is_named_and_a_session_of_plangate_gives_its_run() {
        let session = format!("arn:aws:sts::111122223333:assumed-role/apply/plangate-{RUN}");
        let later = json!({"eventTime": "2027-01-01T11:00:00Z", "userIdentity": {"arn": session}});
        let found = role().attribute(&[event(json!({})), event(json!({})), event(later)], None);
        let runs = Vec::from_iter(
            found
                .calls
                .iter()
                .map(|call| call.run.as_ref().map(RunId::as_str)),
        );
        assert_eq!(runs, [Some(RUN), None]);
    }
}
