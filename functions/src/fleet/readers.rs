//! Notes a run's changed outputs on the provisioners that read them.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::ProvisionerId;
use plangate_fleet::{
    branch::POLL,
    provisioner::{
        Provisioner,
        readers::{ChangedOutputs, Readers, readers_in},
    },
    registry::registration::Registration,
};
use plangate_pipeline::definition::Definition;
use plangate_run::records::{intent::Intent, outbox::MessageKind, run::Run};
use plangate_spec::adjust::Options;
use plangate_store::schema::Collection;

use super::reconcile::OUTPUTS;
use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
    registry::{definitions::definitions, pipelines::with_defaults},
};

/// Returns what starts the runs that are due for that. It is safe to repeat.
pub async fn note_changed_outputs(
    control: &'static Control,
    run: &Run,
) -> Result<Vec<MessageKind>> {
    let stages = control
        .stages
        .all(&run.id, &*control.spec(&run.id).await?)
        .await?;
    let mut changed = ChangedOutputs::of(run, &stages);
    if changed.0.is_empty() {
        return Ok(Vec::new());
    }
    for record in control
        .provisioners(changed.0.keys().cloned().collect())
        .await?
    {
        let change = changed.0[&record.id].clone();
        changed.0.extend(
            record
                .former_names
                .into_iter()
                .map(|name| (name, change.clone())),
        );
    }
    let caller = Caller::automatic(control, POLL).await?;
    let entries: Vec<Registration> = control.records.all(Collection::pipelines()).await?;
    let mut work = Vec::new();
    for (entry, definition) in entries.iter().zip(definitions(control, &entries).await?) {
        if entry.name != run.pipeline && !may_read(&definition, changed.0.keys().collect()) {
            continue;
        }
        let Ok(spec) = refusal(with_defaults(&caller, definition))? else {
            continue;
        };
        let Readers {
            provisioners: wanted,
            start,
        } = readers_in(entry, &spec, run, &changed);
        work.extend(start.map(|cause| MessageKind::Start {
            intent: Intent::run(entry.name.clone(), Options::default(), Some(cause), None),
            by: OUTPUTS.to_owned(),
        }));
        let note = |record: &mut Provisioner| {
            let wanted = &wanted[&record.id];
            if wanted.is_due() || record.live.is_some() {
                record.want_outputs(wanted.clone());
            }
        };
        let records = control
            .stored_provisioners(wanted.keys().cloned().collect())
            .await?;
        control.change_provisioners(records, &note).await?;
        work.extend(
            wanted
                .values()
                .any(|wanted| wanted.is_due())
                .then(|| MessageKind::Reconcile(entry.name.clone())),
        );
    }
    Ok(work)
}

/// Saves resolving the many that cannot.
fn may_read(definition: &Definition, ids: BTreeSet<&ProvisionerId>) -> bool {
    let mut linked = definition
        .source_scan
        .links
        .values()
        .flat_map(|links| links.all());
    // An expression may put an identifier together from variables.
    definition.text.contains("<+")
        || ids.iter().any(|id| definition.text.contains(id.as_str()))
        || linked.any(|id| ids.contains(id))
}
