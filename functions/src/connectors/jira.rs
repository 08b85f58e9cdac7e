//! Jira's "get issue". Version 2 of the API is the one that Cloud and Data Center both have.

use plangate_spec::ticket::Ticket;
use serde_json::Value;

/// A field's id starts in lower case. For one that goes by its display name, all are read, with their names.
pub fn path(ticket: &Ticket) -> String {
    let is_id = |field: &&str| {
        field.starts_with(|first: char| first.is_ascii_lowercase())
            && field
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let fields = ticket.fields();
    let query = if fields.iter().all(is_id) {
        format!("fields={}", fields.join(","))
    } else {
        "expand=names".to_owned()
    };
    format!("/rest/api/2/issue/{}?{query}", ticket.ticket)
}

/// Jira also finds an issue by its id, in another case, and by the key that it had before a move.
pub fn key(body: &Value) -> Option<String> {
    body["key"].as_str().map(str::to_uppercase)
}

pub fn fields(mut body: Value) -> Option<Value> {
    let Value::Object(mut fields) = body.get_mut("fields")?.take() else {
        return None;
    };
    let names: Vec<(&String, &str)> = body["names"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(id, name)| Some((id, name.as_str()?)))
        .collect();
    // Two fields can have one name, and then it stands for neither.
    for (id, name) in names
        .iter()
        .filter(|(_, name)| names.iter().filter(|(_, other)| other == name).count() == 1)
    {
        if let Some(value) = fields.get(*id).cloned() {
            fields.entry(*name).or_insert(value);
        }
    }
    Some(fields.into())
}
