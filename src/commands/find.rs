//! `find`.

use anyhow::Result;
use plangate_api::{FindEntry, FindPage};
use plangate_base::text::list;
use plangate_fleet::contents::search::Match;

use super::Session;
use crate::{
    arguments::Find,
    render::{or_blank, table},
    terminal::{Exit, progress},
};

pub async fn run(session: &Session, options: Find) -> Result<Exit> {
    let criteria = [
        ("module", options.module),
        ("provider", options.provider),
        ("engine", options.engine),
        ("type", options.kind),
        ("id", options.id),
        ("deprecated", Some(options.deprecated.to_string())),
        ("limit", Some("200".to_owned())),
    ];
    let (mut entries, mut unsearched, mut cursor) = (Vec::new(), Vec::new(), None);
    loop {
        let query = [&criteria[..], &[("cursor", cursor)]].concat();
        let page: FindPage = session.client.get("/find", &query).await?;
        entries.extend(page.items);
        unsearched.extend(page.unsearched);
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    if !unsearched.is_empty() {
        progress(format!(
            "warning: the ids of these are not known until their next run: {}",
            list(unsearched)
        ));
    }
    session.terminal.print(&entries, |entries| text(entries))
}

fn row(entry: &FindEntry, found: &Match) -> [String; 6] {
    [
        entry.provisioner.to_string(),
        or_blank(&entry.pipeline),
        or_blank(&entry.commit.as_ref().map(|commit| format!("{commit:.8}"))),
        found.name.clone(),
        or_blank(&found.version),
        or_blank(
            &found
                .address
                .clone()
                .or(found.count.map(|count| format!("{count} in all"))),
        ),
    ]
}

fn text(entries: &[FindEntry]) -> String {
    let mut parts = Vec::new();
    let rows = Vec::from_iter(
        entries
            .iter()
            .flat_map(|entry| entry.matches.iter().map(|found| row(entry, found))),
    );
    if !rows.is_empty() {
        parts.push(table(
            [
                "PROVISIONER",
                "PIPELINE",
                "COMMIT",
                "HAS",
                "VERSION",
                "WHERE",
            ],
            rows,
        ));
    }
    let warnings = entries.iter().flat_map(|entry| {
        (entry.deprecations.iter()).map(|warning| [entry.provisioner.to_string(), warning.clone()])
    });
    let warnings = Vec::from_iter(warnings);
    if !warnings.is_empty() {
        parts.push(table(["PROVISIONER", "DEPRECATED"], warnings));
    }
    parts.push(format!("Provisioners found: {}", entries.len()));
    parts.join("\n\n")
}
