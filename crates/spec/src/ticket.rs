//! Approvals that follow a ticket in Jira or ServiceNow.

use std::collections::BTreeMap;

use plangate_base::Time;
use plangate_expression::as_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tracker {
    Jira,
    ServiceNow,
}

/// Each field must have the value or one of a list, or with `{not: ...}` must have none of them.
pub type Conditions = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "fields with their values, or a list of such alternatives"
)]
pub enum Criteria {
    All(Conditions),
    Any(Vec<Conditions>),
}

impl Default for Criteria {
    fn default() -> Self {
        Self::Any(Vec::new())
    }
}

impl Criteria {
    /// An empty one would hold for any ticket, and is left out.
    pub fn alternatives(&self) -> impl Iterator<Item = &Conditions> {
        let all = match self {
            Self::All(only) => std::slice::from_ref(only),
            Self::Any(several) => several,
        };
        all.iter().filter(|conditions| !conditions.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    pub connector: String,
    /// The key, or the record's number.
    pub ticket: String,
    /// ServiceNow's table; `change_request` unless given.
    pub table: Option<String>,
    pub approve: Criteria,
    #[serde(default)]
    pub reject: Criteria,
    pub window: Option<Window>,
}

/// The fields that hold when the change may be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub start: String,
    pub end: String,
}

/// The texts that a field goes by. Both trackers wrap a choice in an object, with a name and a code.
fn texts(field: &Value) -> Vec<String> {
    match field {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        // `child` is the second choice of one of Jira's cascading lists.
        Value::Object(parts) => [
            "name",
            "value",
            "display_value",
            "displayName",
            "id",
            "key",
            "accountId",
            "child",
        ]
        .iter()
        .filter_map(|key| parts.get(*key))
        .flat_map(texts)
        .collect(),
        Value::Null => Vec::new(),
        other => vec![as_text(other)],
    }
}

/// Jira gives an offset. ServiceNow's `value` has none, and is in UTC.
fn moment(field: &Value) -> Option<Time> {
    let text = field.get("value").unwrap_or(field).as_str()?;
    text.parse()
        .or_else(|_| format!("{text}Z").parse())
        .ok()
        .map(Time)
}

impl Ticket {
    pub fn fields(&self) -> Vec<&str> {
        let window = self
            .window
            .iter()
            .flat_map(|window| [&window.start, &window.end]);
        self.approve
            .alternatives()
            .chain(self.reject.alternatives())
            .flat_map(Conditions::keys)
            .chain(window)
            .map(String::as_str)
            .collect()
    }

    /// The verdict that the ticket's `fields` give, or what is still awaited. Rejection is looked at first.
    pub fn judge(&self, fields: &Value, now: Time) -> Result<Verdict, String> {
        let meets = |(name, wanted): (&String, &Value)| {
            let has = |wanted: &Value| {
                texts(&fields[name])
                    .iter()
                    .any(|found| texts(wanted).contains(found))
            };
            // A misspelt field must not pass for one that lacks the value.
            wanted.get("not").map_or_else(
                || has(wanted),
                |unwanted| fields.get(name).is_some() && !has(unwanted),
            )
        };
        if self
            .reject
            .alternatives()
            .any(|conditions| conditions.iter().all(meets))
        {
            return Ok(Verdict::Reject);
        }
        // Both trackers leave out a field that is misspelt or hidden, and it might be the one that says no.
        let mut rejecting = self.reject.alternatives().flat_map(Conditions::keys);
        if let Some(name) = rejecting.find(|name| fields.get(name).is_none()) {
            return Err(format!(
                "`reject` names `{name}`, and the server does not show that field of {}",
                self.ticket
            ));
        }
        let unmet: Option<Vec<_>> = self
            .approve
            .alternatives()
            .map(|conditions| conditions.iter().find(|condition| !meets(*condition)))
            .collect();
        if let Some(unmet) = unmet {
            let lacks = unmet
                .iter()
                .map(|(name, wanted)| format!("`{name}` of {} is not yet {wanted}", self.ticket));
            return Err(lacks.collect::<Vec<_>>().join(", and "));
        }
        match self
            .window
            .as_ref()
            .map(|window| moment(&fields[&window.start]).zip(moment(&fields[&window.end])))
        {
            None => Ok(Verdict::Approve),
            Some(Some((start, end))) if (start..end).contains(&now) => Ok(Verdict::Approve),
            Some(Some((start, end))) => Err(format!(
                "the change window of {} is from {start} to {end}",
                self.ticket
            )),
            Some(None) => Err(format!("{} has no change window yet", self.ticket)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Reject,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(approve: Value, reject: Value, fields: Value) -> Result<Verdict, String> {
        let ticket =
            json!({"connector": "jira", "ticket": "OPS-1", "approve": approve, "reject": reject});
        serde_json::from_value::<Ticket>(ticket)
            .unwrap()
            .judge(&fields, Time(jiff::Timestamp::UNIX_EPOCH))
    }

    #[test]
    fn a_choice_matches_by_each_of_its_codes() {
        for choice in [
            json!({"id": "10003", "name": "Declined"}),
            json!({"key": "10003", "name": "Operations"}),
            json!([{"accountId": "10003", "displayName": "A user"}]),
            json!({"id": "1", "value": "Network", "child": {"id": "10003", "value": "Firewall"}}),
        ] {
            let fields = json!({"field": choice});
            assert_eq!(
                judge(json!({"field": 10003}), json!({}), fields.clone()),
                Ok(Verdict::Approve)
            );
            assert!(judge(json!({"field": {"not": ["10003"]}}), json!({}), fields).is_err());
        }
    }

    #[test]
    fn nothing_is_approved_while_a_field_that_could_reject_is_left_out() {
        let (approve, reject) = (json!({"status": "Done"}), json!({"risk": "High"}));
        let awaited =
            judge(approve.clone(), reject.clone(), json!({"status": "Done"})).unwrap_err();
        assert!(awaited.contains("`risk`"), "{awaited}");
        assert_eq!(
            judge(approve, reject, json!({"status": "Done", "risk": null})),
            Ok(Verdict::Approve)
        );
    }
}
