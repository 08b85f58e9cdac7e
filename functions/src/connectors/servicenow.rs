//! ServiceNow's Table API.

use plangate_spec::ticket::Ticket;
use serde_json::Value;

/// With `all`, each field has its stored `value`, in UTC for a time, and its `display_value`.
pub fn path(ticket: &Ticket) -> String {
    let (table, fields) = (
        ticket.table.as_deref().unwrap_or("change_request"),
        ticket.fields().join(","),
    );
    format!(
        "/api/now/table/{table}?sysparm_query=number%3D{}&sysparm_fields=number,{fields}&sysparm_display_value=all&sysparm_limit=1",
        ticket.ticket
    )
}

/// ServiceNow ignores a query that it cannot apply and returns any record, so the number is checked.
pub fn fields(mut body: Value, ticket: &Ticket) -> Option<Value> {
    let is_ours = |record: &Value| {
        record["number"]["value"]
            .as_str()
            .is_some_and(|number| number.eq_ignore_ascii_case(&ticket.ticket))
    };
    body.pointer_mut("/result/0")
        .map(Value::take)
        .filter(is_ours)
}
