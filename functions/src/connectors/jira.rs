//! Jira's "get issue". Version 2 of the API is the one that Cloud and Data Center both have.

use plangate_model::ticket::Ticket;
use serde_json::Value;

pub fn path(ticket: &Ticket) -> String {
    format!("/rest/api/2/issue/{}?fields={}", ticket.ticket, ticket.fields().join(","))
}

pub fn fields(mut body: Value) -> Option<Value> {
    body.get_mut("fields").map(Value::take)
}
