//! `audit`.

use anyhow::Result;
use plangate_run::records::audit::AuditEntry;

use super::Session;
use crate::{
    arguments::Audit,
    render::table,
    terminal::{Exit, progress},
};

pub async fn list(session: &Session, options: Audit) -> Result<Exit> {
    let filters = [
        ("by", options.by),
        ("provisioner", options.provisioner.map(|id| id.to_string())),
        ("action", options.action),
    ];
    let query = [&filters[..], &options.period.query()].concat();
    let one_more = options.limit.saturating_add(1);
    let mut entries: Vec<AuditEntry> = session.client.list("/audit", &query, one_more).await?;
    if entries.len() > options.limit {
        entries.truncate(options.limit);
        progress(format!(
            "These are the last {}; a higher --limit shows more.",
            options.limit
        ));
    }
    let row = |entry: &AuditEntry| {
        [
            entry.at.to_string(),
            entry.by.clone(),
            entry.action.clone(),
            entry.subject.clone(),
            entry.detail.clone(),
        ]
    };
    session.terminal.print(&entries, |entries| {
        table(
            ["AT", "BY", "ACTION", "SUBJECT", "DETAIL"],
            entries.iter().map(row),
        )
    })
}
