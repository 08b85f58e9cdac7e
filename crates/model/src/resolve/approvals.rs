//! What an approval step says.

use super::{scope::Scope, variables::Variables};
use crate::{
    Time,
    gate::Gate,
    ids::is_name,
    pipeline::Step,
    spec::ApprovalSpec,
    ticket::{Ticket, Tracker},
    yaml::Place,
};

pub fn check_gate(gate: &Gate, place: &Place, scope: &Scope<'_>) {
    if !(1..=20).contains(&gate.minimum) {
        scope.fault(
            &place.at("minimum"),
            "`minimum` must be from 1 to 20",
            "for no approval, leave the approval out",
        );
    }
}

pub fn read(step: &Step, place: &Place, message: &str, scope: &Scope<'_>) -> Option<ApprovalSpec> {
    let gate = Gate {
        groups: step.groups.clone().unwrap_or_default(),
        minimum: step.minimum.unwrap_or(1),
        allow_starter: step.allow_starter.unwrap_or(true),
        allow_console: step.allow_console.unwrap_or(false),
    };
    check_gate(&gate, place, scope);
    let tickets =
        [("jira", Tracker::Jira, &step.jira), ("servicenow", Tracker::ServiceNow, &step.servicenow)];
    let mut tickets = tickets.into_iter().filter_map(|(key, tracker, written)| {
        Some((tracker, ticket(written.as_ref()?, &place.at(key), scope)?))
    });
    let approval = ApprovalSpec {
        inputs: Variables::read(step.inputs.iter().flatten(), &place.at("inputs"), scope),
        approve_at: step
            .approve_at
            .as_ref()
            .and_then(|text| scope.parsed(&place.at("approve_at"), text))
            .map(Time),
        ticket: tickets.next(),
        supersede: step.supersede.unwrap_or(false),
        ..ApprovalSpec::new(scope.text(&place.at("approval"), message)?, Vec::new(), vec![gate])
    };
    if tickets.next().is_some() || approval.ticket.is_some() && approval.approve_at.is_some() {
        scope.fault(
            place,
            "an approval takes only one of `jira`, `servicenow` and `approve_at`",
            "write one step for each",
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
fn ticket(written: &Ticket, place: &Place, scope: &Scope<'_>) -> Option<Ticket> {
    let ticket = Ticket { ticket: scope.text(&place.at("ticket"), &written.ticket)?, ..written.clone() };
    if !is_name(&ticket.ticket) {
        scope.fault(
            &place.at("ticket"),
            "this is not a ticket's key or number",
            "write it like OPS-42 or CHG0030001",
        );
    }
    if ticket.approve.is_empty() || !ticket.fields().into_iter().chain(ticket.table.as_deref()).all(is_name) {
        scope.fault(
            place,
            "`approve` must name at least one field, and fields and tables go by their plain ids",
            "write `approve: {status: Approved}`",
        );
    }
    Some(ticket)
}
