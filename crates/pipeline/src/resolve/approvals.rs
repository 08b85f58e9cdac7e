//! What an approval step says.

use plangate_base::{Time, ids::is_name};
use plangate_expression::Known;
use plangate_plan::gate::Gate;
use plangate_spec::{
    ApprovalSpec,
    ticket::{Criteria, Ticket, Tracker},
};

use super::{scope::Scope, variables};
use crate::{syntax::Step, yaml::Place};

/// Harness's built-in groups. They stand for any user, unless the project file defines them.
const EVERYONE: [&str; 3] = [
    "account._account_all_users",
    "org._organization_all_users",
    "_project_all_users",
];

pub fn check_gate(gate: &Gate, place: &Place, scope: &Scope<'_>) {
    if let Err(message) = gate.check() {
        scope.fault(
            &place.at("minimum"),
            message,
            "for no approval, leave the approval out",
        );
    }
}

pub fn read(step: &Step, place: &Place, message: &str, scope: &Scope<'_>) -> Option<ApprovalSpec> {
    let groups = scope.texts(
        &place.at("groups"),
        step.groups.as_deref().unwrap_or_default(),
    );
    let is_everyone = |group: &String| {
        EVERYONE.contains(&group.as_str())
            && scope
                .project
                .is_none_or(|project| !project.groups.contains_key(group))
    };
    let text = scope.expression(&place.at("approval"), message);
    if text.secrets().next().is_some() {
        scope.fault(
            &place.at("approval"),
            "a message cannot hold a secret",
            "remove it",
        );
    }
    let gate = Gate {
        groups: if groups.iter().any(is_everyone) {
            Vec::new()
        } else {
            groups
        },
        minimum: step.minimum.unwrap_or(1),
        allow_starter: step.allow_starter.unwrap_or(true),
        allow_console: step.allow_console.unwrap_or(false),
    };
    check_gate(&gate, place, scope);
    let tickets = [
        ("jira", Tracker::Jira, &step.jira),
        ("servicenow", Tracker::ServiceNow, &step.servicenow),
    ];
    let mut tickets = tickets.into_iter().filter_map(|(key, tracker, written)| {
        Some((
            tracker,
            Box::new(ticket(tracker, written.as_ref()?, &place.at(key), scope)?),
        ))
    });
    let approval = ApprovalSpec {
        inputs: variables::read(step.inputs.iter().flatten(), &place.at("inputs"), scope),
        approve_at: step
            .approve_at
            .as_ref()
            .and_then(|text| scope.parsed(&place.at("approve_at"), text))
            .map(Time),
        ticket: tickets.next(),
        supersede: step.supersede.unwrap_or(false),
        text: text.outputs().next().map(|_| Box::new(text.clone())),
        ..ApprovalSpec::new(text.shown(&Known::new()), Vec::new(), vec![gate])
    };
    if tickets.next().is_some() || approval.ticket.is_some() && approval.approve_at.is_some() {
        scope.fault(
            place,
            "an approval takes only one of `jira`, `servicenow` and `approve_at`",
            "write one step for each",
        );
    }
    if approval.inputs.is_computed() {
        scope.fault(
            &place.at("inputs"),
            "an input cannot have `value`",
            "give it a `default`",
        );
    }
    if approval.is_automatic() && approval.inputs.values(&Default::default(), "", "").is_err() {
        scope.fault(
            &place.at("inputs"),
            "no person may be there to give these inputs",
            "give each a default",
        );
    }
    Some(approval)
}

/// Names go into a URL's path and into ServiceNow's query language, so they are plain or refused.
fn ticket(tracker: Tracker, written: &Ticket, place: &Place, scope: &Scope<'_>) -> Option<Ticket> {
    let criteria = |key: &str, written: &Criteria| {
        let value = scope
            .tree(&place.at(key), &serde_json::json!(written))
            .value(&Default::default());
        let known = value.map_err(|_| {
            scope.fault(
                &place.at(key),
                "criteria must be known when the run starts",
                "use variables here",
            )
        });
        serde_json::from_value(known.ok()?).ok()
    };
    let ticket = Ticket {
        connector: scope.text(&place.at("connector"), &written.connector)?,
        ticket: scope.text(&place.at("ticket"), &written.ticket)?,
        approve: criteria("approve", &written.approve)?,
        reject: criteria("reject", &written.reject)?,
        ..written.clone()
    };
    if !is_name(&ticket.ticket) {
        scope.fault(
            &place.at("ticket"),
            "this is not a ticket's key or number",
            "write it like OPS-42 or CHG0030001",
        );
    }
    if ticket.approve.alternatives().next().is_none()
        || !ticket
            .fields()
            .into_iter()
            .filter(|_| tracker == Tracker::ServiceNow)
            .chain(ticket.table.as_deref())
            .all(is_name)
    {
        scope.fault(
            place,
            "`approve` must name at least one field, and fields and tables go by their plain ids",
            "write `approve: {status: Approved}`",
        );
    }
    Some(ticket)
}
