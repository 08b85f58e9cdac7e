//! `revisions` and `history`.

use anyhow::Result;
use plangate_api::{HistoryEntry, ResourceChangeView, RevisionView};
use plangate_base::{ProvisionerId, text::list};
use plangate_plan::summary::in_words;

use super::Session;
use crate::{
    render::{or_blank, table},
    terminal::Exit,
};

/// Of the resources, in one row.
const NAMED: usize = 3;

fn pull_request(revision: &RevisionView) -> String {
    or_blank(
        &(revision.pull_request.as_ref()).map(|one| format!("{}#{}", one.repository, one.number)),
    )
}

pub async fn revisions(session: &Session, id: &ProvisionerId) -> Result<Exit> {
    let revisions: Vec<RevisionView> = session
        .client
        .list(&format!("/provisioners/{id}/revisions"), &[], usize::MAX)
        .await?;
    let row = |revision: &RevisionView| {
        let notes = [
            (revision.live, "live"),
            (!revision.complete, "failed"),
            (revision.destroyed, "destroy"),
            (!revision.changed, "no changes"),
        ];
        let notes: Vec<&str> = notes
            .into_iter()
            .filter_map(|(holds, note)| holds.then_some(note))
            .collect();
        [
            revision.number.to_string(),
            revision.at.to_string(),
            revision.run.to_string(),
            or_blank(&revision.commit),
            notes.join(", "),
            or_blank(&revision.by),
            pull_request(revision),
        ]
    };
    session.terminal.print(&revisions, |revisions| {
        table(
            [
                "REVISION",
                "AT",
                "RUN",
                "COMMIT",
                "NOTE",
                "BY",
                "PULL REQUEST",
            ],
            revisions.iter().map(row),
        )
    })
}

fn change(resource: &ResourceChangeView) -> String {
    let mut words = format!("{} {}", resource.action, resource.address);
    words.extend(
        resource
            .moved_from
            .iter()
            .map(|from| format!(" from {from}")),
    );
    words.extend(
        (!resource.attributes.is_empty()).then(|| format!(" ({})", list(&resource.attributes))),
    );
    words.extend(
        resource
            .fate
            .map(|fate| format!(": {}", fate.to_string().replace('_', " "))),
    );
    words
}

fn changes_of(entry: &HistoryEntry) -> String {
    let mut parts = Vec::from_iter(entry.resources.iter().take(NAMED).map(change));
    let more = entry.resources.len() - parts.len() + entry.more_resources;
    parts.extend((more > 0).then(|| format!("{more} more")));
    parts.extend(
        parts
            .is_empty()
            .then(|| in_words(entry.changes, 0, 0, true)),
    );
    parts.extend((!entry.revision.complete).then(|| "THE APPLY FAILED".to_owned()));
    parts.join("; ")
}

pub async fn changes(
    session: &Session,
    id: &ProvisionerId,
    address: Option<String>,
    limit: usize,
) -> Result<Exit> {
    let path = format!("/provisioners/{id}/history");
    let entries: Vec<HistoryEntry> = session
        .client
        .list(&path, &[("address", address)], limit)
        .await?;
    let row = |entry: &HistoryEntry| {
        let revision = &entry.revision;
        [
            revision.at.to_string(),
            revision.run.short().to_owned(),
            or_blank(&entry.title),
            or_blank(&revision.by),
            or_blank(
                &revision
                    .commit
                    .as_ref()
                    .map(|commit| format!("{commit:.8}")),
            ),
            pull_request(revision),
            entry.approved_by.join(", "),
            changes_of(entry),
        ]
    };
    session.terminal.print(&entries, |entries| {
        let header = [
            "AT",
            "RUN",
            "WHAT",
            "BY",
            "COMMIT",
            "PULL REQUEST",
            "APPROVED BY",
            "CHANGES",
        ];
        table(header, entries.iter().map(row))
    })
}
